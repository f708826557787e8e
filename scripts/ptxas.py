"""What NVIDIA's assembler makes of our PTX, and how many blocks of it a multiprocessor holds."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from speakrs_py._base.integers import ceil_div

_KIB = 1024
_KERNEL = re.compile(
    r"Function properties for (\w+)\n"
    r"\s*(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads\n"
    r".*Used (\d+) registers(?:.*?(\d+) bytes smem)?"
)


@dataclass(frozen=True)
class Usage:
    """What one kernel takes."""

    registers: int  # per thread
    static_shared_bytes: int
    stack_bytes: int = 0
    spill_bytes: int = 0


@dataclass(frozen=True)
class Assembly:
    kernels: dict[str, Usage]
    remarks: list[str]  # warnings, and notices of lost performance such as serialized wgmma
    cubin: bytes


@dataclass(frozen=True)
class Multiprocessor:
    """From the CUDA C++ Programming Guide's table of compute capabilities."""

    threads: int
    blocks: int
    shared_bytes: int
    reserved_shared_bytes: int = _KIB  # for each block

    def resident_blocks(self, usage: Usage, threads: int, dynamic_shared_bytes: int = 0) -> int:
        warps = ceil_div(threads, 32)
        # Four schedulers have 16,384 registers each, which warps take 256 at a time.
        warps_by_registers = 4 * (64 // ceil_div(usage.registers, 8))
        shared = usage.static_shared_bytes + dynamic_shared_bytes + self.reserved_shared_bytes
        by_shared = self.shared_bytes // 128 // max(ceil_div(shared, 128), 1)
        return min(self.blocks, min(self.threads // 32, warps_by_registers) // warps, by_shared)


MULTIPROCESSORS = {
    "sm_75": Multiprocessor(1024, 16, 64 * _KIB, reserved_shared_bytes=0),
    "sm_80": Multiprocessor(2048, 32, 164 * _KIB),
    "sm_86": Multiprocessor(1536, 16, 100 * _KIB),
    "sm_89": Multiprocessor(1536, 24, 100 * _KIB),
    "sm_90": Multiprocessor(2048, 32, 228 * _KIB),
    "sm_90a": Multiprocessor(2048, 32, 228 * _KIB),
}


@cache
def assemble(ptx: Path, architecture: str, ptxas: Path | None = None) -> Assembly:
    """With the `kernels` extra's ptxas, unless another is given."""
    program = ptxas or files("nvidia.cuda_nvcc") / "bin" / "ptxas"
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "cubin"
        command = [str(program), "--verbose", f"-arch={architecture}", str(ptx), "-o", str(cubin)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{ptx} does not assemble for {architecture}:\n{done.stderr}")
        kernels = {
            name: Usage(int(registers), int(shared or 0), int(stack), int(stores) + int(loads))
            for name, stack, stores, loads, registers, shared in _KERNEL.findall(done.stderr)
        }
        remarks = re.findall(r"^.*(?:warning|\(C\d+\)|Performance Loss).*", done.stderr, re.M)
        return Assembly(kernels, remarks, cubin.read_bytes())
