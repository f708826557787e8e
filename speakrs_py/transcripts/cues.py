"""SRT and WebVTT as passages."""

import html
import re
from collections.abc import Iterator

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts.words import Passage, Piece

CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"

_TIMING = re.compile(rf"\s*({CLOCK})\s*-->\s*({CLOCK})(?:\s|$)")
_BROKEN_TIMING = re.compile(r"\s*-?\d+:\d+\S*\s*[-\u2013\u2014]+\s*>")
_VTT_BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
_TAG = re.compile(r"</?(?:[bciusv]|font|lang|ruby|rt|span)(?:[ .][^<>]*)?>|<[\d:.]+>", re.I)
_SRT_OVERRIDE = re.compile(r"\{\\[^{}]*\}")


def clock_seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def passages(text: str) -> Iterator[Passage]:
    """A cue's text runs to the next cue, less that cue's number or name and WebVTT's notes."""
    lines = [line.strip() for line in re.split("\r*\n|\r", text)]
    is_vtt = text.lstrip().startswith("WEBVTT")
    timings = {at: match for at, line in enumerate(lines) if (match := _TIMING.match(line))}
    for at, line in enumerate(lines):
        if at not in timings and _BROKEN_TIMING.match(line):
            raise TranscriptError(f"line {at + 1}: cannot read the times in {line!r}")
    if not timings and not is_vtt:
        raise TranscriptError("no times found; expected Whisper's JSON, SRT or WebVTT")
    for (at, timing), following in zip(timings.items(), [*list(timings)[1:], None], strict=False):
        body = lines[at + 1 : following]
        if following and body and (body[-1].isdigit() or (is_vtt and body[-2:-1] == [""])):
            body.pop()
        said = _plain("\n".join(body), is_vtt)
        yield Passage(Piece(clock_seconds(timing[1]), clock_seconds(timing[2]), said), [])


def _plain(body: str, is_vtt: bool) -> str:
    if is_vtt:
        first, *more = re.split("\n\n+", body)
        body = " ".join([first, *(block for block in more if not _VTT_BLOCK.match(block))])
    else:
        body = _SRT_OVERRIDE.sub("", body)
    # Only with its semicolon: html.unescape alone would turn "R&notes" into a symbol.
    body = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), _TAG.sub("", body))
    return body.replace("\u2060", "").strip()
