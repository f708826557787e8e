"""Cutting audio into stretches of windows, and laying stretches out as batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from speakrs_py._base.integers import ceil_div

SAMPLE_RATE = 16_000
WINDOW_S = 10
WINDOW_SAMPLES = WINDOW_S * SAMPLE_RATE

# Windows start within this many seconds of their stretch's start. Stretches lie on a fixed grid
# of the recording, so no result depends on how it was decoded or batched.
STRETCH_S = 64
# Bounds the audio in a batch of short files, whose windows share none.
BATCH_S_PER_WINDOW = 4


@dataclass(frozen=True, eq=False)
class Stretch:
    """Consecutive windows of one recording. `samples` is float32, without the padding.

    first, last: whether it begins and ends its signal.
    """

    samples: np.ndarray
    step_s: int = 1
    first: bool = True
    last: bool = True

    @property
    def windows(self) -> int:
        beyond_first = max(0, len(self.samples) - WINDOW_SAMPLES)
        return 1 + ceil_div(beyond_first, self.step_s * SAMPLE_RATE)

    @property
    def silent(self) -> bool:
        """Whether every sample is zero. A few of them tell for almost any other stretch."""
        return not (self.samples[::997].any() or self.samples.any())

    @property
    def seconds(self) -> int:
        """The length with the last window's padding."""
        return (self.windows - 1) * self.step_s + WINDOW_S


def stretches(pieces: Iterable[np.ndarray], step_s: int = 1) -> Iterator[Stretch]:
    """Every window of a recording that arrives in pieces of any size. No samples, no windows."""
    advance = STRETCH_S * SAMPLE_RATE
    shared = WINDOW_SAMPLES - step_s * SAMPLE_RATE
    samples = np.empty(advance + shared, np.float32)
    filled, first = 0, True
    for piece in pieces:
        while len(piece):
            if filled == len(samples):
                full, samples = samples, np.empty_like(samples)
                samples[:shared] = full[advance:]
                yield Stretch(full, step_s, first, last=False)
                filled, first = shared, False
            taken = min(len(piece), len(samples) - filled)
            samples[filled : filled + taken] = piece[:taken]
            piece, filled = piece[taken:], filled + taken
    if filled:
        yield Stretch(samples[:filled].copy(), step_s, first)


@dataclass(frozen=True, eq=False)
class Batch:
    """Stretches of any recordings, end to end, each padded with zeros to its `seconds`.

    An urgent batch has a caller waiting on it, and goes ahead of others on a GPU.
    """

    stretches: tuple[Stretch, ...]
    urgent: bool = False

    @cached_property
    def stretch_starts_s(self) -> np.ndarray:
        """[stretches + 1]; the last is the batch's length."""
        return np.cumsum([0, *(stretch.seconds for stretch in self.stretches)])

    @cached_property
    def window_starts_s(self) -> np.ndarray:
        """[windows]"""
        pairs = zip(self.stretch_starts_s, self.stretches, strict=False)
        return np.concatenate([start + s.step_s * np.arange(s.windows) for start, s in pairs])

    @property
    def windows(self) -> int:
        return len(self.window_starts_s)

    @property
    def seconds(self) -> int:
        return int(self.stretch_starts_s[-1])

    def stretches_at(self, times_s: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.stretch_starts_s, times_s, side="right") - 1

    def by_stretch(self, per_window: np.ndarray) -> list[np.ndarray]:
        return np.split(per_window, list(accumulate(s.windows for s in self.stretches[:-1])))

    def samples(self) -> np.ndarray:
        """[seconds x 16,000] float32"""
        samples = np.zeros(self.seconds * SAMPLE_RATE, np.float32)
        for start, stretch in zip(self.stretch_starts_s, self.stretches, strict=False):
            samples[start * SAMPLE_RATE :][: len(stretch.samples)] = stretch.samples
        return samples


def fits(windows: int, seconds: int, batch_windows: int) -> bool:
    """Whether so much audio makes one batch. One stretch does wherever `batch_windows` >= 64."""
    return windows <= batch_windows and seconds <= BATCH_S_PER_WINDOW * batch_windows
