"""Giving each word its speaker."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from speakrs_py.result import Turn
from speakrs_py.transcripts.words import Transcript, Word

NOBODY = "UNKNOWN"  # said the words of a recording in which no speech was found


class Utterance(NamedTuple):
    """Words of one segment that one speaker says in a row."""

    start: float  # seconds
    end: float
    speaker: str
    text: str
    words: Sequence[Word]

    @classmethod
    def of(cls, speaker: str, words: Sequence[Word]) -> "Utterance":
        text = "".join(word.text for word in words).strip()
        return cls(words[0].start, max(word.end for word in words), speaker, text, words)


class _Floor:
    """Who holds the floor when, from turns that do not overlap."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._starts = [turn.start for turn in turns]
        self._ends = [turn.end for turn in turns]

    def speaker(self, start: float, end: float) -> str:
        """Who talks longest in the span, or else nearest to it."""
        first, last = bisect_right(self._ends, start), bisect_left(self._starts, end)
        if last - first == 1:
            return self._turns[first].speaker
        if last > first:
            talk: dict[str, float] = defaultdict(float)
            for turn in self._turns[first:last]:
                talk[turn.speaker] += min(turn.end, end) - max(turn.start, start)
            return max(talk, key=talk.__getitem__)
        around = self._turns[max(first - 1, 0) : first + 1]
        nearest = min(around, key=lambda t: max(t.start - end, start - t.end), default=None)
        return nearest.speaker if nearest else NOBODY


def label(transcript: Transcript, exclusive_turns: Sequence[Turn]) -> list[Utterance]:
    floor = _Floor(exclusive_turns)
    utterances = []
    for words, _ in transcript.segments:
        for speaker, run in groupby(words, lambda word: floor.speaker(word.start, word.end)):
            utterances.append(Utterance.of(speaker, list(run)))
    return utterances
