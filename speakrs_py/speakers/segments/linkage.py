"""Average linkage, in near-linear time."""

import numpy as np

from speakrs_py.speakers.products import inner, sums_by_label

FIRST_BLOCK = 512  # segments: about ten minutes
GROWTH = 8
MOST_IN_A_BLOCK = 2048  # clusters; any smaller ones stay as they are


def average_linkage(points: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """[n] labels for [n, size] points in order of time; -1 for those that weigh nothing.

    Clusters merge while the weighted mean product of their points reaches `threshold`. They form
    within blocks of consecutive points, and then meet in ever larger blocks.
    """
    labels, size = np.where(weights > 0, np.arange(len(points)), -1), FIRST_BLOCK
    while True:
        for start in range(0, len(points), size):
            members = start + np.flatnonzero(weights[start : start + size])
            names, cluster = np.unique(labels[members], return_inverse=True)
            totals = np.bincount(cluster, weights[members]).astype(np.float32)
            sums = sums_by_label(points[members] * weights[members, None], cluster)
            chosen = np.argsort(-totals, kind="stable")[:MOST_IN_A_BLOCK]
            names[chosen] = names[chosen][_merged(sums[chosen], totals[chosen], threshold)]
            labels[members] = names[cluster]
        if size >= len(points):
            return renumbered(labels)
        size *= GROWTH


def renumbered(labels: np.ndarray) -> np.ndarray:
    """In the same order, from 0 with none unused. -1 stays."""
    return np.unique(np.append(labels, -1), return_inverse=True)[1][:-1] - 1


def _merged(sums: np.ndarray, totals: np.ndarray, threshold: float) -> np.ndarray:
    """[clusters]: the one that each ends up in.

    A merge never makes a cluster more like a third than both its parts were, so all mutual
    nearest neighbours can merge at once.
    """
    ends_in, live = np.arange(len(sums)), np.arange(len(sums))
    while len(live) > 1:
        means = sums[live] / totals[live, None]
        likeness = inner(means, means)
        np.fill_diagonal(likeness, -np.inf)
        each, nearest = np.arange(len(live)), likeness.argmax(axis=1)
        near = likeness[each, nearest] >= threshold
        goes = near & (nearest[nearest] == each) & (nearest < each)
        if not goes.any():
            break
        gone, into = live[goes], live[nearest[goes]]
        sums[into] += sums[gone]
        totals[into] += totals[gone]
        ends_in[gone] = into
        ends_in, live = ends_in[ends_in], live[near & ~goes]
    return ends_in
