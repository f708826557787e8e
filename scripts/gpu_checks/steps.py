"""What gpu_check runs, in order. A share is a little under a second."""

import json
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from gpu_checks import INPUTS, MODES, ROOT, SPEAKER_MODEL, TOOLS
from gpu_checks.running import Step


@dataclass(frozen=True)
class Workshop:
    """`work` is emptied, and then holds the environment, the stand-in, the audio and the caches."""

    pack: Path
    work: Path
    rehearsal: bool

    def clear(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)

    def setup(self) -> list[Step]:
        install = [sys.executable, "-m", "gpu_checks.environment", self.work / "env"]
        parameters = self.pack / "models"
        standin = [self._python, "scripts/make_test_models.py", self.work, "--offline"]
        standin += [parameters / "segmentation-3.0.onnx", parameters]
        sizes = {name: both[self.rehearsal] for name, both in INPUTS.items()}
        return [
            self._step("environment", 12, [*install, self.pack / "wheels"]),
            self._step("models", 8, standin),
            self._probe("audio", 10, "write_audio", self._audio, self._shared, sizes),
            self._probe("machine", 5, "machine"),
        ]

    def checks(self) -> list[Step]:
        """What a fault would show in comes first, and the slow sanitizer last."""
        timings = list(product(INPUTS, MODES, TOOLS))
        long = self._audio / "long" / "0.wav"
        hour_s = INPUTS["long"][0][1]
        return [
            self._command("info", 25),
            self._command("validate", 50),
            self._probe("unaligned", 4, "unaligned", 1 if self.rehearsal else 20_000),
            self._command("tune", 40, *["--batch=2"] * self.rehearsal),
            *(self._timing(tool, mode, name) for name, mode, tool in timings),
            *(self._variant("int8", m, "standin-int8", precision="int8") for m in MODES),
            *self._campplus(),
            *(self._first_start(tool) for tool in TOOLS),
            self._with("speakrs", self._probe("agreement", 12, "agreement", self.work / "rttm")),
            *(self._stages(mode, long) for mode in MODES),
            self._probe("assign", 6, "assign", self._models, self._shared / "golden", hour_s),
            *(
                self._probe(f"kernels-{mode}", 10, "kernels", self._models, mode, self.rehearsal)
                for mode in MODES
            ),
            self._tests(),
            self._sanitizer("memcheck", 30, "memcheck", "all", windows=9),
            self._sanitizer("racecheck", 50, "racecheck", "preferred", windows=2),
            self._sanitizer("racecheck-fallbacks", 40, "racecheck", "fallbacks", windows=1),
        ]

    def _campplus(self) -> list[Step]:
        """All that runs on trained weights."""
        model, audio = self.pack / SPEAKER_MODEL, ROOT / "examples" / "sample.wav"
        validate = [self._python.with_name("speakrs-py"), "validate", f"--models={self._models}"]
        validate += [f"--speaker-model={model}"]
        kernels = "kernels", self._models, "exact", self.rehearsal, model
        steps = [
            *(
                self._step(
                    f"validate-{part}", 12, [*validate, f"--boundary={part}"], must_print=part
                )
                for part in ("cam_head", "cam_body")
            ),
            self._probe("campplus-accuracy", 12, "accuracy", self._models, model, audio),
            *(self._variant("campplus", mode, speaker_model=str(model)) for mode in MODES),
            self._probe("kernels-campplus", 8, *kernels),
            self._sanitizer("memcheck-campplus", 15, "memcheck", "all", 2, model),
        ]
        return [self._with("campplus", step) for step in steps]

    def _with(self, tool: str, step: Step) -> Step:
        """The step, unless the pack leaves out what `tool` needs."""
        pattern = {"speakrs": "wheels/speakrs-*", "campplus": SPEAKER_MODEL}.get(tool)
        if pattern and not any(self.pack.glob(pattern)):
            return replace(step, command=[], absent=f"The pack has no {pattern}.")
        return step

    @property
    def _python(self) -> Path:
        return self.work / "env" / "bin" / "python"

    @property
    def _models(self) -> Path:
        return self.work / "standin"

    @property
    def _audio(self) -> Path:
        return self.work / "audio"

    @property
    def _shared(self) -> Path:
        return self.pack / "shared"

    def _step(
        self, name: str, share: float, command: list, caches: str = "caches", **rest: Any
    ) -> Step:
        variables = {
            "PATH": f"{self._python.parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": ROOT / "scripts",
            "HF_HUB_OFFLINE": 1,
            "SPEAKRS_PY_CACHE": self.work / caches / "ours",
            "CUDA_CACHE_PATH": self.work / caches / "driver",
            # The harness must give up on a kernel that hangs before its step is given up on.
            "SPEAKRS_PY_KERNEL_TIMEOUT": 600 if self.rehearsal else 8,
            "SPEAKRS_PY_TEST_GPU": "real",
            "SPEAKRS_PY_TEST_MODELS": self.work,
            "SPEAKRS_PY_TEST_SHARED": self._shared,
        }
        return Step(name, share, command, variables, **rest)

    def _call(self, module: str, function: str, *arguments: Any) -> list:
        return [self._python, "-m", module, function, json.dumps(arguments, default=str)]

    def _probe(self, name: str, share: float, function: str, *arguments: Any) -> Step:
        command = self._call("gpu_checks.probes", function, *arguments)
        return self._step(name, share, command, prints_json=True)

    def _command(self, name: str, share: float, *options: str) -> Step:
        """With tables, not JSON: their lines appear one by one, and so outlast a hang."""
        command = [self._python.with_name("speakrs-py"), name, f"--models={self._models}", *options]
        return self._step(name, share, command, must_print=r"resnet +\w")

    def _timed(self, tool: str, mode: str, name: str, models: str = "standin") -> list:
        # The simulator runs speakrs's kernels for Turing only.
        device = "cpu" if self.rehearsal and tool == "speakrs" else "cuda"
        inputs = [self.work / models, self._audio / name]
        return [self._python, "-m", "gpu_checks.timing", tool, device, mode, *inputs]

    def _timing(self, tool: str, mode: str, name: str) -> Step:
        command = [*self._timed(tool, mode, name), f"--repeats={1 if self.rehearsal else 3}"]
        command += [f"--rttm={self.work / 'rttm' / f'{mode}-{name}' / tool}.rttm"]
        share = (5 if tool == "ours" else 7) * (2 if name == "long" else 1)
        return self._with(
            tool, self._step(f"{tool}-{mode}-{name}", share, command, prints_json=True)
        )

    def _variant(self, name: str, mode: str, models: str = "standin", **settings: str) -> Step:
        command = [*self._timed("ours", mode, "long", models), f"--settings={json.dumps(settings)}"]
        command += [f"--repeats={1 if self.rehearsal else 3}"]
        return self._step(f"{name}-{mode}-long", 10, command, prints_json=True)

    def _first_start(self, tool: str) -> Step:
        command, share = self._timed(tool, "exact", "short"), 15 if tool == "ours" else 6
        step = self._step(f"{tool}-first", share, command, caches="empty", prints_json=True)
        return self._with(tool, step)

    def _stages(self, mode: str, audio: Path) -> Step:
        settings = {"models": self._models, "device": "cuda", "mode": mode}
        command = self._call("benchmarking.jobs", "stages", settings, audio, None)
        return self._step(f"stages-{mode}", 7, command, prints_json=True)

    def _tests(self) -> Step:
        # Only these files are collected, since others import what the pack leaves out.
        tests = sorted(path.relative_to(ROOT) for path in ROOT.glob("tests/**/test_*.py"))
        marked = [t for t in tests if re.search(rb"(mark|support)\.gpu\b", (ROOT / t).read_bytes())]
        command = [self._python, "-m", "pytest", "-m", "gpu", "--verbose", "--tb=short"]
        command += ["--continue-on-collection-errors", "--durations=5", *marked]
        return self._step("tests", 80, command, must_print=r"\d+ passed")

    def _sanitizer(
        self, name: str, share: float, tool: str, which: str, windows: int, *model: Path
    ) -> Step:
        windows = 1 if self.rehearsal else windows
        work = [self._python, "-m", "gpu_checks.exercise", self._models, which, windows, *model]
        folders = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
        program = shutil.which("compute-sanitizer", path=folders)
        if self.rehearsal:
            absent = "compute-sanitizer needs a real card, so its workload ran without it."
            return self._step(name, share, work, absent=absent)
        if not program:
            return self._step(name, share, [], absent="compute-sanitizer is not installed.")
        # The driver's errors are raised as ours, and the bindings probe for calls that may fail.
        command = [program, f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        command += ["--print-limit=20", *work]
        return self._step(name, share, command, must_print=r"SUMMARY: 0 (errors|hazards)")
