"""The first merges of centroid linkage, hundreds at a time and still exact.

Two clusters are due to merge at a *time*: their squared distance, or the birth of the younger if
that is later. Each round merges every pair who are each other's first choice. That can be
premature, because a new centroid may be nearer to a third cluster than either of its parts was. So
every new cluster is compared with all that were alive in its time, merged since or not, and where
it would have come first, the later merge and those built on it are undone. The earliest pair that
is due is always right, so all that lies before it is what one merge at a time would have done.
"""

from typing import NamedTuple

import numpy as np

from speakrs_py.speakers.community.linkage import Clusters, roots
from speakrs_py.speakers.products import inner, main_axes, squared_distances, squared_lengths

FEW = 2000  # clusters, for which one merge at a time is as fast as rounds
NEIGHBOURS = 5  # per cluster, on average, within the reach of one call
SKETCH_NEIGHBOURS = 40  # and at most so many that seem to be
PROBES = 48  # clusters from which that reach is judged
CANDIDATES = 64  # pairs per cluster; past this many in a round, the full matrix is cheaper
MERGES_PER_ROUND = 8  # fewer, and one merge at a time is cheaper
SKETCH_SIZE = 38
TILE = 64  # rows per product, so that each stays in cache
TICK = 1e-9  # orders the merges that a birth sets off at once; far below float32's precision
ROUNDING = 1e-5  # bounds the error of a float32 squared distance between points of length 1


class _Pairs(NamedTuple):
    """Clusters that are due to merge, and when."""

    one: np.ndarray
    other: np.ndarray
    time: np.ndarray

    def only(self, indices: np.ndarray) -> "_Pairs":
        return _Pairs(self.one[indices], self.other[indices], self.time[indices])

    def first_for_both(self, keys: np.ndarray, clusters: int) -> "_Pairs":
        """The pairs whose key is the least that either of their clusters has."""
        least = np.full(clusters, np.inf)
        np.minimum.at(least, self.one, keys)
        np.minimum.at(least, self.other, keys)
        return self.only(np.flatnonzero((keys == least[self.one]) & (keys == least[self.other])))


def merge_in_rounds(clusters: Clusters, threshold: float) -> tuple[Clusters, np.ndarray]:
    """`merge_nearest`, again and again while that pays."""
    places = np.arange(len(clusters.sizes))
    while (before := len(clusters.sizes)) > FEW:
        clusters, place = merge_nearest(clusters, threshold)
        places = place[places]
        if len(clusters.sizes) > 0.6 * before:  # the merges wait on each other
            break
    return clusters, places


def merge_nearest(clusters: Clusters, threshold: float) -> tuple[Clusters, np.ndarray]:
    """Do as many of the first merges, none above `threshold`, as rounds can do cheaply.

    Returns the clusters left, in order of birth, and which of them holds each of those given.
    """
    forest = _Forest(clusters, threshold)
    due = _Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
    fresh, settled, rounds = np.arange(forest.count), 0.0, 0
    while (found := forest.pairs_due(fresh, settled)) is not None:
        due = _Pairs(*map(np.concatenate, zip(due, found, strict=True)))
        settled, rounds = due.time.min(initial=np.inf), rounds + 1
        tied = due.first_for_both(due.time, forest.count)
        chosen = tied.first_for_both(np.arange(len(tied.time), dtype=float), forest.count)
        # Stop once the rounds have cost more than the unsettled merges would cost to redo.
        worthwhile = forest.merges_since(settled) + len(chosen.time) >= rounds * MERGES_PER_ROUND
        if not worthwhile or forest.count + len(chosen.time) > len(forest.born):
            break
        fresh = forest.merge(chosen)
        deadline = forest.dies[: forest.count].copy()
        deadline[fresh] = -np.inf  # the pairs of a cluster that is set free are all found again
        due = due.only(
            np.flatnonzero(due.time < np.minimum(deadline[due.one], deadline[due.other]))
        )
    return forest.as_of(settled)


