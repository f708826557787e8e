"""Reading RTTM and UEM. pyannote.database's readers skip or shift a bad line without a word."""

import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from speakrs_py.errors import TranscriptError
from speakrs_py.output import rttm
from speakrs_py.result import Turn
from speakrs_py.transcripts.reading import read_text

_LONGEST_S = 1e7  # beyond any recording: such a time is in another unit

# NIST's other record types, which say nothing about who speaks when.
_OTHER_RECORDS = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"}
    | {"EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"}
)


def read_rttm(path: str | os.PathLike[str]) -> dict[str, list[Turn]]:
    """The turns of each recording in a file or a folder."""
    recordings: dict[str, list[Turn]] = {}
    homes: dict[str, Path] = {}
    for file in _files(Path(path), ".rttm"):
        found: dict[str, list[Turn]] = {}
        for place, fields in _rows(file):
            if fields[0].upper() in _OTHER_RECORDS:
                continue
            if fields[0].upper() != "SPEAKER" or len(fields) < 8:
                raise TranscriptError(f"{place}: not a SPEAKER line of RTTM")
            if fields[5] != "<NA>" and "<NA>" in fields[6:] and len(fields) > 10:
                raise TranscriptError(f"{place}: the recording has a name with spaces")
            start, length = _seconds(place, fields[3]), _seconds(place, fields[4])
            # Some tools write a name with spaces ahead of the last two fields.
            speaker = " ".join(fields[7 : max(8, len(fields) - 2)])
            found.setdefault(fields[1], []).append(Turn(start, start + length, speaker))
        # An empty file is a recording with no speech.
        for name, turns in (found or {rttm.field(_normal(file.stem)): []}).items():
            if homes.setdefault(name, file) != file:
                raise TranscriptError(f"{homes[name]} and {file} both hold the recording {name}")
            recordings[name] = sorted(turns)
    return recordings


def read_uem(path: str | os.PathLike[str]) -> dict[str, list[tuple[float, float]]]:
    """The regions to score in each recording, from a file or a folder."""
    regions: dict[str, list[tuple[float, float]]] = {}
    for file in _files(Path(path), ".uem"):
        for place, fields in _rows(file):
            if len(fields) != 4:
                raise TranscriptError(f"{place}: expected a recording, a channel, a start, an end")
            start, end = _seconds(place, fields[2]), _seconds(place, fields[3])
            if end < start:
                raise TranscriptError(f"{place}: the region ends before it starts")
            regions.setdefault(fields[0], []).append((start, end))
    return regions


def _files(path: Path, suffix: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() == suffix
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not files:
        raise TranscriptError(f"{path}: no {suffix} files in this folder")
    return files


def _rows(file: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line's place and fields, less comments and blank lines."""
    for number, line in enumerate(_normal(read_text(file)).splitlines(), 1):
        fields = line.lstrip("\ufeff").split()
        if fields and not fields[0].startswith((";", "#")):
            yield f"{file}, line {number}", fields


def _normal(text: str) -> str:
    """macOS spells an accent in a file's name differently from other systems."""
    return unicodedata.normalize("NFC", text)


def _seconds(place: str, text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < _LONGEST_S:
        raise TranscriptError(f"{place}: {text!r} is not a time in seconds, such as 12.5")
    return seconds
