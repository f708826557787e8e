#!/usr/bin/env python3
"""Estimate what each kernel costs on an H100 and an A100, from the plans that a backend launches.

Nothing is timed. Planning needs a device, so this starts itself on the simulator; it needs the
`kernels` extra for ptxas. docs/inside/gpu-check.md says how to read the tables.
"""

import argparse
import json
import math
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from subprocess import call

from ptxas import MULTIPROCESSORS, assemble
from roofline import CEILINGS, Work, batch_of, by_kernel, bytes_moved, drive, first_stages
from tables import print_table

from speakrs_py._base.storage import shipped
from speakrs_py.cuda.boundaries import BOUNDARIES
from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.launch import Launch
from speakrs_py.cuda.programs import Stages
from speakrs_py.cuda.tiers import tiers_for
from speakrs_py.models import Models
from speakrs_py.speakers.method import MODES

# Compute capability and multiprocessors.
CARDS = {"H100": ((9, 0), 132), "A100": ((8, 0), 108)}


def occupancy(launches: list[Launch], card: str) -> tuple:
    """Of a kernel's largest launch: registers, shared KiB, blocks per SM, occupancy and waves."""
    launch = max(launches, key=lambda each: math.prod(each.grid))
    (major, minor), multiprocessors = CARDS[card]
    module = launch.kernel.module.label
    architecture = "sm_90a" if module.startswith("sm90a") else f"sm_{major}{minor}"
    usage = assemble(shipped("ptx") / module, architecture).kernels[launch.kernel.name]
    multiprocessor = MULTIPROCESSORS[architecture]
    blocks = multiprocessor.resident_blocks(usage, launch.threads, launch.shared_bytes)
    return (
        usage.registers,
        f"{(usage.static_shared_bytes + launch.shared_bytes) / 1024:.1f}",
        blocks,
        f"{blocks * launch.threads / multiprocessor.threads:.0%}",
        f"{math.prod(launch.grid) / (blocks * multiprocessors):.2f}",
    )


def costs(launches: list[Launch], card: str, windows: int) -> tuple:
    ceilings = CEILINGS[card]
    times = (ceilings.arithmetic_s, ceilings.memory_s, ceilings.floor_s)
    return (
        len(launches),
        f"{sum(launch.operations for launch in launches) / windows / 1e6:,.0f}",
        f"{sum(map(bytes_moved, launches)) / windows / 1e6:.2f}",
        *(f"{sum(map(seconds, launches)) / windows * 1e6:.2f}" for seconds in times),
    )


def print_costs(stages: Stages, models: Models, card: str, mode: str) -> None:
    batch, work = batch_of(), []
    drive(stages, models, mode, batch, work.append)
    launches = {b: [one for w in work for one in w.launches.get(b, [])] for b in BOUNDARIES}
    every = [launch for boundary in launches.values() for launch in boundary]
    header = ("Boundary", "Kernel", "Launches", "MFLOP", "MB", "Arithmetic us", "Memory us")
    header += ("Roofline us", "Registers", "Shared KiB", "Blocks per SM", "Occupancy", "Waves")
    rows = [
        (boundary, kernel, *costs(group, card, batch.windows), *occupancy(group, card))
        for boundary in BOUNDARIES
        for kernel, group in by_kernel(launches[boundary]).items()
    ]
    total = ("total", "", *costs(every, card, batch.windows), *[""] * 5)
    title = f"{card}, {mode} mode: estimates per window, in a batch of {batch.windows}"
    print_table(title, [header, *rows, total])
    share = sum(map(CEILINGS[card].floor_s, every)) / batch.windows
    print(f"Estimated roofline: {3600 * share:.3f} s for an hour, {1 / share:,.0f}x real time.\n")


def access_cells(lines: list[dict], space: str) -> tuple:
    """The count, its ratio to the ideal, and the PTX line that adds the most to it."""
    mine = [line for line in lines if line["space"] == space]
    actual, ideal = (sum(line[count] for line in mine) for count in ("actual", "ideal"))
    excess: Counter[int] = Counter()
    for line in mine:
        excess[line["line"]] += line["actual"] - line["ideal"]
    worst = excess.most_common(1)[0][0] if actual > ideal else ""
    return f"{actual:,}", f"{actual / ideal:.2f}" if ideal else "", worst


def access_rows(stages: Stages, models: Models, profile: Path) -> Iterator[tuple]:
    lines = defaultdict(list)

    def count(work: Work) -> None:
        profile.write_text("")
        work.run()
        launched = [(b, launch) for b, launches in work.launches.items() for launch in launches]
        counted = profile.read_text().splitlines()
        for (boundary, launch), counts in zip(launched, counted, strict=True):
            kernel = launch.kernel
            lines[boundary, kernel.name, kernel.module.label] += json.loads(counts)["lines"]

    drive(stages, models, "exact", batch_of(1), count)
    header = ("Boundary", "Kernel", "PTX", "Shared passes", "Passes to ideal", "Worst line")
    yield (*header, "Global sectors", "Sectors to ideal", "Worst line")
    for key, counts in lines.items():
        yield (*key, *access_cells(counts, "shared"), *access_cells(counts, "global"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, metavar="DIR", help="default: from the hub")
    parser.add_argument("--card", choices=CARDS, action="append", help="default: both")
    parser.add_argument(
        "--accesses",
        action="store_true",
        help="run one window, and print its bank conflicts and uncoalesced sectors instead",
    )
    parser.add_argument("--profile", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()

    if not args.profile:
        with tempfile.TemporaryDirectory() as folder:
            profile = f"--profile={folder}/profile"
            gpusim = [sys.executable, Path(__file__).with_name("gpusim"), "--gpu=sm90", profile]
            sys.exit(call([*gpusim, sys.executable, *sys.argv, profile]))
    models = Models.load(args.models)
    for card in args.card or CARDS:
        with Device() as device:
            usable = [c for c in CANDIDATES if c.tier in tiers_for(CARDS[card][0])]
            stages = first_stages(device, models, usable)
            if args.accesses:
                title = f"{card}: the simulator's counts for one window"
                print_table(title, access_rows(stages, models, args.profile))
            else:
                for mode in MODES:
                    print_costs(stages, models, card, mode)


if __name__ == "__main__":
    main()
