"""Meeting a speaker count by editing the answer as little as will do."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.models.segmentation import FRAME_STEP_S, LOCAL_SPEAKERS
from speakrs_py.speakers.community.centroids import initial_labels
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.matching import match
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.products import inner, nearest, sums_by_label, unit
from speakrs_py.speakers.turns import UNASSIGNED, Speech, Timeline

SHORTEST_S = 0.2  # the least speech that makes a speaker: one word
EVIDENCE_S = 0.5  # a cluster heard alone for this long counts as half as distinct as it looks
SAME_VOICE = 0.95  # a cosine
ATTEMPTS = 8
# In a recording this long, clustering misses no one who talks much: a new speaker with more than
# this share of the speech is a part of someone else.
LONG_S, LARGEST_SHARE = 600, 0.04


@dataclass(frozen=True, eq=False)
class Answer:
    """centroids: [speakers, size]. speaker_of: [windows, 3].

    seconds: how long each speaker talks; then two more, for those only ever heard in overlap.
    """

    centroids: np.ndarray
    speaker_of: np.ndarray
    speech: Speech
    seconds: np.ndarray

    @property
    def speakers(self) -> int:
        return int(np.count_nonzero(self.seconds))

    @property
    def speakers_with_centroids(self) -> int:
        return int(np.count_nonzero(self.seconds[: len(self.centroids)]))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What stays the same while the speakers are edited."""

    voices: LocalSpeakers
    timeline: Timeline
    plda: Plda | None
    duration_s: float
    step_s: int

    def answer(
        self,
        centroids: np.ndarray,
        speaker_of: np.ndarray | None = None,
        speech: Speech | None = None,
    ) -> Answer:
        """Works out whatever is not given."""
        if speaker_of is None:
            speaker_of = match(self.voices, centroids, distinct=self.plda is not None)
        if speech is None:
            speech = self.timeline.speech(speaker_of)
        lengths_s = self.timeline.lengths_s[speech.interval]
        seconds = np.bincount(speech.speaker, lengths_s, len(centroids) + LOCAL_SPEAKERS - 1)
        return Answer(centroids, speaker_of, speech, seconds)


def recount(evidence: Evidence, answer: Answer, labels: np.ndarray, count: SpeakerCount) -> Answer:
    """An answer that meets the count, or the one given where the audio cannot hold so many.

    labels: the initial labels of the training set.
    """
    if count.most and answer.speakers > count.most:
        answer = _keep_largest(evidence, answer, count.most)
    if answer.speakers_with_centroids >= count.fewest:
        return answer
    if count.fewest > answer.seconds.sum() / SHORTEST_S:
        return answer
    edited = _promote_clusters(evidence, answer, labels, count.fewest)
    if edited.speakers < count.fewest:
        edited = _promote_turns(evidence, edited, count.fewest - edited.speakers)
    return edited if edited.speakers >= count.fewest else answer


def _keep_largest(evidence: Evidence, answer: Answer, speakers: int) -> Answer:
    """Those who go pass each of their windows to the nearest who stays. Nothing else moves."""
    seconds = answer.seconds[: len(answer.centroids)]
    kept = np.sort(_by_claim(answer.centroids, seconds)[:speakers])
    renumbered = np.full(len(seconds) + 1, UNASSIGNED)  # the last is for UNASSIGNED itself
    renumbered[kept] = np.arange(speakers)
    speaker_of, voices = renumbered[answer.speaker_of], evidence.voices
    orphans = (speaker_of == UNASSIGNED) & (answer.speaker_of != UNASSIGNED)
    speaker_of[orphans] = nearest(voices.embeddings[orphans[voices.heard]], answer.centroids[kept])
    return evidence.answer(answer.centroids[kept], speaker_of)


