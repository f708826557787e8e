"""What the windows say of pairs of segments: one person, or two."""

from itertools import count
from typing import NamedTuple

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES, LOCAL_SPEAKERS
from speakrs_py.speakers.segments.cutting import LONGEST, Segments
from speakrs_py.speakers.spells import Spells

_PRIOR_HEARD = 2
_SLOTS = int((FRAMES + LONGEST) * FRAME_STEP_S) + 2  # more than the windows that touch a segment


class Links(NamedTuple):
    """Each pair of segments that share a window, in both orders, sorted by `one`.

    heard: the windows that hear both, as a share of those that cover a frame.
    link: those of them in which the two have a local speaker in common, less the others.
    """

    one: np.ndarray
    other: np.ndarray
    heard: np.ndarray
    link: np.ndarray

    def only(self, chosen: np.ndarray | slice) -> "Links":
        return Links(*(field[chosen] for field in self))

    def of(self, segments: slice) -> "Links":
        return self.only(slice(*np.searchsorted(self.one, [segments.start, segments.stop])))

    def totals(
        self, cells: tuple[np.ndarray, np.ndarray], weights: np.ndarray, shape: tuple[int, ...]
    ) -> np.ndarray:
        """[2, *shape]: the weighted sums of `link` and `heard`. Negative cells are left out."""
        rows, columns = cells
        flat, size = np.ravel_multi_index(cells, shape, mode="clip"), shape[0] * shape[1]
        weights = weights * ((rows >= 0) & (columns >= 0))
        sums = [np.bincount(flat, values * weights, size) for values in (self.link, self.heard)]
        return np.reshape(sums, (2, *shape))


def mean_link(totals: np.ndarray) -> np.ndarray:
    """From -1 for two people to 1 for one, and near 0 where little is heard."""
    return totals[0] / (totals[1] + _PRIOR_HEARD)


def find_links(spells: Spells, segments: Segments, step_s: int) -> Links:
    window, heard, speaking = _hearings(spells, segments)
    pairs = []
    for gap in count(1):
        one = np.flatnonzero(segments.start[gap:] - segments.end[:-gap] < FRAMES)
        other = one + gap
        shared = (window[one] == window[other]) * np.float32(step_s / WINDOW_S)
        both = np.einsum("ps,ps,ps->p", heard[one], heard[other], shared)
        same = np.einsum("psl,psl,ps->p", speaking[one], speaking[other], shared)
        link = 2 * same - both
        pairs += [(one, other, both, link), (other, one, both, link)]
        if not len(one):
            break
    links = Links(*map(np.concatenate, zip(*pairs, strict=True)))
    return links.only(np.argsort(links.one, kind="stable"))


def _hearings(spells: Spells, segments: Segments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each segment, each window in the slot of its number modulo the number of slots.

    Its number, [segments, slots]; the share of the segment in which it hears speech, the same;
    and that in which it hears each local speaker, [segments, slots, 3].
    """
    first = np.searchsorted(segments.end, spells.start, side="right")
    touched = (np.searchsorted(segments.start, spells.end) - first) * (spells.talkers > 0)
    spell = np.repeat(np.arange(len(first)), touched)
    segment = np.arange(len(spell)) + (first - np.cumsum(touched) + touched)[spell]
    start, end = segments.start[segment], segments.end[segment]
    frames = np.minimum(end, spells.end[spell]) - np.maximum(start, spells.start[spell])
    # Overlap says nothing of which of its speakers a one-speaker segment holds.
    share = frames / (end - start) * (spells.talkers[spell] <= segments.talkers[segment])

    shape = (len(segments.start), _SLOTS)
    slot = segment * _SLOTS + spells.window[spell] % _SLOTS
    window = np.full(shape, -1, np.int32)
    window.flat[slot] = spells.window[spell]

    def total(shares: np.ndarray) -> np.ndarray:
        return np.bincount(slot, shares, window.size).astype(np.float32).reshape(shape)

    speaking = [total(share * spells.speaking[spell, local]) for local in range(LOCAL_SPEAKERS)]
    return window, total(share), np.stack(speaking, axis=2)
