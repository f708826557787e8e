"""Clips of any lengths on the device, end to end, with a table that says where each lies.

A frame is a line of one long image. After the head, two lines are a row.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Arena, Buffer
from speakrs_py.cuda.launch import Argument, Holding
from speakrs_py.cuda.planes import grid_arguments, padded
from speakrs_py.models.backend import Clips
from speakrs_py.models.campplus import CONTEXT_FRAMES
from speakrs_py.models.filterbank import MELS

MOST_ROWS = 16_384  # of one plan: 160 clips of 2 s
# A shorter clip has too few frames to average FP16's rounding out: at 10 it can reach 2e-2.
LEAST_FP16_FRAMES = 50
_GAP_ROWS = 2  # the largest dilation
_ROWS_A_CLIP = 16  # a plan has room for so many clips as would fill it at this length


def clip_rows(lengths: np.ndarray) -> np.ndarray:
    """What each clip takes, with its gap."""
    return (lengths + 1) // 2 + _GAP_ROWS


def planned_rows(lengths: np.ndarray) -> int:
    """Room for the clips, in one of four sizes an octave, so that plans are used again."""
    rows = max(int(clip_rows(lengths).sum()) + _GAP_ROWS, _ROWS_A_CLIP * len(lengths))
    return padded(rows, max(_ROWS_A_CLIP, 1 << rows.bit_length() >> 3))


@dataclass(frozen=True)
class ClipGrid:
    """Where clips lie in `rows` rows.

    places: [room, 4], each clip's first row, frames, mean_first and mean_frames.
    lines: [2 x rows], a line's frame of the filterbank, or -1 in a gap.
    contexts: [rows], the first row that shares a row's gates, or -1 in a gap.
    """

    table: Buffer
    rows: int
    dilation: int = 1

    @classmethod
    def new(cls, arena: Arena, rows: int) -> Self:
        return cls(arena.buffer(np.int32, 3 * rows + 4 * (rows // _ROWS_A_CLIP)), rows)

    @property
    def room(self) -> int:
        return self.rows // _ROWS_A_CLIP

    @property
    def pixels(self) -> int:
        return self.rows

    @property
    def lines(self) -> Holding:
        return self._part(0, 2 * self.rows)

    @property
    def places(self) -> Holding:
        return self._part(3 * self.rows, 4 * self.room)

    @property
    def arguments(self) -> dict[str, Argument]:
        return grid_arguments(self._part(2 * self.rows, self.rows), self.dilation)

    def write(self, clips: Clips) -> None:
        table = np.full(self.table.length, -1, np.int32)
        lines, contexts, places = np.split(table, [2 * self.rows, 3 * self.rows])
        lengths, taken = clips.lengths, clip_rows(clips.lengths)
        firsts = _GAP_ROWS + np.cumsum(taken) - taken
        starts = np.repeat(firsts, lengths)
        times = np.arange(len(starts)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        lines[2 * starts + times] = clips.frames
        contexts[starts + times // 2] = starts + times // (2 * CONTEXT_FRAMES) * CONTEXT_FRAMES
        columns = np.stack([firsts, lengths, clips.mean_first, clips.mean_frames], axis=1)
        places[:] = np.pad(columns.ravel(), (0, len(places) - columns.size))
        self.table.write(table)

    def read(self) -> Clips:
        lines, (_, lengths, first, frames) = self.lines.buffer.read(), self._places()
        return Clips(lines[lines >= 0], lengths, first, frames)

    def lengths(self) -> np.ndarray:
        return self._places()[1]

    def real_rows(self) -> np.ndarray:
        """[clips, longest]. Past a clip's end it is row 0, which is a gap."""
        firsts, lengths, *_ = self._places()[..., None]
        times = np.arange(ceil_div(lengths.max(), 2))
        return np.where(2 * times < lengths, firsts + times, 0)

    def _places(self) -> np.ndarray:
        places = self.places.buffer.read().reshape(-1, 4)
        return places[places[:, 1] > 0].T

    def _part(self, start: int, length: int) -> Holding:
        return Holding(self.table.part(start, length), np.int32, length)


@dataclass(frozen=True)
class ClipImage:
    """The same clips as one image, after `halvings` convolutions with a stride in mel only."""

    clips: ClipGrid
    halvings: int = 0

    parities = 2

    @property
    def pitch(self) -> int:
        return (MELS >> self.halvings) + 1

    @property
    def rows(self) -> int:
        return 2 * self.clips.rows * self.pitch

    @property
    def pixels(self) -> int:
        return 2 * self.clips.rows * (self.pitch - 1)

    @property
    def arguments(self) -> dict[str, Argument]:
        lines = self.clips.lines
        return grid_arguments(lines, self.pitch, real_lines=lines.length)

    def halved(self) -> "ClipImage":
        return replace(self, halvings=self.halvings + 1)
