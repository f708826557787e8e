"""Long analyses made from the golden outputs of the real networks, for benchmarks and tests.

    from replay import long_analysis
    analysis = long_analysis(Path("../shared/golden"), seconds=36_000, voices="same")

A golden recording's segmentation repeats. Each of its embeddings is a speaker's centroid plus a
deviation, and `voices` says what becomes of the two in each later copy:

    repeated    both stay, with a little noise: a recording played in a loop
    same        the centroids stay and the deviations are new: the same people say more
    new         both are new: other people, so the speakers grow with the length

Whatever is new has the deviations' covariance. White noise is no model of an embedding: it lies
mostly where real ones never vary, and there the PLDA magnifies it until all speakers sound alike.
"""

from pathlib import Path

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.speakers.analysis import Analysis

RECORDINGS = ("dialogue_4min", "seven_speakers_10min", "three_speakers_16min")
VOICES = ("repeated", "same", "new")
NOISE = 0.1  # of the deviations


def long_analysis(
    golden: Path,
    seconds: int,
    voices: str = "same",
    recording: str = "seven_speakers_10min",
    seed: int = 0,
) -> Analysis:
    """`golden` is the folder that holds community1_<recording>.npz."""
    if voices not in VOICES:
        raise ValueError(f"voices must be one of {VOICES}, not {voices!r}")
    with np.load(golden / f"community1_{recording}.npz") as arrays:
        segmentation, original = arrays["segmentation"], arrays["embeddings"]
        centroids, speaker_of = arrays["centroids"], arrays["hard_clusters"].clip(0)
    speaking = segmentation.any(axis=1)
    deviations = original - centroids[speaker_of]
    _, spread, axes = np.linalg.svd(deviations[speaking], full_matrices=False)
    lengths = np.linalg.norm(centroids, axis=1, keepdims=True)

    random = np.random.default_rng(seed)
    windows = max(1, seconds - WINDOW_S + 1)
    embeddings = np.empty((windows, *original.shape[1:]), np.float32)
    for start in range(0, windows, len(original)):
        copy = original
        if start and voices == "repeated":
            noise = (random.standard_normal(original.shape) * spread) @ axes
            copy = original + NOISE * noise / np.sqrt(speaking.sum())
        elif start:
            if voices == "new":
                centroids = (random.standard_normal(centroids.shape) * np.sqrt(spread)) @ axes
                centroids *= lengths / np.linalg.norm(centroids, axis=1, keepdims=True)
            # Mirroring principal axes keeps the deviations' covariance and their distances.
            mirror = (axes.T * random.choice([-1, 1], len(axes))) @ axes
            copy = centroids[speaker_of] + deviations @ mirror
        embeddings[start : start + len(original)] = np.where(speaking[..., None], copy, np.nan)[
            : windows - start
        ]
    repeated = segmentation[np.arange(windows) % len(segmentation)]
    return Analysis(repeated, embeddings, float(seconds), name=f"{recording}_{voices}")
