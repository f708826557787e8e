"""Reading what is scored. pyannote.database's readers skip or shift a bad line without a word."""

import logging
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from speakrs_py.errors import TranscriptError, UsageError
from speakrs_py.output import rttm
from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts.reading import read_text

logger = logging.getLogger(__name__)

Scored = str | os.PathLike[str] | Diarization | Iterable[Diarization]

_LONGEST_S = 1e7  # beyond any recording: such a time is in another unit

# NIST's other record types, which say nothing about who speaks when.
_OTHER_RECORDS = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"}
    | {"EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"}
)


def read_recordings(source: Scored) -> dict[str, list[Turn]]:
    """The turns of each recording, by its name in RTTM."""
    if isinstance(source, Diarization):
        return _of_result(source)
    if not isinstance(source, str | os.PathLike):
        results = list(source) if isinstance(source, Iterable) else [source]
        if not results or not all(isinstance(result, Diarization) for result in results):
            raise UsageError("score takes a path, a Diarization, or a list of Diarizations")
        return _gathered((f"result {n}", _of_result(r)) for n, r in enumerate(results, 1))
    path = Path(source)
    if not path.is_dir():
        is_json = path.suffix.lower() == ".json"
        return _of_result(Diarization.load(path)) if is_json else read_rttm(path)
    # A run that writes both formats leaves each recording twice.
    recordings = _gathered(_results_in(path)) | read_rttm(path)
    if not recordings:
        raise TranscriptError(f"{path}: no .rttm files or JSON results in this folder")
    return recordings


def read_rttm(path: str | os.PathLike[str]) -> dict[str, list[Turn]]:
    """The turns of each recording in a file or a folder."""
    files = _files(Path(path), ".rttm")
    stems = Counter(file.stem for file in files)

    def silent(file: Path) -> dict[str, list[Turn]]:
        """An empty file is a recording with no speech, named as a batch would name it."""
        unique = stems[file.stem] == 1
        name = file.stem if unique else file.relative_to(path).with_suffix("").as_posix()
        return {rttm.field(_normal(name)): []}

    return _gathered((file, _of_rttm(file) or silent(file)) for file in files)


def _of_rttm(file: Path) -> dict[str, list[Turn]]:
    found: dict[str, list[Turn]] = {}
    for place, fields in _rows(file):
        if fields[0].upper() in _OTHER_RECORDS:
            continue
        if fields[0].upper() != "SPEAKER" or len(fields) < 8:
            raise TranscriptError(f"{place}: not a SPEAKER line of RTTM")
        if fields[5] != "<NA>" and "<NA>" in fields[6:] and len(fields) > 10:
            raise TranscriptError(f"{place}: the recording has a name with spaces")
        start, length = _seconds(place, fields[3]), _seconds(place, fields[4])
        # Some tools write a name with spaces ahead of the last two fields, and some add fields.
        speaker = " ".join(fields[7 : max(8, len(fields) - 2)]).partition(" <NA>")[0]
        found.setdefault(fields[1], []).append(Turn(start, start + length, speaker))
    return found


def _of_result(result: Diarization) -> dict[str, list[Turn]]:
    return {rttm.field(_normal(result.name)): result.turns}


def _results_in(folder: Path) -> Iterator[tuple[Path, dict[str, list[Turn]]]]:
    unread = []
    for file in _files(folder, ".json"):
        try:
            yield file, _of_result(Diarization.load(file))
        except TranscriptError as error:  # transcripts and settings are JSON too
            unread.append(error)
    if unread:
        logger.warning("passed over %d JSON file(s), such as %s", len(unread), unread[0])


def _gathered(sources: Iterable[tuple[object, dict[str, list[Turn]]]]) -> dict[str, list[Turn]]:
    recordings, homes = {}, dict[str, object]()
    for home, found in sources:
        for name, turns in found.items():
            if homes.setdefault(name, home) != home:
                raise TranscriptError(f"{homes[name]} and {home} both hold the recording {name}")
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
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() == suffix
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )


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
