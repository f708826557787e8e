"""Which speakers of different recordings are one person.

The likeness of two people is the mean cosine between their speakers. Memory is linear in the
speakers: products are taken a tile at a time.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from speakrs_py.speakers.products import inner, tiles, unit
from speakrs_py.voices import MARGIN

NEIGHBOURS = 8  # that each person is offered in a round
RARE = 3  # one in so many of a person's recordings, or fewer

# Linking tries every pair, so it meets likelier strangers than naming a few enrolled voices does.
LEAST_THRESHOLD = 0.68
MOST_THRESHOLD = 0.85  # two speakers of one recording who are so alike are one voice, split
STRANGER_LEAD = 0.15  # from the ninth decile of strangers' cosines to about the highest


def link_threshold(measured: float, recordings: Iterable[np.ndarray]) -> float:
    """A model's voice threshold, raised above the strangers in these recordings' embeddings.

    A telephone line or a room makes all its voices alike, and those who meet there show how much.
    """
    tables = (inner(voices, voices) for voices in map(unit, recordings))
    cosines = np.concatenate([table[np.triu_indices(len(table), 1)] for table in tables])
    strangers = cosines[(cosines != 0) & (cosines < MOST_THRESHOLD)]
    clear = float(np.quantile(strangers, 0.9)) + STRANGER_LEAD if len(strangers) else 0
    return max(measured, LEAST_THRESHOLD, min(clear, MOST_THRESHOLD))


def find_people(
    embeddings: np.ndarray,
    talk_s: np.ndarray,
    recordings: Sequence[int],
    names: Sequence[str | None],
    threshold: float,
) -> np.ndarray:
    """[speakers]: a number for each person. Speakers of one name are one person.

    A speaker whose embedding is zero joins others only by name.
    """
    voices = unit(embeddings)
    people = _People(voices, recordings, names)
    live = np.flatnonzero(people.sizes)
    while len(live) > 1:
        # A merge makes nobody more like a third than its parts were, so the unpaired are done.
        pairs, paired = _likely_pairs(people.means(live), threshold)
        if not sum(people.link(one, other, threshold) for one, other in live[pairs].tolist()):
            break
        live = live[paired & (people.sizes[live] > 0)]

    person = np.array([people.find(speaker) for speaker in range(len(voices))], np.intp)
    unnamed = np.array([name is None for name in names], bool)
    linked = np.flatnonzero(unnamed & (people.sizes[person] > 1))
    for speaker in _doubtful(people, voices, person, linked, threshold):
        person[speaker] = len(voices) + speaker
    # Of the parts of a split voice, the one that has a name or talks most stays with its person.
    seated = set()
    for speaker in np.lexsort((-talk_s, unnamed)).tolist():
        if (seat := (int(person[speaker]), recordings[speaker])) in seated:
            person[speaker] = len(voices) + speaker
        seated.add(seat)
    return person


class _People:
    """Each is known by one of their speakers. `sizes` counts those that have a voice."""

    def __init__(
        self, voices: np.ndarray, recordings: Sequence[int], names: Sequence[str | None]
    ) -> None:
        self.sums = voices.copy()
        self.sizes: np.ndarray = np.count_nonzero(voices, axis=1).clip(max=1).astype(np.float32)
        self._recordings = [{recording} for recording in recordings]
        self._named = [name is not None for name in names]
        self._parents = list(range(len(voices)))
        bearers: dict[str, int] = {}
        for speaker, name in enumerate(names):
            if name is not None and (first := bearers.setdefault(name, speaker)) != speaker:
                self._merge(self.find(first), speaker)

    def means(self, people: np.ndarray) -> np.ndarray:
        return self.sums[people] / self.sizes[people, None]

    def find(self, speaker: int) -> int:
        while speaker != self._parents[speaker]:
            speaker = self._parents[speaker]
        return speaker

    def link(self, one: int, other: int, threshold: float) -> bool:
        """Merges the people of two speakers, if they are alike and nothing says they are two."""
        one, other = self.find(one), self.find(other)
        if one == other or (self._named[one] and self._named[other]):
            return False
        if met := len(self._recordings[one] & self._recordings[other]):
            # Two who meet are two, unless that is rare and they are as alike as the commoner is
            # to itself: then the diarizer has split one voice, and its parts have gathered others.
            commoner = max(one, other, key=self.sizes.__getitem__)
            size, total = self.sizes[commoner], self.sums[commoner]
            if size < RARE * met:
                return False
            own_likeness = (total @ total - size) / (size * (size - 1))
            threshold = max(threshold + MARGIN, own_likeness - MARGIN)
        if self.sums[one] @ self.sums[other] < threshold * self.sizes[one] * self.sizes[other]:
            return False
        self._merge(one, other)
        return True

    def _merge(self, one: int, other: int) -> None:
        gone, kept = sorted((one, other), key=lambda person: len(self._recordings[person]))
        self._parents[gone] = kept
        self._recordings[kept] |= self._recordings[gone]
        self._recordings[gone].clear()
        self._named[kept] |= self._named[gone]
        self.sums[kept] += self.sums[gone]
        self.sizes[kept] += self.sizes[gone]
        self.sizes[gone] = 0


def _likely_pairs(means: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """[pairs, 2], most alike first: each row with its nearest earlier ones that reach `threshold`.

    Also, for each row, whether any other reaches it.
    """
    found, paired = [], np.zeros(len(means), bool)
    for tile in tiles(len(means), len(means)):
        table = inner(means[tile], means[: tile.stop])
        table[:, tile][np.triu_indices(len(table))] = -1
        paired[: tile.stop] |= table.max(axis=0) >= threshold
        rows = np.arange(len(table))
        for _ in range(NEIGHBOURS):
            nearest = table.argmax(axis=1)
            likeness = table[rows, nearest]
            if not (near := likeness >= threshold).any():
                break
            paired[tile] |= near
            table[rows, nearest] = -1
            found.append(np.stack([likeness, tile.start + rows, nearest], axis=1)[near])
    pairs = np.concatenate([np.empty((0, 3)), *found])
    return pairs[np.argsort(-pairs[:, 0], kind="stable"), 1:].astype(np.intp), paired


def _doubtful(
    people: _People, voices: np.ndarray, person: np.ndarray, linked: np.ndarray, threshold: float
) -> Iterator[int]:
    """Those of `linked` who are unlike the rest of their person, or nearly as like someone else."""
    everyone = np.flatnonzero(people.sizes)
    means = people.means(everyone)
    for tile in tiles(len(linked), len(everyone)):
        speakers = linked[tile]
        rows, own = np.arange(len(speakers)), np.searchsorted(everyone, person[speakers])
        table, others = inner(voices[speakers], means), people.sizes[everyone[own]] - 1
        likeness = (table[rows, own] * (others + 1) - 1) / others
        table[rows, own] = -1
        rival = table.argmax(axis=1)
        # A lesser double is a voice that the diarizer split in two, and says nothing against it.
        double = np.vecdot(means[own], means[rival]) >= threshold
        counts = ~double | (people.sizes[everyone[rival]] >= others)
        least = np.maximum(threshold, np.where(counts, table[rows, rival] + MARGIN, -1))
        yield from speakers[likeness < least - 1e-5].tolist()
