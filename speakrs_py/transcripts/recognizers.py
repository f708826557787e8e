"""What the Whisper implementations return, as objects or through JSON, as passages."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from speakrs_py.errors import TranscriptError
from speakrs_py.transcripts.cues import CLOCK, clock_seconds
from speakrs_py.transcripts.words import Passage, Piece, is_unspaced

_CONTROL_TOKEN = re.compile(r"\[_\w+\]|<\|[^|]*\|>")  # [_BEG_], [_TT_42], <|endoftext|>
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the rest stand for undecoded bytes
_TOKEN_SLACK_S = 1.0
_LISTS = ("segments", "transcription", "chunks", "transcript")  # the last is our own


def passages(source: Any) -> list[Passage]:
    if isinstance(source, tuple) and len(source) == 2 and hasattr(source[1], "language"):
        source = source[0]  # faster-whisper's (segments, info)
    lists = (_get(source, key) for key in _LISTS)
    items = next((items for items in lists if items is not None), source)
    words = _get(source, "words")
    if words and not (_is_list(items) and any(_get(item, "words") for item in items)):
        items = [{"text": _get(source, "text"), "words": words}]  # the OpenAI API's
    if not _is_list(items):
        if _get(source, "exclusive_turns") is not None:
            raise TranscriptError("this result has speakers, but no words")
        raise TranscriptError("no timed segments found; expected Whisper's JSON, SRT or WebVTT")
    found = []
    for number, item in enumerate(items, 1):
        try:
            found.append(_passage(item))
        except (TypeError, ValueError, OverflowError) as error:
            raise TranscriptError(f"segment {number}: {error}") from error
    return found if _get(source, "transcription") is None else _mend_whisper_cpp(found)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _get(item: object, key: str) -> Any:
    return item.get(key) if isinstance(item, dict | Mapping) else getattr(item, key, None)


def _passage(item: object) -> Passage:
    # openai-whisper's tokens are bare numbers; whisper.cpp's have text and times.
    tokens = (token for token in _get(item, "tokens") or () if isinstance(token, dict))
    pieces = [_piece(piece) for piece in _get(item, "words") or tokens]
    return Passage(_piece(item, "" if pieces else None), [piece for piece in pieces if piece.text])


def _piece(item: Any, default_text: str | None = None) -> Piece:
    if isinstance(item, list):  # a faster-whisper named tuple, through JSON
        item = dict(zip(("start", "end", "word"), item, strict=False))
    text = _get(item, "word")
    if text is None and (text := _get(item, "text")) is None:
        text = default_text
    if not isinstance(text, str):
        raise ValueError('no "text" or "word". Is this a transcript?')
    if (span := _get(item, "offsets")) is not None:
        start, end = (_seconds(_get(span, key), 1000) for key in ("from", "to"))
    elif (span := _get(item, "timestamps")) is not None:
        start, end = (_seconds(_get(span, key)) for key in ("from", "to"))
    else:
        start, end = map(
            _seconds, _get(item, "timestamp") or (_get(item, "start"), _get(item, "end"))
        )
    if _LONE_SURROGATE.search(text):
        raise ValueError("the text holds a lone surrogate, which is half of a character")
    return Piece(start, end, _CONTROL_TOKEN.sub("", text))


def _seconds(value: Any, per_second: int = 1) -> float | None:
    """WhisperX writes NaN for a word that it could not time."""
    if isinstance(value, str) and re.fullmatch(CLOCK, value):
        return clock_seconds(value)
    seconds = math.nan if value is None else float(value) / per_second
    return None if math.isnan(seconds) else max(seconds, 0.0)


def _mend_whisper_cpp(found: list[Passage]) -> list[Passage]:
    """whisper.cpp cuts segments and tokens inside words and inside UTF-8 characters."""
    spaced = any(passage.whole.text.startswith(" ") for passage in found)
    runs: list[list[Passage]] = []
    for passage in found:
        if runs and _continues(runs[-1][-1].whole.text, passage.whole.text, spaced):
            runs[-1].append(passage)
        elif passage.whole.text:
            runs.append([passage])
    return [_merged(run) for run in runs]


def _continues(before: str, text: str, spaced: bool) -> bool:
    if "\udc80" <= text[:1] <= "\udcbf":  # a continuation byte
        return True
    new_word = text[:1].isspace() or is_unspaced(text) or (text[:1].isupper() and " " in before[1:])
    return spaced and bool(text) and not new_word


def _merged(run: list[Passage]) -> Passage:
    start, end = run[0].whole.start, run[-1].whole.end
    raw = "".join(passage.whole.text for passage in run).encode(errors="surrogateescape")
    # After voice activity detection, some releases time the tokens on the shortened audio.
    earliest, latest = (start or 0) - _TOKEN_SLACK_S, (end or math.inf) + _TOKEN_SLACK_S
    tokens = [
        piece._replace(text=piece.text.encode(errors="surrogateescape").decode(errors="ignore"))
        for passage in run
        for piece in passage.pieces
    ]
    if not any(t.start is not None and earliest <= t.start <= latest for t in tokens) and raw:
        tokens = []
    return Passage(Piece(start, end, raw.decode(errors="replace")), tokens)
