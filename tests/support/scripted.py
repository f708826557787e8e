"""The segment method on networks that hear a script perfectly, at any length and with no audio."""

from itertools import count

import numpy as np

from speakrs_py.audio.windows import SAMPLE_RATE, STRETCH_S, WINDOW_S, Batch, Stretch
from speakrs_py.models.segmentation import FRAME_LENGTH_S, FRAME_STEP_S, FRAMES
from speakrs_py.speakers.segments.method import SegmentMethod

SIZE = 96


class ScriptedNetworks:
    """Both a backend and a speaker model. `turns` are (start, end, number), two at most at once.

    alike: how much of every voice is common to all.
    """

    size = SIZE

    def __init__(self, turns, alike=0.2, seed=0):
        self.duration = max(end for _, end, _ in turns) + 1
        self._ticks = np.full((2, round(100 * (self.duration + WINDOW_S + 2))), -1, np.int16)
        for start, end, speaker in turns:
            part = self._ticks[:, round(100 * start) : round(100 * end)]
            part[int((part[0] >= 0).any())] = speaker
        self._ticks.sort(axis=0)
        self._rng, self._start_s = np.random.default_rng(seed), 0
        common, *own = self._rng.normal(size=(self._ticks.max() + 2, SIZE))
        self.voices = alike**0.5 * common + (1 - alike) ** 0.5 * np.array(own)

    def segment(self, batch):
        frames = FRAME_LENGTH_S / 2 + FRAME_STEP_S * np.arange(FRAMES)
        times = self._start_s + batch.window_starts_s[:, None] + frames
        classes = []
        for window in self._ticks[:, (100 * times).astype(int)].swapaxes(0, 1):
            local = np.searchsorted(np.union1d(window, [-1]), window).clip(0, 3)
            classes.append(np.where(local[0] > 0, local.sum(axis=0) + 1, local[1]))
        return np.array(classes, np.uint8).clip(0, 6)

    def embed_segments(self, backend, batch, starts, lengths):
        speakers = self._ticks[1, 100 * self._start_s + starts + lengths // 2]
        spread = np.sqrt(0.3 + 1.3 * 50 / lengths)[:, None]
        return self.voices[speakers] + spread * self._rng.normal(size=(len(starts), SIZE))

    def analyzed(self, mode="exact", threshold=None):
        """The method, and its Analysis of the script."""
        method, heard = SegmentMethod(self, mode, threshold), []
        whole_s = STRETCH_S + WINDOW_S - method.step_s
        for self._start_s in count(0, STRETCH_S):
            left_s = self.duration - self._start_s
            samples = np.broadcast_to(np.float32(0), round(min(left_s, whole_s) * SAMPLE_RATE))
            stretch = Stretch(samples, method.step_s, first=not heard, last=left_s <= whole_s)
            heard += method.hear(self, Batch((stretch,)))
            if stretch.last:
                return method, method.join(heard, self.duration, "script")


def conversation(speakers, turn_s=5.0, gap_s=0.5, start_s=0.5):
    """A turn for each of `speakers`, in order."""
    starts = start_s + (turn_s + gap_s) * np.arange(len(speakers))
    return [(start, start + turn_s, who) for start, who in zip(starts, speakers, strict=True)]
