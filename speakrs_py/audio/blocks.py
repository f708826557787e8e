"""Changing the size, type and rate of blocks."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import soxr


def recut(runs: Iterable[Sequence[np.ndarray]], channels: int, size: int) -> Iterator[np.ndarray]:
    """From an array for each channel to blocks. Each channel is contiguous, as mixing reads it."""
    block, filled = np.empty((channels, size), np.float32), 0
    for run in runs:
        while taken := min(len(run[0]), size - filled):
            for row, samples in zip(block, run, strict=True):
                row[filled : filled + taken] = samples[:taken]
            run, filled = [c[taken:] for c in run], filled + taken
            if filled == size:
                yield block.T
                block, filled = np.empty_like(block), 0
    if filled:
        yield block[:, :filled].T


def full_scale(samples: np.ndarray) -> int:
    return 2**15 if samples.dtype == np.int16 else 1


def as_floats(samples: np.ndarray, weight: float = 1) -> np.ndarray:
    """A copy, unless it would be the same."""
    if samples.dtype == np.float32 and weight == 1:
        return samples
    floats = samples.astype(np.float32)
    floats *= np.float32(weight / full_scale(samples))
    return floats


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Blocks of float32, with or without an axis of channels."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = None
    for block in blocks:
        resampler = resampler or soxr.ResampleStream(rate, new_rate, block[0].size)
        yield resampler.resample_chunk(np.ascontiguousarray(block))
    if resampler:
        yield resampler.resample_chunk(np.ascontiguousarray(block[:0]), last=True)
