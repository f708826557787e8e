"""The ResNet34's cases."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Spans
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.resnet import POOL, TRUNK, TRUNK_FRAMES, stretch_spans, window_spans
from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.validation.suites.base import Finish, Suite


class ResnetSuite(Suite):
    boundaries: ClassVar[tuple[str, ...]] = (TRUNK, POOL)

    @staticmethod
    def more_cases(boundary: str, precision: str) -> list[str]:
        return ["span"] if boundary == TRUNK else []

    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        spans = _spans(batch, shared=name == "span")
        if boundary == POOL:
            return given, spans.masks
        return self._reference.run("fbank", batch.samples()[None])[0], spans

    def compute(self, boundary: str, *inputs: Any) -> np.ndarray:
        if boundary == TRUNK:
            fbank, spans = inputs
            inputs = (spans.features(fbank),)
        return self._reference.run_in_parts(boundary, *inputs)

    def finish(self, boundary: str, name: str, batch: Batch) -> Finish | None:
        return partial(self._pool, _spans(batch, name == "span")) if boundary == TRUNK else None

    def embedding(self, batch: Batch, apart: bool) -> Finish:
        spans = _spans(batch, shared=False)
        if apart:
            spans = replace(spans, first_frames=spans.pool_spans * spans.frames)
        return lambda fbank: self._pool(spans, self.compute(TRUNK, fbank.reshape(-1, MELS), spans))

    def _pool(self, spans: Spans, trunk: np.ndarray) -> np.ndarray:
        times = spans.pool_offsets[:, None] + np.arange(TRUNK_FRAMES)
        return self.compute(POOL, trunk[spans.pool_spans[:, None], times], spans.masks)


def _spans(batch: Batch, shared: bool) -> Spans:
    """Of every window, as exact mode makes them, or as fast mode does for one stretch."""
    chosen = batch, np.arange(batch.windows), _masks(batch.windows)
    return stretch_spans(*chosen)[0][1] if shared else window_spans(*chosen)


def _masks(windows: int) -> np.ndarray:
    """Local speakers with many frames and with few; in the last window, with one and with none."""
    shares = np.array([[0.9], [0.4], [0.1]])
    masks = np.random.default_rng(0).random((windows, LOCAL_SPEAKERS, TRUNK_FRAMES)) < shares
    if windows > 1:
        masks[-1, 1:] = False
        masks[-1, 1, TRUNK_FRAMES // 4] = True
    return masks.astype(np.uint8)
