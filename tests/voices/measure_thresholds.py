"""Prints the figures in docs/guide/voices.md. It needs ../shared, and takes a few minutes.

PYTHONPATH=tests python tests/voices/measure_thresholds.py SPEAKER_MODEL.onnx
"""

import sys
import tempfile
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from support.der import read_rttm
from support.voice_trials import (
    RATE,
    conversation,
    golden_trials,
    naming,
    shared_seconds,
    split_voices,
    unit,
)

from speakrs_py import Pipeline
from speakrs_py.voices import Voices

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CLIP_EDGES_S = (0, 3, 6, 10, 14, 24)
TUNING = [(2, 4, 1), (2, 6, 2), (3, 10, 3), (2.5, 10, 4), (2, 5, 5), (2, 7, 6)]
HELD_OUT = [(5, 10, 14), (5, 8, 15), (4, 6, 16)]  # minutes, speakers, seed


def report(model, same, other):
    print(f"{model}: {len(same)} trials of one voice, median {np.median(same):.2f}")
    print(f"  {len(other)} of two, median {np.median(other):.2f}, highest {np.max(other):.3f}")
    for threshold in (0.48, 0.52, 0.56, 0.68, 0.7, 0.75):
        right, wrong = np.mean(same >= threshold), np.sum(other >= threshold)
        print(f"  from {threshold:.2f}: {right:.1%} of the first and {wrong} of the second")


def trials(clips, conversations):
    """Each clip against each speaker found, unless that speaker is partly the clip's voice."""
    same, other = [], []
    for reference, result in conversations:
        seconds = shared_seconds(reference, result.turns)
        for (who, clip), (row, speaker) in product(clips, enumerate(result.speakers)):
            cosine = unit(clip.embeddings[0]) @ unit(result.embeddings[row])
            share = seconds[who, speaker] / result.talk_time[speaker]
            if share > 0.5 or share < 0.05:
                (same if share > 0.5 else other).append(cosine)
    return np.array(same), np.array(other)


def main(pipeline, work):
    report("ResNet34", *golden_trials(SHARED))
    kept_back = split_voices(SHARED, work / "rest")

    def clip(who, start_s, end_s):
        return pipeline(kept_back[who][start_s * RATE : end_s * RATE], 1, sample_rate=RATE)

    def diarized(plans):
        wav = work / "conversation.wav"
        return [(conversation(work / "rest", wav, *plan), pipeline(wav)) for plan in plans]

    real = [SHARED / "speech" / "ami_ES2004a.flac", ROOT / "examples" / "sample.wav"]
    meetings = [(read_rttm(path.with_suffix(".rttm")), pipeline(path)) for path in real]
    clips = [(who, clip(who, *span)) for who in kept_back for span in pairwise(CLIP_EDGES_S)]
    report(pipeline.models.names["embedding"], *trials(clips, diarized(TUNING) + meetings))
    for _, result in meetings:
        cosines = np.triu(unit(result.embeddings) @ unit(result.embeddings).T, 1)
        print(f"  highest between two speakers of {result.name}: {cosines.max():.3f}")

    held_out = diarized(HELD_OUT)
    tally = Counter()
    for half in (0, 1):
        voices = Voices(work / f"voices-{half}")
        for who in list(kept_back)[half::2]:
            voices.enroll(who, clip(who, 0, 5))
        tally += naming(voices, held_out)
    print("  each half in turn, enrolled from 5 s:", dict(tally))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Pipeline.from_pretrained(speaker_model=sys.argv[1]), Path(folder))
