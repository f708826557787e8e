"""Running steps against one deadline, so that a step that fails or hangs costs the rest nothing."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from gpu_checks import ROOT

STARTED = "GPU_CHECK_STARTED"  # the variable that tells a step's process when it was started
_MOST_SHARES = 3  # that one step may take, of the time that the steps before it left over
_KEPT_BYTES = 200_000  # of each end of an output
_DYING_S = 0.5  # twice for a step that hangs, on top of its time


@dataclass(frozen=True)
class Step:
    """A command. It has at least `share` of the time, in proportion to the other steps' shares.

    It passes if it exits with 0 and prints what it `must_print`, a pattern, or else its JSON.
    `absent` says what is missing for it to prove anything; the command, if any, still runs.
    """

    name: str
    share: float
    command: Sequence[Any]
    variables: Mapping[str, Any] = field(default_factory=dict)
    prints_json: bool = False
    must_print: str = ""
    absent: str = ""


@dataclass(frozen=True)
class Outcome:
    status: str  # passed, failed, timed out, absent or not run
    seconds: float = 0.0
    command: str = ""
    output: str = ""
    result: Any = None  # the JSON that it printed


def run_all(steps: Sequence[Step], total_s: float) -> Iterator[tuple[Step, Outcome]]:
    deadline = time.monotonic() + total_s
    shares_left = sum(step.share for step in steps)
    per_share_s = total_s / shares_left
    for step in steps:
        shares_left -= step.share
        own_s = step.share * per_share_s
        free_s = deadline - time.monotonic() - shares_left * per_share_s
        yield step, run(step, min(max(free_s, own_s), _MOST_SHARES * own_s))


def run(step: Step, limit_s: float) -> Outcome:
    command, started = list(map(str, step.command)), time.monotonic()
    if not command:
        return Outcome("absent", output=step.absent)
    # Files, since a pipe stays open for as long as any stuck process holds it.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        status, remark = _finish(command, step.variables, out, errors, limit_s)
        printed, complaints = _ends(out), _ends(errors)
    result = None
    if step.prints_json:
        with contextlib.suppress(ValueError):
            result, printed = json.loads(printed), ""
    output = printed + complaints
    if status == "passed" and step.prints_json and result is None:
        status, remark = "failed", "It printed no JSON."
    elif status == "passed" and not re.search(step.must_print, output):
        status, remark = "failed", f"It printed nothing like {step.must_print}."
    elif status == "passed" and step.absent:
        status, remark = "absent", step.absent
    seconds = time.monotonic() - started
    return Outcome(status, seconds, shlex.join(command), (output + remark).strip(), result)


def _finish(
    command: list[str], variables: Mapping[str, Any], out: IO, errors: IO, limit_s: float
) -> tuple[str, str]:
    added = {**variables, "PYTHONUNBUFFERED": 1, "PYTHONFAULTHANDLER": 1, STARTED: time.time()}
    environment = os.environ | {name: str(value) for name, value in added.items()}
    streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": errors}
    try:
        process = subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0, **streams)
    except OSError as error:
        return "failed", str(error)
    try:
        code = process.wait(limit_s)
        return ("failed", f"Exit status {code}.") if code else ("passed", "")
    except subprocess.TimeoutExpired:
        _signal(process, signal.SIGABRT)  # at which Python prints where each thread stands
        return "timed out", f"Stopped after {limit_s:.0f} s."
    finally:
        _signal(process, signal.SIGKILL)


def _signal(process: subprocess.Popen, number: int) -> None:
    """To the process and all that it started. One that is stuck in the driver is left behind."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, number)
        process.wait(_DYING_S)


def _ends(file: IO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text = file.read(_KEPT_BYTES)
    if size > 2 * _KEPT_BYTES:
        file.seek(-_KEPT_BYTES, os.SEEK_END)
        text += b"\n[...]\n"
    return (text + file.read(_KEPT_BYTES)).decode(errors="replace")
