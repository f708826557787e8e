"""A recording cut into clips of one speaker each. Times are whole milliseconds."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speakrs_py.audio import Recording
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.errors import AudioError, UsageError
from speakrs_py.output.text import milliseconds
from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts import Word

PER_MS = SAMPLE_RATE // 1000
QUIET_MS = 50  # on each side of a cut: longer than the hush inside a word, before a p or a t
WORD_SLACK_MS = 500  # a recognizer can time a word so far outside its turn
LENGTH_SLACK_MS = 500  # a copy in another format gains padding


@dataclass(frozen=True)
class ClipLimits:
    min_duration: float  # seconds
    max_duration: float
    min_confidence: float

    def __post_init__(self) -> None:
        if not 0 <= self.min_duration <= self.max_duration or self.max_duration < 0.1:
            raise UsageError(
                "--min-duration must be from 0 to --max-duration, and that at least 0.1 seconds"
            )
        if not 0 <= self.min_confidence <= 1:
            raise UsageError(f"--min-confidence is from 0 to 1, not {self.min_confidence}")


class Snippet(NamedTuple):
    speaker: str
    start_ms: int
    samples: np.ndarray
    text: str


def snippets(result: Diarization, recording: Recording, limits: ClipLimits) -> Iterator[Snippet]:
    """In order, from one pass. Only its end shows that the recording is too short."""
    reel, script = _Reel(recording, result), _Script(result)
    shortest, longest = (
        max(1, milliseconds(min(seconds, result.duration + 1)))
        for seconds in (limits.min_duration, limits.max_duration)
    )
    for start, end, turn in _alone(result.turns):
        if turn.confidence is not None and turn.confidence < limits.min_confidence:
            continue
        while len(samples := reel.read(start, min(end, start + longest))) >= shortest * PER_MS:
            length = len(samples) // PER_MS
            if length == longest < end - start:
                lengths = _first_lengths(end - start, shortest, longest)
                words = script.words(turn.speaker, start, start + longest + WORD_SLACK_MS)
                length = _best_cut(samples, lengths, words, start)
            words = script.words(turn.speaker, start, start + length)
            text = "".join(word.text for word in words).strip()
            yield Snippet(turn.speaker, start, samples[: length * PER_MS], text)
            start += length
    reel.finish()


def _alone(turns: Sequence[Turn]) -> Iterator[tuple[int, int, Turn]]:
    """The parts of turns in which nobody else speaks. A speaker's own turns never overlap."""
    edges = sorted(
        (milliseconds(time), index)
        for index, turn in enumerate(turns)
        if milliseconds(turn.start) < milliseconds(turn.end)
        for time in (turn.start, turn.end)
    )
    speaking: set[int] = set()
    for (start, index), (end, _) in pairwise(edges):
        speaking ^= {index}
        if len(speaking) == 1 and start < end:
            yield start, end, turns[min(speaking)]


def _first_lengths(whole: int, shortest: int, longest: int) -> np.ndarray:
    """The longer half of those whose rest can be cut with nothing left over, if any can."""
    lengths = np.arange(shortest, longest + 1)
    rests = whole - lengths
    fitting = lengths[-(-rests // longest) * shortest <= rests]
    return fitting[fitting >= fitting[-1] // 2] if len(fitting) else lengths[-1:]


def _best_cut(samples: np.ndarray, lengths: np.ndarray, words: Sequence[Word], start: int) -> int:
    """The quietest of `lengths` that is between words, or else the quietest."""
    power = np.square(samples).reshape(-1, PER_MS).sum(axis=1, dtype=np.float64)
    energy = np.concatenate([[0], power.cumsum()])
    first, last = (lengths - QUIET_MS).clip(0), (lengths + QUIET_MS).clip(max=len(power))
    in_a_word = np.zeros(len(energy), bool)
    for word in words:
        opens, closes = milliseconds(word.start) - start, milliseconds(word.end) - start
        in_a_word[max(opens + QUIET_MS, 0) : max(closes - QUIET_MS, 0)] = True
    level = (energy[last] - energy[first]) / (last - first)
    return int(lengths[np.lexsort((level, in_a_word[lengths]))[0]])


class _Script:
    """Gives each word one moment in a turn of its speaker, so that it is in one clip at most."""

    def __init__(self, result: Diarization) -> None:
        spans = defaultdict(list)
        for turn in result.turns:
            spans[turn.speaker].append((milliseconds(turn.start), milliseconds(turn.end)))
        self._words = [word for line in result.transcript or () for word in line.words]
        speakers = [line.speaker for line in result.transcript or () for _ in line.words]
        self._moments: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for index, (speaker, word) in enumerate(zip(speakers, self._words, strict=True)):
            start, end = milliseconds(word.start), milliseconds(word.end)
            following = bisect_right(spans[speaker], ((start + end) // 2,))
            around = spans[speaker][max(following - 1, 0) : following + 1]
            if around:
                first, last = max(around, key=lambda span: min(span[1], end) - max(span[0], start))
                if first - WORD_SLACK_MS <= end and start <= last + WORD_SLACK_MS:
                    moment = min(max((start + end) // 2, first), last - 1)
                    self._moments[speaker].append((moment, index))
        for moments in self._moments.values():
            moments.sort()

    def words(self, speaker: str, start: int, end: int) -> list[Word]:
        moments = self._moments[speaker]
        within = moments[bisect_left(moments, (start,)) : bisect_left(moments, (end,))]
        return [self._words[index] for index in sorted(index for _, index in within)]


class _Reel:
    """A recording that is read forwards, and must be as long as its result."""

    def __init__(self, recording: Recording, result: Diarization) -> None:
        self._label, self._result = recording.label, result
        self._pieces = recording.pieces()
        self._held, self._end = np.empty(0, np.float32), 0

    def read(self, start: int, end: int) -> np.ndarray:
        """What it has of that span. All before `start` is let go."""
        start, end = start * PER_MS, end * PER_MS
        parts = [self._from(start, self._held)]
        while self._end < end and (piece := next(self._pieces, None)) is not None:
            self._end += len(piece)
            if self._end > start:
                parts.append(self._from(start, piece))
        self._held = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return self._held[: end - start]

    def _from(self, start: int, latest: np.ndarray) -> np.ndarray:
        return latest[max(start - self._end + len(latest), 0) :]

    def finish(self) -> None:
        seconds = (self._end + sum(map(len, self._pieces))) / SAMPLE_RATE
        if abs(seconds - self._result.duration) > LENGTH_SLACK_MS / 1000:
            raise AudioError(
                f"{self._label} lasts {seconds:,.1f} s, but the result is of {self._result.name}, "
                f"which lasts {self._result.duration:,.1f} s. Is it the same recording?"
            )
