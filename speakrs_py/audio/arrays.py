"""Samples that the caller already holds."""

from collections.abc import Generator
from typing import Any

import numpy as np

from speakrs_py.audio.decoder import block_frames
from speakrs_py.errors import UsageError

MAX_CHANNELS = 64


class ArrayDecoder:
    def __init__(self, array: Any, sample_rate: Any) -> None:
        if sample_rate is None:
            raise UsageError("an array needs its rate: pass sample_rate=16000, or what it is")
        try:
            self.rate = round(float(sample_rate))
        except (TypeError, ValueError, OverflowError):
            self.rate = 0
        if self.rate <= 0:
            raise UsageError(f"sample_rate is {sample_rate!r}, but must be a number of hertz")
        self._samples = _frames_by_channels(_as_numpy(array))
        self.channels: int = self._samples.shape[1]
        self.expected_s: float | None = len(self._samples) / self.rate
        self.warnings: list[str] = []

    def blocks(self) -> Generator[np.ndarray]:
        step = block_frames(self.channels, self.rate)
        for start in range(0, len(self._samples), step):
            yield self._samples[start : start + step]


def _as_numpy(array: Any) -> np.ndarray:
    if hasattr(array, "detach"):  # a torch tensor, on any device
        array = array.detach().cpu()
        if "bfloat16" in str(array.dtype):  # NumPy has no such type
            array = array.float()
    try:
        samples = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise UsageError(f"the audio is not an array of samples: {error}") from None
    if samples.dtype.kind not in "iuf":
        raise UsageError(f"the audio holds {samples.dtype}, but samples are integers or floats")
    return samples


def _frames_by_channels(samples: np.ndarray) -> np.ndarray:
    """The longer axis is time."""
    shape = samples.shape
    if samples.size == 0:
        return samples.reshape(0, 1)
    while samples.ndim > 2 and len(samples) == 1:
        samples = samples[0]
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2 or min(samples.shape) > MAX_CHANNELS:
        raise UsageError(
            f"the audio has shape {shape}, but must be (samples,), (channels, samples) or "
            f"(samples, channels), with at most {MAX_CHANNELS} channels"
        )
    return samples if len(samples) >= samples.shape[1] else samples.T
