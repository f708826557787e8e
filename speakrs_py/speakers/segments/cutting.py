"""Cutting speech into segments, in each of which the same people speak."""

from typing import NamedTuple

import numpy as np

from speakrs_py.models.segmentation import FRAME_LENGTH_S, FRAME_STEP_S
from speakrs_py.speakers.spells import Spells

# In frames.
SHORTEST = 6
LONGEST = 120
ROOM_FOR_A_HINT = 40  # any window's mark is a cut, if no other cut is as near as this
CHANGE_REACH = 12  # how far apart windows may put one change of speaker, to each side

# Shares of the windows that cover a frame.
HEAR_SPEECH = 0.5
HEAR_OVERLAP = 0.35
HEAR_CHANGE = 0.2


class Segments(NamedTuple):
    """In order, and none overlaps another. Each field is [segments].

    start, end: frames, counted as in `Spells`.
    talkers: 1 or 2.
    """

    start: np.ndarray
    end: np.ndarray
    talkers: np.ndarray

    @property
    def seconds(self) -> np.ndarray:
        return (self.end - self.start) * FRAME_STEP_S

    def only(self, chosen: np.ndarray | slice) -> "Segments":
        return Segments(*(field[chosen] for field in self))


def time_of(frame: np.ndarray) -> np.ndarray:
    return frame * FRAME_STEP_S + FRAME_LENGTH_S / 2


def frame_at(time_s: float) -> int:
    return max(0, round((time_s - FRAME_LENGTH_S / 2) / FRAME_STEP_S))


def cut(spells: Spells, start: int, end: int) -> Segments:
    """The segments from frame `start` to frame `end`, in any run of windows."""
    frames = int(spells.end.max())

    def windows_with(talkers: int) -> np.ndarray:
        edges = (edge[spells.talkers >= talkers] for edge in (spells.start, spells.end))
        opening, closing = (np.bincount(edge, minlength=frames + 1) for edge in edges)
        return np.cumsum(opening - closing)[:frames]

    covering = windows_with(0)
    speech = windows_with(1) > HEAR_SPEECH * covering
    talkers = speech * (1 + (windows_with(2) > HEAR_OVERLAP * covering))
    edges, talkers = _steady_runs(talkers)
    cuts, marks = edges, _marks(spells)
    for share, room in (HEAR_CHANGE, SHORTEST), (0, ROOM_FOR_A_HINT):
        changes = _centres(marks[_within(marks, marks, CHANGE_REACH) >= share * covering[marks]])
        cuts = np.union1d(cuts, changes[_within(cuts, changes, room) == 0])
    talkers = talkers[np.searchsorted(edges, cuts[:-1], side="right") - 1]
    cuts = cuts.clip(start, end)
    runs = Segments(cuts[:-1], cuts[1:], talkers)
    return _split_evenly(runs.only((talkers > 0) & (np.diff(cuts) >= SHORTEST)))


def _steady_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges of runs of one value, and their values. Long runs share out the flickers."""
    edges = np.flatnonzero(np.diff(values, prepend=-1, append=-1))
    lengths = np.diff(edges)
    steady = np.flatnonzero(lengths >= min(SHORTEST, lengths.max()))
    kept = values[edges[steady]]
    between = (edges[steady[:-1] + 1] + edges[steady[1:]]) // 2
    differs = np.diff(kept, prepend=-1) != 0
    return np.concatenate([[0], between[differs[1:]], [len(values)]]), kept[differs]


def _marks(spells: Spells) -> np.ndarray:
    """Sorted frames: where a window hears a change of speaker, or a pause that may hide one."""
    alone = np.flatnonzero(spells.talkers == 1)
    before, after = alone[:-1], alone[1:]
    middles = (spells.end[before] + spells.start[after]) // 2
    return np.sort(middles[spells.window[before] == spells.window[after]])


def _within(frames: np.ndarray, centres: np.ndarray, reach: int) -> np.ndarray:
    """[centres]: how many of the sorted `frames` are near each."""
    last = np.searchsorted(frames, centres + reach, side="right")
    return last - np.searchsorted(frames, centres - reach)


def _centres(marks: np.ndarray) -> np.ndarray:
    """The median of each group of marks."""
    edges = np.flatnonzero(np.diff(marks, prepend=-np.inf, append=np.inf) > CHANGE_REACH)
    return marks[(edges[:-1] + edges[1:]) // 2]


def _split_evenly(runs: Segments) -> Segments:
    lengths = runs.end - runs.start
    parts = -(-lengths // LONGEST)
    run = np.repeat(np.arange(len(parts)), parts)
    part = np.arange(len(run)) - (np.cumsum(parts) - parts)[run]
    start, end = (runs.start[run] + (part + n) * lengths[run] // parts[run] for n in (0, 1))
    return Segments(start, end, runs.talkers[run])
