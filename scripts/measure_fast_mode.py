#!/usr/bin/env python3
"""Print the tables of docs/modes.md: what fast mode changes, one change at a time.

MODELS is a folder from make_test_models.py. It reads the goldens and the speech in ../shared.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from replay import RECORDINGS
from tables import print_table

from speakrs_py import Analysis, Pipeline
from speakrs_py.geometry import WINDOW_S
from speakrs_py.result import Turn
from speakrs_py.scoring import read_rttm, score_turns

SCRIPTS = Path(__file__).resolve().parent
SHARED = SCRIPTS.parents[1] / "shared"
REAL = (SCRIPTS.parent / "examples" / "sample.wav", SHARED / "speech" / "ami_ES2004a.flac")
CONVERSATIONS = ((2, 2), (3, 4), (4, 6))  # minutes, speakers


def der(reference: list[Turn], hypothesis: list[Turn]) -> str:
    return f"{score_turns(reference, hypothesis).der:.1%}"


def skipped_windows(pipeline: Pipeline) -> Iterator[tuple]:
    yield "Recording", "Speakers, exact", "Speakers, fast", "Disagreement", "Of that, confusion"
    for name in ("sample", *RECORDINGS):
        golden = np.load(SHARED / "golden" / f"community1_{name}.npz")
        segmentation, embeddings = golden["segmentation"], golden["embeddings"]
        duration = len(segmentation) - 1 + WINDOW_S
        exact = pipeline.assign(Analysis(segmentation, embeddings, duration))
        fast = pipeline.assign(Analysis(segmentation[::2], embeddings[::2], duration, step_s=2))
        score = score_turns(exact.turns, fast.turns)
        shares = f"{score.der:.1%}", f"{score.share(score.confusion):.1%}"
        yield name, len(exact.speakers), len(fast.speakers), *shares


def longer_step(exact: Pipeline, fast: Pipeline, recordings: list[Path]) -> Iterator[tuple]:
    yield "Recording", "Speakers: true, exact, fast", "DER, exact", "DER, fast"
    for path in recordings:
        (truth,) = read_rttm(path.with_suffix(".rttm")).values()
        results = [truth, exact(path).turns, fast(path).turns]
        counts = ", ".join(str(len({turn.speaker for turn in turns})) for turns in results)
        yield path.stem, counts, der(truth, results[1]), der(truth, results[2])


def shared_trunk(exact: Pipeline, fast: Pipeline, recordings: list[Path]) -> Iterator[tuple]:
    yield "Recording", "Even windows", "Odd windows", "5th percentile", "Any two embeddings"
    for path in recordings:
        ours, theirs = fast.analyze(path).embeddings, exact.analyze(path).embeddings
        heard = np.isfinite(theirs).all(axis=2)
        ours, theirs = (
            e / np.linalg.norm(e, axis=1)[:, None] for e in (ours[heard], theirs[heard])
        )
        cosines, odd = (ours * theirs).sum(axis=1), np.nonzero(heard)[0] % 2 == 1
        figures = [np.median(cosines[~odd]), np.median(cosines[odd]), np.percentile(cosines, 5)]
        yield path.stem, *(f"{figure:.3f}" for figure in [*figures, np.median(ours @ theirs.T)])


def conversation(folder: Path, minutes: int, speakers: int) -> Path:
    path = folder / f"{speakers}_voices_{minutes}min.wav"
    options = [f"--minutes={minutes}", f"--speakers={speakers}", f"--seed={speakers}"]
    subprocess.run([sys.executable, SCRIPTS / "make_conversation.py", path, *options], check=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    models = parser.parse_args().models

    def both_modes(speaker_model: Path | None) -> list[Pipeline]:
        return [
            Pipeline.from_pretrained(models / "standin", speaker_model, "cpu", mode)
            for mode in ("exact", "fast")
        ]

    standin, campplus = both_modes(None), both_modes(models / "campplus.onnx")
    with tempfile.TemporaryDirectory() as folder:
        recordings = [*REAL, *(conversation(Path(folder), *size) for size in CONVERSATIONS)]
        print_table("Every second window, on the real ResNet34", skipped_windows(standin[0]))
        print_table("Every second window, with CAM++", longer_step(*campplus, recordings))
        print_table("The shared trunk, on the stand-in", shared_trunk(*standin, recordings[:3]))


if __name__ == "__main__":
    main()