def _by_claim(centroids: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The speakers, those who talk most first. Where one voice is split, its parts count
    together for the largest, and the others come after every voice.
    """
    order = np.argsort(-seconds, kind="stable")
    directions, seconds = unit(centroids[order]), seconds[order]
    alike = (inner(directions, directions) >= SAME_VOICE) | np.eye(len(order), dtype=bool)
    largest = alike.argmax(axis=1)
    together = np.bincount(largest, seconds, len(order))
    return order[np.argsort(-together, kind="stable")]


def _promote_clusters(
    evidence: Evidence, answer: Answer, labels: np.ndarray, speakers: int
) -> Answer:
    """Make speakers of the most distinct clusters, keeping those that win turns."""
    candidates = _distinct_clusters(evidence, labels, answer.centroids)
    most_s = LARGEST_SHARE * answer.seconds.sum() if evidence.duration_s >= LONG_S else np.inf
    for _ in range(ATTEMPTS):
        new = np.array(list(islice(candidates, speakers - answer.speakers_with_centroids)))
        while len(new):
            trial = evidence.answer(np.vstack([answer.centroids, new]))
            seconds = trial.seconds[len(answer.centroids) : len(trial.centroids)]
            # Someone only heard in overlap so far brings that speech with them.
            unclaimed_s = answer.seconds[len(answer.centroids) :].sum()
            fit = (seconds >= SHORTEST_S) & (seconds <= most_s + unclaimed_s)
            if fit.all():
                if answer.speakers <= trial.speakers <= max(speakers, answer.speakers):
                    answer = trial
                break
            new = new[fit]
    return answer


def _distinct_clusters(
    evidence: Evidence, labels: np.ndarray, centroids: np.ndarray
) -> Iterator[np.ndarray]:
    """Centroids of clusters, each the least like the speakers and the clusters before it.

    Someone who only says a few words is outside the training set, so those voices cluster too.
    """
    voices = evidence.voices
    if not len(voices.embeddings):
        return
    cluster = np.empty(len(voices.embeddings), np.intp)
    cluster[voices.training] = labels
    brief = initial_labels(voices.embeddings[~voices.training], evidence.plda)
    cluster[~voices.training] = brief + labels.max(initial=-1) + 1
    means = sums_by_label(voices.embeddings, cluster)
    means /= np.bincount(cluster)[:, None]
    windows_per_frame = min(WINDOW_S / evidence.step_s, len(voices.heard))
    alone_s = np.bincount(cluster, voices.frames_alone) * FRAME_STEP_S / windows_per_frame
    weight = alone_s / (alone_s + EVIDENCE_S)

    directions = unit(means)
    likeness = np.vecdot(directions, unit(centroids)[nearest(means, centroids)])
    while (scores := weight * (SAME_VOICE - likeness)).max() > 0:
        best = scores.argmax()
        yield means[best]
        likeness = np.maximum(likeness, inner(directions, directions[best, None])[:, 0])


def _promote_turns(evidence: Evidence, answer: Answer, missing: int) -> Answer:
    """Make speakers of the turns least like their own speakers. Long turns count in pieces."""
    timeline, voices = evidence.timeline, evidence.voices
    order = np.lexsort((answer.speech.interval, answer.speech.speaker))
    interval, speaker, leads = (field[order] for field in answer.speech)
    time_s = timeline.starts_s[interval]
    opens = (np.diff(interval, prepend=-2) != 1) | (np.diff(speaker, prepend=-1) != 0)
    part = (time_s - time_s[opens][np.cumsum(opens) - 1]) // WINDOW_S
    opens |= np.diff(part, prepend=0) != 0
    piece, owner = np.cumsum(opens) - 1, speaker[opens]
    seconds = np.bincount(piece, timeline.lengths_s[interval])

    # A piece sounds like its speaker in the window that is centred on it.
    centroids = np.pad(answer.centroids, ((0, LOCAL_SPEAKERS - 1), (0, 0)))
    window = np.rint((time_s[opens] + (seconds - WINDOW_S) / 2) / evidence.step_s).astype(np.intp)
    window = window.clip(0, len(voices.heard) - 1)
    found, local = np.nonzero(answer.speaker_of[window] == owner[:, None])
    embeddings = centroids[owner]
    embeddings[found] = voices.embeddings[voices.index[window[found], local]]
    likeness = np.vecdot(unit(embeddings), unit(centroids)[owner])

    # Each speaker keeps their longest piece. A piece that never leads has no exclusive turn.
    spare = seconds >= SHORTEST_S
    by_length = np.lexsort((-seconds, owner))
    spare[by_length[np.diff(owner[by_length], prepend=-1) != 0]] = False
    ranked = np.lexsort((likeness, np.bincount(piece, leads) == 0))
    chosen = ranked[spare[ranked]][:missing]
    owner[chosen] = len(centroids) + np.arange(len(chosen))
    speech = Speech(interval, owner[piece], leads)
    return evidence.answer(np.vstack([centroids, embeddings[chosen]]), answer.speaker_of, speech)
