"""A recording, opened: decoding, mixing, levelling and resampling in a row."""

import contextlib
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from numbers import Integral
from typing import Literal, Self, TypeAlias
from weakref import WeakSet

import numpy as np
import soundfile

from speakrs_py._base.interrupts import stop_if_abandoned
from speakrs_py.audio.blocks import resampled
from speakrs_py.audio.decoder import Track, Unreadable, check_length
from speakrs_py.audio.level import leveled
from speakrs_py.audio.mixing import finite, mixed, without_echoes
from speakrs_py.audio.sources import Source, names, open_decoder
from speakrs_py.audio.spare_cores import ahead, taking_a_share
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.errors import AudioError, UsageError

Channel: TypeAlias = Literal["mix", "split"] | int

RATES = range(2_000, 768_001)

logger = logging.getLogger(__name__)


def check_channel(channel: object) -> None:
    if not _is_index(channel) and channel not in ("mix", "split"):
        raise UsageError(f"channel is {channel!r}, but must be mix, split or a number from 0")


def check_track(track: object) -> None:
    if not _is_index(track) and track not in ("all", None):
        raise UsageError(f"track is {track!r}, but must be all or a number from 0")


def _is_index(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


class Recording:
    """A context manager, for one thread at a time.

    name: the file's stem, or "audio".
    label: what messages call it.
    expected_s: the length by the header, if it gives one. Only the samples give the true one.
    """

    def __init__(
        self, source: Source, sample_rate: int | None, channel: Channel, track: Track
    ) -> None:
        check_channel(channel)
        check_track(track)
        self.name, self.label = names(source)
        self._channel = channel
        self._warned: set[str] = set()
        self._passes: WeakSet[Generator[np.ndarray]] = WeakSet()
        with self._naming_errors(), contextlib.ExitStack() as cleanup:
            self._decoder = open_decoder(source, sample_rate, track, cleanup)
            self.expected_s = self._decoder.expected_s
            self.channels = self._decoder.channels
            _check_rate(self._decoder.rate)
            check_length(self.expected_s or 0)
            self._check_has(channel)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._end_pass()
        self._cleanup.close()

    def pieces(self, channel: Channel | None = None) -> Iterator[np.ndarray]:
        """One pass from the start, as float32 at 16 kHz. Pieces may be views: do not write to them.

        Each call ends the pass before it. With "split", a channel holds what it hears best.
        """
        self._end_pass()
        self._passes.add(pieces := self._pieces(self._channel if channel is None else channel))
        return pieces

    def signals(self) -> list[Callable[[], Iterator[np.ndarray]]]:
        """A way to start the pass of each signal that is diarized apart: one, unless "split"."""
        channels = range(self.channels) if self._channel == "split" else [self._channel]
        return [partial(self.pieces, channel) for channel in channels]

    def _end_pass(self) -> None:
        """Its threads must be gone before the file is read again or closed."""
        for pieces in self._passes:
            pieces.close()

    def _pieces(self, channel: Channel) -> Generator[np.ndarray]:
        rate = self._decoder.rate
        with (
            self._naming_errors(),
            taking_a_share(),
            contextlib.closing(self._decoder.blocks()) as blocks,
        ):
            samples = leveled(self._mono(_within_limit(blocks, rate), channel), rate)
            if rate == SAMPLE_RATE:
                yield from samples
            else:
                with contextlib.closing(ahead(samples)) as early:
                    yield from resampled(early, rate, SAMPLE_RATE)
        for warning in self._decoder.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                logger.warning("%s: %s", self.label, warning)

    def _mono(self, blocks: Iterator[np.ndarray], channel: Channel) -> Iterator[np.ndarray]:
        self._check_has(channel)
        rate = self._decoder.rate
        if self.channels > 1 and isinstance(channel, str):
            return mixed(finite(blocks, rate), rate)
        number = 0 if isinstance(channel, str) else channel
        if self.channels > 1 and self._channel == "split":
            return without_echoes(finite(blocks, rate), rate, number)
        return (b[:, 0] for b in finite((b[:, number : number + 1] for b in blocks), rate))

    def _check_has(self, channel: Channel) -> None:
        check_channel(channel)
        if not isinstance(channel, str) and channel >= self.channels:
            raise Unreadable(f"there is no channel {channel}: it has {self.channels}, from 0")

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (Unreadable, soundfile.LibsndfileError) as error:
            raise AudioError(f"{self.label}: {error}") from error.__cause__
        except OSError as error:
            raise AudioError(f"{self.label}: {error.strerror or error}") from error


def open_audio(
    source: Source, sample_rate: int | None = None, channel: Channel = "mix", track: Track = None
) -> Recording:
    """Opens a path, "-", a file object, an array or tensor with `sample_rate`, or (array, rate)."""
    return Recording(source, sample_rate, channel, track)


def _check_rate(rate: int) -> None:
    if rate not in RATES:
        raise Unreadable(f"the rate is {rate:,} Hz, but must be {RATES[0]:,} to {RATES[-1]:,} Hz")


def _within_limit(blocks: Iterable[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    frames = 0
    for block in blocks:
        stop_if_abandoned()
        frames += len(block)
        check_length(frames / rate)
        yield block
