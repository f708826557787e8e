"""Centroid-linkage agglomeration, cut at a threshold."""

import numpy as np

from speakrs_py.clustering.blocks import agglomerate_in_blocks
from speakrs_py.clustering.linkage import Clusters, cut
from speakrs_py.clustering.rounds import merge_nearest
from speakrs_py.geometry import LOCAL_SPEAKERS

EXACT_POINTS = 3600 * LOCAL_SPEAKERS  # the most that an hour can have
FEW = 2000  # clusters, for which one merge at a time is as fast as rounds


def agglomerate(points: np.ndarray, threshold: float) -> np.ndarray:
    """[n] labels for [n, size] points of length 1, in order of time.

    Up to EXACT_POINTS they are `fcluster(linkage(points, "centroid"), threshold, "distance") - 1`.
    """
    clusters, labels = _without_copies(points.astype(np.float32, copy=False))
    if len(clusters.sizes) > EXACT_POINTS:
        return agglomerate_in_blocks(clusters, threshold)[labels]
    while (before := len(clusters.sizes)) > FEW:
        clusters, place = merge_nearest(clusters, threshold)
        labels = place[labels]
        if len(clusters.sizes) > 0.6 * before:  # the merges wait on each other
            break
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
    return Clusters(points[kept], sizes), labels
