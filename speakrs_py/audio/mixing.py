"""From a decoder's blocks to one float32 channel."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from speakrs_py.audio.blocks import as_floats, full_scale
from speakrs_py.audio.decoder import Unreadable
from speakrs_py.audio.echoes import Echoes, whole_words
from speakrs_py.audio.ticks import Outlook, amplified, outlooks, sounding, speech_level

_UNLIKE = 3  # levels, of which the networks may miss the lower
_MAX_GAIN = 2**8
_VOICE = (0.25, 0.2)  # with a pitch: seconds, and a share of the sound
_STRIDE = 31  # so few frames are enough to compare channels
_SILENT = 1e-4  # of the loudest channel's power
_CANCELLING = -0.3  # a covariance, as a share of the pair's power; an exact inverse has -0.5


def finite(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    done = 0
    for block in blocks:
        yield _finite_float32(block, done, rate) if block.dtype.kind == "f" else block
        done += len(block)


def without_echoes(blocks: Iterable[np.ndarray], rate: int, channel: int) -> Iterator[np.ndarray]:
    """One channel. If it hears others too, it is silent but for the sound that is its own."""
    echoes = Echoes()
    for outlook in outlooks(blocks, rate):
        kept = whole_words(echoes.own(outlook.levels), outlook.levels)[:, channel]
        for block, ticks in outlook.due_blocks():
            samples = as_floats(block[:, channel])
            if channel in echoes.found_in:
                samples = samples * kept[ticks].repeat(outlook.tick_frames)[: len(samples)]
            yield samples


def mixed(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """The mean of the channels that carry sound: inverted ones turned back, quiet voices raised."""
    balance, carrying = Balance(), 0
    for outlook in outlooks(blocks, rate):
        gains, level = balance.gains(outlook)
        for block, ticks in outlook.due_blocks():
            covariance = _covariance(block[::_STRIDE])
            power = covariance.diagonal()
            # Counted once, so that the level does not jump when a party falls silent.
            carrying = carrying or int(np.sum(power > _SILENT * power.max()))
            weight = 1 / (carrying or len(power))
            like = level * weight / full_scale(block)
            channels = (
                amplified(samples, gain, outlook.tick_frames, like)
                for samples, gain in zip(as_floats(block, weight).T, gains[ticks].T, strict=True)
            )
            yield _signed_sum(channels, _signs(covariance))


class Balance:
    """For one pass. Raises a channel while it holds a voice of its own that is much the quieter."""

    def __init__(self) -> None:
        self._echoes = Echoes()
        self._heard: defaultdict[int, list[float]] = defaultdict(list)  # levels, in order of size

    def gains(self, outlook: Outlook) -> tuple[np.ndarray, float]:
        """[ticks, channels], and the level that they bring speech to."""
        levels, own = outlook.levels, sounding(outlook.levels)
        channels = range(levels.shape[1])
        now = [speech_level(levels[own[:, c], c]) for c in channels]
        loudest = max(*now, *map(self._usual, channels))
        if any(0 < level < loudest / _UNLIKE for level in now):
            own = self._echoes.own(levels)
        for channel in channels:
            ticks = np.flatnonzero(own[:, channel])
            level = speech_level(levels[ticks, channel])
            # The search for a pitch is slow, so it is spared where the level is no surprise.
            expected = level > (self._usual(channel) or loudest) / _UNLIKE
            if expected or outlook.has_voice(channel, ticks, *_VOICE):
                insort(self._heard[channel], level)
            else:
                own[:, channel] = False
        loudest = max(map(self._usual, channels))
        gains = np.ones(levels.shape)
        for channel in channels:
            if 0 < (level := self._usual(channel)) < loudest / _UNLIKE:
                words = whole_words(own[:, channel], levels[:, channel])
                gains[words, channel] = min(loudest / level, _MAX_GAIN)
        return gains, loudest

    def _usual(self, channel: int) -> float:
        """Neither a ringing tone, nor the voices in the room of someone who is listening."""
        heard = self._heard[channel]
        return heard[len(heard) * 2 // 3] if heard else 0


def _finite_float32(block: np.ndarray, first_frame: int, rate: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        block = block.astype(np.float32, copy=False)
    finite = np.isfinite(block)
    if not finite.all():
        at_s = (first_frame + finite.all(axis=1).argmin()) / rate
        raise Unreadable(f"the sample at {at_s:.3f} s is NaN or infinite")
    return block


def _signed_sum(channels: Iterator[np.ndarray], signs: np.ndarray) -> np.ndarray:
    """Not a matrix product, whose rounding would depend on the layout in memory."""
    total = next(channels) if signs[0] > 0 else -next(channels)
    for samples, sign in zip(channels, signs[1:], strict=True):
        total = total + samples if sign > 0 else total - samples
    return total


def _covariance(frames: np.ndarray) -> np.ndarray:
    channels = frames.T.astype(np.float64, order="C")
    channels -= channels.mean(axis=1, keepdims=True)
    return np.einsum("ct,dt->cd", channels, channels)


def _signs(covariance: np.ndarray) -> np.ndarray:
    """-1 for each channel that would cancel the first of the loud ones."""
    power = covariance.diagonal()
    lead = np.argmax(power >= power.max() / 4)
    return np.where(covariance[lead] < _CANCELLING * (power[lead] + power), -1, 1)
