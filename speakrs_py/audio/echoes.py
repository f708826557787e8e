"""Which of a channel's sound is its own, and which a fainter copy of another channel's."""

from typing import NamedTuple

import numpy as np

from speakrs_py.audio.decoder import TICKS_PER_S
from speakrs_py.audio.ticks import lasting, noise_level, sounding, spread

_AS_LOUD = 0.7
_ALIKE = 0.6  # channels that leak more than this share hear everyone about as well
_LAGS = np.arange(-5, 16)  # in ticks: tracks start apart, and a line's echo comes late
_FEWEST_TICKS, _MOST_TICKS = TICKS_PER_S // 2, 16 * TICKS_PER_S
_MARGIN = 3  # an echo's share varies with the pitch
_FADING = 0.7 ** np.arange(12)  # a room's, tick by tick
_EDGE_TICKS = 6  # around words, for their soft starts and ends


class Leak(NamedTuple):
    """From one channel into another."""

    share: float
    lag: int


class Echoes:
    """For one pass. Remembers each leak through passages in which its source says too little."""

    def __init__(self) -> None:
        self._leaks: dict[tuple[int, int], Leak] = {}
        self._ranked: list[int] = []  # the channels, by how loud they were at first

    def reach(self, channel: int) -> bool:
        return any(channel == into for _, into in self._leaks)

    def own(self, levels: np.ndarray) -> np.ndarray:
        """[ticks, channels]: whether a channel sounds, and is the loudest or more than an echo."""
        if not (sounds := sounding(levels)).any():
            return sounds
        self._ranked = self._ranked or np.argsort(-levels.sum(axis=0), kind="stable").tolist()
        smooth = spread(levels, 4, np.add)
        as_loud = smooth >= _AS_LOUD * smooth.max(axis=1, keepdims=True)
        logs = np.log(levels + noise_level(levels) + 1e-6 * levels.max())
        changes = np.ascontiguousarray(np.clip(logs - np.roll(logs, 2, axis=0), -1, 1).T)
        for source, leading in enumerate((sounds & as_loud).T):
            self._learn(levels, changes, source, np.flatnonzero(leading))
        # Among channels that are about as loud it is always the same, not one and then another.
        loudest = np.take(self._ranked, as_loud[:, self._ranked].argmax(axis=1))
        rank = np.argsort(self._ranked).tolist()
        # Lesser channels give way first, so that no sound is taken from both.
        for source, into in sorted(self._leaks, key=lambda pair: -rank[pair[1]]):
            share, lag = self._leaks[source, into]
            then = np.clip(np.arange(len(levels)) - lag, 0, len(levels) - 1)
            ringing = np.convolve(spread(levels[:, source], 1) ** 2, _FADING**2) ** 0.5
            lesser, back = rank[into] > rank[source], self._leaks.get((into, source))
            if lesser and back and back.share > _ALIKE:
                share = max(share, back.share)
            kept = levels[:, into] > _MARGIN * share * ringing[then]
            if not lesser:
                kept |= ~around(sounds[:, source])[then]
            if 1 / _MARGIN < share <= _ALIKE:
                kept |= loudest[then] == into
            sounds[:, into] &= kept
        return lasting(sounds)

    def _learn(
        self, levels: np.ndarray, changes: np.ndarray, source: int, ticks: np.ndarray
    ) -> None:
        """A leak rises and falls with its source, as another voice does not."""
        if len(ticks) < _FEWEST_TICKS:
            return
        ticks = ticks[:: 1 + len(ticks) // _MOST_TICKS]
        later = np.clip(ticks + _LAGS[:, None], 0, len(levels) - 1)
        ours, theirs = changes[source, ticks], changes.take(later, axis=1)
        sizes = np.sqrt(np.vecdot(ours, ours) * np.vecdot(theirs, theirs)) + 1e-9
        likeness = (np.vecdot(theirs, ours) / sizes).T
        loud = levels[ticks, source] >= np.median(levels[ticks, source])
        for into in np.flatnonzero(likeness.max(axis=0) > 0.25 + 2.5 / len(ticks) ** 0.5).tolist():
            if into == source:
                continue
            best = likeness[:, into].argmax()
            share = np.median(levels[later[best, loud], into] / levels[ticks[loud], source])
            if share * _AS_LOUD < 1:
                self._leaks[source, into] = Leak(float(share), int(_LAGS[best]))


def around(own: np.ndarray) -> np.ndarray:
    return spread(own, _EDGE_TICKS)
