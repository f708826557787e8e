"""Transcripts from files, and from what the Whisper implementations return."""

import html
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts.words import Piece, Segment, Transcript, joined, segment, sentences

_EXPECTED = "expected Whisper's JSON, SRT or WebVTT"
_CLOCK = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMING = re.compile(rf"\s*({_CLOCK})\s*-->\s*({_CLOCK})(?:\s|$)")
_BROKEN_TIMING = re.compile(r"\s*-?\d+:\d+\S*\s*[-\u2013\u2014]+\s*>")
_VTT_BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")
_MARKUP = re.compile(
    r"</?(?:[biusv]|c|font|lang|ruby|rt|span)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I
)
_CONTROL_TOKEN = re.compile(r"\[_\w+\]|<\|[^|]*\|>")  # [_BEG_], [_TT_42], <|endoftext|>


class _Passage(NamedTuple):
    """A segment as the source has it."""

    whole: Piece
    pieces: list[Piece]


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 become surrogates, since whisper.cpp writes them in its tokens."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except OSError as error:
        raise TranscriptError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise TranscriptError(f"{path}: not a text file") from error


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """A JSON, SRT or WebVTT file, told apart by what it holds."""
    text = read_text(Path(path)).lstrip("\ufeff")
    try:
        if text.lstrip().startswith(("{", "[")):
            return _from_json(json.loads(text, strict=False))
        return _assemble(list(_cues(text)))
    except json.JSONDecodeError as error:
        raise TranscriptError(f"{path}: broken JSON: {error}") from error
    except TranscriptError as error:
        raise TranscriptError(f"{path}: {error}") from error


def as_transcript(source: object) -> Transcript:
    if isinstance(source, Transcript):
        return source
    if isinstance(source, str | os.PathLike):
        return read_transcript(source)
    return _from_json(source)


def _from_json(source: Any) -> Transcript:
    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[1], "language"):
        source = source[0]  # faster-whisper's (segments, info)
    lists = (_get(source, key) for key in ("segments", "transcription", "chunks"))
    items = next((items for items in lists if items is not None), source)
    words = _get(source, "words")
    if words and not (_is_list(items) and any(_get(item, "words") for item in items)):
        items = [{"text": _get(source, "text"), "words": words}]  # the OpenAI API's
    if not _is_list(items):
        raise TranscriptError(f"no timed segments found; {_EXPECTED}")
    passages = []
    for number, item in enumerate(items, 1):
        try:
            passages.append(_passage(item))
        except (TypeError, ValueError) as error:
            raise TranscriptError(f"segment {number}: {error}") from error
    return _assemble(passages)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _get(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)


def _passage(item: object) -> _Passage:
    # openai-whisper's tokens are bare numbers; whisper.cpp's have text and times.
    tokens = [token for token in _get(item, "tokens") or () if isinstance(token, Mapping)]
    pieces = [_piece(piece) for piece in _get(item, "words") or tokens]
    return _Passage(_piece(item, "" if pieces else None), [p for p in pieces if p.text.strip()])


def _piece(item: Any, default_text: str | None = None) -> Piece:
    if isinstance(item, list):  # a faster-whisper named tuple, through JSON
        item = dict(zip(("start", "end", "word"), item, strict=False))
    texts = (_get(item, "word"), _get(item, "text"), default_text)
    text = next((text for text in texts if text is not None), None)
    if not isinstance(text, str):
        raise ValueError(f"no text; {_EXPECTED}")
    text = _CONTROL_TOKEN.sub("", text)
    if (offsets := _get(item, "offsets")) is not None:
        start, end = (_seconds(_get(offsets, key), 1000) for key in ("from", "to"))
    else:
        times = _get(item, "timestamp") or (_get(item, "start"), _get(item, "end"))
        start, end = map(_seconds, times)
    return Piece(start, end, text)


def _seconds(value: Any, per_second: int = 1) -> float | None:
    """WhisperX writes NaN for a word that it could not time."""
    if isinstance(value, str) and re.fullmatch(_CLOCK, value):
        parts = value.replace(",", ".").split(":")
        return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
    seconds = math.nan if value is None else float(value) / per_second
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def _cues(text: str) -> Iterator[_Passage]:
    """A cue's text runs to the next cue, less that cue's number or name and WebVTT's notes."""
    lines = re.split("\r*\n|\r", text.strip())
    is_vtt = lines[0].startswith("WEBVTT")
    timings = {at: match for at, line in enumerate(lines) if (match := _TIMING.match(line))}
    for at, line in enumerate(lines):
        if at not in timings and _BROKEN_TIMING.match(line):
            raise TranscriptError(f"line {at + 1}: cannot read the times in {line.strip()!r}")
    if not timings and not is_vtt:
        raise TranscriptError(f"no times found; {_EXPECTED}")
    for (at, timing), following in zip(timings.items(), [*list(timings)[1:], None], strict=False):
        body = [line.strip() for line in lines[at + 1 : following]]
        if following and body and (body[-1].isdigit() or (is_vtt and body[-2:-1] == [""])):
            body.pop()
        first, *more = re.split("\n\n+", "\n".join(body))
        blocks = [first, *(block for block in more if not (is_vtt and _VTT_BLOCK.match(block)))]
        said = _MARKUP.sub("", " ".join(blocks)).replace("\u2060", "")
        said = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), said)
        yield _Passage(Piece(_seconds(timing[1]), _seconds(timing[2]), said), [])


def _assemble(passages: list[_Passage]) -> Transcript:
    wholes = [passage.whole for passage in passages]
    times = (t for p in passages for piece in (p.whole, *p.pieces) for t in piece[:2])
    if any(whole.text.strip() for whole in wholes) and all(time is None for time in times):
        raise TranscriptError("the text has no times: transcribe with timestamps")
    # One word or token a segment, as whisper.cpp's --max-len 1 and word timestamps elsewhere give.
    if len(wholes) > 1 and all(_is_word(passage) for passage in passages):
        passages = [_Passage(Piece(None, None, ""), wholes)]
    try:
        segments = list(_segments(passages))
    except UnicodeError as error:
        raise TranscriptError("the text is not UTF-8: save it as UTF-8") from error
    if len(passages) == len(segments) == 1 and segments[0].timed:
        segments = list(sentences(segments[0]))
    return Transcript(segments)


def _is_word(passage: _Passage) -> bool:
    text = passage.whole.text.strip()
    letters = 30 if text.isascii() else 12
    return " " not in text and len(text) <= letters and len(passage.pieces) <= 1


def _segments(passages: list[_Passage]) -> Iterator[Segment]:
    latest = 0.0
    for index, ((start, end, text), pieces) in enumerate(passages):
        # The fuller of the two wins: aligners drop words, and some writers leave the text out.
        if pieces and _size(text) < _size(from_pieces := joined(pieces)):
            text = from_pieces
        if not text.strip():
            continue
        start = latest if start is None else start
        if end is None and index + 1 < len(passages):
            end = passages[index + 1].whole.start
        built = segment(text, pieces, start, max(start, end or 0))
        latest = built.words[-1].end
        yield built


def _size(text: str) -> int:
    return len("".join(text.split()).encode(errors="replace"))
