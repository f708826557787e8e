"""What the CPU engine and the GPU engine both offer: the networks, one batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from speakrs_py.windows import Batch


@dataclass(frozen=True, eq=False)
class Spans:
    """Runs of filterbank frames of one length for the ResNet trunk, and what to pool from them.

    In exact mode a span is a window; in fast mode many windows share one. Each of a span's valid
    frames t has the mean of frames [a, min(a + 998, valid)) subtracted, where
    a = clip(t - 499, 0, max(valid - 998, 0)): for a window, that is the window's mean. The other
    frames are 0.

    frames: in each span, from 998 up to a stretch's.
    first_frames: [spans], in the batch's filterbank.
    valid_frames: [spans], how many do not reach into padding.
    pool_spans: [pools], the span of each pooled window, in rising order.
    pool_offsets: [pools], the first of its 125 trunk frames.
    masks: [pools, 3, 125] of 0 and 1, uint8.
    """

    frames: int
    first_frames: np.ndarray
    valid_frames: np.ndarray
    pool_spans: np.ndarray
    pool_offsets: np.ndarray
    masks: np.ndarray


class Lane(Protocol):
    """Runs the networks for one thread at a time. Calls block, and release the GIL.

    A window's results are the same bytes whatever else is in its batch.
    """

    @property
    def batch_windows(self) -> int:
        """The largest batch that it takes, for `windows.fits`; at least 64."""

    def segment(self, batch: Batch) -> np.ndarray:
        """The powerset class of each frame, [windows, 589] uint8."""

    def filterbank(self, batch: Batch) -> np.ndarray:
        """Log-mel energies of the batch's samples, [seconds x 100 - 2, 80]."""

    def embed(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        """ResNet34 embeddings, [pools, 3, 256] for each of `spans`."""
