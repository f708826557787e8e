"""The speech that ships with the package. The two files share no reader."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from speakrs_py._base.storage import shipped
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.models.filterbank import Filterbank, fbank

if TYPE_CHECKING:  # a warm start on a GPU needs no ONNX Runtime
    from speakrs_py.models.runtime import Sessions

CALIBRATION, CHECK = shipped("speech/calibration.ogg"), shipped("speech/check.ogg")
CLIP_SAMPLES = 3 * SAMPLE_RATE


def samples(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="float32")[0]


def clip_features(sessions: "Sessions", filterbank: Filterbank, path: Path) -> list[np.ndarray]:
    """[1, frames, 80] for each clip, less its own mean."""
    clips = samples(path).reshape(-1, CLIP_SAMPLES)
    energies = sessions.run(filterbank, fbank, clips)
    return np.split(energies - energies.mean(axis=1, keepdims=True), len(clips))
