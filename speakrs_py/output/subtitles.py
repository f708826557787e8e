"""The formats for reading: SRT, WebVTT and plain text."""

import html
import re
from collections.abc import Iterator
from itertools import accumulate, groupby

from speakrs_py._base.integers import ceil_div
from speakrs_py.output.text import clock, one_line
from speakrs_py.result import Diarization
from speakrs_py.transcripts import Utterance

CUE_CHARACTERS = 120
SHORTEST_CUE_S = 0.001  # WebVTT requires a cue to end after it starts

# SRT has no escapes. An invisible word joiner keeps players from seeing a tag or an arrow.
_SRT_MARKUP = re.compile(r"[<{]|\\(?=[Nnh])|--(?=>)|&(?=#?\w+;)")
_WORD_JOINER = "\u2060"


def as_srt(result: Diarization, said: list[Utterance] | None) -> str:
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n"
        + _SRT_MARKUP.sub(rf"\g<0>{_WORD_JOINER}", _caption(cue))
        + "\n\n"
        for number, cue in enumerate(_cues(result, said), 1)
    )


def as_vtt(result: Diarization, said: list[Utterance] | None) -> str:
    """Players do not show a voice tag, so the name is in the text as well."""
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n<v {html.escape(one_line(cue.speaker), quote=False)}>"
        f"{html.escape(_caption(cue), quote=False)}\n\n"
        for cue in _cues(result, said)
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


def _cues(result: Diarization, said: list[Utterance] | None) -> list[Utterance]:
    if said is None:
        return [Utterance(*turn, text="", words=()) for turn in result.turns]
    return [cue for utterance in said for cue in _screenfuls(utterance)]


def _screenfuls(utterance: Utterance) -> Iterator[Utterance]:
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
    end = max(cue.end, round(cue.start, 3) + SHORTEST_CUE_S)
    return f"{clock(cue.start, point)} --> {clock(end, point)}"


def _caption(cue: Utterance) -> str:
    return one_line(f"{cue.speaker}: {cue.text}" if cue.text else cue.speaker)
