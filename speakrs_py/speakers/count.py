"""How many speakers the caller asks for, and meeting that where the audio does not."""

import logging
import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral

import numpy as np

from speakrs_py.errors import UsageError
from speakrs_py.result import Diarization, Turn
from speakrs_py.speakers.turns import anonymous

logger = logging.getLogger(__name__)

SHORTEST_S = 0.2  # the least speech that makes a speaker: one word
PIECE_S = 10  # a longer turn is given away in pieces


@dataclass(frozen=True)
class SpeakerCount:
    """An exact number of speakers, or bounds on it. None leaves it to the audio."""

    num_speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, value in given.items():
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
                raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}")
            object.__setattr__(self, name, int(value))
        for low, high in (
            ("min_speakers", "max_speakers"),
            ("min_speakers", "num_speakers"),
            ("num_speakers", "max_speakers"),
        ):
            if given.get(low, 1) > given.get(high, math.inf):
                raise UsageError(f"{low} ({given[low]}) is above {high} ({given[high]})")

    @property
    def fewest(self) -> int:
        """0 where nothing is asked for."""
        return self.num_speakers or self.min_speakers or 0

    @property
    def most(self) -> int | None:
        return self.num_speakers or self.max_speakers


def fill_count(result: Diarization, count: SpeakerCount) -> Diarization:
    """The last resort, for too few speakers: the shortest and least certain turns become more."""
    found, missing = len(result.speakers), count.fewest - len(result.speakers)
    if missing <= 0:
        return result
    spare = _spare_pieces(result)
    asked = f"{result.name}: asked for {count.fewest} speakers"
    if len(spare) < missing:
        logger.warning("%s, but there is too little speech for so many; found %d", asked, found)
        return result
    logger.warning(
        "%s, but the audio does not support more than %d. Each further one got a short turn",
        asked,
        found,
    )
    given = defaultdict(list)
    for index, piece in enumerate(sorted(spare[:missing])):
        given[piece.speaker].append(Turn(piece.start, piece.end, str(index), 0.0))
    turns, exclusive = (
        sorted(part for turn in old for part in _parts(turn, given[turn.speaker]))
        for old in (result.turns, result.exclusive_turns)
    )
    order = dict.fromkeys(turn.speaker for turn in turns)
    names = dict(zip(order, anonymous(len(order)), strict=True))
    row_of = {speaker: row for row, speaker in enumerate(result.speakers)}

    def rows(array: np.ndarray) -> np.ndarray:
        """The new speakers have no voice, so that nothing names or links them."""
        nothing = np.zeros_like(array[0])
        return np.stack([array[row_of[old]] if old in row_of else nothing for old in names])

    return replace(
        result,
        turns=[turn._replace(speaker=names[turn.speaker]) for turn in turns],
        exclusive_turns=[turn._replace(speaker=names[turn.speaker]) for turn in exclusive],
        speakers=list(names.values()),
        embeddings=rows(result.embeddings),
        halves=None if result.halves is None else rows(result.halves),
    )


def _spare_pieces(result: Diarization) -> list[Turn]:
    """Cheapest first. Each speaker keeps their longest."""
    pieces = []
    for turn in result.turns:
        edges = np.linspace(turn.start, turn.end, 1 + math.ceil((turn.end - turn.start) / PIECE_S))
        pieces += [Turn(*span, turn.speaker, turn.confidence) for span in pairwise(edges.tolist())]
    kept = {piece.speaker: piece for piece in sorted(pieces, key=lambda t: t.end - t.start)}
    floor = result.exclusive_turns

    def cost(piece: Turn) -> tuple[bool, float]:
        """One that is spoken under someone else's would have no exclusive turn."""
        holder = floor[bisect(floor, (piece.start + piece.end) / 2, key=lambda t: t.start) - 1]
        return holder.speaker != piece.speaker, (piece.end - piece.start) * (piece.confidence or 0)

    spare = (p for p in pieces if p.end - p.start >= SHORTEST_S and p is not kept[p.speaker])
    return sorted(spare, key=cost)


def _parts(turn: Turn, given: list[Turn]) -> Iterator[Turn]:
    """The turn, with the pieces of `given` in their places. Those are in order."""
    start = turn.start
    for piece in given:
        if piece.start < turn.end and start < piece.end:
            if start < piece.start:
                yield turn._replace(start=start, end=piece.start)
            first, start = max(start, piece.start), min(turn.end, piece.end)
            yield piece._replace(start=first, end=start)
    if start < turn.end:
        yield turn._replace(start=start)
