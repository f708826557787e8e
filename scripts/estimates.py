"""A launch's time on a card, from what its first block does on the simulator.

A *team* is the warps that move in step: a block, or on Hopper those that free a stage together.
A team alone takes turns at its main loop, its other instructions and its waits. An SM's teams fill
each other's gaps, until its busiest unit is saturated.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import hardware
import numpy as np
from hardware import SCHEDULERS, SHARED_BYTES_PER_CYCLE, Hardware
from ptxas import MULTIPROCESSORS, Usage, assemble
from roofline import bytes_moved, instructions

from speakrs_py._base.integers import ceil_div
from speakrs_py._base.storage import shipped
from speakrs_py.cuda.kernels import Kernel
from speakrs_py.cuda.launch import Launch

# The assembler folds these away, or the tensor cores' time covers them.
_FREE = re.compile(r"(mov|cvta|ld\.param|ldmatrix|wgmma|mma|mbarrier\.try_wait)\.")
_SPECIAL = re.compile(r"(ex2|lg2|rcp|r?sqrt|tanh|div)\.|cvt\.r\w+\.(sat\.)?([su]\d+\.f|f32\.[su])")
_FLOAT = re.compile(r"(fma|add|sub|mul)\S*\.f(32|16)")
_DRAINS = re.compile(r"bar(rier)?\.sync|wgmma\.wait_group\S* 0")
_BYTES = {"global": 32, "bulk": 1}  # in what the simulator counts
_REGISTER = re.compile(r"%[a-z]+\d+")


class Line(NamedTuple):
    """What a warp's running a line of PTX takes, in cycles of an SM's units."""

    tensor: float = 0
    shared: float = 0
    issue: float = 0
    integer: float = 0
    floating: float = 0
    special: float = 0
    drains: float = 0


def _line(text: str, card: Hardware) -> Line:
    operations, rate = card.product(text)
    if product := re.search(r"wgmma\S*m64n(\d+)\S* \{[^}]*\}, (\{?)", text):
        # Operands that are in shared memory are read for each product, 32 bytes a row.
        rows = int(product[1]) + 64 * (not product[2])
        return Line(operations / rate, rows * 32 / 4 / SHARED_BYTES_PER_CYCLE)
    text = re.sub(r"^@\S+ |^\{ *(\.reg[^;]*; *)*", "", text)
    if _FREE.match(text):
        return Line(operations / rate, drains=bool(_DRAINS.match(text)))
    if _SPECIAL.match(text):
        pipe = {"special": 32 / 16}
    else:
        pipe = {"floating": 32 / card.fp32_lanes} if _FLOAT.match(text) else {"integer": 32 / 64}
    return Line(issue=1 / SCHEDULERS, drains=bool(_DRAINS.match(text)), **pipe)


@cache
def _exposed_loads(kernel: Kernel) -> list[tuple[int, int]]:
    """The lines of a load from device memory and of a wait for it, with no product between.

    The assembler starts later loads together with one that is waited for, up to a loop's head, a
    barrier, or a store that may alias them.
    """
    lines = instructions(kernel)
    branches = {text.split()[-1].rstrip(";"): n for n, text in lines.items() if "bra" in text}
    found, pending, hoisting, stored = [], {}, False, False
    for number, text in lines.items():
        registers = _REGISTER.findall(text)
        waits = ["copy"] if re.match(r"cp\.async\.wait_(all|group 0)", text) else registers
        loads = [pending[name] for name in waits if name in pending]
        if re.search(r"ld\.global|cp\.async\.c[ag]", text):
            if not hoisting or (stored and ".nc" not in text):
                names = ["copy"] if "cp.async" in text else _REGISTER.findall(text.split("[")[0])
                pending |= dict.fromkeys(names, number)
        elif loads and text.startswith("mov"):
            pending[registers[0]] = loads[0]
        elif loads or "mma" in text:
            found += [(load, number) for load in loads[:1]]
            pending, hoisting, stored = {}, "mma" not in text, False
        stored |= text.startswith("st.global")
        hoisting &= not text.startswith("bar") and branches.get(text.rstrip(":"), 0) < number
    return found


@dataclass(frozen=True)
class Block:
    """Cycles of an SM for one block."""

    tensor: float
    shared: float
    scalar: float
    alone: float  # from its start to its end, for one of its teams with the SM to itself
    loads: int  # that the team waits for, on top of that
    teams: int
    l2_bytes: float

    @staticmethod
    def counted(kernel: Kernel, profile: dict, card: Hardware) -> "Block":
        text, table = instructions(kernel), np.array(profile["runs"])
        numbers, runs = table[:, 0].tolist(), table[:, 1:]
        place, busiest = {number: i for i, number in enumerate(numbers)}, runs.max(1)
        each = np.array([_line(text.get(number, "mov."), card) for number in numbers])
        lines = Line(*(each * runs.sum(1, keepdims=True)).T)
        multiplies = lines.tensor > 0
        warps = team_warps = runs[multiplies].any(0).sum() or runs.shape[1]
        l2_bytes = bulk_bytes = 0
        for access in profile["lines"]:
            space, amount = access["space"], access["actual"]
            if space == "mbarrier" and amount >= 4 * access["requests"]:
                team_warps = min(team_warps, amount // access["requests"])
            bulk_bytes += amount * (space == "bulk")
            cached = "ld.global" in text[access["line"]]  # L1 has the rest of a sector
            l2_bytes += access["ideal" if cached else "actual"] * _BYTES.get(space, 0)
            passes = {"shared": 1, "global": 32 / SHARED_BYTES_PER_CYCLE}.get(space, 0)
            lines.shared[place[access["line"]]] += amount * passes

        def scalar(which: np.ndarray | slice) -> float:
            pipes = (lines.issue, lines.integer, lines.floating, lines.special)
            return max(pipe[which].sum() for pipe in pipes)

        # In the main loop one warp's products run beside another's instructions.
        teams = int(warps // team_warps)
        looped = busiest > 0.75 * busiest[multiplies].min() if multiplies.any() else multiplies
        copied = bulk_bytes / SHARED_BYTES_PER_CYCLE
        products = max(lines.tensor.sum(), lines.shared[looped].sum() + copied)
        shorter, longer = sorted((products, scalar(looped)))
        loop = (longer + shorter / ceil_div(team_warps, SCHEDULERS)) / teams
        issued, drains = (getattr(Line(*each.T), unit) > 0 for unit in ("issue", "drains"))
        rest = max(
            max(scalar(~looped), lines.shared[~looped].sum()) / teams,
            runs[~looped & issued].sum(0).max() * hardware.WARP_CYCLES_PER_INSTRUCTION,
        )
        exposed = [runs[[place[load], place[use]]].min(0) for load, use in _exposed_loads(kernel)]
        waits = runs[drains].sum(0).max() * hardware.DRAIN_CYCLES
        units = (lines.tensor.sum(), lines.shared.sum() + copied, scalar(slice(None)))
        return Block(*units, loop + rest + waits, max(np.max(sum(exposed)), 1), teams, l2_bytes)

    @property
    def busy(self) -> float:
        return max(self.tensor, self.shared, self.scalar)

    def together(self, blocks: int, load_cycles: float) -> float:
        """Cycles for blocks that share an SM. Their teams queue for its busiest unit."""
        if not blocks:
            return 0
        alone, service = self.alone + self.loads * load_cycles, self.busy / self.teams
        away, idle = max(alone - service, 0) / service, 1.0
        for teams in range(1, blocks * self.teams + 1):  # Erlang's formula
            idle = away * idle / (teams + away * idle)
        in_turn, at_random = max(alone, blocks * self.busy), blocks * self.busy / (1 - idle)
        return in_turn + hardware.RANDOMNESS * (at_random - in_turn)


@dataclass(frozen=True)
class Estimate:
    launch: Launch
    card: Hardware
    block: Block
    memory_bytes: float  # that L2 does not have

    @property
    def _architecture(self) -> str:
        major, minor = self.launch.kernel.device.capability
        return f"sm_{major}{minor}" + "a" * self.launch.kernel.module.label.startswith("sm90a")

    @property
    def usage(self) -> Usage:
        kernel = self.launch.kernel
        module = assemble(shipped("ptx") / kernel.module.label, self._architecture)
        return module.kernels[kernel.name]

    @property
    def resident(self) -> int:
        limits, launch = MULTIPROCESSORS[self._architecture], self.launch
        return limits.resident_blocks(self.usage, launch.threads, launch.shared_bytes)

    @property
    def blocks(self) -> int:
        return math.prod(self.launch.grid)

    def unit_s(self, unit: str) -> float:
        """If all SMs shared its work evenly."""
        card = self.card
        return getattr(self.block, unit) * self.blocks / card.multiprocessors / card.hertz

    @property
    def memory_s(self) -> float:
        return self.memory_bytes / self.card.memory_bytes_per_s

    @property
    def l2_s(self) -> float:
        return self.block.l2_bytes * self.blocks / self.card.l2_bytes_per_s

    def seconds(self, taken: int = 0) -> float:
        """In whole waves, on the SMs that another stream has not `taken`."""
        card, block, resident = self.card, self.block, self.resident
        if taken and any("atom." in text for text in instructions(self.launch.kernel).values()):
            # Tiles come from a counter, so the blocks that start late find none left.
            return self.seconds() * card.multiprocessors / (card.multiprocessors - taken)
        missed = min(self.memory_bytes / max(block.l2_bytes * self.blocks, 1), 1)
        load_s = (1 - missed) * hardware.L2_LOAD_S + missed * hardware.MEMORY_LOAD_S
        mine = ceil_div(self.blocks, card.multiprocessors - taken)
        waves, last = divmod(mine, resident)
        whole, partial = (block.together(n, load_s * card.hertz) for n in (resident, last))
        cycles = max(waves * whole + partial, mine * block.l2_bytes / hardware.L2_BYTES_PER_CYCLE)
        exposed_s = hardware.EXPOSED * min(mine * block.busy / card.hertz, self.memory_s)
        return (
            max(max(cycles / card.hertz, self.memory_s) + exposed_s, self.l2_s) + hardware.LAUNCH_S
        )


def _missed_bytes(launches: Sequence[Launch], kept_bytes: float) -> Iterator[float]:
    """A buffer is in L2 if all that was touched since it was last touched fits there."""
    for now, launch in enumerate(launches):
        missing = {buffer.address: buffer.size for buffer in launch.buffers.values()}
        touched, found = dict(missing), 0
        for earlier in reversed(launches[:now]):
            theirs = {buffer.address: buffer.size for buffer in earlier.buffers.values()}
            touched |= {at: max(size, touched.get(at, 0)) for at, size in theirs.items()}
            if sum(touched.values()) > kept_bytes:
                break
            found += sum(min(missing.pop(at), theirs[at]) for at in theirs.keys() & missing.keys())
        yield bytes_moved(launch) - found


def estimate(launches: Sequence[Launch], profiles: list[dict], card: Hardware) -> list[Estimate]:
    """For a plan's launches in order, with the simulator's profile of each."""
    counted = zip(launches, profiles, _missed_bytes(launches, card.kept_bytes), strict=True)
    return [
        Estimate(launch, card, Block.counted(launch.kernel, profile, card), missed)
        for launch, profile, missed in counted
    ]


def hidden_s(estimates: Sequence[Estimate]) -> float:
    """What the other backend's kernels get done on the SMs that the LSTM's recurrence leaves."""
    recurrences = [e for e in estimates if e.launch.kernel.name.startswith("lstm")]
    others = [e for e in estimates if not e.launch.kernel.name.startswith("lstm")]
    alone_s, total_s = sum(e.seconds() for e in others), 0.0
    for recurrence in recurrences:
        if recurrence.blocks < recurrence.card.multiprocessors:
            pace = alone_s / sum(e.seconds(taken=recurrence.blocks) for e in others)
            total_s += recurrence.seconds() * pace
    # The two backends' recurrences may meet, as often as a backend is in one.
    return total_s * alone_s / (alone_s + sum(e.seconds() for e in recurrences))
