"""Overlapping windows vote on who speaks when.

Nothing changes between two edges of spells, so votes are counted per interval between edges, and
only for speakers who have some: nothing here has the size of frames x speakers.
"""

from typing import NamedTuple

import numpy as np

from speakrs_py.models.segmentation import FRAME_LENGTH_S, FRAME_STEP_S, LOCAL_SPEAKERS
from speakrs_py.speakers.spells import Spells

UNASSIGNED = -1


class Speech(NamedTuple):
    """One entry for each speaker in each interval. `leads` marks the one with the most votes."""

    interval: np.ndarray
    speaker: np.ndarray
    leads: np.ndarray


class TurnArrays(NamedTuple):
    """Turns sorted by start, each field [turns]."""

    start_s: np.ndarray
    end_s: np.ndarray
    speaker: np.ndarray


class Timeline:
    """A recording cut into intervals, each with the number of people speaking in it.

    Nobody speaks in the last interval, so with a key of speaker x intervals + interval, no run of
    consecutive keys passes from one speaker to the next.
    """

    def __init__(self, spells: Spells, duration_s: float, max_speakers: int | None) -> None:
        self._spans = spells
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

        mean = total(spells.talkers) / np.maximum(total(None), 1)
        self._count = np.minimum(np.rint(mean), min(max_speakers or np.inf, LOCAL_SPEAKERS))
        self._count[self.lengths_s == 0] = 0

    def speech(self, speaker_of: np.ndarray) -> Speech:
        """Who has the most votes. `speaker_of` is [windows, 3].

        Where more people speak than have votes, the lowest speakers with none fill in, so up to
        two speakers can come back who are not in `speaker_of`.
        """
        intervals = len(self._count)
        keys, votes = self._votes(speaker_of)
        short = np.flatnonzero(np.bincount(keys % intervals, minlength=intervals) < self._count)
        fillers = (np.arange(LOCAL_SPEAKERS)[:, None] * intervals + short).reshape(-1)
        fillers = fillers[np.searchsorted(keys, fillers) == np.searchsorted(keys, fillers + 1)]
        speaker, interval = np.divmod(np.concatenate([keys, fillers]), intervals)
        votes = np.concatenate([votes, np.zeros_like(fillers)])

        order = np.argsort(interval * (votes.max(initial=0) + 1) - votes, kind="stable")
        interval, speaker = interval[order], speaker[order]
        entries = np.bincount(interval, minlength=intervals)
        rank = np.arange(len(interval)) - (np.cumsum(entries) - entries)[interval]
        speaks = rank < self._count[interval]
        return Speech(interval[speaks], speaker[speaks], rank[speaks] == 0)

    def _votes(self, speaker_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted keys that have votes, and how many. A window gives a speaker one at most."""
        speakers = speaker_of.T.take(self._spans.window, axis=1)
        voting = self._spans.speaking.T & (speakers != UNASSIGNED)
        for one, other in (0, 1), (0, 2), (1, 2):
            voting[other] &= ~voting[one] | (speakers[one] != speakers[other])
        entries = np.flatnonzero(voting)
        spell, base = entries % voting.shape[1], speakers.take(entries) * len(self._count)
        # The lowest bit tells a vote's start from its end.
        starts, ends = 2 * (base + self._first[spell]) + 1, 2 * (base + self._after[spell])
        events = np.sort(np.concatenate([starts, ends]))
        keys, votes = events >> 1, np.cumsum(2 * (events & 1) - 1)
        lengths = np.diff(keys, append=0) * (votes > 0)
        offsets = np.repeat(keys - (np.cumsum(lengths) - lengths), lengths)
        return offsets + np.arange(len(offsets)), np.repeat(votes, lengths)

    def turns(self, interval: np.ndarray, speaker: np.ndarray) -> TurnArrays:
        """Each speaker's consecutive intervals as one turn."""
        intervals = len(self._count)
        keys = np.sort(speaker * intervals + interval)
        speaker, first = np.divmod(keys[np.diff(keys, prepend=-2) > 1], intervals)
        last = keys[np.diff(keys, append=np.inf) > 1] % intervals
        order = np.lexsort((last, first))
        return TurnArrays(
            self.starts_s[first[order]], self.starts_s[last[order] + 1], speaker[order]
        )
