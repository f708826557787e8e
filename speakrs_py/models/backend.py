"""What the CPU and a GPU both offer: the networks, one batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models.filterbank import FBANK_FRAMES, MELS


@dataclass(frozen=True, eq=False)
class Spans:
    """Pieces of the filterbank, of one length, for the ResNet trunk, and what to pool from them.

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

    def features(self, fbank: np.ndarray) -> np.ndarray:
        """[spans, frames, 80] float32, from a batch's filterbank."""
        pairs = zip(self.first_frames, self.valid_frames, strict=True)
        return np.stack(
            [without_mean(fbank[first:][:valid], self.frames) for first, valid in pairs]
        )


def without_mean(valid: np.ndarray, frames: int) -> np.ndarray:
    """[frames, 80] float32, from one span's valid frames."""
    features = np.zeros((frames, MELS), np.float32)
    if count := len(valid):
        width = min(count, FBANK_FRAMES)
        sums = np.zeros((count + 1, MELS))
        np.cumsum(valid, axis=0, dtype=np.float64, out=sums[1:])
        means = (sums[width:] - sums[:-width]) / width
        starts = np.clip(np.arange(count) - FBANK_FRAMES // 2, 0, count - width)
        features[:count] = valid - means[starts]
    return features


@dataclass(frozen=True, eq=False)
class Clips:
    """Filterbank frames of one speaker each, packed end to end. A clip has 10 to 998.

    frames: [sum of lengths], in the batch's filterbank.
    lengths: [clips].
    mean_first, mean_frames: [clips], the frames of the filterbank whose mean the clip loses.
    """

    frames: np.ndarray
    lengths: np.ndarray
    mean_first: np.ndarray
    mean_frames: np.ndarray

    def features(self, fbank: np.ndarray, clip: int) -> np.ndarray:
        """[length, 80] float32, from a batch's filterbank."""
        frames = self.frames[self.lengths[:clip].sum() :][: self.lengths[clip]]
        around = fbank[self.mean_first[clip] :][: self.mean_frames[clip]]
        mean = around.sum(axis=0, dtype=np.float64) / max(len(around), 1)
        return (fbank[frames] - mean).astype(np.float32)

    def stacked_features(self, fbank: np.ndarray) -> np.ndarray:
        """[clips, longest, 80]"""
        return stacked([self.features(fbank, clip) for clip in range(len(self.lengths))])

    def only(self, chosen: np.ndarray) -> "Clips":
        """`chosen` is [clips] bool."""
        frames = self.frames[np.repeat(chosen, self.lengths)]
        return Clips(
            frames, self.lengths[chosen], self.mean_first[chosen], self.mean_frames[chosen]
        )


def stacked(clips: Sequence[np.ndarray]) -> np.ndarray:
    """[clips, longest, ...], with zeros after each."""
    whole = np.zeros((len(clips), *max(clip.shape for clip in clips)), np.float32)
    for row, clip in zip(whole, clips, strict=True):
        row[: len(clip)] = clip
    return whole


class Backend(Protocol):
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

    def embed_spans(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        """ResNet34 embeddings, [pools, 3, 256] for each of `spans`."""

    def embed_clips(self, batch: Batch, clips: Clips) -> np.ndarray:
        """CAM++ embeddings, [clips, size]. A clip's are the same bytes among any others."""
