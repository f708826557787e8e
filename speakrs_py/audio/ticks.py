"""Levels tick by tick, a little ahead of the blocks that go on, and what they say of speech."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from speakrs_py.audio.decoder import TICKS_PER_S, tick_frames

_AHEAD_TICKS = 20 * TICKS_PER_S
_MOST_BLOCKS = 32  # bounds the memory that many channels take
_SAMPLES_PER_TICK = 48  # enough to tell a level within 1 dB

_ABOVE_NOISE = 2
_SYLLABLE_TICKS = 3  # a click is shorter
_CREST = 16  # no sample of speech is so far above its level

_WINDOW = np.hanning(8_000 // TICKS_PER_S)
_PITCH_LAGS = slice(20, 115)  # 400 to 70 Hz, at 8 kHz
_VOICE_BINS = slice(10, 161)  # 125 to 2,000 Hz, over two ticks
# How like itself a voice is after a lag, less what the window takes away.
_PERIODIC = 0.22 * np.correlate(_WINDOW, _WINDOW / (_WINDOW @ _WINDOW), "full")[-len(_WINDOW) :]
_TRIED_TICKS = 4 * TICKS_PER_S


@dataclass(frozen=True, eq=False)
class Outlook:
    """The blocks in hand. The first `due` go on, and the others come again in the next outlook.

    blocks: each [frames, channels].
    levels: [ticks, channels], the standard deviation of each tick of all the blocks.
    starts: [blocks + 1], in ticks.
    """

    blocks: list[np.ndarray]
    levels: np.ndarray
    starts: list[int]
    due: int
    tick_frames: int

    def due_blocks(self) -> Iterator[tuple[np.ndarray, slice]]:
        """Each with its ticks."""
        for block, ends in zip(self.blocks[: self.due], pairwise(self.starts), strict=False):
            yield block, slice(*ends)

    def has_voice(self, channel: int, ticks: np.ndarray, seconds: float, share: float) -> bool:
        """Whether so long a time, and such a share of the loudest of these ticks, has a pitch."""
        if len(ticks) < seconds * TICKS_PER_S:
            return False
        ticks = ticks[np.argsort(self.levels[ticks, channel])[-_TRIED_TICKS:]]
        size = self.tick_frames
        sounds = np.zeros((len(ticks), size))
        for sound, tick in zip(sounds, ticks.tolist(), strict=True):
            index = bisect_right(self.starts, tick) - 1
            samples = self.blocks[index][(tick - self.starts[index]) * size :][:size, channel]
            sound[: len(samples)] = samples
        sounds -= sounds.mean(axis=1, keepdims=True)
        # Flattened by a root, so that no one resonance or rumble passes for a pitch.
        spectra = np.abs(np.fft.rfft(sounds * np.hanning(size), 2 * size))[:, : _VOICE_BINS.stop]
        spectra[:, : _VOICE_BINS.start] = 0
        likeness = np.fft.irfft(np.sqrt(spectra), 2 * len(_WINDOW))
        voiced = (likeness[:, _PITCH_LAGS] > _PERIODIC[_PITCH_LAGS] * likeness[:, :1]).any(axis=1)
        return int(voiced.sum()) >= max(seconds * TICKS_PER_S, share * len(ticks))


def outlooks(blocks: Iterable[np.ndarray], rate: int) -> Iterator[Outlook]:
    size = tick_frames(rate)
    held: list[np.ndarray] = []
    levels: list[np.ndarray] = []

    def outlook(due: int) -> Outlook:
        starts = list(accumulate(map(len, levels), initial=0))
        return Outlook(held.copy(), np.concatenate(levels), starts, due, size)

    for block in blocks:
        held.append(block)
        levels.append(_levels(block, size))
        half = len(held) // 2
        if half * len(levels[0]) >= _AHEAD_TICKS or len(held) == _MOST_BLOCKS:
            yield outlook(half)
            del held[:half], levels[:half]
    if held:
        yield outlook(len(held))


def _levels(block: np.ndarray, size: int) -> np.ndarray:
    if len(block) % size:
        block = np.pad(block, [(0, -len(block) % size), (0, 0)], mode="edge")
    ticks = block.T.reshape(block.shape[1], -1, size)[:, :, :: max(1, size // _SAMPLES_PER_TICK)]
    samples = ticks.astype(np.float64, order="C")
    count = samples.shape[2]
    power = np.einsum("cts,cts->ct", samples, samples) / count
    return np.sqrt(np.maximum(power - (np.einsum("cts->ct", samples) / count) ** 2, 0)).T


def spread(values: np.ndarray, ticks: int, combine: np.ufunc = np.maximum) -> np.ndarray:
    """Each with those up to so many ticks away, along the first axis."""
    combined = values.copy()
    for shift in range(1, ticks + 1):
        combine(combined[shift:], values[:-shift], out=combined[shift:])
        combine(combined[:-shift], values[shift:], out=combined[:-shift])
    return combined


def lasting(values: np.ndarray, ticks: int = _SYLLABLE_TICKS) -> np.ndarray:
    """Without the peaks that are shorter than so many ticks."""
    return spread(spread(values, ticks // 2, np.minimum), ticks // 2)


def noise_level(levels: np.ndarray) -> np.ndarray:
    return np.partition(levels, len(levels) // 10, axis=0)[len(levels) // 10]


def sounding(levels: np.ndarray) -> np.ndarray:
    """Which ticks stand above the noise, for longer than a click."""
    return lasting(levels > _ABOVE_NOISE * noise_level(levels))


def speech_level(levels: np.ndarray) -> float:
    """That of the stressed syllables, from the levels of ticks that hold speech."""
    return float(np.sort(levels)[len(levels) * 9 // 10]) if len(levels) else 0.0


def amplified(samples: np.ndarray, gains: np.ndarray, size: int, level: float) -> np.ndarray:
    """By a gain for each tick, which brings speech to `level`. Clicks and bangs get less."""
    if gains.max() == 1:
        return samples
    ticks = np.arange(0, len(samples), size)
    offset = np.median(np.add.reduceat(samples, ticks)) / size
    if abs(offset) * gains.max() > level / 2:
        samples = samples - offset
    excess = np.maximum.reduceat(np.abs(samples), ticks) * gains / (_CREST * level)
    gains = np.maximum(gains / np.maximum(excess, 1) ** 2, 1)
    return samples * gains.astype(np.float32).repeat(size)[: len(samples)]
