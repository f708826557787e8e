"""The ways to run one residual block."""

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.designs import DESIGNS
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.conv import Conv, Image, taps
from speakrs_py.cuda.launchers.fused_block import Fused
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.resnet import ResnetBlock
from speakrs_py.models.tensors import Affine


def _square(toolkit: Toolkit, layer: Affine) -> Conv:
    """In the tier's widest design that the layer fills."""
    squares = [d for d in DESIGNS[toolkit.tier].values() if d.taps == "SQUARE"]
    filled = [design for design in squares if design.tile_channels <= len(layer.bias)]
    return Conv(toolkit, max(filled, key=lambda d: d.tile_channels), taps(layer), layer.bias)


class TwoConvs:
    """A launch for each convolution. A stride-2 block's first also makes the shortcut."""

    def __init__(self, toolkit: Toolkit, block: ResnetBlock, halving: str) -> None:
        if block.shortcut:
            weights = np.concatenate([taps(block.conv1), taps(block.shortcut)], axis=2)
            self._first = Conv(toolkit, halving, weights, block.conv1.bias, block.shortcut.bias)
        else:
            self._first = _square(toolkit, block.conv1)
        self._second = _square(toolkit, block.conv2)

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


def block_launcher(toolkit: Toolkit, block: ResnetBlock, halving: str) -> TwoConvs | Fused:
    narrow = len(block.conv1.bias) <= 64 and not block.shortcut and halving == "halving"
    if narrow and toolkit.tier == "sm90a":
        return Fused(toolkit, block)
    return TwoConvs(toolkit, block, halving)
