#!/usr/bin/env python3
"""Print the tables of docs/reference/accuracy.md, for a folder of recordings with their RTTM.

With the ResNet34 it compares both methods. --senko names a Python that has senko 0.2.2, which needs
torch 2.8.0.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment
from tables import print_table

from speakrs_py import Pipeline
from speakrs_py.audio import open_audio
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.result import Turn
from speakrs_py.scoring import read_rttm, score_turns, total
from speakrs_py.speakers.method import METHODS, MODES

SENKO = """
import json, sys, time, senko
diarizer, runs = senko.Diarizer(device="cpu"), []
for path in sys.argv[2:]:
    began = time.perf_counter()
    turns = (diarizer.diarize(path) or {}).get("raw_segments", [])
    turns = [(float(t["start"]), float(t["end"]), t["speaker"]) for t in turns]
    runs.append((turns, time.perf_counter() - began))
with open(sys.argv[1], "w") as out:
    json.dump(runs, out)
"""
DIARIZE = "from speakrs_py.cli.diarize import app; app()"
RUNS = 3
TICK_S = 0.01

Turns = Mapping[Path, list[Turn]]


def references(folder: Path) -> Turns:
    """By recording."""
    recordings = (path for path in sorted(folder.iterdir()) if path.suffix != ".rttm")
    labelled = {path: path.with_suffix(".rttm") for path in recordings}
    return {path: read_rttm(rttm).popitem()[1] for path, rttm in labelled.items() if rttm.exists()}


def doubt_ratio(truth: Turns, found: Turns) -> float:
    """Confusion in the fifth of the speech with the lowest confidence, over that in the rest."""
    turns = sorted(row for path in truth for row in _confused(truth[path], found[path]))
    _, ticks, confused = np.transpose(turns)
    low = np.cumsum(ticks) <= ticks.sum() / 5
    return confused[low].sum() / ticks[low].sum() / (confused[~low].sum() / ticks[~low].sum())


def _confused(truth: list[Turn], found: list[Turn]) -> Iterator[tuple[float, int, int]]:
    """Each turn's confidence, its ticks, and those in which it stands in for someone else."""

    def ticks(turn: Turn) -> slice:
        return slice(round(turn.start / TICK_S), round(turn.end / TICK_S))

    def activity(turns: list[Turn]) -> tuple[list[str], np.ndarray]:
        names = sorted({turn.speaker for turn in turns})
        active = np.zeros((len(names), max(ticks(turn).stop for turn in truth + found)), int)
        for turn in turns:
            active[names.index(turn.speaker), ticks(turn)] = 1
        return names, active

    (_, real), (names, said) = activity(truth), activity(found)
    rows, columns = linear_sum_assignment(real @ said.T, maximize=True)
    right = np.zeros_like(said)
    right[columns] = real[rows] & said[columns]
    wrong = (real.sum(axis=0) > right.sum(axis=0)) & (right == 0)
    for turn in found:
        mistakes = wrong[names.index(turn.speaker), ticks(turn)]
        yield turn.confidence or 0, len(mistakes), mistakes.sum()


def as_wav(path: Path, folder: Path) -> Path:
    """The only form that senko reads."""
    with open_audio(path) as audio:
        samples = np.concatenate(list(audio.signals()[0]()))
    soundfile.write(wav := folder / f"{path.name}.wav", samples.clip(-1, 1), SAMPLE_RATE, "PCM_16")
    return wav


def run_senko(python: Path, wavs: list[Path]) -> list[tuple[list[Turn], float]]:
    """Each recording's turns and seconds, in one process that has warmed up."""
    out = wavs[0].with_name("senko.json")
    subprocess.run([python, "-c", SENKO, out, *wavs], check=True, stdout=sys.stderr)
    return [([Turn(*turn) for turn in turns], s) for turns, s in json.loads(out.read_text())]


def accuracy(truth: Turns, settings: list[dict], senko: Path | None, work: Path) -> Iterator[tuple]:
    def figures(found: Turns) -> list[str]:
        scores = [score_turns(truth[path], found[path]) for path in truth]
        pooled = total(scores)
        parts = map(pooled.share, (pooled.missed, pooled.false_alarm, pooled.confusion))
        counted = sum(score.speakers == score.speakers_found for score in scores)
        shares = (f"{100 * share:.1f}" for share in (pooled.der, *parts, pooled.jer))
        return [*shares, f"{counted} of {len(scores)}"]

    yield "Method", "DER", "Missed", "False alarm", "Confusion", "JER", "Right count", "Doubt"
    for options in settings:
        with Pipeline.from_pretrained(**options) as pipeline:
            found = {path: pipeline(path).turns for path in truth}
        yield title(options), *figures(found), f"{doubt_ratio(truth, found):.1f}x"
    if senko:
        runs = run_senko(senko, [as_wav(path, work) for path in truth])
        yield "senko", *figures({path: run[0] for path, run in zip(truth, runs, strict=True)}), ""


def speed(path: Path, settings: list[dict], senko: Path | None, work: Path) -> Iterator[tuple]:
    def row(name: str, times_s: list[float]) -> tuple[str, ...]:
        median_s = np.median(times_s)
        return name, f"{median_s:.1f} s", f"{soundfile.info(wav).duration / median_s:.0f}x"

    def whole_process_s(options: dict) -> float:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", DIARIZE, wav, *flags], check=True, capture_output=True
        )
        return time.perf_counter() - began

    wav = as_wav(path, work)
    yield "Method", "Time", "Speed"
    for options in settings:
        yield row(
            f"{title(options)}, whole process", [whole_process_s(options) for _ in range(RUNS)]
        )
    if senko:
        yield row("senko, warm", [seconds for _, seconds in run_senko(senko, [wav] * RUNS)])


def title(options: dict) -> str:
    return f"`{options['method']}`, {options['mode']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--speaker-model")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--senko", type=Path, metavar="PYTHON")
    parser.add_argument("--time", type=Path, metavar="RECORDING", help="time each on this as well")
    args = parser.parse_args()
    if not args.corpus.is_dir() or not (truth := references(args.corpus)):
        parser.error(f"{args.corpus} is not a folder of recordings, each beside its RTTM")
    common = {key: vars(args)[key] for key in ("models", "speaker_model", "device", "precision")}
    choices = product(["segments"] if args.speaker_model else METHODS, MODES)
    settings = [{**common, "method": method, "mode": mode} for method, mode in choices]
    with tempfile.TemporaryDirectory() as folder:
        print_table(args.corpus.name, accuracy(truth, settings, args.senko, Path(folder)))
        if args.time:
            print_table(args.time.name, speed(args.time, settings, args.senko, Path(folder)))


if __name__ == "__main__":
    main()
