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
from speakrs_py.models import Models, campplus
from speakrs_py.models.backend import Clips, Spans
from speakrs_py.models.filterbank import FBANK_HOP, fbank
from speakrs_py.models.network import WriteGraph
from speakrs_py.models.quantization.gate import admitted
from speakrs_py.models.resnet import pool, trunk
from speakrs_py.models.runtime import Run, Sessions


class CpuBackend:
    """Implements `Backend`."""

    batch_windows = 64

    def __init__(self, models: Models, precision: str = "auto") -> None:
        self._models, self._sessions = models, Sessions(threads=1)
        _ = models.segmentation.weights  # a damaged file is refused before any audio is read
        self._int8 = admitted(models.speaker, native=True) if precision == "int8" else None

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
        run_pool = partial(self._sessions.run, self._models.speaker, pool)
        return resnet.embed_spans(self._speaker(trunk), run_pool, self.filterbank(batch), spans)

    def embed_clips(self, batch: Batch, clips: Clips) -> np.ndarray:
        fbank, run = self.filterbank(batch), self._speaker(campplus.whole)
        numbers = range(len(clips.lengths))
        return np.concatenate(in_parallel(lambda n: run(clips.features(fbank, n)[None]), numbers))

    def _speaker(self, write: WriteGraph) -> Run:
        """Runs this graph of the speaker model's, or what stands for it in 8 bits."""
        if self._int8:
            return partial(self._sessions.run, self._int8, self._int8.native)
        return partial(self._sessions.run, self._models.speaker, write)
