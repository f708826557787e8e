"""The segmentation as spans, of which a window has a few, where it has 589 frames."""

from dataclasses import dataclass

import numpy as np

from speakrs_py.clustering.products import tiles
from speakrs_py.errors import UsageError
from speakrs_py.geometry import FRAME_STEP_S, FRAMES, LOCAL_SPEAKERS


@dataclass(frozen=True, eq=False)
class Spans:
    """Runs of one window's frames in which the same local speakers speak. They tile each window.

    window, start, end: [spans]; start and end count frames from the start of the recording.
    speaking: [spans, 3] bool.
    """

    window: np.ndarray
    start: np.ndarray
    end: np.ndarray
    speaking: np.ndarray

    @classmethod
    def of(cls, segmentation: np.ndarray, step_s: int) -> "Spans":
        """`segmentation` is [windows, 589, 3], of any numeric type."""
        opening = [np.arange(len(segmentation)) * FRAMES]
        for tile in tiles(len(segmentation), FRAMES * LOCAL_SPEAKERS):
            values = segmentation[tile].reshape(-1)
            changes = np.flatnonzero(values[LOCAL_SPEAKERS:] != values[:-LOCAL_SPEAKERS])
            opening.append(tile.start * FRAMES + changes // LOCAL_SPEAKERS + 1)
        first = np.sort(np.concatenate(opening))
        first = first[np.diff(first, prepend=-1) > 0]
        window, frame = np.divmod(first, FRAMES)
        speaking = segmentation[window, frame]
        wrong = speaking[(speaking != 0) & (speaking != 1)]
        if len(wrong):
            raise UsageError(f"Analysis.segmentation must hold only 0 and 1, not {wrong[0]}")
        start = np.rint(window * step_s / FRAME_STEP_S).astype(np.int64) + frame
        frames = np.diff(first, append=len(segmentation) * FRAMES)
        return cls(window, start, start + frames, speaking == 1)

    def frames_speaking(self, *, alone: bool = False) -> np.ndarray:
        """[windows, 3]: for how many frames each local speaker speaks, or speaks alone."""
        frames = self.end - self.start
        if alone:
            frames = frames * (self.speaking.sum(axis=1) == 1)
        totals = [np.bincount(self.window, frames * local) for local in self.speaking.T]
        return np.stack(totals, axis=1)
