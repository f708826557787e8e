"""Which of a channel's sound is its own, and which a copy of another channel's."""

from typing import NamedTuple

import numpy as np

from speakrs_py.audio.decoder import TICKS_PER_S
from speakrs_py.audio.ticks import lasting, noise_level, sounding, spread

_AS_LOUD = 0.7
_ALIKE = 0.6  # channels that leak more than this share hear everyone about as well
_TURNED_DOWN = 10  # a channel may hear its own speaker so much less than another channel does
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
    """For one pass. Remembers each leak through outlooks in which its source says too little."""

    def __init__(self) -> None:
        self._leaks: dict[tuple[int, int], Leak] = {}
        self._ranked: list[int] = []  # the channels, by how loud they were at first
        self.found_in: set[int] = set()  # channels

    def own(self, levels: np.ndarray) -> np.ndarray:
        """[ticks, channels]: whether a channel's sound, if it has any there, is its own."""
        if not (sounds := sounding(levels)).any():
            return sounds
        self._ranked = self._ranked or np.argsort(-levels.sum(axis=0), kind="stable").tolist()
        smooth = spread(levels, 4, np.add)
        as_loud = smooth >= _AS_LOUD * smooth.max(axis=1, keepdims=True)
        # Among channels that are about as loud it is always the same, not one and then another.
        loudest = np.take(self._ranked, as_loud[:, self._ranked].argmax(axis=1))
        self._learn(levels, sounds & as_loud, 1 / _AS_LOUD)
        own = self._unexplained(levels, sounds, loudest)
        if self._learn(levels, own & ~spread(as_loud, _EDGE_TICKS), _TURNED_DOWN):
            own = self._unexplained(levels, sounds, loudest)
        return own

    def _unexplained(
        self, levels: np.ndarray, sounds: np.ndarray, loudest: np.ndarray
    ) -> np.ndarray:
        own, rank = sounds.copy(), np.argsort(self._ranked).tolist()
        # Lesser channels give way first, so that no sound is taken from both.
        for source, into in sorted(self._leaks, key=lambda pair: -rank[pair[1]]):
            share, lag = self._leaks[source, into]
            lesser, back = rank[into] > rank[source], self._leaks.get((into, source))
            if lesser and back and _ALIKE < back.share < 1 / _AS_LOUD:
                share = max(share, back.share)
            then = np.clip(np.arange(len(levels)) - lag, 0, len(levels) - 1)
            ringing = np.convolve(spread(levels[:, source], 1) ** 2, _FADING**2) ** 0.5
            kept = levels[:, into] > _MARGIN * share * ringing[then]
            if not lesser:
                kept |= ~spread(own[:, source], _EDGE_TICKS)[then]
            if 1 / _MARGIN < share <= _ALIKE:
                kept |= loudest[then] == into
            if np.sum(own[:, into] & ~kept) >= _FEWEST_TICKS:
                self.found_in.add(into)
            own[:, into] &= kept
        return lasting(own)

    def _learn(self, levels: np.ndarray, leading: np.ndarray, most: float) -> bool:
        """From the ticks where each channel leads: a leak rises and falls with it."""
        if not (sources := np.flatnonzero(leading.sum(axis=0) >= _FEWEST_TICKS).tolist()):
            return False
        logs = np.log(levels + noise_level(levels) + 1e-6 * levels.max())
        changes = np.ascontiguousarray(np.clip(logs - np.roll(logs, 2, axis=0), -1, 1).T)
        for source in sources:
            ticks = np.flatnonzero(leading[:, source])
            ticks = ticks[:: 1 + len(ticks) // _MOST_TICKS]
            later = np.clip(ticks + _LAGS[:, None], 0, len(levels) - 1)
            ours, theirs = changes[source, ticks], changes.take(later, axis=1)
            sizes = np.sqrt(np.vecdot(ours, ours) * np.vecdot(theirs, theirs)) + 1e-9
            likeness = np.vecdot(theirs, ours) / sizes  # [channels, lags]
            likeness[source] = 0
            by_chance = 0.25 + 2.5 / len(ticks) ** 0.5
            loud = levels[ticks, source] >= np.median(levels[ticks, source])
            for into in np.flatnonzero(likeness.max(axis=1) > by_chance).tolist():
                best = likeness[into].argmax()
                share = np.median(levels[later[best, loud], into] / levels[ticks[loud], source])
                if share < most:
                    self._leaks[source, into] = Leak(float(share), int(_LAGS[best]))
        return True


def whole_words(own: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """With the dips inside, and the soft edges unless another's sound lies there."""
    wide = spread(own, _EDGE_TICKS)
    return spread(wide, _EDGE_TICKS - 1, np.minimum) | (wide & ~sounding(levels))
