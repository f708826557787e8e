"""The one convolution kernel: packing its weights, and launching it in any design."""

from dataclasses import replace
from typing import Any

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.clips import ClipGrid, ClipImage
from speakrs_py.cuda.designs import DESIGNS, Design
from speakrs_py.cuda.launch import Argument, Holding, Launch
from speakrs_py.cuda.planes import ImageGrid, grid_arguments, padded, planes, stride, unit
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.quantization.integers import Int8Conv
from speakrs_py.models.tensors import Affine

Image = ImageGrid | ClipImage
_PARITIES = {"HALVING": ImageGrid.parities, "NARROWING": ClipImage.parities}


def stored_as(grid: Image, channels: int, split: bool) -> tuple[int, int]:
    """The rows and channels of an image's planes. `split` is by parity, for a stride of 2."""
    return (grid.halved().rows, grid.parities * channels) if split else (grid.rows, channels)


def taps(layer: Affine | Int8Conv) -> np.ndarray:
    """[out, in, mel, time] to [out, in, taps], with time running down."""
    return layer.weight.swapaxes(2, 3).reshape(*layer.weight.shape[:2], -1)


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
    """One layer. `weights` is [out, in, taps]; a shortcut is its last tap. See `conv.cuh`."""

    def __init__(
        self,
        toolkit: Toolkit,
        design: Design | str,
        weights: np.ndarray,
        *biases: np.ndarray,
        factors: np.ndarray | None = None,
    ) -> None:
        if isinstance(design, str):
            design = (DESIGNS["sm80"] | DESIGNS[toolkit.tier])[design]
        self.design, self.toolkit = design, toolkit
        self._factors = None if factors is None else toolkit.table(factors)
        self.dtype = toolkit.dtype
        self.outputs, self.inputs, _ = weights.shape
        self.operations_per_row = 2 * weights.size
        in_8_bits = toolkit.precision == "int8"
        packed = pack(weights, design, np.dtype(np.int8) if in_8_bits else self.dtype)
        self._channel_tiles, self._chunks = packed.shape[:2]
        self.weights = toolkit.table(packed, packed.dtype)
        padding = (0, -self.outputs % design.tile_channels)
        bias = np.concatenate([np.pad(bias, padding) for bias in biases])
        self.bias = toolkit.table(bias, np.int32 if in_8_bits else np.float32)
        source = "conv_wgmma" if design.wgmma else "conv"
        arithmetic = "half_sums" if toolkit.half_sums else toolkit.precision
        self.kernel = toolkit.kernel(f"{source}.{arithmetic}", design.name)
        self.kernel.allow_shared_bytes(design.shared_bytes)
        if not design.wgmma:
            # Two blocks that fill each other's waits gain more than one that loads ahead.
            resident = self.kernel.resident_blocks(design.threads, design.shared_bytes)
            crowded = resident < design.blocks_per_sm * toolkit.device.multiprocessors
            if crowded or self._chunks == 1:
                self.design = replace(design, stages=1)

    def arguments(
        self,
        source: Buffer,
        target: Buffer,
        grid: Image | ClipGrid | int,
        residual: Buffer | None = None,
        shortcut: Buffer | None = None,
        split: bool = False,
        gates: Holding | None = None,
    ) -> dict[str, Argument]:
        """`grid` is the output's, or its rows. `split` stores by parity, for a stride of 2."""
        rows = grid if isinstance(grid, int) else grid.rows
        inputs = self.inputs * _PARITIES.get(self.design.taps, 1)
        stored = (rows, self.outputs)
        if isinstance(grid, Image):
            stored = stored_as(grid, self.outputs, split)
        return {
            "input": planes(source, self.dtype, rows, inputs),
            "weights": self.weights,
            "bias": self.bias,
            "factors": gates or self._factors,
            "residual": residual and planes(residual, self.dtype, rows, self.outputs),
            "output": planes(
                target, np.float32 if self.design.float_output else self.dtype, *stored
            ),
            "shortcut": shortcut and planes(shortcut, self.dtype, rows, self.outputs),
            "input_stride": stride(rows),
            "output_stride": stride(stored[0]),
            "rows": rows,
            "chunks": self._chunks,
            "channel_tiles": self._channel_tiles,
            "parities": stored[1] // self.outputs,
            **(grid_arguments() if isinstance(grid, int) else grid.arguments),
        }

    def launch(
        self, source: Buffer, target: Buffer, grid: Image | ClipGrid | int, **more: Any
    ) -> Launch:
        """`more` is for `arguments`."""
        design = self.design
        rows, useful = (grid, grid) if isinstance(grid, int) else (grid.rows, grid.pixels)
        blocks = ceil_div(rows, design.tile_rows) * self._channel_tiles
        if design.wgmma:
            blocks = self.toolkit.persistent_blocks(blocks, design.blocks_per_sm)
            blocks = max(blocks // self._channel_tiles, 1) * self._channel_tiles
        return Launch(
            self.kernel,
            (blocks,),
            design.threads,
            self.arguments(source, target, grid, **more)
            | ({} if design.wgmma else {"stages": design.stages}),
            subject=f"{rows:,} rows",
            shared_bytes=design.shared_bytes,
            operations=useful * self.operations_per_row,
        )
