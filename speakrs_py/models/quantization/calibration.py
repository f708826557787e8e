"""Choosing the integers: weights by channel, and activations by what they reach on speech."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from speakrs_py.models.filterbank import MELS
from speakrs_py.models.quantization.integers import (
    FEATURE_LIMIT,
    FEATURE_STEP,
    Int8Block,
    Int8Conv,
    Int8Stack,
    Strides,
)
from speakrs_py.models.resnet import ResnetBlock
from speakrs_py.models.tensors import Affine

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

_EXACT = 2**24  # float32 holds every whole number up to here
_TINY = 1e-12  # stands for the size of a layer or channel that is always 0


class FloatStack(Protocol):
    @property
    def stem(self) -> Affine: ...

    @property
    def blocks(self) -> Sequence[ResnetBlock]: ...


class _Activation(NamedTuple):
    scale: float  # the value of one step
    mean: np.ndarray  # [channels]


def survey_graph(g: "Graph", weights: FloatStack, halving: Strides) -> str:
    """[B, frames, 80] -> [2, channels of all activations]: the largest size, and the mean."""
    surveys = []

    def seen(x: str) -> str:
        parts = ("ReduceMax", g("Abs", x)), ("ReduceMean", x)
        surveys.append(g("Concat", *(g(*part, axes=[0, 2, 3]) for part in parts), axis=0))
        return x

    x = g("Unsqueeze", g.swap(g.input("features", "B", "frames", MELS)), [1])
    x = seen(g("Relu", g.conv(x, weights.stem)))
    for first, second, shortcut in weights.blocks:
        y = seen(g("Relu", g.conv(x, first, halving if shortcut else (1, 1))))
        y = seen(g.conv(y, second))
        x = seen(g.conv(x, shortcut, halving)) if shortcut else x
        x = seen(g("Relu", g("Add", y, x)))
    return g("Flatten", g("Concat", *surveys, axis=1))


def quantize(weights: FloatStack, survey: np.ndarray) -> Int8Stack:
    """`survey` is what `survey_graph` gives."""

    def activation(layer: Affine, steps: int) -> _Activation:
        nonlocal survey
        (sizes, mean), survey = np.split(survey, [len(layer.bias)], axis=1)
        return _Activation(max(float(sizes.max()), _TINY) / steps, mean)

    x = activation(weights.stem, 255)
    stem, blocks = _stem(weights.stem, x), []
    for first, second, shortcut in weights.blocks:
        inner, y = activation(first, 255), activation(second, 127)
        residual = activation(shortcut, 127) if shortcut else x
        out = activation(second, 255)
        gains = np.array([y.scale, residual.scale]) / out.scale
        blocks.append(
            Int8Block(
                _conv(first, x, inner),
                _conv(second, inner, y),
                _conv(shortcut, x, residual) if shortcut else None,
                _rounded(gains, _finest_step(2 * 255 * gains.sum())),
            )
        )
        x = out
    return Int8Stack(stem, tuple(blocks), np.float32(x.scale))


def by_channel(weight: np.ndarray, least: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """[out, ...] in int8, and the value of each output's step, which is at least `least`."""
    rows = weight.reshape(len(weight), -1)
    steps = np.maximum(np.abs(rows).max(axis=1) / 127, least + _TINY)
    return np.rint(rows / steps[:, None]).astype(np.int8).reshape(weight.shape), steps


def _conv(layer: Affine, source: _Activation, target: _Activation) -> Int8Conv:
    # A channel that is nearly all bias gets a coarser step, so that its sums stay within int32.
    whole, steps = by_channel(layer.weight, np.abs(layer.bias) / (source.scale * 2**30))
    # Inputs are never negative, so rounding shifts a channel's mean. The bias takes that back.
    shift = (whole * steps[:, None, None, None] - layer.weight).sum(axis=(2, 3)) @ source.mean
    units = steps * source.scale
    bias = np.rint((layer.bias - shift) / units).astype(np.int32)
    return Int8Conv(whole, bias, (units / target.scale).astype(np.float32))


def _stem(layer: Affine, target: _Activation) -> Affine:
    weight, bias = layer.weight / target.scale, layer.bias / target.scale
    largest = np.abs(weight).sum(axis=(1, 2, 3)) * FEATURE_LIMIT + np.abs(bias)
    step = _finest_step(2 * largest)
    return Affine(_rounded(weight, step[:, None, None, None] / FEATURE_STEP), _rounded(bias, step))


def _finest_step(largest: np.ndarray) -> np.ndarray:
    """A power of two, whose multiples up to `largest` are exact in float32."""
    return np.exp2(np.ceil(np.log2(largest + _TINY))) / _EXACT


def _rounded(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    return (np.rint(values / step) * step).astype(np.float32)
