"""Who speaks in each beat: cluster the recent segments again, and keep the labels already given."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.live.hearing import Beat, first_frame, shifted
from speakrs_py.speakers.segments.clustering import find_speakers
from speakrs_py.speakers.segments.cutting import Segments
from speakrs_py.speakers.segments.evidence import SegmentEvidence
from speakrs_py.speakers.segments.linkage import renumbered
from speakrs_py.speakers.segments.links import find_links
from speakrs_py.speakers.segments.ranking import Ranking, rank
from speakrs_py.speakers.spells import Spells

RECENT_S = 120
KEPT_SEGMENTS = 16  # of each speaker, from before that
NEW_CLAIM_S = 1  # seconds of speech, times gaps below the threshold
NONE = -1


class Decision(NamedTuple):
    """ranking: for each of the beat's segments, with labels as its speakers; NONE for nobody.
    evidence, clusters: all that is remembered, and the cluster of each of its segments.
    labels: [clusters], NONE for one that has not been given any.
    """

    ranking: Ranking
    evidence: SegmentEvidence
    clusters: np.ndarray
    labels: np.ndarray


class Tracker:
    """Its memory and its work for a beat grow with the number of speakers, and not with time."""

    def __init__(self, size: int, threshold: float | None) -> None:
        self._threshold = threshold
        self.windows: deque[np.ndarray] = deque(maxlen=RECENT_S + WINDOW_S)
        self._segments = Segments(*np.empty((3, 0), np.int64))
        self._embeddings = np.empty((0, size), np.float32)
        self._given = np.empty(0, np.intp)  # each segment's label
        self._unsettled = NONE, 0  # the label of the segment under way, and up to which frame
        self._new_labels = count()

    def decide(self, beat: Beat) -> Decision | None:
        """None if nobody speaks."""
        self.windows.append(beat.segmentation)
        due = beat.segments.start < beat.final
        if not due.any():
            return None
        old = len(self._given)
        segments = Segments(*map(np.concatenate, zip(self._segments, beat.segments, strict=True)))
        embeddings = np.concatenate([self._embeddings, beat.embeddings])
        offset = first_frame(beat.number + 1 - len(self.windows))
        spells = Spells.of(np.stack(self.windows), step_s=1)
        links = find_links(spells, shifted(segments, -offset), step_s=1)
        evidence = SegmentEvidence(segments, embeddings, links)
        label, until = self._unsettled
        said = np.append(self._given, np.full(len(due), label))
        said_frames = (np.minimum(segments.end, until) - segments.start).clip(0) * (said != NONE)
        claims = partial(_claims, said, said_frames)
        clusters = self._clusters(evidence, claims)
        speaker, confidence = rank(evidence, clusters)

        labels = claims(speaker[:, 0], max(1, clusters.max() + 1))
        speaks = np.arange(2) < np.minimum(beat.segments.talkers * due, len(labels))[:, None]
        for cluster in dict.fromkeys(speaker[old:][speaks].tolist()):
            if labels[cluster] == NONE:
                labels[cluster] = next(self._new_labels)
        given = np.where(speaks, labels.take(speaker[old:], mode="clip"), NONE)

        kept = (segments.end <= beat.settled) & _worth_keeping(evidence, clusters, offset)
        self._segments, self._embeddings = segments.only(kept), embeddings[kept]
        self._given = np.concatenate([self._given, given[:, 0]])[kept]
        last = np.count_nonzero(due) - 1
        self._unsettled = given[last, 0] if beat.settled < beat.final else NONE, beat.final
        return Decision(Ranking(given, confidence[old:]), evidence, clusters, labels)

    def _clusters(self, evidence: SegmentEvidence, claims: Callable[..., np.ndarray]) -> np.ndarray:
        """A label cannot be taken back, so a cluster needs more to get one than to keep one."""
        levels = evidence.levels
        threshold = levels.threshold if self._threshold is None else self._threshold
        clusters = find_speakers(evidence, threshold, SpeakerCount())
        sums, seconds = evidence.sums(clusters)
        known = claims(clusters, len(seconds)) != NONE
        if known.all() or not known.any():
            return clusters
        means = sums / seconds[:, None]
        distance = (threshold - (means @ means[known].T).max(axis=1)) / levels.gap
        stays = known | (seconds * distance >= NEW_CLAIM_S)
        return renumbered(np.where(stays[clusters], clusters, -1))


def _claims(
    said: np.ndarray, frames: np.ndarray, cluster_of: np.ndarray, clusters: int
) -> np.ndarray:
    """[clusters]: each takes the label that most of it was given, if that is free.

    The arrays are [segments]: each one's label, how much of it has that, and its cluster.
    """
    names, label_of = np.unique(said, return_inverse=True)
    shared = np.zeros((clusters, len(names)))
    np.add.at(shared, (cluster_of, label_of), frames * (cluster_of >= 0))
    labels = np.full(clusters, NONE)
    while shared.any():
        cluster, label = np.unravel_index(shared.argmax(), shared.shape)
        labels[cluster] = names[label]
        shared[cluster] = shared[:, label] = 0
    return labels


def _worth_keeping(evidence: SegmentEvidence, clusters: np.ndarray, recent: int) -> np.ndarray:
    """[segments] bool: those from frame `recent` on, and each cluster's longest from before."""
    kept = evidence.segments.end > recent
    earlier = np.flatnonzero(~kept & (clusters >= 0))
    order = earlier[np.lexsort((-earlier, -evidence.seconds[earlier], clusters[earlier]))]
    place = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    kept[order[place < KEPT_SEGMENTS]] = True
    return kept
