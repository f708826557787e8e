"""The formats for programs and spreadsheets."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from speakrs_py.output.text import milliseconds, one_line
from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts import Utterance, Word


def as_json(result: Diarization, said: list[Utterance] | None, embeddings: bool) -> str:
    """One line, so that several results in a row are JSON Lines."""
    document: dict[str, Any] = {
        "file": one_line(result.name),
        "duration": _seconds(result.duration),
        "models": {role: one_line(name) for role, name in result.models.items()},
        "speakers": result.speakers,
        "talk_time": {name: _seconds(seconds) for name, seconds in result.talk_time.items()},
        "turns": [_turn(turn) for turn in result.turns],
        "exclusive_turns": [_turn(turn) for turn in result.exclusive_turns],
    }
    if result.similarities:
        document["similarities"] = {s: round(float(c), 3) for s, c in result.similarities.items()}
    if said is not None:
        document["transcript"] = [
            _span(
                utterance,
                speaker=utterance.speaker,
                text=utterance.text,
                words=[_span(word, word=word.text.strip()) for word in utterance.words],
            )
            for utterance in said
        ]
    if embeddings:
        document["embeddings"] = dict(zip(result.speakers, result.embeddings.tolist(), strict=True))
    return json.dumps(document, ensure_ascii=False) + "\n"


def as_csv(result: Diarization, said: list[Utterance] | None) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["file", "start", "end", "speaker", *([] if said is None else ["text"])])
    name = _cell(result.name)
    rows: Sequence[Turn | Utterance] = result.turns if said is None else said
    for row in rows:
        text = [_cell(row.text)] if isinstance(row, Utterance) else []
        start, end = _seconds(row.start), _seconds(row.end)
        writer.writerow([name, f"{start:.3f}", f"{end:.3f}", _cell(row.speaker), *text])
    return out.getvalue()


def _seconds(seconds: float) -> float:
    return milliseconds(seconds) / 1000


def _span(span: Turn | Utterance | Word, **more: object) -> dict[str, object]:
    return {"start": _seconds(span.start), "end": _seconds(span.end), **more}


def _turn(turn: Turn) -> dict[str, object]:
    rated = {} if turn.confidence is None else {"confidence": round(float(turn.confidence), 3)}
    return _span(turn, speaker=turn.speaker, **rated)


def _cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
