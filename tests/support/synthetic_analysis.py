"""What the networks would make of a made-up conversation, and a PLDA that suits its voices."""

import numpy as np

from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES
from speakrs_py.result import Turn
from speakrs_py.speakers.analysis import Analysis


def plda_arrays():
    random = np.random.default_rng(0)
    return {
        "lda": np.linalg.qr(random.standard_normal((256, 128))).Q,
        "tr": 2.5 * np.linalg.qr(random.standard_normal((128, 128))).Q,
        "psi": np.geomspace(12, 2, 128),
        **{
            name: 0.01 * random.standard_normal(size)
            for name, size in (("mean1", 256), ("mean2", 128), ("mu", 128))
        },
    }


def conversation(seconds, speakers, seed=0):
    """Turns of 3 to 9 s, by speakers in rotation, with pauses and overlaps."""
    random, turns, start = np.random.default_rng(seed), [], 0.5
    while start < seconds - 1:
        end = min(start + random.uniform(3, 9), seconds)
        turns.append(Turn(start, end, len(turns) % speakers))
        start = end + random.uniform(-0.8, 1)
    return turns


def analysis_of(turns, seconds, *, noise=0.35, jitter=0, step_s=1, size=256, seed=0):
    """Speakers are numbers. Each window misplaces each turn's edges by up to `jitter` frames."""
    random = np.random.default_rng(seed)
    voices = random.standard_normal((max(turn[2] for turn in turns) + 1, size))
    windows = 1 + max(0, int(np.ceil((seconds - 10) / step_s)))
    segmentation = np.zeros((windows, FRAMES, 3), np.uint8)
    embeddings = np.full((windows, 3, size), np.nan, np.float32)
    locals_of = [{} for _ in range(windows)]
    for start, end, speaker in turns:
        manner = random.standard_normal(size)
        for window in range(max(0, int(start - 9) // step_s), min(windows, int(end) // step_s + 1)):
            edges = (np.array([start, end]) - window * step_s) / FRAME_STEP_S
            first, after = (edges + random.uniform(-jitter, jitter, 2)).clip(0, FRAMES).astype(int)
            local = locals_of[window].setdefault(speaker, len(locals_of[window]))
            if local < 3:
                segmentation[window, first:after, local] = 1
                deviation = manner + 0.4 * random.standard_normal(size)
                embeddings[window, local] = voices[speaker] + noise * deviation
    return Analysis(segmentation, embeddings, seconds, step_s)
