"""The segmentation as spells, of which a window has a few, where it has 589 frames."""

from dataclasses import dataclass

import numpy as np

from speakrs_py.errors import UsageError
from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES, LOCAL_SPEAKERS
from speakrs_py.speakers.products import tiles


@dataclass(frozen=True, eq=False)
class Spells:
    """Frames in a row in which the same local speakers speak. They tile each window.

    window, start, end: [spells]; start and end count frames from the start of the recording.
    speaking: [spells, 3] bool.
    talkers: [spells], how many of the three.
    """

    window: np.ndarray
    start: np.ndarray
    end: np.ndarray
    speaking: np.ndarray
    talkers: np.ndarray

    @classmethod
    def of(cls, segmentation: np.ndarray, step_s: int) -> "Spells":
        """`segmentation` is [windows, 589, 3], of any numeric type."""
        firsts, states = [np.empty(0, np.intp)], [np.empty((0, LOCAL_SPEAKERS), segmentation.dtype)]
        for tile in tiles(len(segmentation), FRAMES * LOCAL_SPEAKERS):
            values = segmentation[tile].reshape(-1)
            differs = np.empty(len(values), bool)
            np.not_equal(
                values[LOCAL_SPEAKERS:], values[:-LOCAL_SPEAKERS], differs[LOCAL_SPEAKERS:]
            )
            differs.reshape(-1, FRAMES, LOCAL_SPEAKERS)[:, 0] = True
            first = np.flatnonzero(differs) // LOCAL_SPEAKERS
            first = first[np.diff(first, prepend=-1) > 0]
            firsts.append(tile.start * FRAMES + first)
            states.append(values.reshape(-1, LOCAL_SPEAKERS).take(first, axis=0))
        first, speaking = np.concatenate(firsts), np.concatenate(states)
        window, frame = np.divmod(first, FRAMES)
        wrong = speaking[(speaking != 0) & (speaking != 1)]
        if len(wrong):
            raise UsageError(f"Analysis.segmentation must hold only 0 and 1, not {wrong[0]}")
        start = np.rint(window * step_s / FRAME_STEP_S).astype(np.int64) + frame
        frames = np.diff(first, append=len(segmentation) * FRAMES)
        speaking = np.asfortranarray(speaking == 1)  # sums over three are quick only this way
        return cls(window, start, start + frames, speaking, speaking.sum(axis=1))

    def frames_speaking(self, *, alone: bool = False) -> np.ndarray:
        """[windows, 3]: for how many frames each local speaker speaks, or speaks alone."""
        frames = self.end - self.start
        if alone:
            frames = frames * (self.talkers == 1)
        totals = [np.bincount(self.window, frames * local) for local in self.speaking.T]
        return np.stack(totals, axis=1)
