"""Brings very quiet, very loud and offset recordings into the range that the networks know.

An ordinary recording passes untouched, so its turns are pyannote's. Gains are powers of two,
which round nothing.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from speakrs_py.audio.blocks import as_floats
from speakrs_py.audio.decoder import TICKS_PER_S
from speakrs_py.audio.ticks import (
    Outlook,
    amplified,
    lasting,
    outlooks,
    sounding,
    speech_level,
    spread,
)

# Below _QUIET, the epsilon of the segmentation network's first normalization outweighs the speech.
_QUIET = 0.01
_FAINT, _FAR_BELOW = 0.003, 16  # a quiet part is under this, or so far under the loudest word
_USUAL = 0.1
_LOUD = 0.25  # once raised
_MAX_GAIN = 2**12
_WORD_TICKS = 5
_BANG_TICKS = 20
_PART_TICKS = 3 * TICKS_PER_S
_ANY_VOICE, _TALK = (0.1, 0), (0.8, 0.27)  # with a pitch: seconds, and a share of the sound
_LEAST_OFFSET = 0.002

_MAX_PEAK = 16  # beyond any decoder's overshoot
_FULL_SCALES = (2.0**15, 2.0**23, 2.0**31, 2.0**63)
_SPIKES = 64  # so few samples of a block say nothing about its scale


def leveled(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    gain, loudest, offset = 1.0, 0.0, None
    for outlook in outlooks((block[:, None] for block in _unit_scaled(blocks)), rate):
        words = lasting(outlook.levels[:, 0], _WORD_TICKS)
        loudest = max(loudest, words.max())
        if offset is None:
            offset = float(outlook.blocks[0].mean())
            offset = offset if abs(offset) > max(np.sqrt(np.mean(words**2)), _LEAST_OFFSET) else 0
        gains = _gains(outlook, words, loudest, gain)
        for block, ticks in outlook.due_blocks():
            samples = block[:, 0] - offset if offset else block[:, 0]
            yield amplified(samples, gains[ticks], outlook.tick_frames, _USUAL)
            gain = gains[ticks][-1]


def _gains(outlook: Outlook, words: np.ndarray, loudest: float, gain: float) -> np.ndarray:
    """For each tick. `gain` is that of the tick before, and `loudest` the loudest word so far."""
    levels = outlook.levels[:, 0]
    gains = np.ones(len(levels))
    if gain > 1:
        _raise(gains, levels, slice(0, 1), gain)
    # After ordinary speech, it takes more than a murmur in a pause.
    all_quiet = loudest < _QUIET
    quiet = _QUIET if all_quiet else min(max(loudest / _FAR_BELOW, _FAINT), _QUIET)
    below = np.concatenate([[False], words < quiet, [False]])
    edges = np.flatnonzero(below[1:] != below[:-1]).reshape(-1, 2)
    for start, end in edges[all_quiet | (edges[:, 1] - edges[:, 0] >= _PART_TICKS)]:
        ticks = start + np.flatnonzero(sounding(levels[start:end]))
        level = speech_level(levels[ticks])
        too_quiet = level and level * gains[ticks].min() < (2 * _QUIET if all_quiet else quiet)
        if too_quiet and outlook.has_voice(0, ticks, *(_ANY_VOICE if all_quiet else _TALK)):
            # The gain before is kept while it will do.
            if gain == 1 or not _USUAL / 4 < gain * level < _USUAL * 1.5:
                gain = min(2 ** math.floor(math.log2(_USUAL / level)), _MAX_GAIN)
            _raise(gains, levels, slice(start, end), gain)
    return gains


def _raise(gains: np.ndarray, levels: np.ndarray, part: slice, gain: float) -> None:
    """The part and what adjoins it, up to where the gain is too much for longer than a bang."""
    over = levels * gain > _LOUD
    often = spread(over.astype(int), _PART_TICKS // 2, np.add) >= _BANG_TICKS
    loud = spread(over, _WORD_TICKS) & often
    run = np.cumsum(loud)  # the same throughout each run of ticks that are not loud
    raised = ~loud & (run >= run[part][0]) & (run <= run[part][-1])
    gains[raised] = np.maximum(gains[raised], gain)


def _unit_scaled(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Samples on an integer type's scale come down to +-1, and stray spikes are clipped."""
    scale = 1.0
    for block in blocks:
        if block.dtype == np.int16:
            yield as_floats(block)
            continue
        block = np.ascontiguousarray(block, np.float32)
        if max(float(block.max()), -float(block.min())) > _MAX_PEAK * scale:
            rank = max(0, len(block) - _SPIKES)
            peak = float(np.partition(np.abs(block), rank)[rank])
            if peak > _MAX_PEAK * scale:
                scale = next((full for full in _FULL_SCALES if peak <= 2 * full), peak)
            yield np.clip(block / scale, -2, 2)
        else:
            yield block if scale == 1 else block / scale
