"""Decoding a stream as it arrives."""

import contextlib
from collections.abc import Iterator
from queue import Queue
from typing import IO

import av
import numpy as np

from speakrs_py._base import threads
from speakrs_py.audio.decoder import Unreadable
from speakrs_py.audio.ffmpeg import open_container, sound_track
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.errors import AudioError

# FFmpeg would otherwise listen to seconds of sound before it gives any.
_AT_ONCE = {"probesize": "2048", "analyzeduration": "1", "max_probe_packets": "1"}
_WAITING_FRAMES = 1024


def decode_piped(file: IO[bytes], label: str, channel: int | None) -> Iterator[np.ndarray]:
    """16 kHz float32: all that has come each time, of one channel or else of their mean.

    A thread starts to read at once, so a microphone is not held up while the caller works.
    """
    decoded: Queue[np.ndarray | Exception | None] = Queue(_WAITING_FRAMES)

    def read() -> None:
        try:
            for frame in _frames(file):
                if channel is not None and channel >= len(frame):
                    raise Unreadable(f"there is no channel {channel}: it has {len(frame)}, from 0")
                decoded.put(frame.mean(axis=0) if channel is None else frame[channel])
            decoded.put(None)
        except Exception as error:
            decoded.put(AudioError(f"{label}: {error}"))

    def pieces() -> Iterator[np.ndarray]:
        while True:
            come = [decoded.get(), *(decoded.get() for _ in range(decoded.qsize()))]
            if samples := [frame for frame in come if isinstance(frame, np.ndarray)]:
                yield np.concatenate(samples)
            if isinstance(come[-1], Exception):
                raise come[-1]
            if come[-1] is None:
                return

    threads.start("decode", read)
    return pieces()


def _frames(file: IO[bytes]) -> Iterator[np.ndarray]:
    """[channels, samples]. A damaged packet is skipped, as a player does."""
    with open_container(file, _AT_ONCE) as container:
        resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
        for packet in container.demux(sound_track(container, None)):
            with contextlib.suppress(av.InvalidDataError):
                for frame in packet.decode():
                    yield from (part.to_ndarray() for part in resampler.resample(frame))
        yield from (part.to_ndarray() for part in resampler.resample(None))
