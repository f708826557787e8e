"""How much segments sound alike, and how much is usual in this recording."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from speakrs_py.speakers.products import squared_lengths, tiles, unit
from speakrs_py.speakers.segments.cutting import Segments
from speakrs_py.speakers.segments.links import Links

NOISE_S = 0.5  # the embedding of a segment this long is half noise
MARGIN = 0.15  # from the level of one person down to the threshold, in gaps
# Where links are few, the levels are drawn to these.
USUAL_SAME, USUAL_GAP = 0.75, 0.45
PRIOR_WEIGHT = 10  # in the units of `pair_weights`


class Levels(NamedTuple):
    """The similarity of two segments of one person, and of two people."""

    same: float
    different: float

    @property
    def gap(self) -> float:
        """Halfway to the usual one: where voices are alike, each varies no less."""
        return (max(self.same - self.different, 0) + USUAL_GAP) / 2

    @property
    def threshold(self) -> float:
        return self.same - MARGIN * self.gap


@dataclass(frozen=True, eq=False)
class SegmentEvidence:
    """What both networks say of some segments. `embeddings` is [segments, size], or NaN."""

    segments: Segments
    embeddings: np.ndarray
    links: Links

    @cached_property
    def directions(self) -> np.ndarray:
        """[segments, size] float32: of length 1, or 0 where there is no embedding."""
        embeddings = self.embeddings.astype(np.float32, copy=False)
        return unit(np.where(np.isfinite(squared_lengths(embeddings))[:, None], embeddings, 0))

    @cached_property
    def seconds(self) -> np.ndarray:
        """[segments] float32: what each weighs, which is 0 where there is no embedding."""
        return (self.segments.seconds * self.directions.any(axis=1)).astype(np.float32)

    @cached_property
    def reliability(self) -> np.ndarray:
        """[segments]: the cosine to expect between each and a long embedding of the same."""
        return np.sqrt(self.seconds / (self.seconds + NOISE_S))

    @cached_property
    def points(self) -> np.ndarray:
        """[segments, size]. The product of two is their similarity: a cosine less the noise."""
        return self.directions / np.where(self.seconds, self.reliability, 1)[:, None]

    @cached_property
    def pair_weights(self) -> np.ndarray:
        """[links]"""
        return self.seconds[self.links.one] * self.seconds[self.links.other]

    @cached_property
    def levels(self) -> Levels:
        """The links tell which pairs are one person and which are two, whatever the model."""
        one, other, _, link = self.links
        similarity = np.empty(len(one))
        for tile in tiles(len(one), self.points.shape[1]):
            similarity[tile] = np.vecdot(self.points[one[tile]], self.points[other[tile]])

        def level(sign: int, prior: float) -> float:
            weights = (sign * link).clip(0) * self.pair_weights
            total = weights @ similarity + PRIOR_WEIGHT * prior
            return float(total / (weights.sum() + PRIOR_WEIGHT))

        same = level(1, USUAL_SAME)
        return Levels(same, level(-1, same - USUAL_GAP))

    def sums(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each label's points times their seconds, [labels, size], and its seconds, [labels].

        `labels` is [segments], and -1 for those to leave out. With none left, there is one row.
        """
        groups = _groups(labels)
        sums = np.stack([self.seconds[group] @ self.points[group] for group in groups])
        return sums, np.array([self.seconds[group].sum() for group in groups])

    def voices(self, labels: np.ndarray) -> np.ndarray:
        """[labels, size]: the mean embedding of each, as `sums` takes them."""
        shares = [
            (group, self.seconds[group] / self.seconds[group].sum()) for group in _groups(labels)
        ]
        return np.stack(
            [share @ self.embeddings[group] for group, share in shares], dtype=np.float32
        )


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
    return np.split(order, np.cumsum(np.bincount(labels[order]))[:-1])
