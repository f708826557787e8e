"""Centroid linkage, one merge at a time, on a full matrix of distances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speakrs_py.clustering.products import squared_distances


class Clusters(NamedTuple):
    """centres: [clusters, size] float32. sizes: [clusters], the points in each."""

    centres: np.ndarray
    sizes: np.ndarray

    def only(self, indices: np.ndarray) -> "Clusters":
        return Clusters(self.centres[indices], self.sizes[indices])


def merges(clusters: Clusters) -> Iterator[tuple[int, int, float]]:
    """Merge the nearest two until one is left. Yields (kept, absorbed, squared distance).

    Each cluster remembers who was nearest when it last looked. A newer cluster may be nearer, but
    then that one remembers the pair, so the least remembered distance is never above the truth.
    """
    sizes = clusters.sizes.tolist()
    distances = squared_distances(clusters.centres, clusters.centres)
    np.fill_diagonal(distances, np.inf)
    first_look = distances.argmin(axis=1)
    remembered, nearest = distances[np.arange(len(sizes)), first_look], first_look.tolist()
    absorbed_penalty = np.zeros(len(sizes), np.float32)
    looked, changed = [0] * len(sizes), [0] * len(sizes)

    def look(cluster: int, row: np.ndarray, step: int) -> None:
        row += absorbed_penalty
        nearest[cluster] = other = int(row.argmin())
        remembered[cluster], looked[cluster] = row[other], step

    # Writing a column is slow and one cluster often grows many times over, so the column of the
    # latest waits until another grows.
    latest = 0
    for step in range(1, len(sizes)):
        kept = int(remembered.argmin())
        while changed[nearest[kept]] > looked[kept]:
            distances[kept, latest] = distances[latest, kept]
            look(kept, distances[kept], step - 1)
            kept = int(remembered.argmin())
        absorbed, height = nearest[kept], float(remembered[kept])
        if absorbed == latest:
            kept, absorbed = absorbed, kept
        yield kept, absorbed, height

        if kept != latest:
            distances[:, latest] = distances[latest]
        sizes[kept] += sizes[absorbed]
        share = sizes[absorbed] / sizes[kept]
        row = distances[kept]
        row *= 1 - share
        row += share * distances[absorbed]
        row -= share * (1 - share) * height
        absorbed_penalty[absorbed] = remembered[absorbed] = np.inf
        changed[kept] = changed[absorbed] = step
        look(kept, row, step)
        latest = kept


def roots(parents: np.ndarray) -> np.ndarray:
    """Where following `parents` ends. A root is its own parent."""
    while (parents != (grandparents := parents[parents])).any():
        parents = grandparents
    return parents


def cut(clusters: Clusters, threshold: float) -> np.ndarray:
    """[clusters] labels, from the merges before the first above `threshold`.

    Tied votes go to the lower label, so labels come in the order of SciPy's `fcluster`. That
    walks the whole tree, taking merged clusters before single points and older before younger.
    The clusters given must be in order of birth.
    """
    count = len(clusters.sizes)
    precedence = (np.arange(count) + 2 * count * (clusters.sizes == 1)).tolist()
    parents, walk = np.arange(count), [[cluster] for cluster in range(count)]
    below, kept = True, 0
    for step, (kept, absorbed, height) in enumerate(merges(clusters)):
        below = below and height <= threshold**2
        if below:
            parents[absorbed] = kept
        elif precedence[kept] < precedence[absorbed]:
            walk[kept] += walk[absorbed]
        else:
            walk[kept][:0] = walk[absorbed]
        precedence[kept] = count + step
    labels = np.empty(count, np.intp)
    labels[walk[kept]] = np.arange(len(walk[kept]))
    return labels[roots(parents)]
