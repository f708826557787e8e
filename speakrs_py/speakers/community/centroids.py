"""Finding the speakers of a recording, each as a centroid."""

import numpy as np

from speakrs_py.speakers.community.agglomeration import agglomerate
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.community.vbx import vbx
from speakrs_py.speakers.products import nearest, sums_by_label, unit

THRESHOLD = 0.6
THRESHOLD_WITHOUT_PLDA = 0.7045654963945799
LARGE_CLUSTER = 12  # embeddings, at a step of 1 s


def initial_labels(embeddings: np.ndarray, plda: Plda | None) -> np.ndarray:
    """[embeddings]: more clusters than there are speakers."""
    if len(embeddings) < 2:
        return np.arange(len(embeddings))
    return agglomerate(unit(embeddings), THRESHOLD if plda else THRESHOLD_WITHOUT_PLDA)


def find_speakers(
    voices: LocalSpeakers, plda: Plda | None, step_s: int
) -> tuple[np.ndarray, np.ndarray]:
    """[speakers, size] centroids, at least one, and the initial labels of the training set."""
    training = voices.embeddings[voices.training]
    labels = initial_labels(training, plda)
    if len(training) < 2:
        total = voices.embeddings.sum(axis=0, keepdims=True)
        return total / max(len(voices.embeddings), 1), labels
    if plda is None:
        return _large_clusters(training, labels, step_s), labels
    return vbx(training, labels, plda, step_s), labels


def _large_clusters(embeddings: np.ndarray, labels: np.ndarray, step_s: int) -> np.ndarray:
    """Their centroids, once each has taken in the small clusters nearest to it."""
    large = np.bincount(labels) >= min(LARGE_CLUSTER / step_s, max(1, round(len(labels) / 10)))
    if not large.any():
        return embeddings.mean(axis=0, keepdims=True)
    centres = sums_by_label(unit(embeddings), labels)
    labels = np.where(large, np.cumsum(large) - 1, nearest(centres, centres[large]))[labels]
    return sums_by_label(embeddings, labels) / np.bincount(labels).astype(np.float32)[:, None]
