"""Segmentation on the CPU. Neighbouring windows share their sinc convolution."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES, Batch
from speakrs_py.models.runtime import Sessions
from speakrs_py.models.segmentation import (
    SINC_STRIDE,
    Segmentation,
    SegmentationWeights,
    dense,
    later_convs,
    lstm,
    pool_norm,
    sinc_conv,
)

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

_GROUP_WINDOWS = 4  # share a sinc convolution and an LSTM call; larger groups fall out of the cache
_SINC_OUTPUTS = 15_975  # per window, before pooling
_NORM_EPSILON = 1e-5


def segment(sessions: Sessions, network: Segmentation, batch: Batch) -> np.ndarray:
    samples = batch.samples()
    groups = [
        starts[first : first + _GROUP_WINDOWS]
        for starts in batch.by_stretch(batch.window_starts_s * SAMPLE_RATE)
        for first in range(0, len(starts), _GROUP_WINDOWS)
    ]
    return np.concatenate(in_parallel(partial(_classes, sessions, network, samples), groups))


def _classes(
    sessions: Sessions, network: Segmentation, samples: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """A window's waveform norm is affine, so it can follow a convolution that windows share."""
    run, wave_norm = partial(sessions.run, network), network.weights.wave_norm
    gains = network.weights.sinc.sum(axis=1, keepdims=True)  # of a constant
    samples = samples[starts[0] : starts[-1] + WINDOW_SAMPLES]
    # A large offset would cost the convolution its precision.
    samples = samples - samples.mean()
    filtered = run(_sinc, samples[None])
    features = []
    for start in starts - starts[0]:
        window = samples[start : start + WINDOW_SAMPLES]
        scale = wave_norm.weight / np.sqrt(window.var() + _NORM_EPSILON)
        x = filtered[..., start // SINC_STRIDE :][..., :_SINC_OUTPUTS] * scale
        x += (wave_norm.bias - window.mean() * scale) * gains
        features.append(run(_after_sinc, x))
    scores = run(dense, run(lstm, np.concatenate(features)))
    return scores.argmax(axis=2).astype(np.uint8)


def _sinc(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, samples] -> [B, 80, T]: the convolution alone."""
    return sinc_conv(g, g("Unsqueeze", g.input("samples", "B", "samples"), [1]), weights)


def _after_sinc(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, 80, 15975] -> [B, 589, 60]: the rest of `sincnet`, then `segconv`."""
    x = pool_norm(g, g("Abs", g.input("x", "B", 80, "T")), weights.norms[0])
    return g.swap(later_convs(g, x, weights))
