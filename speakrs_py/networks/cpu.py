"""The CPU engine.

Work is cut into tasks within each stretch and each task runs on one thread, so no result depends
on the rest of the batch.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speakrs_py.geometry import (
    FBANK_HOP,
    SAMPLE_RATE,
    SINC_STRIDE,
    TRUNK_CHANNELS,
    TRUNK_FRAMES,
    TRUNK_ROWS,
    TRUNK_STRIDE,
    WINDOW_S,
    WINDOW_SAMPLES,
    ceil_div,
)
from speakrs_py.lane import Spans
from speakrs_py.models import Models
from speakrs_py.networks.parallel import in_parallel, workers
from speakrs_py.networks.reference import Reference
from speakrs_py.networks.spans import span_features
from speakrs_py.windows import Batch

_GROUP_WINDOWS = 4  # share a sinc convolution and an LSTM run; larger groups fall out of the cache
_SINC_OUTPUTS = 15_975  # per window, before pooling
_NORM_EPSILON = 1e-5
_TRUNK_REACH = 14  # how many trunk frames to each side the ResNet34 sees
_PIECE_FRAMES = 500  # the most trunk frames in one task, which bounds its memory


class _Piece(NamedTuple):
    """Frames of one span's trunk that are still to be computed."""

    features: np.ndarray
    trunk: np.ndarray
    start: int
    end: int


class CpuLane:
    """A `Lane` on ONNX Runtime. It uses every core."""

    batch_windows = 64

    def __init__(self, models: Models) -> None:
        self._run = Reference(models, threads=1).run
        self._wave_norm = models.segmentation.wave_norm
        self._sinc_gains = models.segmentation.sinc.sum(axis=1, keepdims=True)  # of a constant

    def segment(self, batch: Batch) -> np.ndarray:
        samples = batch.samples()
        counts = np.cumsum([stretch.windows for stretch in batch.stretches])
        groups = [
            starts[first : first + _GROUP_WINDOWS]
            for starts in np.split(batch.window_starts_s * SAMPLE_RATE, counts[:-1])
            for first in range(0, len(starts), _GROUP_WINDOWS)
        ]
        return np.concatenate(in_parallel(lambda starts: self._classes(samples, starts), groups))

    def _classes(self, samples: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """A window's waveform norm is affine, so it can follow a convolution that windows share."""
        samples = samples[starts[0] : starts[-1] + WINDOW_SAMPLES]
        # A large offset would cost the convolution its precision.
        samples = samples - samples.mean()
        filtered = self._run("sinc", samples[None])
        features = []
        for start in starts - starts[0]:
            window = samples[start : start + WINDOW_SAMPLES]
            scale = self._wave_norm.weight / np.sqrt(window.var() + _NORM_EPSILON)
            x = filtered[..., start // SINC_STRIDE :][..., :_SINC_OUTPUTS] * scale
            x += (self._wave_norm.bias - window.mean() * scale) * self._sinc_gains
            features.append(self._run("after_sinc", x))
        scores = self._run("dense", self._run("lstm", np.concatenate(features)))
        return scores.argmax(axis=2).astype(np.uint8)

    def filterbank(self, batch: Batch) -> np.ndarray:
        overhang = 2 * FBANK_HOP  # of the frames that start in one part and end in the next
        samples = np.pad(batch.samples(), (0, overhang))
        parts = [
            samples[None, start * SAMPLE_RATE : min(start + WINDOW_S, end) * SAMPLE_RATE + overhang]
            for first, end in pairwise(batch.stretch_starts_s)
            for start in range(first, end, WINDOW_S)
        ]
        return np.concatenate(in_parallel(lambda part: self._run("fbank", part)[0], parts))[:-2]

    def embed(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        fbank = self.filterbank(batch)
        trunks, pieces = [], []
        for group in spans:
            shape = (len(group.first_frames), ceil_div(group.frames, TRUNK_STRIDE))
            trunks.append(np.zeros((*shape, TRUNK_ROWS, TRUNK_CHANNELS), np.float32))
            needed = np.zeros(shape, bool)
            for span, offset, masks in _pools(group):
                needed[span, offset : offset + TRUNK_FRAMES] |= masks.any(axis=0)
            for span, features in enumerate(span_features(fbank, group)):
                pieces += [_Piece(features, trunks[-1][span], *run) for run in _runs(needed[span])]
        in_parallel(self._fill, sorted(pieces, key=lambda piece: piece.start - piece.end))
        return [self._pool(*pair) for pair in zip(trunks, spans, strict=True)]

    def _fill(self, piece: _Piece) -> None:
        first, last = max(0, piece.start - _TRUNK_REACH), piece.end + _TRUNK_REACH
        trunk = self._run(
            "resnet", piece.features[None, first * TRUNK_STRIDE : last * TRUNK_STRIDE]
        )
        piece.trunk[piece.start : piece.end] = trunk[0, piece.start - first : piece.end - first]

    def _pool(self, trunks: np.ndarray, spans: Spans) -> np.ndarray:
        embeddings = [
            self._run("pool", trunks[None, span, offset : offset + TRUNK_FRAMES], masks[None])[0]
            for span, offset, masks in _pools(spans)
        ]
        return np.array(embeddings)


def _pools(spans: Spans) -> Iterator[tuple[int, int, np.ndarray]]:
    return zip(spans.pool_spans, spans.pool_offsets, spans.masks, strict=True)


def _runs(needed: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges that cover the needed frames. They skip long pauses, and share long speech out."""
    frames = np.flatnonzero(needed)
    for run in np.split(frames, np.flatnonzero(np.diff(frames) > 2 * _TRUNK_REACH) + 1):
        if len(run):
            length = run[-1] + 1 - run[0]
            even_shares = workers() * ceil_div(length, workers() * _PIECE_FRAMES)
            count = min(even_shares, ceil_div(length, TRUNK_FRAMES))
            yield from pairwise(run[0] + np.arange(count + 1) * length // count)
