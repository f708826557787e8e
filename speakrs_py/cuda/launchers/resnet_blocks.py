"""The ways to run one residual block."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.designs import DESIGNS, FUSED_BLOCK
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.planes import ImageGrid
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.resnet import ResnetBlock
from speakrs_py.models.tensors import Affine


def taps(layer: Affine) -> np.ndarray:
    """[out, in, mel, time] to [out, in, taps], with time running down."""
    return layer.weight.swapaxes(2, 3).reshape(*layer.weight.shape[:2], -1)


def _square(toolkit: Toolkit, layer: Affine) -> Conv:
    """In the tier's widest design that the layer fills."""
    squares = [d for d in DESIGNS[toolkit.tier].values() if d.taps == "SQUARE"]
    filled = [design for design in squares if design.tile_channels <= len(layer.bias)]
    return Conv(toolkit, max(filled, key=lambda d: d.tile_channels), taps(layer), layer.bias)


class TwoConvs:
    """A launch for each convolution. A stride-2 block's first also makes the shortcut."""

    def __init__(self, toolkit: Toolkit, block: ResnetBlock) -> None:
        if block.shortcut:
            weights = np.concatenate([taps(block.conv1), taps(block.shortcut)], axis=2)
            self._first = Conv(toolkit, "halving", weights, block.conv1.bias, block.shortcut.bias)
        else:
            self._first = _square(toolkit, block.conv1)
        self._second = _square(toolkit, block.conv2)

    def launches(
        self,
        grid: ImageGrid,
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


class _FusedConv(Conv):
    def _load(self, toolkit: Toolkit) -> Kernel:
        return toolkit.kernel("block_wgmma", FUSED_BLOCK.name)


class Fused:
    """One launch for a 32-channel block on Hopper, which is otherwise bound by memory."""

    # Two rings of whole tiles, and both convolutions' weights.
    _CHUNKS = FUSED_BLOCK.tile_channels // 16
    _SHARED_BYTES = (
        16 * 2 * _CHUNKS * (FUSED_BLOCK.stages * FUSED_BLOCK.input_units + FUSED_BLOCK.weight_units)
    )
    _THREADS = 2 * 128 + 32

    def __init__(self, toolkit: Toolkit, block: ResnetBlock) -> None:
        self._first, self._second = (
            _FusedConv(toolkit, FUSED_BLOCK, taps(layer), layer.bias)
            for layer in (block.conv1, block.conv2)
        )
        self._second.kernel.allow_shared_bytes(self._SHARED_BYTES)

    def launches(
        self,
        grid: ImageGrid,
        source: Buffer,
        middle: Buffer,
        shortcut: Buffer | None,
        target: Buffer,
        split: bool,
    ) -> list[Launch]:
        conv = self._second
        tiles = ceil_div(grid.rows, FUSED_BLOCK.tile_rows)
        arguments = conv.arguments(source, target, grid, residual=source, split=split)
        arguments |= {"first_weights": self._first.weights, "first_bias": self._first.bias}
        launch = Launch(
            conv.kernel,
            (min(tiles, conv.kernel.device.multiprocessors),),
            self._THREADS,
            arguments,
            subject=f"{grid.rows:,} rows",
            shared_bytes=self._SHARED_BYTES,
            operations=2 * grid.pixels * conv.operations_per_row,
        )
        return [launch]


def block_launcher(toolkit: Toolkit, block: ResnetBlock) -> TwoConvs | Fused:
    narrow = len(block.conv1.bias) == FUSED_BLOCK.tile_channels
    return (Fused if narrow and toolkit.tier == "sm90a" else TwoConvs)(toolkit, block)
