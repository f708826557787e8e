"""From FFmpeg's frames to a decoder's blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import av
import numpy as np

from speakrs_py.audio.blocks import recut
from speakrs_py.audio.decoder import block_frames

LARGE_FRAME = 2**16  # samples of each channel
# Between mono and stereo FFmpeg keeps the total power, where we want each channel's level.
_GAINS = {(1, 2): 2**0.5, (2, 1): 2**-0.5}


def as_blocks(
    frames: Iterable[av.AudioFrame], layout: av.AudioLayout, rate: int
) -> Iterator[np.ndarray]:
    channels = layout.nb_channels
    return recut(_converted(_joined(frames), layout, rate), channels, block_frames(channels, rate))


def silence(seconds: float, like: av.AudioFrame) -> Iterator[av.AudioFrame]:
    total = round(seconds * like.rate)
    for start in range(0, total, LARGE_FRAME):
        samples = min(LARGE_FRAME, total - start) * like.layout.nb_channels
        frame = av.AudioFrame.from_ndarray(np.zeros((1, samples), np.float32), "flt", like.layout)
        frame.rate = like.rate
        yield frame


def _joined(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Converting a codec's small frames one by one would cost half as much again as decoding."""
    waiting = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        if frame.samples >= LARGE_FRAME:
            yield from filter(None, [waiting.read(), frame])
            continue
        try:
            waiting.write(frame)
        except ValueError:  # another rate, format, layout or time base
            yield from filter(None, [waiting.read()])
            waiting = av.AudioFifo()
            waiting.write(frame)
        if waiting.samples >= LARGE_FRAME and (joined := waiting.read()):
            yield joined
    yield from filter(None, [waiting.read()])


def _converted(
    frames: Iterable[av.AudioFrame], layout: av.AudioLayout, rate: int
) -> Iterator[list[np.ndarray]]:
    """Rate, format and layout can all change in mid-stream, where files were joined."""
    resamplers: dict[tuple, av.AudioResampler] = {}
    for frame in frames:
        if (form := (frame.format.name, frame.layout.name, frame.rate)) not in resamplers:
            resamplers[form] = av.AudioResampler("fltp", layout, rate)
        gain = _GAINS.get((frame.layout.nb_channels, layout.nb_channels))
        for channels in map(_channels, resamplers[form].resample(frame)):
            yield [gain * channel for channel in channels] if gain else channels


def _channels(frame: av.AudioFrame) -> list[np.ndarray]:
    """Views, where `to_ndarray` would copy."""
    planes: Any = frame.planes
    return [np.frombuffer(plane, np.float32, frame.samples) for plane in planes]
