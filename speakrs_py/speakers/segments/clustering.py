"""From segments to speakers."""

import heapq

import numpy as np

from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.segments.evidence import MARGIN, SegmentEvidence
from speakrs_py.speakers.segments.linkage import MOST_IN_A_BLOCK, average_linkage, renumbered
from speakrs_py.speakers.segments.links import mean_link
from speakrs_py.speakers.segments.ranking import LINK_WEIGHT, rank
from speakrs_py.speakers.splitting import most_plausible_split

SHORTEST_SPEAKER_S = 1
DOUBT = 0.3
# Hours of one voice have their moods. A claim to less than this share of a speaker's speech stands
# only this many gaps below the threshold.
MOOD_SHARE, DISTINCT = 0.02, 0.45


def find_speakers(
    evidence: SegmentEvidence, threshold: float | None, count: SpeakerCount
) -> np.ndarray:
    """[segments] labels, from 0 with none unused; -1 for those with no embedding."""
    threshold = evidence.levels.threshold if threshold is None else threshold
    beyond_doubt = threshold + MARGIN / 2 * evidence.levels.gap
    labels = average_linkage(evidence.points, evidence.seconds, beyond_doubt)
    if labels.max(initial=-1) < 0:
        return labels
    labels = _merge_doubtful(evidence, _largest(evidence, labels), threshold, count)
    labels = renumbered(np.where(evidence.seconds > 0, rank(evidence, labels).speaker[:, 0], -1))
    while labels.max() + 1 < count.fewest:
        moved = most_plausible_split(
            evidence.directions, evidence.seconds, labels, evidence.levels.threshold
        )
        if moved is None:
            break
        labels[moved] = labels.max() + 1
    return labels


def least_claim_s(evidence: SegmentEvidence) -> float:
    """What a speaker needs. Laughs and coughs cluster too, and a longer recording has more."""
    return max(SHORTEST_SPEAKER_S, DOUBT * float(np.cbrt(evidence.seconds.sum())))


def _largest(evidence: SegmentEvidence, labels: np.ndarray) -> np.ndarray:
    """Only the clusters that could be speakers keep their segments."""
    seconds = np.bincount(labels + 1, evidence.seconds)[1:]
    count = np.clip(np.count_nonzero(seconds >= SHORTEST_SPEAKER_S), 1, MOST_IN_A_BLOCK)
    kept = np.argsort(-seconds, kind="stable")[:count]
    return renumbered(np.where(np.isin(labels, kept), labels, -1))


def _merge_doubtful(
    evidence: SegmentEvidence, labels: np.ndarray, threshold: float, count: SpeakerCount
) -> np.ndarray:
    """The cluster with the least claim joins its nearest, until all have enough and are few enough.

    A claim is seconds of speech, times how many gaps below the threshold the nearest lies. Any
    claim will do for a speaker who is needed to meet the count.
    """
    sums, seconds = evidence.sums(labels)
    clusters, links, least_s = len(sums), evidence.links, least_claim_s(evidence)
    cells = labels[links.one], labels[links.other]
    totals = links.totals(cells, evidence.pair_weights, (clusters, clusters))
    each, ends_in = np.arange(clusters), np.arange(clusters)
    # A merge brings nobody nearer, so a claim is only worked out again when it seems the least.
    claims = [(False, -np.inf, cluster) for cluster in range(clusters)]
    while len(claims) > 1:
        one = heapq.heappop(claims)[-1]
        similarity = sums @ sums[one] / (seconds * seconds[one])
        distance = (threshold - similarity) / evidence.levels.gap
        distance -= LINK_WEIGHT * mean_link(totals[:, one])
        distance[(ends_in != each) | (each == one)] = np.inf
        nearest, claim = distance.argmin(), float(seconds[one] * distance.min())
        is_mood = (distance < DISTINCT) & (seconds[one] * distance < MOOD_SHARE * seconds)
        enough = claim >= least_s and not is_mood.any()
        needed = claim > 0 and len(claims) < count.fewest
        if (enough, claim, one) > claims[0]:
            heapq.heappush(claims, (enough, claim, one))
        elif needed or (enough and len(claims) < (count.most or np.inf)):
            break
        else:
            for table in sums, seconds, totals.swapaxes(0, 1), totals.swapaxes(0, 2):
                table[nearest] += table[one]
            ends_in[ends_in == one] = nearest
    return renumbered(np.append(ends_in, -1)[labels])
