"""What a candidate is built with."""

from dataclasses import dataclass

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.kernels import Kernel, shipped_kernel
from speakrs_py.cuda.launch import Holding

DTYPES: dict[str, np.dtype] = {
    "fp16": np.dtype(np.float16),
    "fp32": np.dtype(np.float32),
    "int8": np.dtype(np.uint8),
}


def end_precision(precision: str) -> str:
    """Of a boundary's output: 8 bits stay inside one."""
    return "fp16" if precision == "int8" else precision


@dataclass(frozen=True)
class Toolkit:
    """A device, with the tier and the precision to use on it.

    least_tiles: of a persistent block. Above 1, a small check takes it round its loop.
    half_sums: whether a convolution sums each chunk in FP16.
    """

    device: Device
    tier: str
    precision: str
    least_tiles: int = 1
    half_sums: bool = False

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.precision]

    def persistent_blocks(self, tiles: int, per_multiprocessor: int) -> int:
        resident = per_multiprocessor * self.device.multiprocessors
        return min(max(1, tiles // self.least_tiles), resident)

    def kernel(self, module: str, name: str) -> Kernel:
        return shipped_kernel(self.device, self.tier, module, name)

    def typed_kernel(self, source: str, name: str) -> Kernel:
        """From a source file that is built in each precision."""
        return self.kernel(f"{source}.{self.precision}", name)

    def table(self, values: np.ndarray, dtype: np.dtype | type = np.float32) -> Holding:
        """Constants, uploaded once, as a launch's argument."""
        return Holding(Buffer.of(self.device, values, dtype), dtype, values.size)
