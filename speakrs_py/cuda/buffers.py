"""Device memory that knows its length, its element type and its device."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.driver import Device, Resource, Stream
from speakrs_py.errors import DeviceMemoryError, ShapeError

_ALIGNMENT = 256


class Allocation(Resource):
    def __init__(self, device: Device, size: int) -> None:
        super().__init__(device, device.call("cuMemAlloc", size), "cuMemFree")
        self.device_bytes = size
        self.address = int(self.handle)


@dataclass(frozen=True)
class Buffer:
    """`length` values, `offset` bytes into an allocation."""

    allocation: Allocation
    offset: int
    dtype: np.dtype
    length: int

    @staticmethod
    def empty(device: Device, dtype: DTypeLike, length: int) -> "Buffer":
        dtype = np.dtype(dtype)
        return Buffer(Allocation(device, length * dtype.itemsize), 0, dtype, length)

    @staticmethod
    def of(device: Device, values: np.ndarray, dtype: DTypeLike = np.float32) -> "Buffer":
        buffer = Buffer.empty(device, dtype, values.size)
        buffer.write(values)
        return buffer

    @property
    def address(self) -> int:
        if self.allocation.released:
            raise ShapeError("the buffer has been freed")
        return self.allocation.address + self.offset

    @property
    def size(self) -> int:
        return self.length * self.dtype.itemsize

    def part(self, start: int, length: int) -> "Buffer":
        if not 0 <= start <= start + length <= self.length:
            raise ShapeError(
                f"the buffer holds {self.length:,} values, but {start:,} to {start + length:,} "
                "are asked for"
            )
        return replace(self, offset=self.offset + start * self.dtype.itemsize, length=length)

    def start_writing(self, values: np.ndarray, stream: Stream) -> None:
        """`values` must stay as they are until the stream has been waited for."""
        if (values.size, values.dtype) != (self.length, self.dtype):
            raise ShapeError(
                f"the buffer holds {self.length:,} {self.dtype} values, "
                f"but {values.size:,} {values.dtype} values are written"
            )
        stream.device.call(
            "cuMemcpyHtoDAsync", self.address, values.ctypes.data, self.size, stream.handle
        )

    def write(self, values: np.ndarray) -> None:
        stream, values = self.allocation.device.transfers, np.ascontiguousarray(values, self.dtype)
        self.start_writing(values, stream)
        stream.wait()

    def read(self) -> np.ndarray:
        stream, values = self.allocation.device.transfers, np.empty(self.length, self.dtype)
        stream.device.call(
            "cuMemcpyDtoHAsync", values.ctypes.data, self.address, self.size, stream.handle
        )
        stream.wait()
        return values

    def poison(self) -> None:
        """Fill with bytes that are NaN as any float, so that what is never written shows."""
        stream = self.allocation.device.transfers
        stream.device.call("cuMemsetD8Async", self.address, 0xFF, self.size, stream.handle)
        stream.wait()


class Pinned(Resource):
    """Host floats that the copy engine reads while the host goes on."""

    def __init__(self, device: Device, length: int) -> None:
        super().__init__(device, device.call("cuMemHostAlloc", 4 * length, 0), "cuMemFreeHost")
        self.values = np.ctypeslib.as_array((ctypes.c_float * length).from_address(self.handle))


class Arena:
    """Hands out buffers from one allocation, as a stack. Plans that never run at once share one."""

    def __init__(self, memory: Allocation) -> None:
        self.memory = memory
        self._used = 0

    def buffer(self, dtype: DTypeLike, length: int) -> Buffer:
        buffer = Buffer(self.memory, self._used, np.dtype(dtype), length)
        if self._used + buffer.size > self.memory.device_bytes:
            raise DeviceMemoryError(
                f"cuda:{self.memory.device.ordinal}: the work does not fit in the "
                f"{self.memory.device_bytes >> 20} MiB that could be had for it. "
                "Free some GPU memory, or raise --max-gpu-memory."
            )
        self._used += ceil_div(buffer.size, _ALIGNMENT) * _ALIGNMENT
        return buffer

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """What is handed out inside is handed out again afterwards."""
        before = self._used
        try:
            yield
        finally:
            self._used = before
