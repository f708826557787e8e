"""The launches that a backend makes for a batch, and the least time that a card needs for each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import soundfile

from speakrs_py._base.storage import shipped
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES, Batch, stretches
from speakrs_py.cuda.backend import BATCH_WINDOWS, CudaBackend
from speakrs_py.cuda.boundaries import BOUNDARIES, Stage
from speakrs_py.cuda.buffers import Allocation
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.memory import WORKSPACE_BYTES
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.programs import Stages
from speakrs_py.models import Models
from speakrs_py.speakers.community.method import Community1


class Ceilings(NamedTuple):
    """Per second. Tensor operations are dense FP16."""

    tensor_operations: float
    fp32_operations: float
    memory_bytes: float

    def arithmetic_s(self, launch: Launch) -> float:
        tensor = _has_tensor_instructions(launch.kernel.module.label)
        return launch.operations / (self.tensor_operations if tensor else self.fp32_operations)

    def memory_s(self, launch: Launch) -> float:
        return bytes_moved(launch) / self.memory_bytes

    def floor_s(self, launch: Launch) -> float:
        return max(self.arithmetic_s(launch), self.memory_s(launch))


# Hopper's tensor and memory rates are what a large matrix product and a large copy reach. The
# others are from the datasheets, the A100's from that of the SXM card with 80 GB.
CEILINGS = {
    "H100": Ceilings(798e12, 67e12, 3.0e12),
    "H200": Ceilings(798e12, 67e12, 4.3e12),
    "A100": Ceilings(312e12, 19.5e12, 2.039e12),
}


@cache
def _has_tensor_instructions(module: str) -> bool:
    return "mma.sync" in (text := (shipped("ptx") / module).read_text()) or "wgmma." in text


def bytes_moved(launch: Launch) -> int:
    """Each buffer once: nothing read twice, and nothing kept in L2 from the launch before."""
    buffers = launch.buffers
    if "features" in buffers and "energies" in buffers:
        # It is handed the backend's whole filterbank, and reads only as much as it writes.
        return 2 * buffers["features"].size
    return sum(buffer.size for buffer in set(buffers.values()))


def batch_of(windows: int = BATCH_WINDOWS) -> Batch:
    """Speech, cut as a long recording is. With the ResNet34 both modes take a window a second."""
    speech = soundfile.read(shipped("examples/sample.wav"), start=WINDOW_SAMPLES, dtype="float32")
    return Batch(
        tuple(stretches([np.resize(speech[0], WINDOW_SAMPLES + (windows - 1) * SAMPLE_RATE)]))
    )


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
    stages: Stages, models: Models, mode: str, batch: Batch, handle: Callable[[Work], None]
) -> None:
    """Analyze the batch as if every window had speech. Each plan runs only if `handle` runs it."""
    device, run = stages["fbank"].toolkit.device, Plan.run
    launches: dict[Plan, dict[str, list[Launch]]] = defaultdict(dict)
    noting: Any = {name: _NotingStage(stage, launches) for name, stage in stages.items()}

    def intercept(plan: Plan, stream: Stream) -> None:
        if plan in launches:
            handle(Work(launches[plan], stream, partial(run, plan, stream)))
        else:
            run(plan, stream)

    workspace = Allocation(device, WORKSPACE_BYTES)
    # The backend reads results even of plans that did not run, and zeros are not an overflow.
    device.call("cuMemsetD8Async", workspace.address, 0, WORKSPACE_BYTES, device.transfers.handle)
    device.transfers.wait()
    with patch.object(Plan, "run", intercept):
        backend = _AllSpeechBackend(device, lambda _: noting, "auto", workspace)
        Community1(models.speaker, mode).hear_windows(backend, batch)
    workspace.release()


def first_stages(device: Device, models: Models, candidates: list[Candidate]) -> Stages:
    """Each boundary on the first of these candidates that is for it, unqualified."""
    first = {candidate.boundary: candidate for candidate in reversed(candidates)}
    return {boundary: first[boundary].stage(device, models) for boundary in BOUNDARIES}


def by_kernel(launches: list[Launch]) -> dict[str, list[Launch]]:
    groups = defaultdict(list)
    for launch in launches:
        groups[launch.kernel.name].append(launch)
    return groups
