"""The commands that start from saved results."""

import shutil
import sys
from collections.abc import Iterator

from benchmarking.bench import DIARIZE, Bench, Process, run
from benchmarking.cells import HOUR_S, length_cell, peak_cell, time_cell

TOOLS = DIARIZE.with_name("speakrs-py")
RECORDINGS = 1000


def documents(bench: Bench) -> Iterator[tuple]:
    """`render`, `clips` and `link` on generated results with words, whole process."""
    yield "Command", "Input", "Time", "Peak", "Ten times that", "Time", "Peak", "Growth"
    usual, large = (dict(_runs(bench, times)) for times in (1, 10))
    for name in usual:
        runs = usual[name], large[name]
        cells = (cell for size, p in runs for cell in (size, time_cell(p.wall_s), peak_cell(p)))
        yield name, *cells, f"{runs[1][1].wall_s / runs[0][1].wall_s:.1f}x"


def _runs(bench: Bench, times: int) -> Iterator[tuple[str, tuple[str, Process]]]:
    folder = bench.folder / "documents"
    seconds, recordings = bench.seconds(HOUR_S) * times, max(RECORDINGS // bench.shrink, 1) * times
    run(sys.executable, "-m", "benchmarking.saved_results", folder, seconds, recordings, bench.seed)
    result, length = folder / "long.json", length_cell(seconds)
    commands = {
        "`render` to SRT": (length, "render", result, "-o", folder / "long.srt"),
        "`render` to a page": (length, "render", result, "-o", folder / "long.html"),
        "`clips`": (length, "clips", result, folder / "long.wav", "-o", folder / "clips"),
        "`link`": (f"{recordings:,} results", "link", folder / "results", "-o", folder / "linked"),
    }
    for name, (size, *arguments) in commands.items():
        yield name, (size, run(TOOLS, *arguments))
    shutil.rmtree(folder)
