"""A whole residual block in one kernel, on Hopper."""

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.designs import FUSED_BLOCK
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.launchers.conv import Conv, Image, taps
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.resnet import ResnetBlock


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
        grid: Image,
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
            (conv.toolkit.persistent_blocks(tiles, 1),),
            self._THREADS,
            arguments,
            subject=f"{grid.rows:,} rows",
            shared_bytes=self._SHARED_BYTES,
            operations=2 * grid.pixels * conv.operations_per_row,
        )
        return [launch]
