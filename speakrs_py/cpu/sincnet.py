"""Segmentation's convolutions on the CPU. Neighbouring windows share the first."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py._base.parallel import in_parallel, workers
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES, Batch
from speakrs_py.models.runtime import Sessions
from speakrs_py.models.segmentation import SINC_STRIDE, Segmentation, SegmentationWeights
from speakrs_py.models.tensors import Affine

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

_SINC_WINDOWS = 16  # the most that share a sinc convolution
_POOL = 3
_STRIDE = _POOL * SINC_STRIDE  # samples
_POOLED_FRAMES = 5325  # per window
_WIDTH = 64  # channels, padded to whole vectors
_NORM_EPSILON = 1e-5


def features(sessions: Sessions, network: Segmentation, batch: Batch) -> np.ndarray:
    """[windows, 589, 60]"""
    groups, size = [], min(_SINC_WINDOWS, ceil_div(batch.windows, workers()))
    stretches = np.split(batch.samples(), batch.stretch_starts_s[1:-1] * SAMPLE_RATE)
    for samples, starts_s in zip(stretches, batch.by_stretch(batch.window_starts_s), strict=True):
        samples -= samples.mean()  # a large offset would cost the convolution its precision
        starts = (starts_s - starts_s[0]) * SAMPLE_RATE
        groups += [(samples, part) for part in np.array_split(starts, ceil_div(len(starts), size))]
    return np.concatenate(in_parallel(lambda group: _convolved(sessions, network, *group), groups))


def _convolved(
    sessions: Sessions, network: Segmentation, samples: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """A window's waveform norm is affine, so it can follow a convolution that windows share."""
    run, wave_norm = partial(sessions.run, network), network.weights.wave_norm
    gains = network.weights.sinc.sum(axis=1, keepdims=True)  # of a constant
    begin = starts[0] - starts[0] % _STRIDE  # so that a sum's order is the same in any group
    phases = run(_sinc, samples[begin : starts[-1] + WINDOW_SAMPLES])
    high, low = np.empty((2, len(gains), _POOLED_FRAMES), np.float32)
    outputs = []
    for start in starts:
        window = samples[start : start + WINDOW_SAMPLES]
        scale = wave_norm.weight / np.sqrt(window.var() + _NORM_EPSILON)
        offset = (wave_norm.bias / scale - window.mean()) * gains
        first = (start - begin) // SINC_STRIDE
        a, b, c = (
            phases[n % _POOL, :, n // _POOL :][:, :_POOLED_FRAMES]
            for n in range(first, first + _POOL)
        )
        # The largest of three sizes is that of the highest value or of the lowest.
        np.maximum(np.maximum(a, b, out=high), c, out=high)
        np.minimum(np.minimum(a, b, out=low), c, out=low)
        high += offset
        np.maximum(high, np.subtract(-offset, low, out=low), out=high)
        high *= np.abs(scale)
        outputs.append(run(_after_sinc, high[None, :, None]))
    return np.concatenate(outputs)


def _sinc(g: "Graph", weights: SegmentationWeights) -> str:
    """[samples] -> [3, 80, T]: the convolution alone, with its output 3 t + n at [n, :, t]."""
    reach = (_POOL - 1) * SINC_STRIDE
    shifts = range(0, reach + 1, SINC_STRIDE)
    filters = np.vstack([np.pad(weights.sinc, [(0, 0), (n, reach - n)]) for n in shifts])
    x = g("Reshape", g.input("samples", "samples"), [1, 1, 1, -1])
    x = g("Conv", x, filters[:, None, None], strides=[1, _STRIDE], pads=[0, 0, 0, reach])
    return g("Reshape", x, [_POOL, len(weights.sinc), -1])


def _after_sinc(g: "Graph", weights: SegmentationWeights) -> str:
    """[1, 80, 1, 5325] -> [1, 589, 60]. In 2-D, for ONNX Runtime's fastest convolutions."""
    channels = len(weights.norms[-1].bias)

    def widened(array: np.ndarray) -> np.ndarray:
        return np.pad(array, [(0, _WIDTH - n if n == channels else 0) for n in array.shape])

    def activate(x: str, norm: Affine) -> str:
        return g("LeakyRelu", g("InstanceNormalization", x, *map(widened, norm)))

    x = activate(g.input("x", 1, len(weights.sinc), 1, _POOLED_FRAMES), weights.norms[0])
    for conv, norm in zip(weights.convs, weights.norms[1:], strict=True):
        x = g("Conv", x, widened(conv.weight[:, :, None]), widened(conv.bias))
        x = activate(g("MaxPool", x, kernel_shape=[1, _POOL], strides=[1, _POOL]), norm)
    return g.swap(g("Slice", g("Squeeze", x, [2]), [0], [channels], [1]))
