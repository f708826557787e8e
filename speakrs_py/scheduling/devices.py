"""From a device string to cards."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from numbers import Integral

from speakrs_py.cuda.driver import device_count
from speakrs_py.embedding import STEPS_S, WindowAnalyzer
from speakrs_py.errors import DeviceError, NoDeviceError, UsageError
from speakrs_py.lane import Lane
from speakrs_py.models import Models
from speakrs_py.scheduling.card import Card, Engines, Runner
from speakrs_py.scheduling.worker import open_in_worker

logger = logging.getLogger(__name__)

_DEVICE = re.compile(r"auto|cpu|cuda(:(all|[0-9]+(,[0-9]+)*))?")


@dataclass(frozen=True)
class Settings:
    """How to run the networks. Making one checks it, and touches no model and no device."""

    device: str = "auto"
    mode: str = "exact"
    precision: str = "auto"
    max_gpu_memory: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))  # a torch.device prints as we read
        if not _DEVICE.fullmatch(self.device):
            raise UsageError(
                f"device must be auto, cpu, cuda, cuda:N, cuda:N,M or cuda:all, not {self.device!r}"
            )
        if self.mode not in STEPS_S:
            raise UsageError(f"mode must be {' or '.join(STEPS_S)}, not {self.mode!r}")
        if self.precision not in ("auto", "fp32"):
            raise UsageError(f"precision must be auto or fp32, not {self.precision!r}")
        memory = self.max_gpu_memory
        if memory is not None and not (isinstance(memory, Integral) and memory > 0):
            raise UsageError(f"max_gpu_memory must be a whole number of bytes, not {memory!r}")


def open_engines(models: Models, settings: Settings) -> Engines:
    analyzer = WindowAnalyzer(models, settings.mode)
    cards: Sequence[Card] = ()
    if settings.device != "cpu":
        try:
            cards = _open_gpus(models, settings, analyzer)
        except DeviceError as error:
            if settings.device != "auto":
                raise
            if not isinstance(error, NoDeviceError):
                logger.warning("Running on the CPU, since the GPU cannot be used: %s", error)
    if cards and models.speaker_model:
        logger.warning(
            "%s has no GPU kernels, and runs on ONNX Runtime. Segmentation and the filterbank "
            "stay on the GPU.",
            models.speaker_model.name,
        )
    return Engines(analyzer.step_s, analyzer.embedding_size, cards or [_open_cpu(models, analyzer)])


def _open_cpu(models: Models, analyzer: WindowAnalyzer) -> Card:
    from speakrs_py.networks.cpu import CpuLane  # a GPU needs no ONNX Runtime

    return Card("cpu", [runner(analyzer, CpuLane(models))])


def _open_gpus(models: Models, settings: Settings, analyzer: WindowAnalyzer) -> list[Card]:
    cards = []
    with ExitStack() as undo:
        for ordinal in _ordinals(settings.device, device_count()):
            cards.append(_open_gpu(ordinal, models, settings, analyzer))
            undo.callback(cards[-1].close)
        undo.pop_all()
    return cards


def _ordinals(device: str, present: int) -> Sequence[int]:
    named = device.partition(":")[2] or "0"
    if named == "all":
        return range(present)
    ordinals = list(dict.fromkeys(map(int, named.split(","))))
    if max(ordinals) >= present:
        raise DeviceError(f"there is no cuda:{max(ordinals)}: the last GPU is cuda:{present - 1}")
    return ordinals


def _open_gpu(
    ordinal: int, models: Models, settings: Settings, analyzer: WindowAnalyzer | None = None
) -> Card:
    from speakrs_py.cuda.engine import GpuEngine

    analyzer = analyzer or WindowAnalyzer(models, settings.mode)
    engine = GpuEngine(
        ordinal,
        models,
        precision=settings.precision,
        allow_library=settings.device == "auto",
        max_memory=settings.max_gpu_memory,
    )
    runners = [runner(analyzer, lane) for lane in engine.lanes]
    restart = partial(open_in_worker, partial(_open_gpu, ordinal, models, settings))
    return Card(f"cuda:{ordinal}", runners, engine.close, restart)


def runner(analyzer: WindowAnalyzer, lane: Lane) -> Runner:
    return Runner(partial(analyzer, lane), lane.batch_windows)
