"""Compressed audio and video, through PyAV."""

import contextlib
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from speakrs_py._base.interrupts import stop_if_abandoned
from speakrs_py.audio.clock import TrackClock, container_kind, promised_s
from speakrs_py.audio.decoder import CUT_OFF, MAX_S, Unreadable, check_length, check_track_exists
from speakrs_py.audio.frames import as_blocks, silence
from speakrs_py.audio.spans import FileSpan
from speakrs_py.audio.spare_cores import ahead

_NOT_AUDIO = "not a recording in any known format, or too damaged to open"
_TRIED = 8  # frames
_CUT_S = 0.5  # encoders pad by less
_OVERRUN_S = 600  # so far past its end, or after so much pause, a file's length is in doubt
# PyAV 18 refuses a file whose tags are not UTF-8 unless told otherwise. 19 has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


class FfmpegDecoder:
    """One sound track: that of a number, or else the main one."""

    def __init__(self, span: FileSpan, track: int | None, ignore_length: bool = False) -> None:
        self._span, self._track, self._ignore_length = span, track, ignore_length
        self._container = _open(span, ignore_length)
        self._used = False
        try:
            stream = sound_track(self._container, track)
        except Unreadable:
            self.close()
            raise
        self.rate: int = stream.codec_context.rate
        self.channels: int = stream.codec_context.channels
        self.tracks = len(self._container.streams.audio)
        self.expected_s = (self._container.duration or 0) / av.time_base or None
        self.warnings: list[str] = []
        if self.tracks > 1 and track is None:
            main = [s.index for s in self._container.streams.audio].index(stream.index)
            self.warnings.append(
                f"the file has {self.tracks} sound tracks; using track {main}. "
                "Choose with --track N, counted from 0, or --track all"
            )
        if _length_is_in_doubt(stream, self.expected_s):
            self.expected_s = self._counted_s()

    def close(self) -> None:
        self._container.close()

    def blocks(self) -> Generator[np.ndarray]:
        if self._used:  # opening again is exact, where seeking is not
            self.close()
            self._container = _open(self._span, self._ignore_length)
        self._used = True
        stream = sound_track(self._container, self._track)
        try:
            with contextlib.closing(self._decoded(stream)) as frames:
                yield from ahead(
                    as_blocks(self._on_time(frames, stream), stream.codec_context.layout, self.rate)
                )
        except av.FFmpegError as error:
            raise Unreadable(f"the sound cannot be decoded: {error.strerror}") from None

    def _counted_s(self) -> float | None:
        """Up to just past the limit, from the packets alone: ten times faster than decoding."""
        with _open(self._span, self._ignore_length) as container:
            stream = sound_track(container, self._track)
            clock, unit_s = TrackClock(stream), float(stream.time_base or 0)
            with contextlib.suppress(av.FFmpegError):
                for packet in container.demux(stream):
                    stop_if_abandoned()
                    time_s = None if (pts := packet.pts) is None else pts * unit_s
                    clock.advance(time_s, (packet.duration or 0) * unit_s)
                    if clock.elapsed_s > MAX_S:
                        break
        return clock.elapsed_s or None

    def _decoded(self, stream: av.AudioStream) -> Generator[av.AudioFrame]:
        """Skips what is damaged, as a player does."""
        good = bad = 0
        decode = stream.codec_context.decode
        try:
            for packet in self._container.demux(stream):
                try:
                    frames = decode(packet)
                except av.FFmpegError:
                    bad += 1
                else:
                    good += len(frames)
                    yield from frames
        except av.FFmpegError:
            bad += 1
        if bad > good:
            raise Unreadable("the sound cannot be decoded: it is damaged or encrypted")
        if bad:
            self.warnings.append("the file is damaged or cut off; using what can be decoded")

    def _on_time(
        self, frames: Iterable[av.AudioFrame], stream: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        """Fills pauses with silence, so that turns match what a player shows."""
        clock, expected_s, counted = TrackClock(stream), self.expected_s or 0, False
        known_warnings, missing_s = len(self.warnings), 0.0
        for index, frame in enumerate(frames):
            pause_s = clock.advance(frame.time, frame.samples / frame.rate)
            if not counted and (
                clock.elapsed_s - expected_s > _OVERRUN_S or missing_s + pause_s > _OVERRUN_S
            ):
                check_length(self._counted_s() or 0)
                counted = True
            if pause_s:
                missing_s += pause_s if index else 0
                yield from silence(pause_s, frame)
            yield frame
        if len(self.warnings) == known_warnings and clock.time_s < promised_s(stream) - _CUT_S:
            self.warnings.append(CUT_OFF)
        if missing_s:
            self.warnings.append(f"{missing_s:.1f} s of sound is missing; taking it for silence")
        if clock.skipped_s:
            self.warnings.append(
                f"the timestamps jump by {clock.skipped_s:.0f} s; taking that for no pause"
            )


def own_bytes(span: FileSpan) -> int:
    """Up to the first packet, since a header may hold another, or by an index to a late one."""
    with contextlib.suppress(Unreadable, av.FFmpegError), _open(span) as container:
        stream = sound_track(container, None)
        if promised_s(stream) and container_kind(container) in ("mov", "matroska"):
            container.seek(max(0, (container.duration or 0) - av.time_base))
        for packet in container.demux(stream):
            # An MP3's header is a frame, which another container may hold as its first packet.
            return (packet.pos or 0) + (0 if container_kind(container) == "mp3" else packet.size)
    return 0


def decodes(span: FileSpan) -> bool:
    """Whether the first frames come with no error, as they do not where FFmpeg guesses wrong."""
    with contextlib.suppress(Unreadable, av.FFmpegError), _open(span) as container:
        return len(list(islice(container.decode(sound_track(container, None)), _TRIED))) == _TRIED
    return False


def _open(span: FileSpan, ignore_length: bool = False) -> InputContainer:
    file = span.span()
    file.name = str(span.file.name)  # formats that have no header are known by their extension
    return open_container(file, {"ignore_length": "1"} if ignore_length else {})  # WAV's option


def open_container(file: Any, options: dict[str, str]) -> InputContainer:
    # A playlist names other files and addresses. Nothing but the file itself may be opened.
    options = options | {"protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options, **_ANY_TAGS)
    except av.FFmpegError:
        raise Unreadable(_NOT_AUDIO) from None


def sound_track(container: InputContainer, track: int | None) -> av.AudioStream:
    if not (tracks := container.streams.audio):
        raise Unreadable("no audio stream found. Is this a recording?")
    check_track_exists(track, len(tracks))
    stream = container.streams.best("audio") if track is None else tracks[track]
    if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
        raise Unreadable(_NOT_AUDIO)
    if not stream.codec_context.rate or not stream.codec_context.channels:
        raise Unreadable(_NOT_AUDIO)
    return stream


def _length_is_in_doubt(stream: av.AudioStream, expected_s: float | None) -> bool:
    """A guess from the bit rate misses pauses, and is 20 times too long if it meets silence."""
    kind = container_kind(stream.container)
    if promised_s(stream) or kind == "wav":
        return False
    return kind == "matroska" or not expected_s or expected_s > MAX_S
