"""Whether a speaker is really two people, and which two. It serves any method and any model.

A speaker is given as embeddings, each with the seconds of speech that it was made from, and is cut
into two unlike halves. Their *similarity* is the mean cosine between the embeddings of one and of
the other, allowing for the noise of short speech.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from speakrs_py.speakers.products import inner, squared_lengths, unit

NOISY_S = 0.5  # an embedding of so little speech is half noise
LEAST_EVIDENCE = 0.15  # as from 9 s of speech that is 0.05 less alike than one person is
LEAST_SHARE, LEAST_HALF_S = 0.1, 2.5  # of a speaker's speech, in a half that can cost them a name
MOST_FOR_HALVES = 96  # embeddings of a speaker; more would show the same two
ROUNDS = 4


class Cut(NamedTuple):
    """second: [n] bool, the half with less speech. seconds: of that half."""

    second: np.ndarray
    seconds: float
    similarity: float


def most_plausible_split(
    embeddings: np.ndarray, seconds: np.ndarray, labels: np.ndarray, below: float
) -> np.ndarray | None:
    """Which embeddings are most plausibly someone else than the rest of their speaker, if any are.

    embeddings: [n, size], finite. seconds, labels: [n]; a label below 0 is nobody.
    below: the similarity under which this model's embeddings may well be of two people.
    """
    best, moved = LEAST_EVIDENCE, None
    for _, rows in _by_speaker(labels):
        for cut in _cuts(embeddings[rows], seconds[rows]):
            # A cough is less like its speaker than anyone is, but there is little of it.
            evidence = (below - cut.similarity) * np.sqrt(cut.seconds)
            if evidence > best:
                best, moved = evidence, rows[cut.second]
    return moved


def halves(
    embeddings: np.ndarray,
    seconds: np.ndarray,
    labels: np.ndarray,
    speakers: int,
    below: float = np.inf,
) -> np.ndarray:
    """[speakers, 2, size]: the two people who each speaker would be.

    Zeros where one of them is slight, or their similarity is not under `below`.
    """
    found = np.zeros((speakers, 2, embeddings.shape[1]), np.float32)
    for speaker, rows in _by_speaker(labels):
        rows = rows[:: 1 + len(rows) // MOST_FOR_HALVES]
        if seconds[rows].sum() < 2 * LEAST_HALF_S:
            continue
        cut = next(_cuts(embeddings[rows], seconds[rows]))
        least_s = max(LEAST_SHARE * seconds[rows].sum(), LEAST_HALF_S)
        if cut.seconds >= least_s and cut.similarity < below:
            found[speaker] = _means(embeddings[rows], seconds[rows], cut.second)
    return found


def _by_speaker(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(rows) > 1 and labels[rows[0]] >= 0:
            yield int(labels[rows[0]]), rows


def _cuts(embeddings: np.ndarray, seconds: np.ndarray) -> Iterator[Cut]:
    """Two talkers differ along the main axis. Someone brief lies toward the oddest embedding."""
    weights = seconds.astype(np.float32)
    voices = unit(embeddings) * np.sqrt(1 + NOISY_S / weights)[:, None]
    shares = weights / weights.sum()
    points = voices - shares @ voices
    oddest = main = points[(weights * squared_lengths(points)).argmax()]
    for _ in range(2 * ROUNDS):
        main = shares * (points @ main) @ points
    for direction in main, oddest:
        second = _two_means(points, weights, direction)
        similarity = np.dot(*_means(voices, weights, second))
        yield Cut(second, float(weights @ second), float(similarity))


def _two_means(points: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Cuts across `direction` where that explains most, and turns it toward the halves."""
    second = np.zeros(len(points), bool)
    for _ in range(ROUNDS):
        along = points @ direction
        order = np.argsort(along, kind="stable")
        mass = np.cumsum(weights[order], dtype=float)
        moment = np.cumsum((weights * along)[order], dtype=float)
        last = (moment[:-1] ** 2 / (mass[:-1] * (mass[-1] - mass[:-1]))).argmax()
        previous, second = second, np.full(len(points), 2 * mass[last] > mass[-1])
        second[order[: last + 1]] ^= True
        if (second == previous).all():
            break
        direction = np.subtract(*_means(points, weights, second))
    return second


def _means(points: np.ndarray, weights: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[2, size]"""
    shares = np.stack([~second, second]) * weights
    return inner(shares / shares.sum(axis=1, keepdims=True), points.T)
