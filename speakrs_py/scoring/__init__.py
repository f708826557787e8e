"""Scoring results against a reference."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from speakrs_py.errors import TranscriptError, UsageError
from speakrs_py.scoring.files import Scored, read_recordings, read_rttm, read_uem
from speakrs_py.scoring.metric import Score, score_turns, total

__all__ = ["Score", "read_rttm", "read_uem", "score", "score_turns", "total"]

logger = logging.getLogger(__name__)

T = TypeVar("T")
_WIDEST_COLLAR_S = 60


def score(
    reference: Scored,
    hypothesis: Scored,
    collar: float = 0.0,
    uem: str | os.PathLike[str] | None = None,
    skip_overlap: bool = False,
) -> dict[str, Score]:
    """A score for each recording of the reference.

    Each side is an RTTM or JSON file, a folder of them, a Diarization, or several Diarizations.
    `collar` is the seconds left unscored around each reference boundary, half on each side.
    """
    if not 0 <= collar <= _WIDEST_COLLAR_S:
        raise UsageError(f"the collar must be 0 to {_WIDEST_COLLAR_S} seconds, not {collar}")
    references, hypotheses = read_recordings(reference), read_recordings(hypothesis)
    sides = reference, hypothesis
    folders = any(isinstance(side, str | os.PathLike) and Path(side).is_dir() for side in sides)
    if not folders and len(references) == len(hypotheses) == 1:
        hypotheses = dict(zip(references, hypotheses.values(), strict=True))
    reference, hypothesis = (
        _called(reference, "the reference"),
        _called(hypothesis, "the hypothesis"),
    )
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
        turns = references[name], hypotheses.get(name, [])
        scores[name] = score_turns(*turns, collar, scored, skip_overlap)
    return scores


def _called(side: Scored, role: str) -> str:
    return os.fspath(side) if isinstance(side, str | os.PathLike) else role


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
