"""Overlapping windows vote on who speaks when.

Nothing changes between two edges of spans, so votes are counted per interval between edges, and
only for speakers who have some: nothing here has the size of frames x speakers.
"""

from typing import NamedTuple

import numpy as np

from speakrs_py.clustering.spans import Spans
from speakrs_py.geometry import FRAME_LENGTH_S, FRAME_STEP_S, LOCAL_SPEAKERS


class TurnArrays(NamedTuple):
    """Turns sorted by start, each field [turns]."""

    start_s: np.ndarray
    end_s: np.ndarray
    speaker: np.ndarray


class Timeline:
    """A recording cut into intervals, each with the number of people speaking in it."""

    def __init__(self, spans: Spans, duration_s: float, max_speakers: int | None) -> None:
        edges, position = np.unique(np.concatenate([spans.start, spans.end]), return_inverse=True)
        self._times_s = np.minimum(edges * FRAME_STEP_S + FRAME_LENGTH_S / 2, duration_s)
        first, after = position.reshape(2, -1)

        def total(per_span: np.ndarray | None) -> np.ndarray:
            starting = np.bincount(first, per_span, len(edges))
            return np.cumsum(starting - np.bincount(after, per_span, len(edges)))

        mean = total(spans.speaking.sum(axis=1)) / np.maximum(total(None), 1)
        self._count = np.minimum(np.rint(mean), min(max_speakers or np.inf, LOCAL_SPEAKERS))
        self._count[self._times_s >= duration_s] = 0

        # One ballot for each interval in which a local speaker speaks.
        span, local = np.nonzero(spans.speaking)
        lengths = (after - first)[span]
        offsets = first[span] - (np.cumsum(lengths) - lengths)
        self._ballot_interval = np.repeat(offsets, lengths) + np.arange(lengths.sum())
        self._ballot_voter = np.repeat(spans.window[span] * LOCAL_SPEAKERS + local, lengths)

    def turns(self, speaker_of: np.ndarray) -> tuple[TurnArrays, TurnArrays]:
        """The turns and the exclusive turns. `speaker_of` is [windows, 3], -1 for unassigned.

        Where more people speak than have votes, the lowest speakers with none fill in, so up to
        two speakers can come back who are not in `speaker_of`.
        """
        speakers = max(speaker_of.max(initial=0) + 1, LOCAL_SPEAKERS)
        speaker = speaker_of.reshape(-1)[self._ballot_voter]
        keys = (self._ballot_interval * speakers + speaker)[speaker >= 0]
        keys, votes = np.unique(keys, return_counts=True)
        voted = np.bincount(keys // speakers, minlength=len(self._count))
        fillers = np.flatnonzero(voted < self._count)[:, None] * speakers + range(LOCAL_SPEAKERS)
        fillers = np.setdiff1d(fillers, keys)
        interval, speaker = np.divmod(np.concatenate([keys, fillers]), speakers)
        votes = np.concatenate([votes, np.zeros_like(fillers)])

        order = np.lexsort((-votes, interval))
        interval, speaker = interval[order], speaker[order]
        rank = np.arange(len(interval)) - np.searchsorted(interval, interval)
        speaks = rank < self._count[interval]
        leads = speaks & (rank == 0)
        return (
            self._joined(interval[speaks], speaker[speaks]),
            self._joined(interval[leads], speaker[leads]),
        )

    def _joined(self, interval: np.ndarray, speaker: np.ndarray) -> TurnArrays:
        """Each speaker's consecutive intervals as one turn."""
        # Nobody speaks after the last edge, so no run goes on into the next speaker's keys.
        keys = np.sort(speaker * len(self._count) + interval)
        speaker, first = np.divmod(keys[np.diff(keys, prepend=-2) > 1], len(self._count))
        last = keys[np.diff(keys, append=np.inf) > 1] % len(self._count)
        order = np.lexsort((last, first))
        return TurnArrays(
            self._times_s[first[order]], self._times_s[last[order] + 1], speaker[order]
        )
