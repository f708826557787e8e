"""A recording, opened."""

import contextlib
import logging
from collections.abc import Iterator
from numbers import Integral
from typing import Literal, Self, TypeAlias

import numpy as np
import soundfile
import soxr

from speakrs_py.audio.decoder import Unreadable
from speakrs_py.audio.sources import Source, names, open_decoder
from speakrs_py.errors import AudioError, UsageError
from speakrs_py.geometry import SAMPLE_RATE

Channel: TypeAlias = Literal["mix", "split"] | int

logger = logging.getLogger(__name__)


def check_channel(channel: object) -> None:
    numbered = isinstance(channel, Integral) and int(channel) >= 0
    if not numbered and channel not in ("mix", "split"):
        raise UsageError(f"channel is {channel!r}, but must be mix, split or a number from 0")


class Recording:
    """See `open_audio`."""

    def __init__(self, source: Source, sample_rate: int | None, channel: Channel) -> None:
        check_channel(channel)
        self.name, self.label = names(source)
        self._channel = channel
        with self._naming_errors(), contextlib.ExitStack() as cleanup:
            self._decoder = open_decoder(source, sample_rate, cleanup)
            self.expected_s = self._decoder.expected_s
            self.channels = self._decoder.channels
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def pieces(self, channel: Channel | None = None) -> Iterator[np.ndarray]:
        channel = self._channel if channel is None else channel
        resampler = soxr.ResampleStream(self._decoder.rate, SAMPLE_RATE, 1)
        with self._naming_errors():
            for block in self._decoder.blocks():
                block = block.astype(np.float32) / (32768 if block.dtype == np.int16 else 1)
                mono = block.mean(1) if isinstance(channel, str) else block[:, channel].copy()
                yield mono if self._decoder.rate == SAMPLE_RATE else resampler.resample_chunk(mono)
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (Unreadable, soundfile.LibsndfileError) as error:
            raise AudioError(f"{self.label}: {error}") from None
        except OSError as error:
            raise AudioError(f"{self.label}: {error.strerror or error}") from error


def open_audio(
    source: Source, sample_rate: int | None = None, channel: Channel = "mix"
) -> Recording:
    """Opens a path, "-", a file object, an array or tensor with `sample_rate`, or (array, rate)."""
    return Recording(source, sample_rate, channel)
