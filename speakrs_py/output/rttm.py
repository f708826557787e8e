"""Writing RTTM."""

import re
from collections.abc import Iterable
from functools import cache

from speakrs_py.output.text import milliseconds, one_line
from speakrs_py.result import Turn

# pyannote.database reads RTTM with pandas, which takes these for missing values and drops them.
_MISSING = re.compile(r"|<NA>|#?N/?A|n/a|NULL|null|None|-?NaN|-?nan")


def field(name: str) -> str:
    """A recording's or a speaker's name as one RTTM field."""
    joined = re.sub(r'[\s"]', "_", one_line(name))
    return joined + "_" if _MISSING.fullmatch(joined) else joined


def write(name: str, turns: Iterable[Turn]) -> str:
    recording, speaker_field = field(name), cache(field)
    lines = []
    for start, end, speaker in turns:
        # Rounding both ends, not the length, keeps turns that touch from overlapping.
        start_ms, end_ms = milliseconds(start), milliseconds(end)
        lines.append(
            f"SPEAKER {recording} 1 {start_ms / 1000:.3f} {(end_ms - start_ms) / 1000:.3f} "
            f"<NA> <NA> {speaker_field(speaker)} <NA> <NA>\n"
        )
    return "".join(lines)
