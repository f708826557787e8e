"""The ResNet's input: filterbank frames with the mean subtracted, as `lane.Spans` defines it."""

import numpy as np

from speakrs_py.geometry import FBANK_FRAMES, MELS
from speakrs_py.lane import Spans


def span_features(fbank: np.ndarray, spans: Spans) -> np.ndarray:
    """[spans, frames, 80] float32, from a batch's filterbank."""
    features = np.empty((len(spans.first_frames), spans.frames, MELS), np.float32)
    for out, first, valid in zip(features, spans.first_frames, spans.valid_frames, strict=True):
        out[:] = without_mean(fbank[first : first + valid], spans.frames)
    return features


def without_mean(valid: np.ndarray, frames: int) -> np.ndarray:
    """[frames, 80] float32, from one span's valid frames."""
    features = np.zeros((frames, MELS), np.float32)
    if count := len(valid):
        width = min(count, FBANK_FRAMES)
        sums = np.zeros((count + 1, MELS))
        np.cumsum(valid, axis=0, dtype=np.float64, out=sums[1:])
        means = (sums[width:] - sums[:-width]) / width
        starts = np.clip(np.arange(count) - FBANK_FRAMES // 2, 0, count - width)
        features[:count] = valid - means[starts]
    return features
