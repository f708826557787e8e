"""From a decoder's blocks to one float32 channel."""

from collections.abc import Iterable, Iterator

import numpy as np

from speakrs_py.audio.decoder import Unreadable

_STRIDE = 31  # so few frames are enough to compare channels
_SILENT = 1e-4  # of the loudest channel's power
_CANCELLING = -0.3  # a covariance, as a share of the pair's power; an exact inverse has -0.5


def mono(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """The mean of the channels that carry sound, with inverted ones turned back."""
    done = carrying = 0
    for block in blocks:
        scale = 2**-15 if block.dtype == np.int16 else 1.0
        if block.dtype.kind == "f":
            block = _finite_float32(block, done, rate)
        done += len(block)
        weights = np.ones(1)
        if block.shape[1] > 1:
            covariance = _covariance(block[::_STRIDE])
            power = covariance.diagonal()
            # Counted once, so that the level does not jump when a party falls silent.
            carrying = carrying or int(np.sum(power > _SILENT * power.max()))
            weights = _signs(covariance) / (carrying or len(power))
        yield _weighted_sum(block, (scale * weights).astype(np.float32))


def _finite_float32(block: np.ndarray, first_frame: int, rate: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        block = block.astype(np.float32, copy=False)
    finite = np.isfinite(block)
    if not finite.all():
        at_s = (first_frame + finite.all(axis=1).argmin()) / rate
        raise Unreadable(f"the sample at {at_s:.3f} s is NaN or infinite")
    return block


def _covariance(frames: np.ndarray) -> np.ndarray:
    channels = frames.T.astype(np.float64, order="C")
    channels -= channels.mean(axis=1, keepdims=True)
    return np.einsum("ct,dt->cd", channels, channels)


def _signs(covariance: np.ndarray) -> np.ndarray:
    """-1 for each channel that would cancel the first of the loud ones."""
    power = covariance.diagonal()
    lead = np.argmax(power >= power.max() / 4)
    return np.where(covariance[lead] < _CANCELLING * (power[lead] + power), -1, 1)


def _weighted_sum(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Not a matrix product, whose rounding would depend on the layout in memory."""
    if block.dtype == np.float32 and weights.tolist() == [1]:
        return np.ascontiguousarray(block[:, 0])
    total = _scaled(block[:, 0], weights[0])
    for channel in range(1, len(weights)):
        total += _scaled(block[:, channel], weights[channel])
    return total


def _scaled(channel: np.ndarray, weight: np.float32) -> np.ndarray:
    samples = channel.astype(np.float32)
    samples *= weight
    return samples
