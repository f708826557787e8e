"""Writing CSV."""

import csv
import io
from collections.abc import Sequence

from speakrs_py.output.text import one_line, to_the_millisecond
from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts import Utterance


def as_csv(result: Diarization) -> str:
    said = result.transcript
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["file", "start", "end", "speaker", *([] if said is None else ["text"])])
    name = _cell(result.name)
    rows: Sequence[Turn | Utterance] = result.turns if said is None else said
    for row in rows:
        text = [_cell(row.text)] if isinstance(row, Utterance) else []
        start, end = to_the_millisecond(row.start), to_the_millisecond(row.end)
        writer.writerow([name, f"{start:.3f}", f"{end:.3f}", _cell(row.speaker), *text])
    return out.getvalue()


def _cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
