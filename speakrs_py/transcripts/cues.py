"""SRT and WebVTT as passages."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts.repeats import Cue, said_once
from speakrs_py.transcripts.words import Passage

CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"

_TIMING = re.compile(rf"({CLOCK})\s*-->\s*({CLOCK})(?:\s|$)")
_BROKEN_TIMING = re.compile(r"-?\d{1,9}:\d\S{0,20}\s*[-\u2013\u2014]+\s*>")
_VTT_BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
_RUBY_TEXT = re.compile(r"<r[pt](?:\.[^<>]*)?>[^<]*", re.I)  # how the word before it is read
_MARKUP = rf"</?(?:[bciusv]|font|lang|ruby|r[bpt]|span)(?:[ .][^<>]*)?>|<{CLOCK}>"
_VTT_MARKUP = re.compile(f"({_MARKUP})", re.I)
_SRT_MARKUP = re.compile(rf"({_MARKUP}|\{{\\[^{{}}]*\}})", re.I)
_LINE_BREAK = re.compile(r"<br ?/?>", re.I)
_VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]+)>")
_NAME = re.compile(r"[^\n]{1,80}?: ")
_UNNAMED_TURN = re.compile(r"SPEAKER_\d+")


def clock_seconds(clock: str) -> float:
    parts = clock.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))


def passages(text: str) -> list[Passage]:
    cues = list(_cues(text))
    if cues and all(_UNNAMED_TURN.fullmatch(cue.text) or cue.text == cue.voice for cue in cues):
        raise TranscriptError("these subtitles name the speakers, but hold no words")
    return list(said_once(_without_names(cues)))


def _cues(text: str) -> Iterator[Cue]:
    """A cue's text runs to the next cue, less that cue's number or name and WebVTT's notes."""
    lines = [line.strip() for line in re.split("\r{0,2}\n|\r", text)]
    is_vtt = text.lstrip().startswith("WEBVTT")
    timings = {at: match for at, line in enumerate(lines) if (match := _TIMING.match(line))}
    for at, line in enumerate(lines):
        if at not in timings and _BROKEN_TIMING.match(line):
            raise TranscriptError(f"line {at + 1}: cannot read the times in {line[:80]!r}")
    if not timings and not is_vtt:
        raise TranscriptError("no times found; expected Whisper's JSON, SRT or WebVTT")
    for (at, timing), following in zip(timings.items(), [*list(timings)[1:], None], strict=False):
        body = lines[at + 1 : following]
        if following and body and (body[-1].isdigit() or (is_vtt and body[-2:-1] == [""])):
            body.pop()
        yield _cue(clock_seconds(timing[1]), clock_seconds(timing[2]), "\n".join(body), is_vtt)


def _cue(start: float, end: float, body: str, is_vtt: bool) -> Cue:
    if is_vtt:
        first, *more = re.split("\n\n+", body)
        body = "\n".join([first, *(block for block in more if not _VTT_BLOCK.match(block))])
    voice = _VOICE.match(body)
    body = _LINE_BREAK.sub("\n", _RUBY_TEXT.sub("", body)).strip()
    first, *rest = (_VTT_MARKUP if is_vtt else _SRT_MARKUP).split(body)
    text, marks, times = _unescaped(first), [], []
    for tag, following in zip(rest[::2], rest[1::2], strict=True):
        if tag[1].isdigit():
            times.append((len(text), clock_seconds(tag[1:-1])))
        else:
            marks.append(len(text))
        text += _unescaped(following)
    return Cue(start, end, text.rstrip(), marks, times, voice and _unescaped(voice[1]))


def _unescaped(text: str) -> str:
    # Only with its semicolon: html.unescape alone would turn "R&notes" into a symbol.
    text = re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text)
    return text.replace("\u2060", "")


def _without_names(cues: list[Cue]) -> list[Cue]:
    """Subtitles that have been through a diarizer open each cue with "Name: ".

    So may a spoken sentence. It is a name if WebVTT says so, or if all cues have one, or if most
    do and this one comes again.
    """
    openings = [(found := _NAME.match(cue.text)) and found[0] for cue in cues]
    counts = Counter(filter(None, openings))
    spoken = sum(bool(cue.text) for cue in cues)
    least = 1 if counts.total() == spoken else 2 if counts.total() > spoken / 2 else spoken

    def name(cue: Cue, opening: str | None) -> str:
        if cue.voice:
            return f"{cue.voice}: " if cue.text.startswith(f"{cue.voice}: ") else ""
        return opening if opening and counts[opening] >= least else ""

    return [cue.after(len(name(cue, opening))) for cue, opening in zip(cues, openings, strict=True)]
