"""Finding the speakers of a recording, each as a centroid."""

import math

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.agglomeration import agglomerate
from speakrs_py.speakers.community.linkage import Clusters, cut
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.community.vbx import vbx
from speakrs_py.speakers.products import nearest, sums_by_label, unit

THRESHOLD = 0.82  # the cosine at which the linkage is cut: pyannote's distance of 0.6

LONG_S = 3600  # up to here the speakers are pyannote's
PART_S = 1800
ONE_PERSON = 0.7  # a cosine between centroids. Two people reach 0.52, and one's mostly pass 0.8
# In every few parts, some odd utterance founds a speaker. A real one talks for any of these:
IN_ONE_PART_S, PER_PART_S, IN_ALL_S = 12, 3, 40


def find_speakers(
    voices: LocalSpeakers, plda: Plda, analysis: Analysis, threshold: float | None
) -> np.ndarray:
    """[speakers, size] centroids, at least one. `threshold` is a cosine."""
    training, step_s = voices.embeddings[voices.training], analysis.step_s
    if len(training) < 2:
        return voices.embeddings.sum(axis=0, keepdims=True) / max(len(voices.embeddings), 1)
    distance = _distance(THRESHOLD if threshold is None else threshold)

    def speakers_in(embeddings: np.ndarray) -> np.ndarray:
        return vbx(embeddings, agglomerate(unit(embeddings), distance), plda, step_s)

    # Parts are of half an hour, or longer where there is little speech.
    count = math.ceil(min(analysis.duration, len(training) * step_s) / PART_S)
    if analysis.duration <= LONG_S or count == 1:
        return speakers_in(training)
    parts = np.array_split(training, count)
    talk_s = np.array_split(voices.alone_s[voices.training] * step_s / WINDOW_S, count)
    found = list(map(speakers_in, parts))
    seconds = [
        np.bincount(nearest(embeddings, centroids), part_s, len(centroids))
        for embeddings, part_s, centroids in zip(parts, talk_s, found, strict=True)
    ]
    return _people(np.concatenate(found), np.concatenate(seconds), count)


def _people(centroids: np.ndarray, seconds: np.ndarray, parts: int) -> np.ndarray:
    """Joins the speakers of a long recording's parts.

    VBx takes every window as new evidence, so over hours it would split a voice into several.
    """
    centroids, seconds = centroids[seconds > 0], seconds[seconds > 0]
    person = cut(Clusters(unit(centroids), seconds), _distance(ONE_PERSON))
    total_s = np.bincount(person, seconds)
    real = total_s >= min(PER_PART_S * parts, IN_ALL_S, total_s.max())
    real[person[seconds >= IN_ONE_PART_S]] = True
    means = sums_by_label(centroids * seconds[:, None], person) / total_s[:, None]
    return means[real].astype(np.float32)


def _distance(cosine: float) -> float:
    """Between vectors of length 1. Rounded, so that 0.82 is 0.6 exactly."""
    return round(math.sqrt(2 - 2 * cosine), 12)
