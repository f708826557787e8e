"""The networks on every core.

Work is cut into tasks within each stretch and each task runs on one thread, so no result depends
on the rest of the batch.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_S, Batch
from speakrs_py.cpu import resnet, segmentation
from speakrs_py.models import Models
from speakrs_py.models.backend import Spans
from speakrs_py.models.filterbank import FBANK_HOP, fbank
from speakrs_py.models.runtime import Sessions


class CpuBackend:
    """Implements `Backend`."""

    batch_windows = 64

    def __init__(self, models: Models) -> None:
        self._models, self._sessions = models, Sessions(threads=1)
        _ = models.segmentation.weights  # a damaged file is refused before any audio is read

    def segment(self, batch: Batch) -> np.ndarray:
        return segmentation.segment(self._sessions, self._models.segmentation, batch)

    def filterbank(self, batch: Batch) -> np.ndarray:
        overhang = 2 * FBANK_HOP  # of the frames that start in one part and end in the next
        samples = np.pad(batch.samples(), (0, overhang))
        parts = [
            samples[None, start * SAMPLE_RATE : min(start + WINDOW_S, end) * SAMPLE_RATE + overhang]
            for first, end in pairwise(batch.stretch_starts_s)
            for start in range(first, end, WINDOW_S)
        ]
        run = partial(self._sessions.run, self._models.speaker.features, fbank)
        return np.concatenate(in_parallel(run, parts), axis=1)[0, :-2]

    def embed_spans(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        return resnet.embed_spans(
            self._sessions, self._models.speaker, self.filterbank(batch), spans
        )
