"""Centroid linkage in near-linear time, for more points than exact linkage can hold.

Each pass cuts the clusters into small blocks and merges within each, up to a height that rises
from pass to pass. Blocks differ between passes, so what one pass keeps apart the next can join.
"""

import numpy as np

from speakrs_py.clustering.linkage import Clusters, cut, merges, roots
from speakrs_py.clustering.products import inner, main_axes, squared_distances
from speakrs_py.geometry import ceil_div

BLOCK = 512  # clusters
LAST_BLOCK = 2000
PROBES = 15


def agglomerate_in_blocks(clusters: Clusters, threshold: float) -> np.ndarray:
    """[clusters] labels. The clusters given are in order of time."""
    labels = np.arange(len(clusters.sizes))
    passes = [
        (_consecutive, threshold * 2 / 3),
        (_alike, threshold * 5 / 6),
        (_alike, threshold),
        (_alike, threshold),
    ]
    # The nearest are windows that overlap, unless the audio repeats: then copies come first.
    distance, apart = _typical_neighbour(clusters.centres)
    if apart > BLOCK / 4:
        passes.insert(0, (_alike, min(1.5 * distance, threshold * 2 / 3)))
    for blocks_of, height in passes:
        if len(clusters.sizes) > LAST_BLOCK:
            clusters, place = _merged_within(clusters, blocks_of(clusters.centres), height)
            labels = place[labels]
    # The large clusters all meet here, so no speaker stays split for having been in two blocks.
    largest = np.sort(np.argsort(-clusters.sizes, kind="stable")[:LAST_BLOCK])
    place = LAST_BLOCK + np.arange(len(clusters.sizes))
    place[largest] = cut(clusters.only(largest), threshold)
    return np.unique(place, return_inverse=True)[1][labels]


def _typical_neighbour(centres: np.ndarray) -> tuple[float, float]:
    """The median distance to the nearest other cluster, and how many places away that one lies."""
    probes = np.linspace(0, len(centres) - 1, PROBES, dtype=np.intp)
    distances = squared_distances(centres[probes], centres)
    distances[np.arange(PROBES), probes] = np.inf
    return (
        float(np.sqrt(np.median(distances.min(axis=1)).clip(0))),
        float(np.median(abs(distances.argmin(axis=1) - probes))),
    )


def _merged_within(
    clusters: Clusters, blocks: list[np.ndarray], height: float
) -> tuple[Clusters, np.ndarray]:
    """The clusters left, and which of them holds each of those given."""
    parents = np.arange(len(clusters.sizes))
    sums = clusters.centres * clusters.sizes.astype(np.float32)[:, None]
    for block in blocks:
        members = block.tolist()
        for kept, absorbed, squared_distance in merges(clusters.only(block)):
            if squared_distance > height**2:
                break
            parents[members[absorbed]] = members[kept]
            sums[members[kept]] += sums[members[absorbed]]
    left, place = np.unique(roots(parents), return_inverse=True)
    sizes = np.bincount(place, clusters.sizes).astype(np.intp)
    centres = sums[left]
    centres /= sizes.astype(np.float32)[:, None]
    return Clusters(centres, sizes), place


def _consecutive(centres: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.arange(len(centres)), ceil_div(len(centres), BLOCK))


def _alike(centres: np.ndarray) -> list[np.ndarray]:
    """Split along the main axis, where it is emptiest near the middle, until blocks are small."""
    sketches = inner(centres, main_axes(centres, 32))
    blocks, to_split = [], [np.arange(len(centres))]
    while to_split:
        block = to_split.pop()
        if len(block) <= BLOCK:
            blocks.append(block)
            continue
        points = sketches[block]
        along = points @ main_axes(points, 1)[0]
        order = np.argsort(along, kind="stable")
        third = len(block) // 3
        gap = third + 1 + np.diff(along[order[third:-third]]).argmax()
        to_split += [block[order[:gap]], block[order[gap:]]]
    return blocks
