"""From segments to speakers."""

import numpy as np

from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.products import inner, unit
from speakrs_py.speakers.segments.evidence import SegmentEvidence
from speakrs_py.speakers.segments.linkage import MOST_IN_A_BLOCK, average_linkage, renumbered
from speakrs_py.speakers.segments.ranking import rank
from speakrs_py.speakers.splitting import most_plausible_split

SHORTEST_SPEAKER_S = 1
DOUBT = 0.2
LINK_WEIGHT = 0.2  # in gaps between the levels
SPLIT_BELOW = 0.2  # gaps below the level of one person


def find_speakers(
    evidence: SegmentEvidence, threshold: float | None, count: SpeakerCount
) -> np.ndarray:
    """[segments] labels, from 0 with none unused; -1 for those with no embedding."""
    levels, embedded = evidence.levels, evidence.seconds > 0
    threshold = levels.threshold if threshold is None else threshold
    labels = average_linkage(evidence.points, evidence.seconds, threshold)
    if not embedded.any():
        return labels
    labels = _at_most(evidence, _only_distinct(evidence, labels, threshold), count.most)
    labels = renumbered(np.where(embedded, rank(evidence, labels).speaker[:, 0], -1))
    below = levels.same - SPLIT_BELOW * levels.gap
    while labels.max() + 1 < count.fewest:
        moved = most_plausible_split(evidence.directions, evidence.seconds, labels, below)
        if moved is None:
            break
        labels[moved] = labels.max() + 1
    return labels


def least_speech_s(evidence: SegmentEvidence) -> float:
    """What makes a speaker of a voice that is a whole gap below the threshold.

    Laughs and coughs form clusters too, and a longer recording has more of them.
    """
    return DOUBT * float(np.cbrt(evidence.seconds.sum()))


def _only_distinct(evidence: SegmentEvidence, labels: np.ndarray, threshold: float) -> np.ndarray:
    """Dissolves the clusters that are too brief for how little they differ from a larger one."""
    seconds = np.bincount(labels + 1, evidence.seconds)[1:]
    count = int(np.clip(np.count_nonzero(seconds >= SHORTEST_SPEAKER_S), 1, MOST_IN_A_BLOCK))
    labels = _only(labels, np.argsort(-seconds, kind="stable")[:count])
    sums, seconds = evidence.sums(labels)
    means = sums / seconds[:, None]
    distinctness = (threshold - inner(means, means)) / evidence.levels.gap
    cells = labels[evidence.links.one], labels[evidence.links.other]
    distinctness -= LINK_WEIGHT * evidence.links.means(cells, evidence.pair_weights, (count, count))
    least = distinctness.min(axis=1, where=np.tri(count, k=-1, dtype=bool), initial=np.inf)
    return _only(labels, np.flatnonzero(seconds * least >= least_speech_s(evidence)))


def _only(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each label's place in `kept`, or -1."""
    place = np.full(labels.max() + 2, -1)
    place[kept] = np.arange(len(kept))
    return place[labels]


def _at_most(evidence: SegmentEvidence, labels: np.ndarray, most: int | None) -> np.ndarray:
    """Merges the pairs that lose least, so a brief stranger goes before two long talkers join."""
    sums, seconds = evidence.sums(labels)
    place = np.append(np.arange(len(sums)), -1)
    while most and len(sums) > most:
        directions = unit(sums)
        loss = (1 - inner(directions, directions)) / np.add.outer(1 / seconds, 1 / seconds)
        np.fill_diagonal(loss, np.inf)
        kept, gone = sorted(divmod(int(loss.argmin()), len(sums)))
        sums[kept] += sums[gone]
        seconds[kept] += seconds[gone]
        sums, seconds = np.delete(sums, gone, axis=0), np.delete(seconds, gone)
        place = np.where(place == gone, kept, place - (place > gone))
    return place[labels]
