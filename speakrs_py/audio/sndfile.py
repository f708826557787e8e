"""Uncompressed files and FLAC, through libsndfile."""

import io
import os
import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import soundfile

from speakrs_py.audio.decoder import block_frames

# WAV, RF64, W64, AIFF and AU. libsndfile gets nothing else: it stops at the first link of a chained
# Ogg, loses the end of a damaged FLAC, and prints to standard error over an MP3.
_SIGNATURES = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b".snd")
_MISSING_BYTES = re.compile(
    r"^ *(?:data|riff|Riff size|SSND|Data Size) *: (\d+) \(should be (\d+)", re.M
)
# A writer that does not know the size puts 0, or one from here up.
UNKNOWN_SIZE = 0x7FFF0000


class SndfileDecoder:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        with self._open() as sound:
            self.rate: int = sound.samplerate
            self.channels: int = sound.channels
            self.expected_s: float | None = sound.frames / sound.samplerate
            self._dtype = "int16" if sound.subtype == "PCM_16" else "float32"
            self.damage = _cut_off(sound.extra_info)

    def _open(self) -> soundfile.SoundFile:
        self._file.seek(0)
        on_disk = isinstance(self._file, io.FileIO)
        # Given a descriptor, libsndfile reads without calling Python. It closes the one it gets.
        return soundfile.SoundFile(os.dup(self._file.fileno()) if on_disk else self._file)

    def blocks(self) -> Iterator[np.ndarray]:
        with self._open() as sound:
            frames = block_frames(self.channels)
            while len(block := sound.read(frames, self._dtype, always_2d=True)):
                yield block


def recognizes(start: bytes) -> bool:
    return start.startswith(_SIGNATURES)


def _cut_off(log: str) -> str | None:
    """libsndfile reads a short file without complaint, and says so only in its log."""
    for promised, present in _MISSING_BYTES.findall(log):
        if int(present) + 8 < int(promised) and not UNKNOWN_SIZE <= int(promised) < 2**32:
            return "the file is cut off"
    return None
