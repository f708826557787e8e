"""A recording's speech with the pauses taken out, in excerpts that a recognizer can take."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.result import Turn

_STEP = 320  # samples: the 20 ms in which Whisper counts time
_STEPS_PER_S = SAMPLE_RATE // _STEP
_MARGIN_S = 0.3  # around each turn, for soft consonants and so that sentences stay apart
_PAUSE_STEPS = 15


@dataclass(frozen=True)
class Excerpt:
    """samples: [steps, _STEP]. places: which step of the recording each is."""

    samples: np.ndarray
    places: np.ndarray

    @property
    def length_s(self) -> float:
        return len(self.places) / _STEPS_PER_S

    def times(self, start_s: float, end_s: float) -> tuple[float, float]:
        """From the excerpt's clock to the recording's. No span reaches across a missing pause."""
        shifts = self.places - np.arange(len(self.places))
        shift = shifts[min(int((start_s + end_s) / 2 * _STEPS_PER_S), len(shifts) - 1)]
        steps = np.round([start_s * _STEPS_PER_S, end_s * _STEPS_PER_S])
        start, end = (steps.clip(*shifts.searchsorted([shift, shift + 1])) + shift) / _STEPS_PER_S
        return float(start), float(end)

    def cut(self, earliest: float, latest: float) -> tuple["Excerpt", "Excerpt"]:
        """In two, where it is quietest between these shares of its length."""
        first, last = (int(share * len(self.places)) for share in (earliest, latest))
        power = np.convolve(self.samples[first:last].var(axis=1), np.ones(_PAUSE_STEPS), "valid")
        at = first + int(power.argmin()) + _PAUSE_STEPS // 2
        before, after = (Excerpt(self.samples[s], self.places[s]) for s in np.s_[:at, at:])
        return before, after


class Tape:
    """Keeps a recording's samples in `file`, at 115 MB an hour, so that it is decoded once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def record(self, pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Passes a signal on. A further one, of split channels, is mixed in."""
        start = 0
        for piece in pieces:
            mixed = self._read(start, len(piece)) + piece
            self._file.seek(2 * start)
            self._file.write(mixed.astype(np.float16).tobytes())
            start += len(piece)
            yield piece

    def excerpts(self, turns: Sequence[Turn], longest_s: float) -> Iterator[Excerpt]:
        spoken = np.zeros(self._file.seek(0, os.SEEK_END) // (2 * _STEP), bool)
        for start, end, _ in turns:
            first, last = (round(s * _STEPS_PER_S) for s in (start - _MARGIN_S, end + _MARGIN_S))
            spoken[max(first, 0) : last] = True
        left = np.flatnonzero(spoken)
        while len(left):
            excerpt = self._excerpt(left[: int(longest_s * _STEPS_PER_S)])
            if len(excerpt.places) < len(left):
                excerpt, _ = excerpt.cut(0.6, 1)
            yield excerpt
            left = left[len(excerpt.places) :]

    def _excerpt(self, places: np.ndarray) -> Excerpt:
        runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
        samples = [self._read(int(run[0]) * _STEP, len(run) * _STEP) for run in runs]
        return Excerpt(np.concatenate(samples, dtype=np.float32).reshape(-1, _STEP), places)

    def _read(self, start: int, count: int) -> np.ndarray:
        """Silence past the end."""
        self._file.seek(2 * start)
        return np.frombuffer(self._file.read(2 * count).ljust(2 * count, b"\0"), np.float16)
