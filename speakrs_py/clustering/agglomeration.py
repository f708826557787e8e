"""Centroid-linkage agglomeration."""

import numpy as np


def agglomerate(points: np.ndarray, threshold: float) -> np.ndarray:
    """[n] labels from 0."""
    from scipy.cluster.hierarchy import fcluster, linkage

    return fcluster(linkage(points, "centroid"), threshold, "distance") - 1
