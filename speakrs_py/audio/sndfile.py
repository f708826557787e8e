"""Uncompressed files, through libsndfile."""

import os
import re
import sys
from collections.abc import Generator
from contextlib import suppress

import numpy as np
import soundfile

from speakrs_py.audio.decoder import CUT_OFF, block_frames
from speakrs_py.audio.spans import FileSpan

# WAV, RF64, W64, AIFF and AU. libsndfile decodes nothing else here: it stops after the first link
# of a chained Ogg and at the first flaw in a FLAC, and prints to standard error over an MP3.
SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd")

# libsndfile reads a file of the wrong length without complaint, and says so only in its log.
_SHORT_CHUNK = re.compile(
    r"^ *(?:data|riff|Riff size|SSND|Data Size) *: (\d+) \(should be (\d+)", re.M
)
_RIFF_SIZE = re.compile(r"^RIFF : (\d+)", re.M)
_STATED_FRAMES = re.compile(r"^ *frames *: (\d+)", re.M)
# What programs that write to a pipe put for a size that they do not know yet.
_PLACEHOLDERS = (range(0x7F000000, 0x80000100), range(0xFFFF0000, 2**32), range(2**62, 2**64))
_TRAILING_TAG_BYTES = 2**16
_PACKET_FRAMES = 2**13


class SndfileDecoder:
    """`reads_everything` is false where the header leaves samples out: a pipe's, or past 4 GB."""

    def __init__(self, span: FileSpan) -> None:
        self._span, size = span, span.size
        with _open(span) as sound:
            self.rate: int = sound.samplerate
            self.channels: int = sound.channels
            log = sound.extra_info
            self._frames = (
                _unpadded(sound.frames, log) if "ADPCM" in sound.subtype else sound.frames
            )
            self.expected_s: float | None = self._frames / self.rate
            # libsndfile converts 16-bit samples five times slower than NumPy.
            self._dtype = "int16" if sound.subtype == "PCM_16" else "float32"
        outgrown = any(size > int(riff) + _TRAILING_TAG_BYTES for riff in _RIFF_SIZE.findall(log))
        self.reads_everything = bool(self.expected_s) and not outgrown
        self.warnings = [CUT_OFF] if _lacks_samples(log) else []

    def blocks(self) -> Generator[np.ndarray]:
        with _open(self._span) as sound:
            size, left = block_frames(self.channels, self.rate), self._frames
            while len(block := sound.read(min(size, left), self._dtype, always_2d=True)):
                left -= len(block)
                yield block


def own_bytes(span: FileSpan) -> int:
    """Where the samples end, or 0 if the header does not say."""
    with suppress(soundfile.LibsndfileError), _open(span) as sound:
        if sound.frames and sound.seekable() and not _SHORT_CHUNK.search(sound.extra_info):
            sound.seek(sound.frames - 1)
            sound.read(1)
            return span.file.tell() - span.start
    return 0


def ogg_is_cut_off(span: FileSpan) -> bool:
    """An Ogg states no length, and only libsndfile looks for the mark on its last page."""
    try:
        with _open(span) as sound:
            return "lacks an end-of-stream" in sound.extra_info
    except soundfile.LibsndfileError:
        return False


def _open(span: FileSpan) -> soundfile.SoundFile:
    # On Windows a descriptor belongs to one C runtime, and the DLL has its own.
    if sys.platform == "win32" or span.size < span.file.seek(0, os.SEEK_END):
        return soundfile.SoundFile(span.span())
    # Given a descriptor, libsndfile reads without calling Python. It closes the one that it gets.
    span.file.seek(0)
    return soundfile.SoundFile(os.dup(span.file.fileno()))


def _unpadded(frames: int, log: str) -> int:
    """ADPCM fills its last packet with noise, which libsndfile counts as sound."""
    stated = [int(count) for count in _STATED_FRAMES.findall(log)]
    return next((count for count in stated if 0 < frames - count < _PACKET_FRAMES), frames)


def _lacks_samples(log: str) -> bool:
    return any(
        int(promised) > int(present) + 8 and not any(int(promised) in p for p in _PLACEHOLDERS)
        for promised, present in _SHORT_CHUNK.findall(log)
    )
