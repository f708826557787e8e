"""Where each recording lies in a file that has a tag in front, or is several joined end to end."""

import io
import os
import re
from collections.abc import Callable, Iterator
from threading import Lock
from typing import Any

import numpy as np

from speakrs_py._base.interrupts import stop_if_abandoned

# How files begin: three bytes to search for, how far in they lie, and what confirms them.
_HEADERS = [
    (b"WAV", 8, rb"(RIFF|RIFX|RF64|BW64)....WAVE"),
    (b"AVI", 8, rb"RIFF....AVI "),
    (b"rif", 0, rb"riff\x2e\x91\xcf\x11"),
    (b"AIF", 8, rb"FORM....AIF[FC]"),
    (b".sn", 0, rb"\.snd\0\0.{6}\0\0\0"),
    (b"caf", 0, rb"caff\0\x01\0\0"),
    (b"NIS", 0, rb"NIST_1A\n"),
    (b"fLa", 0, rb"fLaC[\0\x80]\0\0\x22"),
    (b"Ogg", 0, rb"OggS\0\x02\0{8}"),
    (b"fty", 4, rb"\0\0\0.ftyp"),
    (b"\x1aE\xdf", 0, rb"\x1aE\xdf\xa3.{1,40}(matroska|webm)"),
    (b"0&\xb2", 0, rb"0&\xb2\x75\x8e\x66\xcf\x11"),
    (b"#!A", 0, rb"#!AMR(-WB)?\n"),
    (b"FLV", 0, rb"FLV\x01.\0\0\0\x09"),
    (b"TTA", 0, rb"TTA1\x01\0.\0"),
    (b"wvp", 0, rb"wvpk.{5}\x04.{6}\0{4}.{5}[\x08-\x0f\x18-\x1f]"),  # the first of its blocks
    (b"ID3", 0, rb"ID3[\2-\4]\0.[\0-\x7f]{4}"),
    *(
        (name[:3], 4 + zeros, rb"\xff[\xe0-\xff]..\0{%d}%s" % (zeros, name))
        for name in (b"Xing", b"Info")
        for zeros in (9, 17, 32)
    ),
]
_HEADER = re.compile(b"|".join(pattern for _, _, pattern in _HEADERS), re.S)
_HEADER_BYTES = 64
_MPEG_FRAME = re.compile(rb"\xff[\xe0-\xfe]")
_TAG_HEAD_BYTES = 10
_SEARCH_BYTES = 2**18
_MOST_SEARCHED = 2**28  # bytes, so that a huge file starts, or is refused, without delay
_FARTHEST = 2**62

_KEYS = np.array([int.from_bytes(key, "little") for key, _, _ in _HEADERS])
# Wherever a key lies, two of its bytes start at an even place.
_PAIRS = np.zeros(2**16, bool)
_PAIRS[_KEYS & 0xFFFF] = _PAIRS[_KEYS >> 8] = True


class FileSpan(io.RawIOBase):
    """Part of a file, as a file with a position of its own."""

    name = ""

    def __init__(self, file: io.FileIO, start: int, size: int, lock: Any = None) -> None:
        self.file, self.start, self.size = file, start, size
        self._lock, self._position = lock or Lock(), 0

    def span(self, start: int = 0, end: int | None = None) -> "FileSpan":
        size = (self.size if end is None else end) - start
        return FileSpan(self.file, self.start + start, size, self._lock)

    def at(self, position: int, count: int = _HEADER_BYTES) -> bytes:
        if not 0 <= position < self.size:
            return b""
        with self._lock:
            self.file.seek(self.start + position)
            return self.file.read(min(count, self.size - position))

    def read(self, size: int | None = -1) -> bytes:
        data = self.at(self._position, self.size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if 0 <= position < _FARTHEST:  # as on a disk, where a damaged header's seek fails
            self._position = position
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def recordings_in(rest: FileSpan, first_end: Callable[[FileSpan], int]) -> Iterator[FileSpan]:
    """Cuts at each header. `first_end` says where the first recording of a span ends.

    Libraries stop at the end of the first file, or else take the next one for damage or samples.
    """
    while rest.size > (tags := _tag_bytes(rest)):
        end = tags + first_end(rest.span(tags))
        # FFmpeg wants the tag of an MP3, and of nothing else.
        yield rest.span(0 if _MPEG_FRAME.match(rest.at(tags)) else tags, end)
        rest = rest.span(end)


def next_header(span: FileSpan, after: int) -> int:
    """Where the first starts that is not before `after`, or else the span's end."""
    for start in range(after, min(span.size, after + _MOST_SEARCHED), _SEARCH_BYTES):
        stop_if_abandoned()
        data = span.at(start, _SEARCH_BYTES + 2 * _HEADER_BYTES)
        for place in _candidates(data):
            if _HEADER.match(data, place) and _opens_a_recording(span.span(start + place)):
                return start + place
    return span.size


def _candidates(data: bytes) -> Iterator[int]:
    """In order. Much faster than a search with the pattern."""
    yield 0
    pairs = 2 * np.flatnonzero(_PAIRS.take(np.frombuffer(data, "<u2", len(data) // 2)))
    places = np.concatenate([pairs - 1, pairs])
    triples = np.frombuffer(data, np.uint8).take(places[:, None] + range(3), mode="clip")
    hits, keys = np.nonzero((triples @ (1, 2**8, 2**16))[:, None] == _KEYS)
    starts = (int(places[hit]) - _HEADERS[key][1] for hit, key in zip(hits, keys, strict=True))
    yield from sorted(start for start in starts if start > 0)


def _opens_a_recording(span: FileSpan) -> bool:
    """Containers hold tags too. What follows those is no header."""
    after = span.at(_tag_bytes(span))
    return not after or bool(_HEADER.match(after) or _MPEG_FRAME.match(after))


def _tag_bytes(span: FileSpan) -> int:
    """Of the ID3 tags in front, which give their size seven bits to a byte."""
    size = 0
    while (head := span.at(size, _TAG_HEAD_BYTES)).startswith(b"ID3") and _HEADER.match(head):
        ends = 2 if head[5] & 0x10 else 1  # a footer repeats the head
        size += ends * _TAG_HEAD_BYTES + sum(b << 7 * i for i, b in enumerate(head[:5:-1]))
    return size
