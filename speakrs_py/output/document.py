"""A result as a JSON document, which reads back whole."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from speakrs_py.errors import TranscriptError
from speakrs_py.output.text import one_line, to_the_millisecond
from speakrs_py.result import Diarization, Turn, united
from speakrs_py.transcripts import NOBODY, Utterance, Word
from speakrs_py.transcripts.words import Piece, is_unspaced, segment

FORMAT_VERSION = 1  # a document with no version is read as this one
_LATEST_S = 1e8  # three years

T = TypeVar("T")


def as_json(result: Diarization) -> str:
    """One line, so that several results in a row are JSON Lines."""
    return json.dumps(as_document(result), ensure_ascii=False) + "\n"


def as_document(result: Diarization) -> dict[str, Any]:
    document: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "file": one_line(result.name),
        "duration": to_the_millisecond(result.duration),
        "models": {role: one_line(name) for role, name in result.models.items()},
        "speaker_digest": result.speaker_digest,
        "speakers": result.speakers,
        "talk_time": {name: to_the_millisecond(s) for name, s in result.talk_time.items()},
        "turns": [turn_fields(turn) for turn in result.turns],
        "exclusive_turns": [turn_fields(turn) for turn in result.exclusive_turns],
    }
    if result.similarities:
        document["similarities"] = {s: round(float(c), 3) for s, c in result.similarities.items()}
    if result.transcript is not None:
        document["transcript"] = [
            _span(
                line,
                speaker=line.speaker,
                text=line.text,
                words=[_span(word, word=word.text.strip()) for word in line.words],
            )
            for line in result.transcript
        ]
    if result.writes_embeddings:
        document["embeddings"] = dict(zip(result.speakers, result.embeddings.tolist(), strict=True))
    return document


def _span(span: Turn | Utterance | Word, **more: object) -> dict[str, object]:
    return {"start": to_the_millisecond(span.start), "end": to_the_millisecond(span.end), **more}


def turn_fields(turn: Turn) -> dict[str, object]:
    rated = {} if turn.confidence is None else {"confidence": round(float(turn.confidence), 3)}
    return _span(turn, speaker=turn.speaker, **rated)


def load(path: str | os.PathLike[str]) -> Diarization:
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise TranscriptError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise TranscriptError(f"{path}: damaged, or not the JSON of one result: {error}") from error
    if not (isinstance(document, dict) and document.keys() & {"turns", "exclusive_turns"}):
        raise TranscriptError(f"{path}: not a result. Make one with `diarize --format json`")
    if (version := document.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise TranscriptError(
            f"{path}: result format {version!r}, but this release reads {FORMAT_VERSION}. "
            "Upgrade speakrs-py"
        )
    try:
        return _result(document)
    except ValueError as error:
        raise TranscriptError(f"{path}: damaged: {error}") from error


def _result(document: dict) -> Diarization:
    speakers = _get(document, "speakers", _each(_text))
    if len(known := set(speakers)) < len(speakers):
        raise ValueError("speakers: a name stands twice")

    def speaker(value: object, also: str | None = None) -> str:
        if (name := _text(value)) not in known and name != also:
            raise ValueError(f"{name!r} is not in speakers")
        return name

    def turn(entry: object) -> Turn:
        confidence = _get(entry, "confidence", _number(0, 1), None)
        return Turn(*_times(entry, _time), _get(entry, "speaker", speaker), confidence)

    def line(entry: object) -> Utterance:
        name = _get(entry, "speaker", lambda value: speaker(value, also=NOBODY))
        text, words = _get(entry, "text", _text), _get(entry, "words", _each(_word), [])
        return Utterance(*_times(entry, _word_time), name, text, words)

    def embeddings(value: object) -> np.ndarray:
        rows = [_get(value, name, _each(_number(-1e30, 1e30))) for name in speakers]
        if len(sizes := set(map(len, rows))) > 1:
            raise ValueError("they differ in size")
        return np.array(rows, np.float32).reshape(len(rows), max(sizes, default=0))

    models = _get(document, "models", _values(_text), {})
    digest_start = models.get("embedding", "").rpartition("@")[2]
    return Diarization(
        turns=united(_get(document, "turns", _each(turn))),
        exclusive_turns=united(_get(document, "exclusive_turns", _each(turn))),
        speakers=speakers,
        embeddings=_get(document, "embeddings", embeddings, np.zeros((len(speakers), 0), "f4")),
        duration=_get(document, "duration", _time),
        name=_get(document, "file", _text),
        models=models,
        speaker_digest=_get(document, "speaker_digest", _text, digest_start),
        similarities=_get(document, "similarities", _values(_number(-1, 1)), {}),
        transcript=_get(document, "transcript", lambda lines: _spaced(_each(line)(lines)), None),
        writes_embeddings=document.get("embeddings") is not None,
    )


def _spaced(lines: list[Utterance]) -> list[Utterance]:
    """Gives the words back their spaces. Where someone has corrected a line's text, it wins."""
    spaced, before = [], ""
    for start, end, speaker, text, bare in lines:
        whole = text if is_unspaced(text) or is_unspaced(before[-1:]) else " " + text
        words, cursor = [], 0
        for word in bare:
            space = " " if whole.startswith(" ", cursor) else ""
            words.append(Word(word.start, word.end, space + word.text))
            cursor += len(space) + len(word.text)
        if not words or "".join(word.text for word in words) != whole:
            words = segment(text, [Piece(*word) for word in bare], start, end, before).words
        spaced.append(Utterance(start, end, speaker, text, words))
        before = text
    return spaced


# Each reader takes what JSON holds and returns it checked. An error gathers the way to its place.


def _get(entry: object, key: str, read: Callable[[Any], T], default: Any = ...) -> T:
    if not isinstance(entry, dict):
        raise ValueError("expected an object")
    if entry.get(key) is None:
        if default is ...:
            raise ValueError(f"{key} is missing")
        return default
    try:
        return read(entry[key])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _each(read: Callable[[Any], T]) -> Callable[[Any], list[T]]:
    def read_list(value: object) -> list[T]:
        if not isinstance(value, list):
            raise ValueError("expected a list")
        items: list[T] = []
        try:
            items.extend(map(read, value))
        except ValueError as error:
            raise ValueError(f"item {len(items) + 1}: {error}") from None
        return items

    return read_list


def _values(read: Callable[[Any], T]) -> Callable[[Any], dict[str, T]]:
    def read_object(value: object) -> dict[str, T]:
        if not isinstance(value, dict):
            raise ValueError("expected an object")
        return {_text(key): _get(value, key, read) for key in value}

    return read_object


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text")
    value.encode()  # JSON can spell half of a surrogate pair, which no format can write
    return value


def _number(least: float, most: float) -> Callable[[Any], float]:
    def read_number(value: Any) -> float:
        if type(value) not in (int, float) or not least <= value <= most:
            raise ValueError(f"expected a number from {least:g} to {most:g}")
        return float(value)

    return read_number


_time = _number(0, _LATEST_S)
_word_time = _number(-_LATEST_S, _LATEST_S)  # a recognizer can time a word before the start


def _times(entry: object, read: Callable[[Any], float]) -> tuple[float, float]:
    start, end = _get(entry, "start", read), _get(entry, "end", read)
    if end < start:
        raise ValueError("it ends before it starts")
    return start, end


def _word(entry: object) -> Word:
    return Word(*_times(entry, _word_time), _get(entry, "word", _text))
