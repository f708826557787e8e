"""The ways to run one residual block."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.designs import DESIGNS, Design
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.conv import Conv, Image, taps
from speakrs_py.cuda.launchers.fused_block import Fused
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.quantization.integers import SIGNED_ZERO, Int8Block, Int8Conv
from speakrs_py.models.resnet import ResnetBlock

Block = ResnetBlock | Int8Block


def _conv(
    toolkit: Toolkit,
    design: Design | str,
    layers: Sequence[Any],
    adding: Sequence[float] = (0,) * 4,
) -> Conv:
    """A layer, with its shortcut as a second. `adding` starts `conv_int8.cuh`'s factors."""
    weights = np.concatenate([taps(layer) for layer in layers], axis=2)
    if not isinstance(layers[0], Int8Conv):
        return Conv(toolkit, design, weights, *(layer.bias for layer in layers))
    order = np.arange(len(weights)).reshape(-1, 4, 2, 2).swapaxes(1, 2).ravel()
    factors = np.concatenate([adding, *(layer.multiplier[order] for layer in layers)])
    biases = (layer.bias[order] for layer in layers)
    return Conv(toolkit, design, weights[order], *biases, factors=factors)


class TwoConvs:
    """A launch for each convolution. A stride-2 block's first also makes the shortcut."""

    def __init__(self, toolkit: Toolkit, block: Block, halving: str) -> None:
        squares = [d for d in DESIGNS[toolkit.tier].values() if d.taps == "SQUARE"]
        filled = [design for design in squares if design.tile_channels <= len(block.conv2.bias)]
        square = max(filled, key=lambda design: design.tile_channels)
        if block.shortcut:
            self._first = _conv(toolkit, halving, [block.conv1, block.shortcut])
        else:
            self._first = _conv(toolkit, square, [block.conv1])
        gains = block.gains if isinstance(block, Int8Block) else (0, 0)
        zero = SIGNED_ZERO if block.shortcut else 0
        self._second = _conv(toolkit, square, [block.conv2], (*gains, zero, 0))

    def launches(
        self,
        grid: Image,
        source: Buffer,
        middle: Buffer,
        shortcut: Buffer | None,
        target: Buffer,
        split: bool,
    ) -> list[Launch]:
        return [
            self._first.launch(source, middle, grid, shortcut=shortcut),
            self._second.launch(middle, target, grid, residual=shortcut or source, split=split),
        ]


def block_launcher(toolkit: Toolkit, block: Block, halving: str) -> TwoConvs | Fused:
    narrow = len(block.conv1.bias) <= 64 and not block.shortcut and halving == "halving"
    if narrow and toolkit.tier == "sm90a" and isinstance(block, ResnetBlock):
        return Fused(toolkit, block)
    return TwoConvs(toolkit, block, halving)
