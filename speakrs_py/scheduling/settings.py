"""The options of a pipeline."""

import os
import re
from dataclasses import dataclass
from numbers import Integral

from speakrs_py.errors import UsageError
from speakrs_py.speakers.method import MODES, choose_method

_DEVICE = re.compile(r"auto|cpu|cuda(:(all|[0-9]+(,[0-9]+)*))?")


@dataclass(frozen=True)
class Settings:
    """The arguments of `from_pretrained`. Making one checks them, and opens nothing.

    Where one of the first three is None, its SPEAKRS_PY_ variable gives the default.
    """

    models: str | os.PathLike[str] | None = None
    speaker_model: str | os.PathLike[str] | None = None
    device: str | None = None
    mode: str = "exact"
    precision: str = "auto"
    max_gpu_memory: int | None = None
    method: str | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        for name in ("models", "speaker_model", "device"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, os.environ.get(f"SPEAKRS_PY_{name.upper()}") or None)
        device = "auto" if self.device is None else str(self.device)  # as a torch.device prints
        object.__setattr__(self, "device", device)
        if not _DEVICE.fullmatch(device):
            raise UsageError(
                f"device must be auto, cpu, cuda, cuda:N, cuda:N,M or cuda:all, not {self.device!r}"
            )
        if self.mode not in MODES:
            raise UsageError(f"mode must be {' or '.join(MODES)}, not {self.mode!r}")
        if self.precision not in ("auto", "fp32", "int8"):
            raise UsageError(f"precision must be auto, fp32 or int8, not {self.precision!r}")
        choose_method(self.method, self.threshold, resnet=self.speaker_model is None)
        memory = self.max_gpu_memory
        if memory is not None and not (isinstance(memory, Integral) and memory > 0):
            raise UsageError(f"max_gpu_memory must be a whole number of bytes, not {memory!r}")
