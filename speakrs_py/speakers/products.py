"""The large matrix products, and the vector arithmetic built on them."""

import numpy as np

TILE_VALUES = 2**17  # in one product, so that what follows finds them in cache


def inner(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[m, size] and [n, size] -> [m, n]. Every large product in clustering is this call."""
    return rows @ columns.T


def tiles(rows: int, columns: int) -> list[slice]:
    """Slices of the rows of a table that is too large to hold at once."""
    step = max(256, TILE_VALUES // max(columns, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(vectors, vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(squared_lengths(vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[m, size] and [n, size] -> [m, n]."""
    distances = inner(-2 * rows, columns)
    distances += squared_lengths(rows)[:, None]
    distances += squared_lengths(columns)
    return distances


def nearest(vectors: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """[n]: for each vector, the centroid with the largest cosine."""
    directions, best = unit(centroids), np.empty(len(vectors), np.intp)
    for tile in tiles(len(vectors), len(centroids)):
        best[tile] = inner(vectors[tile], directions).argmax(axis=1)
    return best


def sums_by_label(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[labels, size]. Every label up to the largest must occur."""
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    ends = np.cumsum(sizes)
    sums = vectors.take(order[ends - 1], axis=0)
    for label in np.flatnonzero(sizes > 1).tolist():
        members = order[ends[label] - sizes[label] : ends[label]]
        vectors.take(members, axis=0).sum(axis=0, out=sums[label])
    return sums


def main_axes(points: np.ndarray, count: int) -> np.ndarray:
    """[count, size], orthonormal: roughly those along which the points vary most."""
    sample = points[:: max(1, len(points) // 512)]
    sample = sample - sample.mean(axis=0)
    scatter = inner(sample.T, sample.T).astype(np.float64)
    return np.linalg.qr(scatter @ (scatter @ scatter[:, :count])).Q.T.astype(np.float32)
