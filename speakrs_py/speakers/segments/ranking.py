"""Which speakers fit each segment best, by its embedding and by its links."""

from typing import NamedTuple

import numpy as np

from speakrs_py.speakers.products import inner, tiles, unit
from speakrs_py.speakers.segments.evidence import SegmentEvidence
from speakrs_py.speakers.segments.links import mean_link

LINK_WEIGHT = 0.3  # against a similarity, in gaps between the levels
SURE = 0.4  # a lead of this much gives a confidence of 0.76


class Ranking(NamedTuple):
    """Each field is [segments, 2], the best first. The second counts only in overlap."""

    speaker: np.ndarray
    confidence: np.ndarray


def rank(evidence: SegmentEvidence, labels: np.ndarray) -> Ranking:
    """`labels` is [segments]: who they are thought to be so far, or -1.

    Where there is only one speaker, the second is a new one. Confidence is the lead over the best
    of those who do not speak, or over a stranger.
    """
    centroids = unit(evidence.sums(labels)[0])
    ranking = Ranking(np.empty((len(labels), 2), np.intp), np.empty((len(labels), 2)))
    for rows in tiles(len(labels), len(centroids)):
        reliability, links = evidence.reliability[rows, None], evidence.links.of(rows)
        cosines = inner(evidence.directions[rows], centroids)
        scores = (cosines - reliability * evidence.levels.different) * reliability**2
        cells = links.one - rows.start, labels[links.other]
        mean_links = mean_link(links.totals(cells, evidence.seconds[links.other], scores.shape))
        scores = scores / evidence.levels.gap + LINK_WEIGHT * mean_links  # a stranger's is 0

        scores = np.pad(scores, ((0, 0), (0, 2)), constant_values=-np.inf)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :3]
        best = np.take_along_axis(scores, order, axis=1)
        rival = np.take_along_axis(best, evidence.segments.talkers[rows, None], axis=1).clip(0)
        ranking.speaker[rows] = order[:, :2]
        ranking.confidence[rows] = np.tanh((best[:, :2] - rival).clip(0) / SURE)
    return ranking