def _reach(centres: np.ndarray, neighbours: int) -> float:
    """The squared distance within which a cluster has so many neighbours, on average."""
    probes = centres[:: max(1, len(centres) // PROBES)]
    distances = squared_distances(probes, centres).reshape(-1)
    rank = min(len(probes) * (neighbours + 1), len(distances) - 1)
    return float(np.partition(distances, rank)[rank]) + ROUNDING


class _Forest:
    """Every cluster made so far, with the times at which it is born and merges into its parent."""

    def __init__(self, clusters: Clusters, threshold: float) -> None:
        self.leaves, size = clusters.centres.shape
        self.count = 0
        room = 3 * self.leaves
        self.axes = main_axes(clusters.centres, SKETCH_SIZE)
        self.centres = np.empty((room, size), np.float32)
        self.sketches = np.empty((room, len(self.axes) + 2), np.float32)  # then squared length, 1
        self.sizes = np.empty(room, np.intp)
        self.children = np.empty((room, 2), np.intp)
        self.parent = np.empty(room, np.intp)  # means something only where `dies` is finite
        self.born = np.empty(room)
        self.dies = np.empty(room)  # inf while unmerged, -inf once undone
        self._add(clusters, -np.inf)
        self.reach = min(
            threshold**2,
            _reach(clusters.centres, NEIGHBOURS),
            _reach(self.sketches[: self.leaves, :-2], SKETCH_NEIGHBOURS),
        )

    def _add(self, clusters: Clusters, born: np.ndarray | float) -> np.ndarray:
        new = slice(self.count, self.count + len(clusters.sizes))
        self.centres[new], self.sizes[new] = clusters
        self.sketches[new, :-2] = sketches = inner(clusters.centres, self.axes)
        self.sketches[new, -2], self.sketches[new, -1] = squared_lengths(sketches), 1
        self.born[new], self.dies[new] = born, np.inf
        self.count = new.stop
        return np.arange(new.start, new.stop)

    def merge(self, pairs: _Pairs) -> np.ndarray:
        """Returns the clusters that are new, and those that an undone merge has set free."""
        ancestors, generation = [], np.concatenate([pairs.one, pairs.other])
        while len(generation):
            generation = self.parent[generation[np.isfinite(self.dies[generation])]]
            ancestors.append(generation)
        undone = np.concatenate(ancestors)
        fresh, freed = np.zeros(len(self.born), bool), self.children[undone]
        self.dies[freed], fresh[freed] = np.inf, True
        self.dies[undone], fresh[undone] = -np.inf, False
        one, other, time = pairs.only((self.dies[pairs.one] >= 0) & (self.dies[pairs.other] >= 0))

        sizes, centres = self.sizes[one] + self.sizes[other], self.centres[one]
        centres += (self.sizes[other] / sizes).astype(np.float32)[:, None] * (
            self.centres[other] - centres
        )
        new = self._add(Clusters(centres, sizes), time)
        for side, child in enumerate((one, other)):
            self.children[new, side], self.parent[child], self.dies[child] = child, new, time
            fresh[child] = False
        return np.concatenate([np.flatnonzero(fresh), new])

    def pairs_due(self, fresh: np.ndarray, settled: float) -> _Pairs | None:
        """Each fresh cluster with all that it should merge with. None if that costs too much."""
        if (candidates := self._candidates(fresh, settled)) is None:
            return None
        one, other = candidates
        distances = np.empty(len(one))
        for start in range(0, len(one), 4 * TILE):
            tile = slice(start, start + 4 * TILE)
            differences = self.centres.take(one[tile], axis=0)
            differences -= self.centres.take(other[tile], axis=0)
            distances[tile] = squared_lengths(differences)
        births = np.maximum(self.born[one], self.born[other])
        time = np.maximum(distances, births + TICK * (1 + distances))
        due = (distances <= self.reach) & (time < self.dies[other])
        return _Pairs(one, other, time).only(np.flatnonzero(due))

    def _candidates(
        self, fresh: np.ndarray, settled: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Pairs whose lives overlap and whose sketches are near.

        A sketch is a projection, so clusters are at least as far apart as their sketches. That
        rules out nearly every pair for a sixth of the arithmetic.
        """
        others = self.dies[: self.count] > max(settled, self.born[fresh].min(initial=np.inf))
        others[fresh] = False
        older = np.flatnonzero(others)
        # The fresh by birth, then the rest by latest death: a tile's partners are one slice.
        if len(fresh) > TILE:  # the first tile's are all of them
            older = older[np.argsort(-self.dies[older])]
        pool = np.concatenate([fresh[np.argsort(self.born[fresh])], older])
        dies, columns = self.dies[pool], self.sketches.take(pool, axis=0)
        # A row times a column is then their squared distance, less the most that it may be.
        rows = -2 * columns[: len(fresh)]
        rows[:, -2], rows[:, -1] = 1, columns[: len(fresh), -2] - ROUNDING
        columns[:, -2] -= np.minimum(dies, self.reach)
        found, budget = [], CANDIDATES * self.leaves
        for start in range(0, len(fresh), TILE):
            tile = rows[start : start + TILE]
            partners = columns[start : np.count_nonzero(dies > self.born[pool[start]])]
            near = np.flatnonzero(inner(partners, tile) < 0)
            if (budget := budget - len(near)) < 0:
                return None
            found.append(np.add(np.divmod(near, len(tile)), start))
        column, row = np.hstack(found)
        kept = np.flatnonzero((row < column) & (self.born[pool[row]] < dies[column]))
        return pool[row[kept]], pool[column[kept]]

    def merges_since(self, time: float) -> int:
        return int(np.sum((self.born[: self.count] >= time) & (self.dies[: self.count] >= 0)))

    def as_of(self, time: float) -> tuple[Clusters, np.ndarray]:
        """The clusters just before `time`, and which of them holds each leaf."""
        born, dies = self.born[: self.count], self.dies[: self.count]
        alive = np.flatnonzero((born < time) & (dies >= time))
        alive = alive[np.argsort(born[alive], kind="stable")]
        merged = (dies >= 0) & (dies < time)
        root = roots(np.where(merged, self.parent[: self.count], np.arange(self.count)))
        place = np.empty(self.count, np.intp)
        place[alive] = np.arange(len(alive))
        return Clusters(self.centres[alive], self.sizes[alive]), place[root[: self.leaves]]
