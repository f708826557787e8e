"""Centroid linkage, one merge at a time, on a full matrix of inner products."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speakrs_py.speakers.products import inner, tiles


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
    # Half a squared distance is halves[a] + halves[b] - products[a, b]. A merge averages products.
    products = inner(clusters.centres, clusters.centres)
    halves = products.diagonal() / 2
    np.fill_diagonal(products, -np.inf)
    nearest = [
        other
        for tile in tiles(*products.shape)
        for other in (halves - products[tile]).argmin(axis=1).tolist()
    ]
    remembered = halves[nearest] - products[np.arange(len(sizes)), nearest] + halves
    rows, scratch = list(products), np.empty_like(halves)
    looked, changed = [0] * len(sizes), [0] * len(sizes)

    def look(cluster: int, step: int) -> None:
        nearest[cluster] = other = int(np.subtract(halves, rows[cluster], scratch).argmin())
        remembered[cluster], looked[cluster] = scratch[other] + halves[cluster], step

    # Writing a column is slow and one cluster often grows many times over, so the column of the
    # latest waits until another grows.
    latest, share = 0, np.zeros((), np.float32)  # NumPy is slow to convert Python's numbers
    for step in range(1, len(sizes)):
        kept = int(remembered.argmin())
        while changed[nearest[kept]] > looked[kept]:
            rows[kept][latest] = rows[latest][kept]
            look(kept, step - 1)
            kept = int(remembered.argmin())
        absorbed, half = nearest[kept], remembered.item(kept)
        if absorbed == latest:
            kept, absorbed = absorbed, kept
        yield kept, absorbed, 2 * half

        row, other = rows[kept], rows[absorbed]
        if kept != latest:
            products[:, latest] = rows[latest]
        sizes[kept] += sizes[absorbed]
        share[()] = new = sizes[absorbed] / sizes[kept]
        other *= share
        share[()] = old = 1 - new
        row *= share
        row += other
        halves[kept] = old * halves.item(kept) + new * (halves.item(absorbed) - old * half)
        halves[absorbed] = remembered[absorbed] = np.inf
        changed[kept] = changed[absorbed] = step
        look(kept, step)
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
    The order is exact if the clusters given are in order of birth.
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
