"""Centroid-linkage agglomeration, cut at a threshold."""

import numpy as np

from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.speakers.community.blocks import merge_in_blocks
from speakrs_py.speakers.community.linkage import Clusters, cut
from speakrs_py.speakers.community.rounds import merge_in_rounds

MOST_IN_A_MATRIX = 3600 * LOCAL_SPEAKERS  # all that an hour can have
MOST_IN_ROUNDS = 20_000  # about four hours; the time grows with the square


def agglomerate(points: np.ndarray, threshold: float) -> np.ndarray:
    """[n] labels for [n, size] points of length 1, in order of time.

    They are `fcluster(linkage(points, "centroid"), threshold, "distance") - 1`, always up to
    MOST_IN_A_MATRIX points, and for speech up to MOST_IN_ROUNDS.
    """
    given, labels = _without_copies(points.astype(np.float32, copy=False))
    clusters, place = _first_merges(given, threshold)
    # If the matrix cannot hold them all, the smallest stay as they are. The large all meet, so
    # no speaker is split between blocks.
    largest = np.sort(np.argsort(-clusters.sizes, kind="stable")[:MOST_IN_A_MATRIX])
    final = MOST_IN_A_MATRIX + np.arange(len(clusters.sizes))
    final[largest] = cut(clusters.only(largest), threshold)
    return np.unique(final, return_inverse=True)[1][place[labels]]


def _first_merges(given: Clusters, threshold: float) -> tuple[Clusters, np.ndarray]:
    if len(given.sizes) <= MOST_IN_ROUNDS:
        clusters, place = merge_in_rounds(given, threshold)
        if len(clusters.sizes) <= MOST_IN_A_MATRIX:
            return clusters, place
    return merge_in_blocks(given, threshold)


def _without_copies(points: np.ndarray) -> tuple[Clusters, np.ndarray]:
    """Equal points, as a loop of audio gives, would merge first, and their ties are slow."""
    _, first, group = np.unique(
        np.vecdot(points, points[0]), return_index=True, return_inverse=True
    )
    original = first[group]
    suspects = np.flatnonzero(original != np.arange(len(points)))
    distinct = suspects[(points[suspects] != points[original[suspects]]).any(axis=1)]
    original[distinct] = distinct
    kept, labels, sizes = np.unique(original, return_inverse=True, return_counts=True)
    return Clusters(points[kept] if len(kept) < len(points) else points, sizes), labels
