"""The first merges of centroid linkage in linear time, for more points than it can take at once.

Low merges are nearly all between windows that overlap, and each stretch of a recording forms the
same speakers. So blocks of consecutive points merge apart from each other, all up to one height:
the least that leaves few enough clusters to meet in one matrix.
"""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.speakers.community.linkage import Clusters, merges, roots
from speakrs_py.speakers.community.rounds import merge_in_rounds
from speakrs_py.speakers.products import inner, main_axes, squared_distances, sums_by_label

BLOCK = 3000  # clusters
LEFT = 6000  # with fewer, each block takes in other strays than the whole would
BLOCK_OF_COPIES = 512
PROBES = 15


def merge_in_blocks(clusters: Clusters, threshold: float) -> tuple[Clusters, np.ndarray]:
    """The clusters left, and which of them holds each of those given, which are in order of time.

    More than LEFT remain only where the threshold comes first.
    """
    place = np.arange(len(clusters.sizes))
    distance, apart = _typical_neighbour(clusters.centres)
    if apart > BLOCK_OF_COPIES / 4:  # the audio repeats, and copies merge first
        height = min(1.5 * distance, threshold * 2 / 3)
        clusters, place = _merged_within(clusters, _alike(clusters.centres), height, 0)
        in_time = np.argsort(np.unique(place, return_index=True)[1])
        clusters, place = clusters.only(in_time), np.argsort(in_time)[place]
    if (count := len(clusters.sizes)) <= LEFT:
        return clusters, place
    blocks = np.array_split(np.arange(count), ceil_div(count, BLOCK))
    clusters, then = _merged_within(clusters, blocks, threshold, LEFT)
    return clusters, then[place]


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
    given: Clusters, blocks: list[np.ndarray], threshold: float, left: int
) -> tuple[Clusters, np.ndarray]:
    """The lowest merges within blocks, until the threshold or until so many clusters are left."""
    place, parts, steps, count = np.empty(len(given.sizes), np.intp), [], [], 0
    for block in blocks:
        part, within = merge_in_rounds(given.only(block), threshold)
        place[block], highest = count + within, 0.0
        for kept, absorbed, height in merges(part):
            if (highest := max(highest, height)) > threshold**2:
                break
            steps.append((count + kept, count + absorbed, highest))
        parts.append(part)
        count += len(part.sizes)
    lowest = np.array(steps, [("kept", np.intp), ("absorbed", np.intp), ("height", float)])
    lowest = lowest[np.argsort(lowest["height"], kind="stable")[: max(0, count - left)]]
    parents = np.arange(count)
    parents[lowest["absorbed"]] = lowest["kept"]
    labels = np.unique(roots(parents), return_inverse=True)[1]
    centres, sizes = map(np.concatenate, zip(*parts, strict=True))
    centres *= sizes.astype(np.float32)[:, None]
    centres, sizes = sums_by_label(centres, labels), np.bincount(labels, sizes).astype(np.intp)
    centres /= sizes.astype(np.float32)[:, None]
    return Clusters(centres, sizes), labels[place]


def _alike(centres: np.ndarray) -> list[np.ndarray]:
    """Split along the main axis, where it is emptiest near the middle, until blocks are small."""
    sketches = inner(centres, main_axes(centres, 32))
    blocks, to_split = [], [np.arange(len(centres))]
    while to_split:
        block = to_split.pop()
        if len(block) <= BLOCK_OF_COPIES:
            blocks.append(block)
            continue
        points = sketches[block]
        along = points @ main_axes(points, 1)[0]
        order = np.argsort(along, kind="stable")
        third = len(block) // 3
        gap = third + 1 + np.diff(along[order[third:-third]]).argmax()
        to_split += [block[order[:gap]], block[order[gap:]]]
    return blocks
