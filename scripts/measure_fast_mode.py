#!/usr/bin/env python3
"""Print the tables of docs/reference/accuracy.md: what fast mode changes, one change at a time.

MODELS is a folder from make_test_models.py. It reads the goldens and the speech in ../shared.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from replay import RECORDINGS
from tables import print_table

from speakrs_py import Analysis, Pipeline
from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.models import Models
from speakrs_py.models.backend import without_mean
from speakrs_py.models.filterbank import FBANK_FRAMES
from speakrs_py.models.other import OnnxModel
from speakrs_py.models.reference import Reference
from speakrs_py.models.resnet import TRUNK_STRIDE
from speakrs_py.scoring import read_rttm, score_turns
from speakrs_py.speakers.community.method import speaker_masks

SCRIPTS = Path(__file__).resolve().parent
SHARED = SCRIPTS.parents[1] / "shared"
REAL = (SCRIPTS.parent / "examples" / "sample.wav", SHARED / "speech" / "ami_ES2004a.flac")
CONVERSATIONS = ((2, 2), (3, 4), (4, 6))  # minutes, speakers


def skipped_windows(pipeline: Pipeline) -> Iterator[tuple]:
    yield (
        "Recording",
        "Speakers, all windows",
        "Speakers, every second",
        "Disagreement",
        "Of that, confusion",
    )
    for name in ("sample", *RECORDINGS):
        golden = np.load(SHARED / "golden" / f"community1_{name}.npz")
        segmentation, embeddings = golden["segmentation"], golden["embeddings"]
        duration = len(segmentation) - 1 + WINDOW_S
        exact = pipeline.assign(Analysis(segmentation, embeddings, duration))
        fast = pipeline.assign(Analysis(segmentation[::2], embeddings[::2], duration, step_s=2))
        score = score_turns(exact.turns, fast.turns)
        shares = f"{score.der:.1%}", f"{score.share(score.confusion):.1%}"
        yield name, len(exact.speakers), len(fast.speakers), *shares


def on_campplus(exact: Pipeline, fast: Pipeline, recordings: list[Path]) -> Iterator[tuple]:
    yield "Recording", "Exact", "Sliding mean, odd windows early", "Every second window"
    for path in recordings:
        (truth,) = read_rttm(path.with_suffix(".rttm")).values()
        analysis = exact.analyze(path)
        slid = with_span_features(exact.models, analysis, path)
        results = exact.assign(analysis), exact.assign(slid), fast(path)
        cells = (f"{score_turns(truth, r.turns).der:.1%} ({len(r.speakers)})" for r in results)
        yield f"{path.stem} ({len({turn.speaker for turn in truth})})", *cells


def with_span_features(models: Models, analysis: Analysis, path: Path) -> Analysis:
    """A custom model's embeddings of what a shared trunk is given, with one span for the file."""
    model, (samples, _) = OnnxModel(models.speaker.path), soundfile.read(path, dtype="float32")
    (fbank,) = Reference(models).run("fbank", samples[None])
    features = without_mean(fbank, len(fbank) + FBANK_FRAMES)
    bits = np.packbits(analysis.segmentation, axis=2, bitorder="little")[..., 0]
    masks, embeddings = speaker_masks(bits, FBANK_FRAMES), analysis.embeddings.copy()
    for window, speaker in np.argwhere(np.isfinite(embeddings).all(axis=2)):
        first = 100 * window // TRUNK_STRIDE * TRUNK_STRIDE
        embeddings[window, speaker] = model(
            features[first + np.flatnonzero(masks[window, speaker])]
        )
    return replace(analysis, embeddings=embeddings)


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
        print_table("DER (speakers) with CAM++", on_campplus(*campplus, recordings))
        print_table("The shared trunk, on the stand-in", shared_trunk(*standin, recordings[:3]))


if __name__ == "__main__":
    main()
