"""Overlapping windows vote on who speaks when.

Nothing changes between two edges of spells, so votes are counted per interval between edges, and
only for speakers who have some: nothing here has the size of frames x speakers.
"""

from typing import NamedTuple

import numpy as np

from speakrs_py.models.segmentation import FRAME_LENGTH_S, FRAME_STEP_S, LOCAL_SPEAKERS
from speakrs_py.result import Diarization, Turn
from speakrs_py.speakers.spells import Spells

UNASSIGNED = -1


class Speech(NamedTuple):
    """One entry for each speaker in each interval. `leads` marks the one with the most votes."""

    interval: np.ndarray
    speaker: np.ndarray
    leads: np.ndarray
    confidence: np.ndarray


class Timeline:
    """A recording cut into intervals, each with the number of people speaking in it.

    Nobody speaks in the last interval, so with a key of speaker x intervals + interval, no run of
    consecutive keys passes from one speaker to the next.
    """

    def __init__(self, spells: Spells, duration_s: float, max_speakers: int | None) -> None:
        self._spells = spells
        is_edge = np.zeros(spells.end.max(initial=-1) + 1, bool)
        is_edge[spells.start] = is_edge[spells.end] = True
        edges, interval_at = np.flatnonzero(is_edge), np.empty(len(is_edge), np.int32)
        interval_at[edges] = np.arange(len(edges))
        self._first, self._after = interval_at[spells.start], interval_at[spells.end]
        self.starts_s = np.minimum(edges * FRAME_STEP_S + FRAME_LENGTH_S / 2, duration_s)
        self.lengths_s = np.diff(self.starts_s, append=self.starts_s[-1:])

        def total(per_spell: np.ndarray | None) -> np.ndarray:
            starting = np.bincount(self._first, per_spell, len(edges))
            return np.cumsum(starting - np.bincount(self._after, per_spell, len(edges)))

        self._hearing = total(spells.talkers > 0)
        mean = total(spells.talkers) / np.maximum(total(None), 1)
        self._count = np.minimum(np.rint(mean), min(max_speakers or np.inf, LOCAL_SPEAKERS))
        self._count[self.lengths_s == 0] = 0

    def speech(self, speaker_of: np.ndarray, sureness: np.ndarray) -> Speech:
        """Who has the most votes. Both arguments are [windows, 3].

        `sureness`, from 0 to 1, leaves the votes equal: it only sets the confidence, which is its
        mean over the windows that hear speech, where a vote for someone else counts 0.
        Where more people speak than have votes, the lowest speakers with none fill in, so up to
        two speakers can come back who are not in `speaker_of`.
        """
        intervals = len(self._count)
        keys, votes, support = self._votes(speaker_of, sureness)
        short = np.flatnonzero(np.bincount(keys % intervals, minlength=intervals) < self._count)
        fillers = (np.arange(LOCAL_SPEAKERS)[:, None] * intervals + short).reshape(-1)
        fillers = fillers[np.searchsorted(keys, fillers) == np.searchsorted(keys, fillers + 1)]
        speaker, interval = np.divmod(np.concatenate([keys, fillers]), intervals)
        votes, support = (np.pad(values, (0, len(fillers))) for values in (votes, support))

        order = np.argsort(interval * (votes.max(initial=0) + 1) - votes, kind="stable")
        entries = np.bincount(interval, minlength=intervals)
        rank = np.arange(len(interval)) - (np.cumsum(entries) - entries)[interval[order]]
        speaks = rank < self._count[interval[order]]
        chosen = order[speaks]
        confidence = support[chosen] / self._hearing[interval[chosen]]
        return Speech(interval[chosen], speaker[chosen], rank[speaks] == 0, confidence)

    def _votes(
        self, speaker_of: np.ndarray, sureness: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted keys that have votes, how many, and their total sureness.

        The local speakers of a window give a speaker one vote at most.
        """
        speakers = speaker_of.T.take(self._spells.window, axis=1)
        voting = self._spells.speaking.T & (speakers != UNASSIGNED)
        for one, other in (0, 1), (0, 2), (1, 2):
            voting[other] &= ~voting[one] | (speakers[one] != speakers[other])
        local, spell = np.nonzero(voting)
        base = speakers[local, spell] * len(self._count)
        # The lowest byte of an event holds a vote's sureness, and whether it starts or ends.
        level = np.rint(127 * sureness[self._spells.window[spell], local]).astype(np.int64)
        starts = (base + self._first[spell]) << 8 | level << 1 | 1
        ends = (base + self._after[spell]) << 8 | level << 1
        events = np.sort(np.concatenate([starts, ends]))
        keys, sign = events >> 8, 2 * (events & 1) - 1
        votes, support = np.cumsum(sign), np.cumsum(sign * (events >> 1 & 127)) / 127
        lengths = np.diff(keys, append=0) * (votes > 0)
        event = np.repeat(np.arange(len(keys)), lengths)
        offsets = keys - (np.cumsum(lengths) - lengths)
        return offsets[event] + np.arange(len(event)), votes[event], support[event]


def diarization(
    starts_s: np.ndarray,
    speech: Speech,
    embeddings: np.ndarray,
    halves: np.ndarray,
    duration: float,
    name: str,
) -> Diarization:
    """Turns, with the speakers who have any named by first appearance.

    starts_s: [intervals]. Nobody speaks in the last.
    embeddings, halves: a row for each speaker. One who is beyond them, as someone only ever heard
        in overlap is, gets zeros.
    """
    turns = _turns(starts_s, speech)
    exclusive = _turns(starts_s, Speech(*(field[speech.leads] for field in speech)))
    order = list(dict.fromkeys(turns[2]))
    names = dict(zip(order, anonymous(len(order)), strict=True))

    def named(fields: list[list]) -> list[Turn]:
        starts, ends, speakers, confidences = fields
        return list(map(Turn, starts, ends, map(names.__getitem__, speakers), confidences))

    def rows(array: np.ndarray) -> np.ndarray:
        padded = np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])
        return padded[np.minimum(np.array(order, np.intp), len(array))]

    return Diarization(
        named(turns),
        named(exclusive),
        list(names.values()),
        rows(embeddings),
        float(duration),
        name,
        halves=rows(halves),
    )


def anonymous(speakers: int) -> list[str]:
    return [f"SPEAKER_{index:02d}" for index in range(speakers)]


def _turns(starts_s: np.ndarray, speech: Speech) -> list[list]:
    """Each speaker's consecutive intervals as one turn: starts, ends, speakers and confidences."""
    keys = speech.speaker * len(starts_s) + speech.interval
    by_key = np.argsort(keys, kind="stable")
    keys, interval = keys[by_key], speech.interval[by_key]
    opens = np.diff(keys, prepend=-2) > 1
    first, after = interval[opens], interval[np.roll(opens, -1)] + 1
    start_s, end_s = starts_s[first], starts_s[after]
    sure_s = speech.confidence[by_key] * np.diff(starts_s)[interval]
    confidence = np.bincount(np.cumsum(opens) - 1, sure_s) / (end_s - start_s)
    fields = start_s, end_s, speech.speaker[by_key[opens]], confidence.clip(0, 1).round(3)
    order = np.lexsort((after, first))
    return [field[order].tolist() for field in fields]
