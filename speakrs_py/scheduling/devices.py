"""From a device string to engines."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from speakrs_py.cuda.driver import device_count
from speakrs_py.errors import DeviceError, NoDeviceError
from speakrs_py.models import Models
from speakrs_py.scheduling import head_start
from speakrs_py.scheduling.engine import Engine, open_in_worker
from speakrs_py.scheduling.settings import Settings

logger = logging.getLogger(__name__)


def open_engines(models: Models, settings: Settings) -> list[Engine]:
    if settings.device != "cpu":
        try:
            return _open_gpus(models, settings)
        except DeviceError as error:
            if settings.device != "auto":
                raise
            if not isinstance(error, NoDeviceError):
                logger.warning("Running on the CPU, since the GPU cannot be used: %s", error)

    from speakrs_py.cpu.backend import CpuBackend  # a GPU needs no ONNX Runtime

    backend = CpuBackend(models, settings.precision)  # it keeps nothing of a batch, so can be both
    return [Engine("cpu", [backend], express=backend)]


def _open_gpus(models: Models, settings: Settings) -> list[Engine]:
    engines = []
    with ExitStack() as undo:
        for ordinal in _ordinals(str(settings.device), device_count()):
            engines.append(open_gpu(ordinal, models, settings))
            undo.callback(engines[-1].close)
        undo.pop_all()
    if not models.speaker.graphs:
        logger.warning(
            "%s has no GPU kernels, and runs on ONNX Runtime. Segmentation and the filterbank "
            "stay on the GPU.",
            models.speaker.file_name,
        )
    return engines


def _ordinals(device: str, present: int) -> Sequence[int]:
    named = device.partition(":")[2] or "0"
    if named == "all":
        return range(present)
    ordinals = list(dict.fromkeys(map(int, named.split(","))))
    if max(ordinals) >= present:
        raise DeviceError(f"there is no cuda:{max(ordinals)}: the last GPU is cuda:{present - 1}")
    return ordinals


def open_gpu(ordinal: int, models: Models, settings: Settings) -> Engine:
    from speakrs_py.cuda.memory import open_backends
    from speakrs_py.validation.selection import selecting

    with ExitStack() as undo:
        device = undo.enter_context(head_start.opened(ordinal))
        stages = selecting(device, models, allow_library=settings.device == "auto")
        backends = open_backends(device, stages, settings.precision, settings.max_gpu_memory)
        undo.pop_all()
    restart = partial(open_in_worker, partial(open_gpu, ordinal, models, settings))
    return Engine(f"cuda:{ordinal}", backends, device.close, restart)
