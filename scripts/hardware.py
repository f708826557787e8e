"""What the cost model assumes of each card. These are frozen: only kernels move its figures."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

SCHEDULERS = 4
SHARED_BYTES_PER_CYCLE = 128  # of an SM's shared memory and L1
L2_BYTES_PER_CYCLE = 64  # between L2 and one SM
L2_LOAD_S, MEMORY_LOAD_S = 200e-9, 500e-9  # from a load to its answer
LAUNCH_S = 2e-6  # between two kernels of a graph
DRAIN_CYCLES = 100  # to empty the pipes at a barrier, and to fill them again
WARP_CYCLES_PER_INSTRUCTION = 3  # of a warp alone, which waits for its own results
RANDOMNESS = (
    0.5  # of teams' arrivals at a unit: at 0 they take perfect turns, at 1 they are Poisson
)
EXPOSED = 0.25  # of the shorter of a kernel's arithmetic and its traffic: both come in bursts

_PRODUCT = re.compile(r"(wg)?mma\S*\.m(\d+)n(\d+)k(\d+)\S*?\.(f32|f16|s32)\.")


@dataclass(frozen=True)
class Hardware:
    """Clocks and bandwidths are what a card sustains, and not what its datasheet allows."""

    simulated: str  # its kind in scripts/gpusim
    multiprocessors: int
    hertz: float
    memory_bytes_per_s: float
    l2_bytes_per_s: float
    kept_bytes: float  # half of L2: what one launch may count on finding from those before
    fp32_lanes: int
    tensor: dict[str, int]  # an SM's dense operations a cycle, by the type of the sums
    mma_share: float = 1  # of those that mma.sync reaches, where wgmma is the native form

    def product(self, instruction: str) -> tuple[int, float]:
        """A warp's operations in a tensor-core instruction, or else 0, and an SM's rate."""
        if not (match := _PRODUCT.search(instruction)):
            return 0, 2 * self.fp32_lanes
        group, m, n, k, sums = match.groups()
        operations = 2 * int(m) * int(n) * int(k)
        rate = self.tensor[sums]
        return (operations // 4, rate) if group else (operations, rate * self.mma_share)

    def peak(self, instructions: Iterable[str]) -> float:
        """Operations a second, with the fastest of these."""
        return max(self.product(i)[1] for i in instructions) * self.multiprocessors * self.hertz


def _tensor(fp16: int, fp32_sums: float = 1) -> dict[str, int]:
    return {"f32": int(fp16 * fp32_sums), "f16": fp16, "s32": 2 * fp16}


_H100 = Hardware("sm90", 132, 1.7e9, 2.8e12, 5.5e12, 25e6, 128, _tensor(4096), mma_share=0.62)
CARDS = {
    "H100": _H100,
    "H200": replace(_H100, memory_bytes_per_s=4.1e12),
    "A100": Hardware("a100", 108, 1.41e9, 1.75e12, 4e12, 20e6, 64, _tensor(2048)),
    "4090": Hardware("4090", 128, 2.52e9, 0.92e12, 5e12, 36e6, 128, _tensor(1024, fp32_sums=0.5)),
    "T4": Hardware("sm75", 40, 1.2e9, 0.26e12, 1.2e12, 2e6, 64, _tensor(1024)),
}
