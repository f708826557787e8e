"""The formats for reading: SRT, WebVTT and plain text."""

import html
import math
import re
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise

from speakrs_py._base.integers import ceil_div
from speakrs_py.output.text import clock, one_line
from speakrs_py.result import Diarization
from speakrs_py.transcripts import Utterance

CUE_CHARACTERS = 120
SHORTEST_CUE_S = 1.0
_FLICKER_S = 0.1  # less than a syllable

# SRT has no escapes. An invisible word joiner keeps players from seeing a tag or an arrow.
SRT_MARKUP = re.compile(r"[<{]|\\(?=[Nnh])|--(?=>)|&(?=#?\w+;)")
_WORD_JOINER = "\u2060"


def as_srt(result: Diarization, said: list[Utterance] | None) -> str:
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n"
        + SRT_MARKUP.sub(rf"\g<0>{_WORD_JOINER}", _caption(cue))
        + "\n\n"
        for number, cue in enumerate(cues(result, said), 1)
    )


def as_vtt(result: Diarization, said: list[Utterance] | None) -> str:
    """Players do not show a voice tag, so the name is in the text as well."""
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n<v {html.escape(one_line(cue.speaker), quote=False)}>"
        f"{html.escape(_caption(cue), quote=False)}\n\n"
        for cue in cues(result, said)
    )


def as_text(result: Diarization, said: list[Utterance] | None) -> str:
    """A line for each turn, or with a transcript a paragraph for each change of speaker."""
    if said is None:
        return "".join(
            f"[{clock(start)} - {clock(end)}] {one_line(speaker)}\n"
            for start, end, speaker in result.turns
        )
    paragraphs = (
        Utterance.of(speaker, [word for utterance in run for word in utterance.words])
        for speaker, run in groupby(said, lambda utterance: utterance.speaker)
    )
    return "\n".join(f"[{clock(p.start)} - {clock(p.end)}] {_caption(p)}\n" for p in paragraphs)


def cues(result: Diarization, said: list[Utterance] | None) -> list[Utterance]:
    """With the times at which they show. Where there are words, speakers have no say in those."""
    if said is None:
        return _turn_cues(result)
    parts = [part for utterance in said for part in screenfuls(utterance)]
    starts = [*(part.start for part in parts), math.inf]
    return [
        part._replace(end=max(part.end, part.start + _showing_s(following - part.start)))
        for part, following in zip(parts, starts[1:], strict=True)
    ]


def _showing_s(room_s: float) -> float:
    """A brief cue makes way for the next, once it can have been read."""
    return min(max(room_s, SHORTEST_CUE_S / 2), SHORTEST_CUE_S)


def _turn_cues(result: Diarization) -> list[Utterance]:
    """A brief turn is drawn out, and joins its speaker's next one if it reaches it.

    Where no turns overlap, no cues do: a cue waits for the one before, and flickers are left out.
    """
    alone = all(a.end <= b.start for a, b in pairwise(result.turns))
    last_start = max(0.0, result.duration - SHORTEST_CUE_S)
    shown: list[Utterance] = []
    latest: dict[str | None, int] = {}
    for start, end, speaker in result.turns:
        if alone and end - start < _FLICKER_S:
            continue
        start, row = min(start, last_start), None if alone else speaker
        if row in latest and start < (before := shown[latest[row]]).end:
            if before.speaker == speaker:
                shown[latest[row]] = before._replace(end=max(end, before.end))
                continue
            if before.end > end + SHORTEST_CUE_S:  # it has waited too long
                continue
            start = before.end
        latest[row] = len(shown)
        shown.append(Utterance(start, max(end, start + SHORTEST_CUE_S), speaker, "", ()))
    return shown


def screenfuls(utterance: Utterance) -> Iterator[Utterance]:
    """A long utterance in even parts."""
    parts = ceil_div(len(utterance.text), CUE_CHARACTERS)
    if parts <= 1:
        yield utterance
        return
    ends = list(accumulate(len(word.text) for word in utterance.words))
    placed = zip(ends, utterance.words, strict=True)
    for _, part in groupby(placed, lambda pair: (pair[0] - 1) * parts // ends[-1]):
        yield Utterance.of(utterance.speaker, [word for _, word in part])


def _timing(cue: Utterance, point: str) -> str:
    return f"{clock(cue.start, point)} --> {clock(cue.end, point)}"


def _caption(cue: Utterance) -> str:
    return one_line(f"{cue.speaker}: {cue.text}" if cue.text else cue.speaker)
