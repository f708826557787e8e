"""Giving each word its speaker."""

import logging
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts.words import Segment, Transcript, Word, sentences, spread

logger = logging.getLogger(__name__)

NOBODY = "UNKNOWN"  # said the words of a recording in which no speech was found

# How far a word's times may be off: as a recognizer gave them, and as spread over a segment.
TIMED_SLACK_S = 0.2
SPREAD_SLACK_S = 0.75
OVERRUN_S = 30  # Whisper pads its last window, and can time words anywhere in it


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


class _TurnsOfOne:
    """Turns that do not overlap, searched by time."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._starts = [turn.start for turn in turns]
        self._ends = [turn.end for turn in turns]

    def during(self, start: float, end: float) -> Sequence[Turn]:
        end = min(end, start + OVERRUN_S)  # a wrong time must not make each word meet every turn
        return self._turns[bisect_right(self._ends, start) : bisect_left(self._starts, end)]

    def covers(self, word: Word) -> bool:
        index = bisect_right(self._starts, word.start) - 1
        return index >= 0 and word.end <= self._ends[index]

    def speaker(self, word: Word) -> str:
        """Who talks longest during the word, or else nearest to it."""
        start, end, _ = word
        turns = self.during(start, end)
        if len(turns) == 1:
            return turns[0].speaker
        if turns:
            talk: dict[str, float] = defaultdict(float)
            for turn in turns:
                talk[turn.speaker] += min(turn.end, end) - max(turn.start, start)
            return max(talk, key=talk.__getitem__)
        following = bisect_right(self._ends, start)
        around = reversed(self._turns[max(following - 1, 0) : following + 1])  # ties: the later
        nearest = min(around, key=lambda t: max(t.start - end, start - t.end), default=None)
        return nearest.speaker if nearest else NOBODY


def label(transcript: Transcript, result: Diarization) -> list[Utterance]:
    floor = _TurnsOfOne(result.exclusive_turns)
    turns_of = defaultdict(list)
    for turn in result.turns:
        turns_of[turn.speaker].append(turn)
    tracks = {speaker: _TurnsOfOne(turns_of[speaker]) for speaker in result.speakers}

    utterances = []
    for segment in _closed(transcript, max((turn.end for turn in result.turns), default=0)):
        said = (pair for part in sentences(segment) for pair in _attribute(part, floor, tracks))
        for speaker, run in groupby(said, itemgetter(0)):
            utterances.append(Utterance.of(speaker, [word for _, word in run]))
    if utterances and utterances[-1].start > result.duration + OVERRUN_S:
        logger.warning(
            "%s lasts %.0f s, but the transcript goes on to %.0f s. Is it of this recording?",
            *(result.name, result.duration, utterances[-1].end),
        )
    return utterances


def _closed(transcript: Transcript, speech_end: float) -> list[Segment]:
    """A last segment with no end runs to the end of the speech."""
    if not transcript.open_ended:
        return transcript.segments
    *others, (words, timed) = transcript.segments
    start = words[0].start
    words = spread([word.text for word in words], start, max(start, speech_end))
    return [*others, Segment(words, timed)]


def _attribute(
    sentence: Segment, floor: _TurnsOfOne, tracks: dict[str, _TurnsOfOne]
) -> Iterator[tuple[str, Word]]:
    """People seldom hand over inside a sentence, so its main speaker keeps any words in doubt."""
    speakers = [floor.speaker(word) for word in sentence.words]
    [(main, _)] = Counter(speakers).most_common(1)

    def in_doubt(speaker: str, word: Word) -> bool:
        slack = SPREAD_SLACK_S
        if sentence.timed:
            slack = 0 if tracks[speaker].covers(word) else TIMED_SLACK_S
        return bool(tracks[main].during(word.start - slack, word.end + slack))

    for speaker, run in groupby(zip(speakers, sentence.words, strict=True), itemgetter(0)):
        words = [word for _, word in run]
        kept = speaker == main or all(in_doubt(speaker, word) for word in words)
        yield from ((main if kept else speaker, word) for word in words)
