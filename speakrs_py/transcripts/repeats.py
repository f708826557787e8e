"""Subtitles show a word several times, to highlight it or as its line rolls up. It is said once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby, pairwise
from operator import and_, attrgetter
from typing import NamedTuple

from speakrs_py.transcripts.words import Passage, Piece, is_unspaced

_INSTANT_S = 0.1  # too short for a pause, or to say anything in
_SCREEN_CHARACTERS = 500  # more than stays on a screen


class Cue(NamedTuple):
    """marks: where in `text` a style begins or ends.
    times: where in `text` a timestamp stands, and its seconds.
    voice: the speaker that WebVTT's tag names.
    """

    start: float
    end: float
    text: str
    marks: Sequence[int] = ()
    times: Sequence[tuple[int, float]] = ()
    voice: str | None = None

    def after(self, count: int) -> "Cue":
        """Less its first characters."""
        return self._replace(
            text=self.text[count:],
            marks=[max(at - count, 0) for at in self.marks],
            times=[(at - count, time) for at, time in self.times if at >= count],
        )


def said_once(cues: Sequence[Cue]) -> Iterator[Passage]:
    lines = [line for _, same in groupby(cues, attrgetter("text")) for line in _lines(list(same))]
    for cue in _unrolled(lines):
        edges = [(0, cue.start), *cue.times, (len(cue.text), cue.end)] if cue.times else []
        pieces = [Piece(start, end, cue.text[a:b]) for (a, start), (b, end) in pairwise(edges)]
        yield Passage(Piece(cue.start, cue.end, cue.text), pieces)


def _lines(same: list[Cue]) -> list[Cue]:
    """From cues of one text. Each time that a highlight runs through it, it is said once."""
    if len(same) == 1:
        return same
    constant = reduce(and_, (Counter(cue.marks) for cue in same))
    reaches = [max(Counter(cue.marks) - constant, default=0) for cue in same]
    if not any(0 < reach < len(same[0].text) for reach in reaches):
        return list({(cue.start, cue.end, cue.voice): cue for cue in same}.values())
    lines: list[Cue] = []
    times: list[tuple[int, float]] = []
    reached = 0
    for cue, reach in zip(same, reaches, strict=True):
        if not lines or 0 < reach < reached:
            times, reached = [], 0
            lines.append(cue._replace(times=times))
        if reach > reached:
            times.append((reached, cue.start))
            reached = reach
        lines[-1] = lines[-1]._replace(end=cue.end)
    return lines


def _unrolled(cues: list[Cue]) -> list[Cue]:
    """Each cue less what it carries over from the one before, if this file has that habit.

    People repeat themselves too, but seldom, and then no line is shown for an instant.
    """
    carried = [_carried(before, cue) for before, cue in pairwise(cues)]
    pairs = list(zip(cues[1:], carried, strict=True))
    signs = sum(
        2 if "\n" in cue.text[count : count + 1] else 1
        for cue, count in pairs
        if count and (count < len(cue.text) or cue.end - cue.start < _INSTANT_S)
    )
    if signs < max(2, len(pairs) / 3):
        return cues
    kept = cues[:1]
    for cue, count in pairs:
        if count < len(cue.text):
            kept.append(cue.after(count))
    return kept


def _carried(before: Cue, cue: Cue) -> int:
    """How many characters at the start of `cue` are the last lines or words of `before`."""
    pause = cue.start - before.end > _INSTANT_S
    shown, text = before.text[-_SCREEN_CHARACTERS:], cue.text.replace("\n", " ")
    for found in re.finditer(r"(?m)^|(?<= )(?=\S+\s)", shown):
        tail = shown[found.start() :].replace("\n", " ")
        if tail and text.startswith(tail):
            following = cue.text[len(tail) : len(tail) + 1]
            in_a_word = following.isalnum() and not (
                is_unspaced(following) or is_unspaced(tail[-1])
            )
            if following == "\n" or not (pause or in_a_word):
                return len(tail)
    return 0
