"""Activations as planes of 16-byte units, the layout in `kernels_src/planes.cuh`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Arena, Buffer
from speakrs_py.cuda.launch import Argument, Holding
from speakrs_py.cuda.sizes import SLACK_ROWS
from speakrs_py.errors import ShapeError
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.resnet import TRUNK_STRIDE

UNIT_BYTES = 16


def padded(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def unit(dtype: DTypeLike) -> int:
    """Channels in a unit."""
    return UNIT_BYTES // np.dtype(dtype).itemsize


def stride(rows: int) -> int:
    """Units in a plane. Planes start on 128-byte lines."""
    return padded(rows, 8)


def planes_length(dtype: DTypeLike, rows: int, channels: int) -> int:
    """Channels are padded to whole steps of a convolution."""
    return stride(rows) * padded(channels, 16) + 2 * SLACK_ROWS * unit(dtype)


def new_planes(arena: Arena, dtype: DTypeLike, rows: int, channels: int) -> Buffer:
    return arena.buffer(dtype, planes_length(dtype, rows, channels))


def some_planes(buffer: Buffer, rows: int, channels: int, first: int = 0) -> Buffer:
    """`channels` from channel `first`, of planes that have room for them."""
    return buffer.part(stride(rows) * first, planes_length(buffer.dtype, rows, channels))


def planes(buffer: Buffer, dtype: DTypeLike, rows: int, channels: int) -> Holding:
    """A launch's argument."""
    return Holding(buffer, dtype, planes_length(dtype, rows, channels), SLACK_ROWS * UNIT_BYTES)


def _body(values: np.ndarray, rows: int) -> np.ndarray:
    """A [rows, planes, unit] view."""
    width = unit(values.dtype)
    body = values[SLACK_ROWS * width : -SLACK_ROWS * width]
    return body.reshape(-1, stride(rows), width).swapaxes(0, 1)[:rows]


def read_rows(buffer: Buffer, rows: int) -> np.ndarray:
    """[rows, padded channels] float32"""
    return _body(buffer.read(), rows).reshape(rows, -1).astype(np.float32, copy=False)


def write_rows(buffer: Buffer, rows: int, which: np.ndarray, values: np.ndarray) -> None:
    """Put `values` [*which.shape, channels] in rows `which`, and zeros everywhere else."""
    whole = np.zeros(buffer.length, buffer.dtype)
    body = _body(whole, rows)
    wide = np.zeros((which.size, body[0].size), buffer.dtype)
    wide[:, : values.shape[-1]] = values.reshape(which.size, -1)
    body[which.ravel()] = wide.reshape(which.size, *body.shape[1:])
    buffer.write(whole)


def grid_arguments(
    marks: Holding | None = None,
    pitch: int = 1,
    image_lines: int = 0,
    lead_lines: int = 0,
    real_lines: int = 0,
) -> dict[str, Argument]:
    """The kernels' `ImageGrid`. With no `image_lines` all lines are of one image."""
    inverses = (ceil_div(2**32, size) if size > 1 else 0 for size in (pitch, image_lines))
    sizes = (pitch, image_lines, lead_lines, real_lines, *inverses)
    return {"marks": marks, "grid": np.array(sizes, np.uint32)}


@dataclass(frozen=True)
class ImageGrid:
    """Where the pixels of `count` images of `frames` lie, after `halvings` stride-2 convolutions.

    An image's lines halve exactly each time, so a line's parity is that of its time.
    """

    count: int
    frames: int
    halvings: int = 0

    parities = 4

    @property
    def pitch(self) -> int:
        return (MELS >> self.halvings) + 1

    @property
    def lead_lines(self) -> int:
        return TRUNK_STRIDE >> self.halvings

    @property
    def real_lines(self) -> int:
        return ceil_div(self.frames, 1 << self.halvings)

    @property
    def image_lines(self) -> int:
        return (ceil_div(self.frames, TRUNK_STRIDE) + 1) * self.lead_lines

    @property
    def rows(self) -> int:
        """With the zeros that follow the last image."""
        return (self.count * self.image_lines + self.lead_lines) * self.pitch + 1

    @property
    def pixels(self) -> int:
        return self.count * self.real_lines * (self.pitch - 1)

    def halved(self) -> "ImageGrid":
        return ImageGrid(self.count, self.frames, self.halvings + 1)

    def first_rows(self, images: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The row of mel 0."""
        return (images * self.image_lines + self.lead_lines + times) * self.pitch + 1

    def real_rows(self) -> np.ndarray:
        """[count, time, mel]"""
        lines = self.first_rows(np.arange(self.count)[:, None], np.arange(self.real_lines))
        return lines[..., None] + np.arange(self.pitch - 1)

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        """As the kernels take it. They divide by multiplying, which is exact up to a size."""
        # Lines past the end, within the last tile, are divided too.
        lines = (self.rows + SLACK_ROWS) // self.pitch
        if lines * max(self.image_lines, self.pitch**2) >= 2**32:
            raise ShapeError(
                f"resnet: {self.count} images of {self.frames:,} frames are too many for one launch"
            )
        return grid_arguments(None, self.pitch, self.image_lines, self.lead_lines, self.real_lines)
