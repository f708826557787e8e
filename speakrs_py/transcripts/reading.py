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
    is_unspaced,
    joined,
    segment,
    sentences,
)

_UNDECODED = re.compile("[\ud800-\udfff]")
_LONGEST_UNSPACED_WORD = 4  # characters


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
    if not text.strip():
        raise TranscriptError(f"{path}: the file is empty")
    try:
        if text.lstrip().startswith(("{", "[")):
            return _assemble(recognizers.passages(json.loads(text, strict=False)))
        return _assemble(cues.passages(text))
    except json.JSONDecodeError as error:
        raise TranscriptError(f"{path}: broken JSON: {error}") from error
    except TranscriptError as error:
        raise TranscriptError(f"{path}: {error}") from error


def as_transcript(source: object) -> Transcript:
    if isinstance(source, Transcript):
        return source
    if isinstance(source, str | os.PathLike):
        return read_transcript(source)
    return _assemble(recognizers.passages(source))


def _assemble(found: Iterable[Passage]) -> Transcript:
    passages = [passage for passage in map(_with_all_words, found) if passage.whole.text.strip()]
    if any(_UNDECODED.search(passage.whole.text) for passage in passages):
        raise TranscriptError("the text is not UTF-8: save it as UTF-8")
    times = (t for p in passages for piece in (p.whole, *p.pieces) for t in piece[:2])
    if passages and all(time is None for time in times):
        raise TranscriptError("the text has no times: transcribe with timestamps")
    # Word timestamps can come as one segment for each word.
    if len(passages) > 1 and all(_is_word(passage.whole.text.strip()) for passage in passages):
        words = [passage.whole for passage in passages]
        passages = [Passage(Piece(None, None, joined(words)), words)]
    segments = list(_segments(passages))
    if len(segments) == 1 and segments[0].timed:
        segments = list(sentences(segments[0]))
    return Transcript(segments)


def _with_all_words(passage: Passage) -> Passage:
    """The fuller text wins: aligners drop words, and some writers leave a segment's text out."""
    whole, pieces = passage
    if pieces and _letters(whole.text) < _letters(text := joined(pieces)):
        return Passage(whole._replace(text=text), pieces)
    return passage


def _letters(text: str) -> int:
    return len("".join(text.split()))


def _is_word(text: str) -> bool:
    return len(text.split()) == 1 and (not is_unspaced(text) or len(text) <= _LONGEST_UNSPACED_WORD)


def _segments(passages: list[Passage]) -> Iterator[Segment]:
    latest = 0.0
    for index, ((start, end, text), pieces) in enumerate(passages):
        if start is None:
            start = next((piece.start for piece in pieces if piece.start is not None), latest)
        if end is None and index + 1 < len(passages):
            end = passages[index + 1].whole.start
        built = segment(text, pieces, start, max(start, end or 0))
        latest = built.words[-1].end
        yield built
