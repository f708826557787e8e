#!/usr/bin/env python3
"""Print how far the method for long recordings is from exact linkage.

MODELS is a model folder, for its PLDA. It reads the goldens in ../shared. Exact linkage of ten
hours needs up to 10 GB of memory.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from replay import RECORDINGS, VOICES, long_analysis, with_noise
from tables import print_table

from speakrs_py import Analysis, Diarization, Pipeline
from speakrs_py.scoring import score_turns
from speakrs_py.speakers.community import agglomeration, vbx

GOLDEN = Path(__file__).resolve().parents[2] / "shared" / "golden"
NUDGE = 0.01  # of an embedding's length


def exactly(pipeline: Pipeline, analysis: Analysis) -> Diarization:
    with (
        patch.multiple(agglomeration, MOST_IN_A_MATRIX=10**9, MOST_IN_ROUNDS=10**9),
        patch.multiple(vbx, MOST_IN_ROUNDS=10**9),
    ):
        return pipeline.assign(analysis)


def agreement(pipeline: Pipeline, seconds: int, seeds: list[int]) -> Iterator[tuple]:
    yield (
        "Golden",
        "LocalSpeakers",
        "Speakers, exact",
        "Speakers, blocks",
        "Blocks",
        "Exact, nudged",
    )
    for recording, voices in product(RECORDINGS, VOICES):
        runs = []
        for seed in seeds:
            analysis = long_analysis(GOLDEN, seconds, voices, recording, seed)
            nudged = with_noise(analysis.embeddings, NUDGE, np.random.default_rng([seed, 1]))
            exact, ours = exactly(pipeline, analysis), pipeline.assign(analysis)
            others = ours, exactly(pipeline, replace(analysis, embeddings=nudged))
            ders = [f"{score_turns(exact.turns, other.turns).der:.2%}" for other in others]
            runs.append([str(len(exact.speakers)), str(len(ours.speakers)), *ders])
        yield f"`{recording}`", voices, *map(", ".join, zip(*runs, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    with Pipeline.from_pretrained(args.models, device="cpu") as pipeline:
        rows = agreement(pipeline, round(args.hours * 3600), args.seeds)
        print_table("DER against exact linkage, for each seed", rows)


if __name__ == "__main__":
    main()
