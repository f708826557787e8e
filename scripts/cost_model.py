#!/usr/bin/env python3
"""Estimate what each kernel costs on a card, from the plans that a backend launches.

Nothing is timed. This starts itself on the simulator, which counts what a block of each launch
does; it needs the `kernels` extra for ptxas. docs/inside/gpu-check.md says how to read the tables.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import call

from estimates import Estimate, estimate, hidden_s
from hardware import CARDS
from roofline import Work, bytes_moved, drive, first_stages
from tables import print_table

from speakrs_py.cuda.candidates import CANDIDATES
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.programs import Stages
from speakrs_py.models import Models
from speakrs_py.speakers.method import MODES


def profiles(work: Work, profile: Path) -> list[dict]:
    profile.write_text("")
    work.run()
    return [json.loads(line) for line in profile.read_text().splitlines()]


def occupancy(estimates: list[Estimate]) -> tuple:
    """Of a kernel's largest launch: registers, shared KiB, blocks per SM and waves."""
    largest = max(estimates, key=lambda each: each.blocks)
    return (
        largest.usage.registers,
        f"{(largest.usage.static_shared_bytes + largest.launch.shared_bytes) / 1024:.1f}",
        largest.resident,
        f"{largest.blocks / (largest.resident * largest.card.multiprocessors):.2f}",
    )


def costs(estimates: list[Estimate], windows: int) -> tuple:
    def millions(figure: Callable[[Estimate], float]) -> float:
        return sum(map(figure, estimates)) / windows / 1e6

    times = [lambda e, unit=unit: e.unit_s(unit) for unit in ("tensor", "shared", "scalar")]
    times += [lambda e: e.l2_s, lambda e: e.memory_s, Estimate.seconds]
    return (
        len(estimates),
        f"{millions(lambda e: e.launch.operations):,.0f}",
        f"{millions(lambda e: bytes_moved(e.launch)):.2f}",
        *(f"{millions(seconds) * 1e12:.2f}" for seconds in times),
    )


def print_costs(stages: Stages, models: Models, card: str, mode: str, profile: Path) -> None:
    groups = defaultdict(list)

    def count(work: Work) -> None:
        launched = [(b, launch) for b, launches in work.launches.items() for launch in launches]
        found = estimate([launch for _, launch in launched], profiles(work, profile), CARDS[card])
        for (boundary, launch), one in zip(launched, found, strict=True):
            groups[boundary, launch.kernel.name].append(one)

    batch = drive(stages, models, mode, count)
    every = [one for group in groups.values() for one in group]
    header = ("Boundary", "Kernel", "Launches", "MFLOP", "MB", "Tensor us", "Shared us")
    header += ("Scalar us", "L2 us", "Memory us", "Estimate us")
    header += ("Registers", "Shared KiB", "Blocks per SM", "Waves")
    rows = [
        (*key, *costs(group, batch.windows), *occupancy(group)) for key, group in groups.items()
    ]
    total = ("total", "", *costs(every, batch.windows), *[""] * 4)
    title = f"{card}, {mode} mode: estimates per window, in a batch of {batch.windows}"
    print_table(title, [header, *rows, total])
    window_s = (sum(one.seconds() for one in every) - hidden_s(every)) / batch.windows
    print(f"Estimated with two backends: {window_s * 1e6:.1f} us a window.\n")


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
        launched = [(b, launch) for b, launches in work.launches.items() for launch in launches]
        for (boundary, launch), counts in zip(launched, profiles(work, profile), strict=True):
            kernel = launch.kernel
            lines[boundary, kernel.name, kernel.module.label] += counts["lines"]

    drive(stages, models, "exact", count, windows=1)
    header = ("Boundary", "Kernel", "PTX", "Shared passes", "Passes to ideal", "Worst line")
    yield (*header, "Global sectors", "Sectors to ideal", "Worst line")
    for key, counts in lines.items():
        yield (*key, *access_cells(counts, "shared"), *access_cells(counts, "global"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, metavar="DIR", help="default: from the hub")
    parser.add_argument("--speaker-model", metavar="FILE", help="CAM++; default: the ResNet34")
    parser.add_argument("--card", choices=CARDS, action="append", help="default: all")
    parser.add_argument("--mode", choices=MODES, action="append", help="default: both")
    parser.add_argument("--precision", choices=("fp16", "int8"), default="fp16")
    parser.add_argument(
        "--accesses",
        action="store_true",
        help="run one window, and print its bank conflicts and uncoalesced sectors instead",
    )
    parser.add_argument("--profile", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()

    cards = args.card or [card for card in CARDS if card != "H200"]
    if not args.profile:
        with tempfile.TemporaryDirectory() as folder:
            profile = f"--profile={folder}/profile"
            gpusim = [sys.executable, Path(__file__).with_name("gpusim"), profile]
            gpusim += ["--gpu", ",".join(CARDS[card].simulated for card in cards)]
            gpusim += [] if args.accesses else ["--first-block"]
            sys.exit(call([*gpusim, sys.executable, *sys.argv, profile]))
    models = Models.load(args.models, args.speaker_model)
    for ordinal, card in enumerate(cards):
        with Device(ordinal) as device:
            usable = [c for c in CANDIDATES if c.suits(device)]
            usable.sort(key=lambda c: (c.precision != args.precision, c.precision == "int8"))
            stages = first_stages(device, models, usable)
            if args.accesses:
                title = f"{card}: the simulator's counts for one window"
                print_table(title, access_rows(stages, models, args.profile))
            else:
                for mode in args.mode or MODES:
                    print_costs(stages, models, card, mode, args.profile)


if __name__ == "__main__":
    main()
