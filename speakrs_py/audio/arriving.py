"""Audio that is used as it arrives, and so is read once, with nothing known of the rest."""

from typing import Any

import numpy as np
import soxr

from speakrs_py.audio.blocks import as_floats
from speakrs_py.audio.recording import RATES
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.errors import AudioError, UsageError

_HELD_SAMPLES = 1400  # by the resampler at most, at the lower of the two rates


class Arriving:
    """Turns pieces of any size into 16 kHz float32. `lag_s` is the most that it holds back."""

    def __init__(self, rate: int) -> None:
        if not isinstance(rate, int | np.integer) or rate not in RATES:
            raise UsageError(f"sample_rate must be {RATES[0]:,} to {RATES[-1]:,} Hz, not {rate!r}")
        self._rate, self._taken = int(rate), 0
        self._resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        self.lag_s = _HELD_SAMPLES / min(rate, SAMPLE_RATE) if self._resampler else 0.0

    def convert(self, piece: Any) -> np.ndarray:
        """The result is a copy, so the caller may fill its buffer again."""
        given = np.asarray(piece)
        if given.dtype.kind not in "iuf" or not given.ndim or given.size not in given.shape:
            raise UsageError(
                f"a stream takes an array of mono samples, not {given.dtype} of shape {given.shape}"
            )
        with np.errstate(over="ignore"):
            samples = as_floats(given.flatten())
        if not (finite := np.isfinite(samples)).all():
            at_s = (self._taken + finite.argmin()) / self._rate
            raise AudioError(f"the sample at {at_s:.3f} s is NaN or infinite")
        self._taken += len(samples)
        return self._resampler.resample_chunk(samples) if self._resampler else samples

    def flush(self) -> np.ndarray:
        rest, resampler, self._resampler = np.empty(0, np.float32), self._resampler, None
        return resampler.resample_chunk(rest, last=True) if resampler else rest
