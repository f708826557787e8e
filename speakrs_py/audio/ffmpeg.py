"""Compressed audio and video, through PyAV."""

import contextlib
import functools
import math
import re
from collections.abc import Generator, Iterable, Iterator
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer

from speakrs_py.audio.decoder import CUT_OFF, MAX_S, Unreadable
from speakrs_py.audio.frames import as_blocks, silence
from speakrs_py.audio.spare_cores import ahead
from speakrs_py.audio.track import TrackReader, container_kind

_NOT_AUDIO = "not a recording in any known format, or too damaged to open"
_GAP_S = 0.1  # timestamps that jump further ahead mark a pause in the sound
_SPLICE_S = 10  # in a broadcast stream, a longer jump is a new clock
_CUT_S = 0.5  # encoders pad by less
_LEAST_BYTES_PER_S = 750  # of speech codecs
_OGG_FIRST_PAGE = b"OggS\0\x02"
_OGG_PAGE_BYTES = 2**16  # at most
# PyAV 18 refuses a file whose tags are not UTF-8 unless told otherwise. 19 has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


class FfmpegDecoder:
    def __init__(self, file: IO[bytes], ignore_length: bool) -> None:
        self._file = file
        # A playlist names other files and addresses. Nothing but the file itself may be opened.
        self._options = {"protocol_whitelist": "none"}
        if ignore_length:  # only WAV has this option
            self._options["ignore_length"] = "1"
        self._container = self._open()
        self._used = False
        try:
            stream = _main_sound(self._container)
        except Unreadable:
            self.close()
            raise
        self.rate: int = stream.codec_context.rate
        self.channels: int = stream.codec_context.channels
        self.expected_s = (self._container.duration or 0) / av.time_base or None
        self.warnings: list[str] = []
        if (tracks := len(self._container.streams.audio)) > 1:
            self.warnings.append(f"the file has {tracks} sound tracks; using the main one")
        if _length_is_in_doubt(stream, self.expected_s, self._container.size or 0):
            self.expected_s = self._count_seconds(stream)

    def close(self) -> None:
        self._container.close()

    def _open(self, start: int = 0) -> InputContainer:
        self._file.seek(0)
        options = self._options | {"skip_initial_bytes": str(start)}
        try:
            return av.open(self._file, "r", container_options=options, **_ANY_TAGS)
        except av.FFmpegError:
            raise Unreadable(_NOT_AUDIO) from None

    def _count_seconds(self, stream: av.AudioStream) -> float | None:
        """Up to just past the limit, from the packets alone: ten times faster than decoding."""
        self._used = True
        ticks, tick_s = 0, float(stream.time_base or 0)
        with contextlib.suppress(av.FFmpegError):
            for packet in self._container.demux(stream):
                ticks += packet.duration or 0
                if ticks * tick_s > MAX_S:
                    break
        return ticks * tick_s or None

    def blocks(self) -> Generator[np.ndarray]:
        if self._used:  # opening again is exact, where seeking is not
            self.close()
            self._container = self._open()
        self._used = True
        stream = _main_sound(self._container)
        try:
            with contextlib.closing(self._decoded(stream)) as frames:
                yield from ahead(
                    as_blocks(self._on_time(frames, stream), stream.codec_context.layout, self.rate)
                )
        except av.FFmpegError as error:
            raise Unreadable(f"the sound cannot be decoded: {error.strerror}") from None

    def _decoded(self, stream: av.AudioStream) -> Generator[av.AudioFrame]:
        good = bad = start = 0
        with contextlib.ExitStack() as link:
            container = self._container
            while True:
                track = TrackReader(container, stream)
                yield from track.decoded(track.packets())
                good, bad = good + track.good, bad + track.bad
                if track.broke_off_at is None:
                    break
                try:
                    start = self._next_link(max(start, track.broke_off_at))
                    link.close()
                    stream = _main_sound(container := link.enter_context(self._open(start)))
                except Unreadable:
                    bad += 1
                    break
        if bad > good:
            raise Unreadable("the sound cannot be decoded: it is damaged or encrypted")
        if bad:
            self.warnings.append("the file is damaged or cut off; using what can be decoded")

    def _next_link(self, after: int) -> int:
        """Where Oggs were joined, FFmpeg stops at a change of codec, rate or channels."""
        self._file.seek(after + 1)
        if (distance := self._file.read(2 * _OGG_PAGE_BYTES).find(_OGG_FIRST_PAGE)) < 0:
            raise Unreadable(CUT_OFF)
        return after + 1 + distance

    def _on_time(
        self, frames: Iterable[av.AudioFrame], stream: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        """Fills pauses with silence, so that turns match what a player shows."""
        spliced = av.format.Flags.ts_discont in av.format.Flags(self._container.format.flags)
        longest_gap_s = _SPLICE_S if spliced else self.expected_s or math.inf
        clock_s = (self._container.start_time or 0) / av.time_base
        known_warnings, missing_s = len(self.warnings), 0.0
        for index, frame in enumerate(frames):
            gap_s = 0 if (time_s := frame.time) is None else time_s - clock_s
            if abs(gap_s) > _GAP_S:
                if 0 < gap_s < longest_gap_s:
                    missing_s += gap_s if index else 0
                    yield from silence(gap_s, frame)
                clock_s += gap_s
            clock_s += frame.samples / frame.rate
            yield frame
        if len(self.warnings) == known_warnings and clock_s < _promised_s(stream) - _CUT_S:
            self.warnings.append(CUT_OFF)
        if missing_s:
            self.warnings.append(f"{missing_s:.1f} s of sound is missing; taking it for silence")


def _main_sound(container: InputContainer) -> av.AudioStream:
    stream = container.streams.best("audio")
    if not container.streams.audio:
        raise Unreadable("no audio stream found. Is this a recording?")
    if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
        raise Unreadable(_NOT_AUDIO)
    return stream


def _length_is_in_doubt(stream: av.AudioStream, expected_s: float | None, size: int) -> bool:
    """Whether a file that does not state its length may be past the limit.

    A guess from the first packets' bit rate is 20 times too long if they hold silence.
    """
    if _promised_s(stream) or stream.codec_context.name.startswith("pcm_"):
        return False
    return expected_s > MAX_S if expected_s else size > MAX_S * _LEAST_BYTES_PER_S


def _promised_s(stream: av.AudioStream) -> float:
    """The length that the file states, or 0 where FFmpeg guesses it from the bit rate."""
    container = stream.container
    assert isinstance(container, InputContainer)
    kind = container_kind(container)
    if kind == "matroska":
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
            return functools.reduce(lambda s, part: s * 60 + float(part), tag.groups(), 0.0)
        return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    # An MP3 has an encoder delay only if it has the header that also gives its length.
    stated = kind in ("mov", "flac", "asf", "nistsphere") or (kind == "mp3" and stream.start_time)
    return float((stream.duration or 0) * (stream.time_base or 0)) if stated else 0
