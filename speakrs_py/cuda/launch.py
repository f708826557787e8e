"""One kernel launch, with every argument checked before anything is enqueued."""

import struct
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.driver import Stream, api
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.errors import ShapeError


class Holding(NamedTuple):
    """A buffer, and what the kernel needs it to be. The kernel's pointer skips `skip` bytes."""

    buffer: Buffer
    dtype: DTypeLike
    length: int
    skip: int = 0


# None is a null pointer, numbers are 32 bits wide, and an array is a struct passed by value.
Argument = Holding | None | int | float | np.ndarray


class Launch:
    """`arguments` are in the kernel's order, with a struct's fields one by one.

    `subject` says what sets the lengths, such as "batch 7". `operations` counts the useful
    floating-point operations, for the cost model.
    """

    def __init__(
        self,
        kernel: Kernel,
        grid: tuple[int, ...],
        threads: int,
        arguments: Mapping[str, Argument],
        *,
        subject: str = "the launch",
        shared_bytes: int = 0,
        cooperative: bool = False,
        operations: int = 0,
    ) -> None:
        self.kernel, self.grid, self.threads = kernel, (*grid, 1, 1)[:3], threads
        self.shared_bytes, self.cooperative, self.operations = shared_bytes, cooperative, operations
        self._subject = subject
        self.buffers = {k: v.buffer for k, v in arguments.items() if isinstance(v, Holding)}
        self.check_allocated()
        self._parameters = self._grouped(deque(self._pack(k, v) for k, v in arguments.items()))
        self._pointers = np.array([p.ctypes.data for p in self._parameters], np.uint64)

    def check_allocated(self) -> None:
        for name, buffer in self.buffers.items():
            if buffer.allocation.released:
                raise self._error(f"{name} has been freed, but {self._subject} needs it allocated")

    def enqueue(self, stream: Stream) -> None:
        shape = (*self.grid, self.threads, 1, 1, self.shared_bytes)
        common = (self.kernel.handle, *shape, stream.handle, self._pointers.ctypes.data)
        if self.cooperative:
            stream.device.call("cuLaunchCooperativeKernel", *common)
        else:
            stream.device.call("cuLaunchKernel", *common, 0)

    def node(self) -> Any:
        """As a graph takes it."""
        node = api().CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = self.kernel.handle, self._pointers.ctypes.data
        node.gridDimX, node.gridDimY, node.gridDimZ = self.grid
        node.blockDimX, node.blockDimY, node.blockDimZ = self.threads, 1, 1
        node.sharedMemBytes = self.shared_bytes
        return node

    def _pack(self, name: str, value: Argument) -> bytes:
        if value is None:
            return bytes(8)
        if isinstance(value, Holding):
            self._check(name, value)
            return struct.pack("Q", value.buffer.address + value.skip)
        if isinstance(value, np.ndarray):
            return value.tobytes()
        if isinstance(value, float):
            return struct.pack("f", value)
        if not -(2**31) <= value < 2**31:
            raise self._error(f"{name} is {value:,}, but must fit in 32 bits")
        return struct.pack("i", value)

    def _check(self, name: str, need: Holding) -> None:
        buffer, device = need.buffer, self.kernel.device
        if (where := buffer.allocation.device.ordinal) != device.ordinal:
            raise self._error(
                f"{name} is on cuda:{where}, but the kernel is on cuda:{device.ordinal}"
            )
        if buffer.dtype != need.dtype:
            wanted = np.dtype(need.dtype)
            raise self._error(f"{name} holds {buffer.dtype}, but the kernel takes {wanted}")
        if buffer.length != need.length:
            raise self._error(
                f"{name} holds {buffer.length:,} values, but {self._subject} needs {need.length:,}"
            )

    def _grouped(self, fields: deque[bytes]) -> list[np.ndarray]:
        """The fields as the parameters that the PTX declares. No struct of ours has padding."""
        given, sizes = [len(field) for field in fields], self.kernel.parameter_sizes
        parameters = []
        for size in sizes:
            parameter = b""
            while fields and len(parameter) < size:
                parameter += fields.popleft()
            parameters.append(np.frombuffer(parameter, np.uint8).copy())
        if fields or tuple(map(len, parameters)) != sizes:
            raise self._error(f"the arguments have {given} bytes, but the PTX takes {list(sizes)}")
        return parameters

    def _error(self, problem: str) -> ShapeError:
        return ShapeError(f"{self.kernel.name}: {problem}")
