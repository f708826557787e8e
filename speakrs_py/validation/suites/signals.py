"""The audio of each case.

What selection and tuning use has no frame near a tie, so no sound kernel is lost to rounding.
"""

import wave

import numpy as np

from speakrs_py._base.storage import shipped
from speakrs_py.audio.windows import (
    SAMPLE_RATE,
    WINDOW_S,
    WINDOW_SAMPLES,
    Batch,
    Stretch,
    stretches,
)

QUALIFYING_WINDOWS = 2
_VARIED_WINDOWS = 128


def signal(name: str, windows: int = 0) -> Batch:
    """`windows` is the batch of `full` and `ragged`."""
    match name:
        case "speech" | "stretch":  # both voices, alone and together; the last window is padded
            parts = [_sample(18, QUALIFYING_WINDOWS + WINDOW_S - 1.3)]
        case "silence":  # as recorded: the last bits of 16 are noise
            steps = np.random.default_rng(0).integers(-3, 4, WINDOW_SAMPLES)
            parts = [(steps / 32768).astype(np.float32)]
        case "zeros":
            parts = [np.zeros(WINDOW_SAMPLES, np.float32)]
        case "loud" | "clipped":  # 1% and 39% of the samples are at full scale
            parts = [np.clip((10 if name == "loud" else 100) * _sample(10, WINDOW_S), -1, 1)]
        case "ragged":  # the last window is of a short clip with an offset
            parts = [_sample(10, WINDOW_S + windows - 2), _sample(10, 4.5) + np.float32(0.05)]
        case "span":
            return Batch((Stretch(_sample(6, 23.3), step_s=2),))
        case "varied":  # the loop is no whole number of seconds, so no two windows are alike
            parts = [_looped(_sample(0, 29.37), _VARIED_WINDOWS)]
        case "full":  # three windows in turn, so that the size of the batch is all that is new
            parts = [_looped(_sample(22, 3), windows)]
    return Batch(tuple(stretch for part in parts for stretch in stretches([part])))


def windows_of(batch: Batch) -> np.ndarray:
    """[windows, 160000]"""
    samples = batch.samples()
    return np.stack([samples[s * SAMPLE_RATE :][:WINDOW_SAMPLES] for s in batch.window_starts_s])


def _looped(samples: np.ndarray, windows: int) -> np.ndarray:
    return np.resize(samples, (WINDOW_S + windows - 1) * SAMPLE_RATE)


def _sample(start_s: int, seconds: float) -> np.ndarray:
    with wave.open(str(shipped("examples/sample.wav"))) as file:
        file.setpos(start_s * SAMPLE_RATE)
        pcm = np.frombuffer(file.readframes(round(seconds * SAMPLE_RATE)), np.int16)
    return pcm / np.float32(32768)
