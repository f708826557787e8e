"""Giving each window's local speakers to speakers."""

import itertools

import numpy as np

from speakrs_py.clustering.products import inner, unit
from speakrs_py.geometry import LOCAL_SPEAKERS

_NOBODY = -10.0  # so far below any cosine that a local speaker goes without only if they must
_CHOICES = np.array(list(itertools.product(range(LOCAL_SPEAKERS), repeat=LOCAL_SPEAKERS)))


def match(
    directions: np.ndarray, heard: np.ndarray, centroids: np.ndarray, *, distinct: bool
) -> np.ndarray:
    """[windows, 3]: each local speaker's centroid, or -1, for the largest total cosine.

    heard: [windows, 3] bool. directions: [heard, size], their embeddings at length 1.
    """
    cosines = inner(directions, unit(centroids))
    speaker_of = np.full(heard.shape, -1)
    if not distinct:
        speaker_of[heard] = cosines.argmax(axis=1)
        return speaker_of
    # The best matching gives each local speaker one of their three best centroids.
    cosines = np.pad(cosines, ((0, 0), (0, LOCAL_SPEAKERS)), constant_values=_NOBODY)
    best = np.argsort(-cosines, axis=1, kind="stable")[:, :LOCAL_SPEAKERS]
    options = np.tile(-1 - np.arange(LOCAL_SPEAKERS)[:, None], (len(heard), 1, LOCAL_SPEAKERS))
    scores = np.zeros(options.shape)
    options[heard], scores[heard] = best, np.take_along_axis(cosines, best, axis=1)
    local = np.arange(LOCAL_SPEAKERS)
    chosen = options[:, local, _CHOICES]
    clash = (chosen == np.roll(chosen, 1, axis=2)).any(axis=2)
    winner = np.where(clash, -np.inf, scores[:, local, _CHOICES].sum(axis=2)).argmax(axis=1)
    speaker_of = chosen[np.arange(len(heard)), winner]
    return np.where(heard & (speaker_of < len(centroids)), speaker_of, -1)
