"""The one convolution kernel: packing its weights, and launching it in any design."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.designs import DESIGNS, Design
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.cuda.launch import Argument, Launch
from speakrs_py.cuda.planes import ImageGrid, padded, planes, stride, unit
from speakrs_py.cuda.toolkit import Toolkit

_NO_GRID = np.zeros_like(ImageGrid(1, 1).struct)


def pack(weights: np.ndarray, design: Design, dtype: np.dtype) -> np.ndarray:
    """[out, in, taps] to [channel tiles, chunks, pairs of planes, taps, 2, tile channels, unit]."""
    outputs, inputs, taps = weights.shape
    pairs, width = design.steps // taps, unit(dtype)
    shape = (padded(outputs, design.tile_channels), padded(inputs, 16), taps)
    whole = np.zeros(shape, dtype)
    whole[:outputs, :inputs] = weights
    tiled = whole.reshape(
        -1, design.tile_channels, shape[1] // (pairs * 2 * width), pairs, 2, width, taps
    )
    return tiled.transpose(0, 2, 3, 6, 4, 1, 5)


class Conv:
    """One layer. `weights` is [out, in, taps]; a HALVING layer's shortcut is its last tap."""

    def __init__(
        self, toolkit: Toolkit, design: Design | str, weights: np.ndarray, *biases: np.ndarray
    ) -> None:
        self.design = design = DESIGNS[toolkit.tier][design] if isinstance(design, str) else design
        self.dtype = toolkit.dtype
        self.outputs, self.inputs, _ = weights.shape
        self.operations_per_row = 2 * weights.size
        packed = pack(weights, design, self.dtype)
        self._channel_tiles, self._chunks = packed.shape[:2]
        self.weights = toolkit.table(packed, self.dtype)
        padding = (0, -self.outputs % design.tile_channels)
        self.bias = toolkit.table(np.concatenate([np.pad(bias, padding) for bias in biases]))
        self.kernel = self._load(toolkit)

    def _load(self, toolkit: Toolkit) -> Kernel:
        design = self.design
        kernel = toolkit.typed_kernel("conv_wgmma" if design.wgmma else "conv", design.name)
        kernel.allow_shared_bytes(design.shared_bytes)
        return kernel

    def arguments(
        self,
        source: Buffer,
        target: Buffer,
        grid: ImageGrid | int,
        residual: Buffer | None = None,
        shortcut: Buffer | None = None,
        split: bool = False,
    ) -> dict[str, Argument]:
        """`grid` is the output's, or its rows. `split` stores by parity, for a HALVING layer."""
        rows = grid if isinstance(grid, int) else grid.rows
        inputs = self.inputs * (4 if self.design.taps == "HALVING" else 1)
        stored = (rows, self.outputs)
        if split and isinstance(grid, ImageGrid):
            stored = (grid.halved().rows, 4 * self.outputs)
        target_dtype = np.float32 if self.design.finish == "RAW" else self.dtype
        return {
            "input": planes(source, self.dtype, rows, inputs),
            "weights": self.weights,
            "bias": self.bias,
            "residual": residual and planes(residual, self.dtype, rows, self.outputs),
            "output": planes(target, target_dtype, *stored),
            "shortcut": shortcut and planes(shortcut, self.dtype, rows, self.outputs),
            "input_stride": stride(rows),
            "output_stride": stride(stored[0]),
            "rows": rows,
            "chunks": self._chunks,
            "channel_tiles": self._channel_tiles,
            "split": int(split),
            "grid": _NO_GRID if isinstance(grid, int) else grid.struct,
        }

    def launch(
        self,
        source: Buffer,
        target: Buffer,
        grid: ImageGrid | int,
        residual: Buffer | None = None,
        shortcut: Buffer | None = None,
        split: bool = False,
    ) -> Launch:
        design = self.design
        rows, useful = (grid, grid) if isinstance(grid, int) else (grid.rows, grid.pixels)
        blocks = ceil_div(rows, design.tile_rows) * self._channel_tiles
        if design.wgmma:
            blocks = min(blocks, design.blocks_per_sm * self.kernel.device.multiprocessors)
        return Launch(
            self.kernel,
            (blocks,),
            design.threads,
            self.arguments(source, target, grid, residual, shortcut, split),
            subject=f"{rows:,} rows",
            shared_bytes=design.shared_bytes,
            operations=useful * self.operations_per_row,
        )
