"""Brings very quiet, very loud and offset recordings into the range that the networks know.

An ordinary recording passes untouched, so its turns are pyannote's. Gains are powers of two,
which round nothing.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

# A level is the standard deviation of a second. Below _QUIET, the epsilon of the segmentation
# network's first normalization outweighs the speech.
_QUIET = 0.01
_USUAL = 0.1
_MAX_GAIN = 2**12

_MAX_PEAK = 16  # beyond any decoder's overshoot
_FULL_SCALES = (2.0**15, 2.0**23, 2.0**31, 2.0**63)
_SPIKES = 64  # so few samples of a block say nothing about its scale


def leveled(one_pass: Callable[[], Iterator[np.ndarray]], rate: int) -> Iterator[np.ndarray]:
    """Takes a second pass only if nothing in the first block is loud."""
    rest = _unit_scaled(one_pass())
    first = list(itertools.islice(rest, 1))
    blocks: Iterator[np.ndarray] = itertools.chain(first, rest)
    level, offset = _survey(first, rate)
    if level < _QUIET:
        level, offset = _survey(blocks, rate)
        blocks = _unit_scaled(one_pass())
    gain = 2 ** math.floor(math.log2(_USUAL / max(level, _USUAL / _MAX_GAIN)))
    for block in blocks:
        if offset:
            block = block - offset
        yield block * gain if level < _QUIET else block


def _unit_scaled(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Samples on an integer type's scale come down to +-1, and stray spikes are clipped."""
    scale = 1.0
    for block in blocks:
        if max(float(block.max()), -float(block.min())) > _MAX_PEAK * scale:
            rank = max(0, len(block) - _SPIKES)
            peak = float(np.partition(np.abs(block), rank)[rank])
            if peak > _MAX_PEAK * scale:
                scale = next((full for full in _FULL_SCALES if peak <= 2 * full), peak)
            yield np.clip(block / scale, -2, 2)
        else:
            yield block if scale == 1 else block / scale


def _survey(blocks: Iterable[np.ndarray], rate: int) -> tuple[float, float]:
    """The level of the first loud second, or else of the loudest, and its offset if it is large."""
    level, mean = -1.0, 0.0
    for second in (b[start : start + rate] for b in blocks for start in range(0, len(b), rate)):
        if (deviation := float(second.std())) > level:
            level, mean = deviation, float(second.mean())
        if level >= _QUIET:
            break
    return level, mean if abs(mean) > level else 0.0
