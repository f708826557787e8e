"""The benchmark's tables. Each function yields a header, then rows. Its docstring is the title."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product

from replay import RECORDINGS, VOICES

from benchmarking.bench import DIARIZE, Bench, Process, job, run
from benchmarking.cells import HOUR_S, length_cell, pace_cells, peak_cell, time_cell
from benchmarking.documents import documents
from benchmarking.serving import server_soak, server_throughput

LENGTHS_S = (30, 600, HOUR_S, 10 * HOUR_S)
MODES = ("exact", "fast")
NO_GOLDENS = ("not measured: needs --golden",)
SPEAKRS = """import speakrs, sys
prepared = speakrs.prepare(sys.argv[1], model_dir=sys.argv[2])
speakrs.Pipeline.from_prepared(prepared).diarize_file(sys.argv[3])"""


def peer(bench: Bench) -> Iterator[tuple]:
    """Beside the speakrs wheel, whole process (ours is the median of three runs)."""
    yield "Program", "Audio", "Time", "Speed", "Against speakrs", "Peak memory"
    length_s = 60 if bench.device == "cpu" else HOUR_S
    seconds, device = bench.seconds(length_s), bench.device.partition(":")[0]

    def row(name: str, process: Process) -> tuple:
        ratio = f"{theirs.wall_s / process.wall_s:.1f}x" if theirs else ""
        return (
            name,
            length_cell(seconds),
            *pace_cells(seconds, process.wall_s),
            ratio,
            peak_cell(process),
        )

    theirs = None
    try:
        theirs = run(sys.executable, "-c", SPEAKRS, device, bench.models, bench.audio(length_s))
        yield row("speakrs", theirs)
    except subprocess.CalledProcessError:
        yield "speakrs", "failed" if find_spec("speakrs") else "not installed"
    for mode in MODES:
        runs = sorted(run(DIARIZE, *bench.arguments(length_s, mode)) for _ in range(3))
        yield row(f"`diarize --mode {mode}`", runs[1])


def interfaces(bench: Bench) -> Iterator[tuple]:
    """The command (whole process) and the Python call (on a pipeline that has run before)."""
    yield "Audio", "Networks", "Command", "Speed", "Peak", "Python call", "Speed", "Peak"
    for length_s, mode, label in _cases(bench):
        seconds, replay = bench.seconds(length_s), bench.replay(length_s)
        arguments = bench.arguments(length_s, mode)
        if replay:  # the median of three, as these are short
            command = sorted(job("command", arguments, replay) for _ in range(3))[1]
        else:
            command = run(DIARIZE, *arguments)
        call = job("call", bench.settings(mode), bench.audio(length_s), replay)
        by_command = *pace_cells(seconds, command.wall_s), peak_cell(command)
        yield (
            length_cell(seconds),
            label,
            *by_command,
            *pace_cells(seconds, call.report),
            peak_cell(call),
        )
    yield "`--help`", "", time_cell(run(DIARIZE, "--help").wall_s)


def stages(bench: Bench) -> Iterator[tuple]:
    """Each stage alone, one after the other."""
    names = "Decoding", "Segmentation", "Embeddings", "Clustering", "RTTM"
    yield "Audio", "Networks", *names
    for length_s, mode, label in _cases(bench):
        arguments = bench.settings(mode), bench.audio(length_s), bench.replay(length_s)
        times = job("stages", *arguments).report
        cells = (time_cell(times[name]) if name in times else "" for name in names)
        yield length_cell(bench.seconds(length_s)), label, *cells


def decoding(bench: Bench) -> Iterator[tuple]:
    """Decoding and resampling alone, with the CPU time of all threads (best of three)."""
    yield "File", "Audio", "Time", "Speed", "CPU time"
    seconds = bench.seconds(600)
    for name, (taken_s, cpu_s) in job("decoding", bench.audio(600), bench.folder).report.items():
        yield name, length_cell(seconds), *pace_cells(seconds, taken_s), time_cell(cpu_s)


def clustering(bench: Bench) -> Iterator[tuple]:
    """`assign` on replayed golden outputs (best of three), beside SciPy's `linkage` alone."""
    short, long = bench.seconds(HOUR_S), bench.seconds(10 * HOUR_S)
    header = f"`linkage`, {length_cell(short)}", f"`assign`, {length_cell(short)}", "Faster by"
    yield "Golden", "Voices", *header, f"`assign`, {length_cell(long)}", "Growth", "Speakers"
    if not bench.golden.is_dir():
        yield NO_GOLDENS
        return
    for recording, voices in product(RECORDINGS, VOICES):
        arguments = bench.models, bench.golden, short, long, voices, recording, bench.seed
        scipy_s, (short_s, few), (long_s, many) = job("clustering", *arguments).report
        cells = (
            time_cell(scipy_s),
            time_cell(short_s),
            f"{scipy_s / short_s:.1f}x",
            time_cell(long_s),
        )
        yield f"`{recording}`", voices, *cells, f"{long_s / short_s:.1f}x", f"{few}, {many}"


def formats(bench: Bench) -> Iterator[tuple]:
    """Each format and `label` on replayed results (best of three), with 150 words a minute."""
    lengths = bench.seconds(HOUR_S), bench.seconds(10 * HOUR_S)
    yield "Output", *map(length_cell, lengths), "Growth"
    if not bench.golden.is_dir():
        yield NO_GOLDENS
        return
    short, long = (
        job("formats", bench.models, bench.golden, s, bench.seed).report for s in lengths
    )
    for name in short:
        yield (
            name,
            time_cell(short[name]),
            time_cell(long[name]),
            f"{long[name] / short[name]:.1f}x",
        )


def short_files(bench: Bench) -> Iterator[tuple]:
    """Short files through `map` against one long file, in exact mode."""
    yield "Input", "Windows", "Per window", "Against the long file"
    length_s = 600 if bench.device == "cpu" else HOUR_S
    windows = bench.seconds(length_s) - 9
    if bench.device == "cpu":
        windows = min(windows, 128)
    arguments = bench.settings("exact"), bench.audio(length_s), windows, bench.folder
    times = job("short_files", *arguments).report
    for name, seconds in times.items():
        yield (
            name,
            windows,
            time_cell(seconds / windows),
            f"{seconds / times['One long file']:.2f}x",
        )


SECTIONS = {
    f.__name__: f
    for f in (
        peer,
        interfaces,
        stages,
        decoding,
        clustering,
        formats,
        documents,
        short_files,
        server_throughput,
        server_soak,
    )
}


def _cases(bench: Bench) -> Iterator[tuple[int, str, str]]:
    """Each length and mode, with its label."""
    for length_s in LENGTHS_S:
        if not bench.replays(length_s):
            yield from ((length_s, mode, mode) for mode in MODES)
        elif bench.golden.is_dir():
            yield length_s, "exact", "replayed"
