"""From a file or a recognizer's result to a transcript."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts import cues, recognizers
from speakrs_py.transcripts.words import (
    Passage,
    Piece,
    Segment,
    Transcript,
    Word,
    is_unspaced,
    joined,
    segment,
    sentences,
)

MOST_BYTES = 256 * 2**20
MOST_LEVELS = 100  # of JSON
MOST_HOURS = 100

_UNDECODED = re.compile("[\ud800-\udfff]")
_LONGEST_UNSPACED_WORD = 4  # characters


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 become surrogates, since whisper.cpp writes them in its tokens."""
    try:
        with path.open("rb") as file:
            # A pipe has no size, and may have no end.
            if (
                path.stat().st_size > MOST_BYTES
                or len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES
            ):
                raise TranscriptError(f"{path}: larger than the limit of {MOST_BYTES >> 20} MiB")
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except OSError as error:
        raise TranscriptError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise TranscriptError(f"{path}: not a text file") from error


def read_transcript(path: str | os.PathLike[str]) -> Transcript:
    """A JSON, SRT or WebVTT file, told apart by what it holds."""
    text = read_text(Path(path)).lstrip("\ufeff")
    if not text.strip():
        raise TranscriptError(f"{path}: the file is empty")
    try:
        if text.lstrip().startswith(("{", "[")):
            return _assemble(recognizers.passages(_parsed(text)))
        return _assemble(cues.passages(text))
    except TranscriptError as error:
        raise TranscriptError(f"{path}: {error}") from error


def as_transcript(source: object) -> Transcript:
    if isinstance(source, Transcript):
        return source
    if isinstance(source, str | os.PathLike):
        return read_transcript(source)
    return _assemble(recognizers.passages(source))


def _parsed(text: str) -> object:
    try:
        level = [document := json.loads(text, strict=False)]
        for _ in range(MOST_LEVELS):
            inner = (each.values() if isinstance(each, dict) else each for each in level)
            if not (level := [x for items in inner for x in items if type(x) in (dict, list)]):
                return document
    except ValueError as error:
        raise TranscriptError(f"broken JSON: {error}") from error
    except RecursionError:
        pass
    raise TranscriptError(f"the JSON is nested deeper than the limit of {MOST_LEVELS} levels")


def _assemble(found: Iterable[Passage]) -> Transcript:
    passages = [passage for passage in map(_with_text, found) if passage.whole.text]
    if any(_UNDECODED.search(passage.whole.text) for passage in passages):
        raise TranscriptError("the text is not UTF-8, or holds a lone surrogate: save it as UTF-8")
    times = (t for p in passages for piece in (p.whole, *p.pieces) for t in piece[:2])
    latest = max((time for time in times if time is not None), default=None)
    if latest is not None and latest > MOST_HOURS * 3600:
        raise TranscriptError(f"a time of {latest:g} s is past the limit of {MOST_HOURS} hours")
    spoken = [passage for passage in passages if passage.whole.text.strip()]
    if spoken and latest is None:
        raise TranscriptError("the text has no times: transcribe with timestamps")
    # Word timestamps can come as one segment for each word.
    if len(spoken) > 1 and all(_is_word(passage.whole.text.strip()) for passage in spoken):
        words = [passage.whole for passage in passages]
        spoken = [Passage(Piece(None, None, joined(words)), words)]
    segments = list(_segments(spoken))
    if len(segments) == 1 and segments[0].timed:
        return Transcript(list(sentences(segments[0])))
    open_ended = bool(segments) and not segments[-1].timed and _end(spoken[-1].whole) is None
    return Transcript(segments, open_ended)


def _with_text(passage: Passage) -> Passage:
    """Some writers leave a segment's text out."""
    whole, pieces = passage
    if pieces and not whole.text.strip():
        return Passage(whole._replace(text=joined(pieces)), pieces)
    return passage


def _is_word(text: str) -> bool:
    unspaced = any(map(is_unspaced, text))
    return len(text.split()) == 1 and (not unspaced or len(text) <= _LONGEST_UNSPACED_WORD)


def _end(whole: Piece) -> float | None:
    """Whisper's clock can start again inside a segment."""
    return None if whole.end is None or whole.end < (whole.start or 0) else whole.end


def _segments(passages: list[Passage]) -> Iterator[Segment]:
    last = Word(0.0, 0.0, "")
    for index, (whole, pieces) in enumerate(passages):
        start, end = whole.start, _end(whole)
        if start is None:
            start = next((piece.start for piece in pieces if piece.start is not None), last.end)
        if end is None and index + 1 < len(passages):
            end = passages[index + 1].whole.start
        built = segment(whole.text, pieces, start, max(start, end or 0), last.text)
        last = built.words[-1]
        yield built
