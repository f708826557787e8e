"""Centroid-linkage agglomeration, cut at a threshold."""

import numpy as np

from speakrs_py.speakers.community.linkage import Clusters, cut
from speakrs_py.speakers.community.rounds import merge_in_rounds


def agglomerate(points: np.ndarray, threshold: float) -> np.ndarray:
    """`fcluster(linkage(points, "centroid"), threshold, "distance") - 1`, for points of length 1.

    Time and memory grow with the square of the points, of which an hour has up to 10,800.
    """
    given, labels = _without_copies(points.astype(np.float32, copy=False))
    clusters, place = merge_in_rounds(given, threshold)
    return cut(clusters, threshold)[place[labels]]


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
