"""Compressed audio and video, through PyAV."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from speakrs_py.audio.decoder import Unreadable, block_frames

_OPTIONS = {
    # A playlist names other files and addresses. Nothing but the file itself may be opened.
    "protocol_whitelist": "none",
}


class FfmpegDecoder:
    damage: str | None = None

    def __init__(self, file: IO[bytes], ignore_length: bool = False) -> None:
        self._file = file
        self._options = _OPTIONS | ({"ignore_length": "1"} if ignore_length else {})
        with self._open() as (container, stream):
            self.rate: int = stream.rate
            self.channels: int = stream.channels
            self.expected_s = container.duration / av.time_base if container.duration else None

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.AudioStream]]:
        self._file.seek(0)
        try:
            with av.open(
                self._file, "r", options=self._options, metadata_errors="ignore"
            ) as container:
                if not container.streams.audio:
                    raise Unreadable("no audio stream found. Is this a recording?")
                yield container, container.streams.audio[0]
        except av.FFmpegError:
            raise Unreadable("not audio in any known format. Is this a recording?") from None

    def blocks(self) -> Iterator[np.ndarray]:
        with self._open() as (container, stream):
            resampler = av.AudioResampler("fltp", frame_size=block_frames(self.channels))
            for frame in itertools.chain(container.decode(stream), [None]):
                for block in resampler.resample(frame):
                    yield block.to_ndarray().T
