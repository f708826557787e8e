"""Meeting a speaker count by splitting or dropping speakers."""

from dataclasses import dataclass

import numpy as np

from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.matching import match, sureness
from speakrs_py.speakers.count import SHORTEST_S, SpeakerCount
from speakrs_py.speakers.products import inner, nearest, unit
from speakrs_py.speakers.splitting import most_plausible_split
from speakrs_py.speakers.turns import UNASSIGNED, Speech, Timeline

SAME_VOICE = 0.95  # a cosine
TWO_VOICES = 0.6  # the similarity of two speakers reaches 0.46; a talker's halves have 0.64 or more
FEW_WORDS_S = 0.5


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

    def answer(self, centroids: np.ndarray, speaker_of: np.ndarray | None = None) -> Answer:
        if speaker_of is None:
            speaker_of = match(self.voices, centroids)
        speech = self.timeline.speech(speaker_of, sureness(self.voices, centroids, speaker_of))
        lengths_s = self.timeline.lengths_s[speech.interval]
        seconds = np.bincount(speech.speaker, lengths_s, len(centroids) + LOCAL_SPEAKERS - 1)
        return Answer(centroids, speaker_of, speech, seconds)


def recount(evidence: Evidence, answer: Answer, count: SpeakerCount) -> Answer:
    """An answer with no more speakers than the count allows, and as many as it plausibly can."""
    if count.most and answer.speakers > count.most:
        answer = _keep_largest(evidence, answer, count.most)
    if count.fewest > answer.seconds.sum() / SHORTEST_S:
        return answer
    # Someone who only says a few words is outside the training set, but so is much noise.
    for usable in evidence.voices.training, evidence.voices.alone_s >= FEW_WORDS_S:
        while answer.speakers_with_centroids < count.fewest:
            trial = _split(evidence, answer, usable)
            gained = trial.speakers_with_centroids > answer.speakers_with_centroids
            if not gained or trial.speakers > max(count.fewest, answer.speakers):
                break
            answer = trial
    return answer


def _split(evidence: Evidence, answer: Answer, usable: np.ndarray) -> Answer:
    """With the speaker who is most plausibly two as two, if any is. `usable` is [voices] bool."""
    embeddings, seconds = evidence.voices.embeddings[usable], evidence.voices.alone_s[usable]
    labels = nearest(embeddings, answer.centroids)
    moved = most_plausible_split(embeddings, seconds, labels, TWO_VOICES)
    if moved is None:
        return answer
    centroids, owner = np.pad(answer.centroids, ((0, 1), (0, 0))), labels[moved[0]]
    labels[moved] = len(centroids) - 1
    for half in owner, len(centroids) - 1:
        centroids[half] = embeddings[labels == half].mean(axis=0)
    return evidence.answer(centroids)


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
