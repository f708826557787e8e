"""Giving each window's local speakers to speakers."""

import itertools

import numpy as np

from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.products import inner, nearest, squared_lengths, tiles, unit
from speakrs_py.speakers.turns import UNASSIGNED

_NOBODY = -10.0  # so far below any cosine that a local speaker goes without only if they must
STRANGER = 0.3  # a cosine: the rival of a speaker who has no nearer one
DOUBT = 0.1  # the lead in cosine that gives odds of e to 1
_CHOICES = np.array(list(itertools.product(range(LOCAL_SPEAKERS), repeat=LOCAL_SPEAKERS)))


def match(voices: LocalSpeakers, centroids: np.ndarray) -> np.ndarray:
    """[windows, 3]: distinct centroids for a window's local speakers, by total cosine."""
    speaker_of = np.full(voices.heard.shape, UNASSIGNED)
    speaker_of[voices.heard] = nearest(voices.embeddings, centroids)
    contested = np.flatnonzero(_clash(speaker_of))
    for tile in tiles(len(contested), LOCAL_SPEAKERS * len(centroids)):
        windows = contested[tile]
        heard = voices.heard[windows]
        cosines = inner(unit(voices.embeddings[voices.index[windows][heard]]), unit(centroids))
        speaker_of[windows] = _best_distinct(cosines, heard)
    return speaker_of


def sureness(voices: LocalSpeakers, centroids: np.ndarray, speaker_of: np.ndarray) -> np.ndarray:
    """[windows, 3], from 0 to 1: how clearly each local speaker is nearest to their speaker."""
    directions, speakers = unit(centroids), speaker_of[voices.heard]
    lead = np.empty(len(speakers), np.float32)
    for tile in tiles(len(speakers), len(centroids)):
        embeddings = voices.embeddings[tile]
        cosines = inner(directions, embeddings) / np.sqrt(squared_lengths(embeddings))
        own = speakers[tile], np.arange(len(embeddings))
        lead[tile], cosines[own] = cosines[own], STRANGER
        lead[tile] -= cosines.max(axis=0)
    sure = np.zeros(speaker_of.shape, np.float32)
    sure[voices.heard] = 1 / (1 + np.exp(-lead / DOUBT))
    return sure


def _clash(speaker_of: np.ndarray) -> np.ndarray:
    """[..., 3] -> [...]: whether two local speakers have the same speaker."""
    return ((speaker_of == np.roll(speaker_of, 1, axis=-1)) & (speaker_of >= 0)).any(axis=-1)


def _best_distinct(cosines: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Tries each local speaker's three best centroids: the other two cannot take them all.

    cosines: [heard, centroids]. heard: [windows, 3] bool.
    """
    options = np.full((*heard.shape, LOCAL_SPEAKERS), UNASSIGNED)
    scores = np.full(options.shape, _NOBODY)
    for rank in range(min(LOCAL_SPEAKERS, cosines.shape[1])):
        best = np.arange(len(cosines)), cosines.argmax(axis=1)
        options[heard, rank], scores[heard, rank] = best[1], cosines[best]
        cosines[best] = -np.inf
    local = np.arange(LOCAL_SPEAKERS)
    chosen = options[:, local, _CHOICES]
    totals = np.where(_clash(chosen), -np.inf, scores[:, local, _CHOICES].sum(axis=2))
    return chosen[np.arange(len(heard)), totals.argmax(axis=1)]
