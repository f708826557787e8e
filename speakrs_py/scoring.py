"""The diarization error rate of RTTM files, through pyannote.metrics."""

import logging
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from speakrs_py.compat import require
from speakrs_py.errors import TranscriptError, UsageError
from speakrs_py.output import rttm
from speakrs_py.result import Turn
from speakrs_py.transcripts.reading import read_text

logger = logging.getLogger(__name__)

T = TypeVar("T")

# NIST's other record types, which say nothing about who speaks when.
_OTHER_RECORDS = frozenset(
    {"SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"}
    | {"EDIT", "IP", "SU", "CB", "A/P", "SPKR-INFO"}
)


class Score(NamedTuple):
    """Seconds. Overlap counts once for each speaker in it."""

    speech: float
    missed: float
    false_alarm: float
    confusion: float

    def share(self, seconds: float) -> float:
        """Of the reference's speech. With none, any error is 100%, as in pyannote.metrics."""
        return seconds / self.speech if self.speech else float(seconds > 0)

    @property
    def der(self) -> float:
        return self.share(self.missed + self.false_alarm + self.confusion)


def total(scores: Iterable[Score]) -> Score:
    """Times are pooled, so a long recording weighs more than a short one."""
    return Score(*map(math.fsum, zip(Score(0, 0, 0, 0), *scores, strict=True)))


def score(
    reference: str | os.PathLike[str],
    hypothesis: str | os.PathLike[str],
    collar: float = 0.0,
    uem: str | os.PathLike[str] | None = None,
) -> dict[str, Score]:
    """A score for each recording of the reference. Each path is a file or a folder.

    `collar` is the seconds left unscored around each reference boundary, half on each side.
    """
    if not 0 <= collar < math.inf:
        raise UsageError(f"the collar must be 0 or more seconds, not {collar}")
    references, hypotheses = read_rttm(reference), read_rttm(hypothesis)
    two_files = Path(reference).is_file() and Path(hypothesis).is_file()
    if two_files and len(references) == len(hypotheses) == 1:
        hypotheses = dict(zip(references, hypotheses.values(), strict=True))
    offered = len(hypotheses)
    hypotheses = _paired(references, hypotheses, hypothesis)
    if not hypotheses:
        raise TranscriptError(
            f"{hypothesis} has none of the recordings in {reference}, such as {min(references)}"
        )
    if unpaired := offered - len(hypotheses):
        logger.warning("%s: %d recording(s) have no reference to score by", hypothesis, unpaired)
    regions = None if uem is None else _paired(references, read_uem(uem), uem)
    scores = {}
    for name in sorted(references):
        if regions is not None and name not in regions:
            raise TranscriptError(f"{uem}: no region to score for {name}")
        if name not in hypotheses:
            logger.warning("%s has no hypothesis, so all of its speech counts as missed", name)
        scored = None if regions is None else regions[name]
        scores[name] = score_turns(references[name], hypotheses.get(name, []), collar, scored)
    return scores


def score_turns(
    reference: list[Turn],
    hypothesis: list[Turn],
    collar: float = 0.0,
    regions: list[tuple[float, float]] | None = None,
) -> Score:
    """Overlap is scored, and without `regions` so is the whole recording."""
    require("score", "pyannote.metrics")
    from pyannote.core import Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    from speakrs_py.compat.annotations import annotation

    if regions is None:
        regions = [(0, max((turn.end for turn in [*reference, *hypothesis]), default=0))]
    parts = DiarizationErrorRate(collar=collar).compute_components(
        annotation(reference),
        annotation(hypothesis),
        uem=Timeline([Segment(*region) for region in regions]).support(),
    )
    return Score(*(parts[key] for key in ("total", "missed detection", "false alarm", "confusion")))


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


def _paired(
    references: Mapping[str, object], others: Mapping[str, T], path: object
) -> dict[str, T]:
    """Keyed by the reference's names. `ES2004a.Mix-Headset` is the recording `ES2004a`."""
    paired: dict[str, T] = {}
    for name, other in others.items():
        short = name
        while short not in references and "." in short:
            short = short.rpartition(".")[0]
        if short in paired:
            raise TranscriptError(f"{path}: {name} is one of several recordings named {short}")
        if short in references:
            paired[short] = other
    return paired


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
    if not 0 <= seconds < math.inf:
        raise TranscriptError(f"{place}: {text!r} is not a time in seconds, such as 12.5")
    return seconds
