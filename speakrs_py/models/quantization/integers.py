"""A stem and residual blocks in 8 bits, and their ONNX graph.

Each step is exact or rounds once, to the nearest even, so every implementation gives the same
bytes. Activations are uint8, with 0 for 0, except for those that no ReLU follows.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from speakrs_py.models.filterbank import MELS
from speakrs_py.models.tensors import Affine

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

FEATURE_STEP = 2**-6
FEATURE_LIMIT = 32
SIGNED_ZERO = 128

Strides = tuple[int, int]  # over mels and time


class Int8Conv(NamedTuple):
    """Gives round(float32(int32 sum + bias) x multiplier), saturated to 8 bits."""

    weight: np.ndarray  # [out, in, mel, time] int8
    bias: np.ndarray  # [out] int32
    multiplier: np.ndarray  # [out] float32


class Int8Block(NamedTuple):
    """Gives round(gains[0] x conv2 + gains[1] x (shortcut, or else the input)), as uint8.

    `conv1` saturates to uint8, which is its ReLU, and the other two to int8. The gains have so few
    bits that float32 holds the sum exactly.
    """

    conv1: Int8Conv
    conv2: Int8Conv
    shortcut: Int8Conv | None
    gains: np.ndarray  # [2] float32


class Int8Stack(NamedTuple):
    """The stem takes features that are rounded to FEATURE_STEP and clipped to +-FEATURE_LIMIT.

    Those need more than 8 bits, so it runs in float32, with weights of so few bits that its sums
    are exact in any order. It rounds them and saturates to uint8.
    """

    stem: Affine  # [32, 1, 3, 3] float32
    blocks: tuple[Int8Block, ...]
    scale: np.float32  # of the last block's output


def stack_graph(g: "Graph", stack: Int8Stack, halving: Strides, native: bool) -> str:
    """Features [B, frames, 80] -> [B, channels, rows, frames] float32.

    `native` weights are signed, which is fastest. x86 without VNNI saturates their products.
    """
    one, unsigned, signed = np.float32(1), np.uint8(0), np.uint8(SIGNED_ZERO)
    weight_zero = np.int8(0) if native else signed

    def conv(x: str, layer: Int8Conv, zero: np.uint8, strides: Strides = (1, 1)) -> str:
        weight = (layer.weight.astype(np.int16) + weight_zero).astype(weight_zero.dtype)
        operands = (one, unsigned, weight, layer.multiplier, weight_zero, one, zero, layer.bias)
        return g("QLinearConv", x, *operands, strides=strides, pads=[weight.shape[-1] // 2] * 4)

    step, limit = np.float32(FEATURE_STEP), np.float32(FEATURE_LIMIT)
    x = g.input("features", "B", "frames", MELS)
    x = g("Clip", g("Mul", g("Round", g("Div", x, step)), step), -limit, limit)
    x = g("Unsqueeze", g.swap(x), [1])
    # In this order ONNX Runtime's convolutions, float and integer, need no transpose between them.
    x = g("Transpose", g.conv(x, stack.stem), perm=[0, 2, 3, 1])
    x = g("Reshape", g("QuantizeLinear", g("Flatten", x), one, unsigned), g("Shape", x))
    x = g("Transpose", x, perm=[0, 3, 1, 2])
    for first, second, shortcut, gains in stack.blocks:
        y = conv(conv(x, first, unsigned, halving if shortcut else (1, 1)), second, signed)
        x = conv(x, shortcut, signed, halving) if shortcut else x
        y = g("DequantizeLinear", y, gains[0], signed)
        x = g("DequantizeLinear", x, gains[1], signed if shortcut else unsigned)
        x = g("QuantizeLinear", g("Add", y, x), one, unsigned)
    return g("DequantizeLinear", x, stack.scale, unsigned)
