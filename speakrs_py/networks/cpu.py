"""The CPU engine."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from speakrs_py.geometry import (
    EMBEDDING_SIZE,
    FBANK_HOP,
    LOCAL_SPEAKERS,
    SAMPLE_RATE,
    TRUNK_FRAMES,
    WINDOW_SAMPLES,
)
from speakrs_py.lane import Spans
from speakrs_py.models import Models
from speakrs_py.networks.reference import Reference
from speakrs_py.networks.spans import without_mean
from speakrs_py.windows import Batch


class CpuLane:
    """A `Lane` on ONNX Runtime."""

    batch_windows = 64

    def __init__(self, models: Models) -> None:
        self._run = Reference(models).run

    def segment(self, batch: Batch) -> np.ndarray:
        samples = batch.samples()
        classes = []
        for start in batch.window_starts_s * SAMPLE_RATE:
            x = samples[None, start : start + WINDOW_SAMPLES]
            for boundary in ("sincnet", "segconv", "lstm", "dense"):
                x = self._run(boundary, x)
            classes.append(x[0].argmax(axis=1))
        return np.array(classes, np.uint8)

    def filterbank(self, batch: Batch) -> np.ndarray:
        overhang = 2 * FBANK_HOP  # of the frames that start in a stretch and end in the next
        samples = np.pad(batch.samples(), (0, overhang))
        edges = batch.stretch_starts_s * SAMPLE_RATE
        parts = [
            self._run("fbank", samples[None, start : end + overhang])[0]
            for start, end in pairwise(edges)
        ]
        return np.concatenate(parts)[:-2]

    def embed(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        fbank = self.filterbank(batch)
        return [self._embed(fbank, group) for group in spans]

    def _embed(self, fbank: np.ndarray, spans: Spans) -> np.ndarray:
        embeddings = np.empty((len(spans.masks), LOCAL_SPEAKERS, EMBEDDING_SIZE), np.float32)
        for span, first in enumerate(spans.first_frames):
            features = without_mean(fbank[first : first + spans.valid_frames[span]], spans.frames)
            trunk = self._run("resnet", features[None])
            for pool in np.flatnonzero(spans.pool_spans == span):
                frames = trunk[:, spans.pool_offsets[pool] :][:, :TRUNK_FRAMES]
                embeddings[pool] = self._run("pool", frames, spans.masks[None, pool])[0]
        return embeddings
