"""The benchmark's inputs, and a fresh process for each measurement.

This process imports nothing large: a child's peak memory starts from its parent's.
"""

import json
import os
import platform
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from speakrs_py._base.threads import cores

SCRIPTS = Path(__file__).resolve().parent.parent
DIARIZE = Path(sysconfig.get_path("scripts"), "diarize")
CPU_LIMIT_S = 600


class Process(NamedTuple):
    wall_s: float
    peak_bytes: int
    output: str

    @property
    def report(self) -> Any:
        return json.loads(self.output)


def run(*command: object) -> Process:
    path = os.pathsep.join(filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")]))
    words, environment = list(map(str, command)), os.environ | {"PYTHONPATH": path}
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    wall_s = time.perf_counter() - start
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, words)
    return Process(wall_s, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output)


def job(name: str, *arguments: object) -> Process:
    """Runs a function of jobs.py."""
    return run(sys.executable, "-m", "benchmarking.jobs", name, json.dumps(arguments, default=str))


@dataclass(frozen=True)
class Bench:
    """Methods take nominal lengths, before `shrink`."""

    models: Path
    device: str
    voices: Path
    golden: Path
    seed: int
    shrink: int
    folder: Path

    def machine(self) -> str:
        packages = ", ".join(f"{p} {version(p)}" for p in ("speakrs-py", "onnxruntime", "numpy"))
        load = f"load {os.getloadavg()[0]:.1f} at the start"
        system = f"{platform.system()} {platform.machine()}, {cores()} cores, {load}"
        return f"Device {self.device}; {system}; Python {platform.python_version()}, {packages}."

    def warm_up(self) -> None:
        """Fills the caches that only a first run pays for. An installed package has bytecode."""
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(self.folder / "pyc"))
        for spec in filter(None, map(find_spec, ("speakrs_py", "speakrs", "av"))):
            run(sys.executable, "-m", "compileall", "-q", *spec.submodule_search_locations)
        run(DIARIZE, *self.arguments(30, "fast"))

    def seconds(self, length_s: int) -> int:
        return max(15, length_s // self.shrink)

    def audio(self, length_s: int) -> Path:
        path = self.folder / f"{length_s}.wav"
        if not path.exists():
            options = f"--minutes={self.seconds(length_s) / 60}", f"--seed={self.seed}"
            script = SCRIPTS / "make_conversation.py"
            run(sys.executable, script, path, *options, f"--voices={self.voices}")
        return path

    def arguments(self, length_s: int, mode: str) -> list[object]:
        """For the `diarize` command."""
        options = f"--models={self.models}", f"--device={self.device}", f"--mode={mode}"
        return [self.audio(length_s), *options]

    def settings(self, mode: str) -> dict[str, object]:
        """For `Pipeline.from_pretrained`."""
        return {"models": self.models, "device": self.device, "mode": mode}

    def replays(self, length_s: int) -> bool:
        return self.device == "cpu" and length_s > CPU_LIMIT_S

    def replay(self, length_s: int) -> Path | None:
        """A file of outputs to stand in for the networks, where they would take too long."""
        if not self.replays(length_s):
            return None
        path = self.folder / f"{length_s}.replay"
        if not path.exists():
            job("write_replay", self.golden, self.seconds(length_s), self.seed, path)
        return path
