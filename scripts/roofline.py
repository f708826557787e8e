"""The launches that a backend makes for a batch, and the least time that a card needs for each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import soundfile
from hardware import Hardware

from speakrs_py._base.storage import shipped
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES, Batch, stretches
from speakrs_py.cuda.backend import BATCH_WINDOWS, CudaBackend
from speakrs_py.cuda.boundaries import Stage
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.memory import WORKSPACE_BYTES
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.programs import Stages
from speakrs_py.models import Models
from speakrs_py.speakers.method import open_method


def floor_s(launch: Launch, card: Hardware) -> float:
    arithmetic_s = launch.operations / card.peak(instructions(launch.kernel).values())
    return max(arithmetic_s, bytes_moved(launch) / card.memory_bytes_per_s)


@cache
def instructions(kernel: Kernel) -> dict[int, str]:
    """A kernel's PTX, by line."""
    text = (shipped("ptx") / kernel.module.label).read_text()
    start = text.index(f".entry {kernel.name}(")
    lines = text[start:].split(".entry ")[1].splitlines()
    return dict(enumerate(map(str.strip, lines), text.count("\n", 0, start) + 1))


def bytes_moved(launch: Launch) -> int:
    """Each buffer once: nothing read twice, and nothing kept in L2 from the launch before."""
    buffers = launch.buffers
    if "features" in buffers and "energies" in buffers:
        # It is handed the backend's whole filterbank, and reads only as much as it writes.
        return 2 * buffers["features"].size
    return sum(buffer.size for buffer in set(buffers.values()))


def _batch_of(windows: int, step_s: int) -> Batch:
    """Speech, cut as a long recording is."""
    speech = soundfile.read(shipped("examples/sample.wav"), start=WINDOW_SAMPLES, dtype="float32")
    samples = np.resize(speech[0], WINDOW_SAMPLES + (windows - 1) * step_s * SAMPLE_RATE)
    return Batch(tuple(stretches([samples], step_s)))


class Work(NamedTuple):
    """A plan that the backend is about to run."""

    launches: dict[str, list[Launch]]  # by boundary
    stream: Stream
    run: Callable[[], None]


@dataclass
class _NotingStage:
    stage: Stage
    launches: dict[Plan, dict[str, list[Launch]]]

    def apply(self, plan: Plan, source: Any) -> Any:
        before = len(plan.launches)
        target = self.stage.apply(plan, source)
        self.launches[plan][self.stage.boundary] = plan.launches[before:]
        return target


class _AllSpeechBackend(CudaBackend):
    def segment(self, batch: Batch) -> np.ndarray:
        return np.ones_like(super().segment(batch))


def drive(
    stages: Stages,
    models: Models,
    mode: str,
    handle: Callable[[Work], None],
    windows: int = BATCH_WINDOWS,
) -> Batch:
    """Hear a batch as if every window had speech. Each plan runs only if `handle` runs it."""
    method = open_method(models.speaker, mode)
    batch = _batch_of(windows, method.step_s)
    device, run = stages["fbank"].toolkit.device, Plan.run
    launches: dict[Plan, dict[str, list[Launch]]] = defaultdict(dict)
    noting: Any = {name: _NotingStage(stage, launches) for name, stage in stages.items()}

    def intercept(plan: Plan, stream: Stream) -> None:
        if plan in launches:
            handle(Work(launches[plan], stream, partial(run, plan, stream)))
        else:
            run(plan, stream)

    workspace = Allocation(device, WORKSPACE_BYTES)
    # The backend reads results even of plans that did not run whole, and zeros are no overflow.
    zeros = patch.object(Buffer, "read", lambda buffer: np.zeros(buffer.length, buffer.dtype))
    with patch.object(Plan, "run", intercept), zeros:
        backend = _AllSpeechBackend(device, lambda _: noting, "auto", workspace)
        method.hear(backend, batch)
    workspace.release()
    return batch


def first_stages(device: Device, models: Models, candidates: list[Candidate]) -> Stages:
    """Each boundary on the first of these candidates that is for it, unqualified."""
    first = {candidate.boundary: candidate for candidate in reversed(candidates)}
    return {boundary: first[boundary].stage(device, models) for boundary in models.boundaries}


def by_kernel(launches: list[Launch]) -> dict[str, list[Launch]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[launch.kernel.name].append(launch)
    return groups
