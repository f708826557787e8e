"""Centroid-linkage agglomeration, cut at a threshold."""

import numpy as np

from speakrs_py.clustering.blocks import agglomerate_in_blocks
from speakrs_py.clustering.linkage import Clusters, cut
from speakrs_py.clustering.rounds import merge_nearest
from speakrs_py.geometry import LOCAL_SPEAKERS

FEW = 2000  # clusters, for which one merge at a time is as fast as rounds
MOST_IN_A_MATRIX = 3600 * LOCAL_SPEAKERS  # all that an hour can have
MOST_IN_ROUNDS = 20_000  # about four hours; the time grows with the square


def agglomerate(points: np.ndarray, threshold: float) -> np.ndarray:
    """[n] labels for [n, size] points of length 1, in order of time.

    They are `fcluster(linkage(points, "centroid"), threshold, "distance") - 1`, always up to
    MOST_IN_A_MATRIX points, and for speech up to MOST_IN_ROUNDS.
    """
    clusters, labels = _without_copies(points.astype(np.float32, copy=False))
    given = clusters, labels
    while FEW < (before := len(clusters.sizes)) <= MOST_IN_ROUNDS:
        clusters, place = merge_nearest(clusters, threshold)
        labels = place[labels]
        if len(clusters.sizes) > 0.6 * before:  # the merges wait on each other
            break
    if len(clusters.sizes) > MOST_IN_A_MATRIX:
        clusters, labels = given  # blocks need the order of time, which rounds lose
        return agglomerate_in_blocks(clusters, threshold)[labels]
    return cut(clusters, threshold)[labels]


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
