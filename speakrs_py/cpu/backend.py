"""The networks on every core.

Each task runs on one thread. Stretches share only the LSTM's calls in floats, where each window is
a row of its own, so no result depends on the rest of the batch.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import Batch
from speakrs_py.cpu import filterbank, resnet, segmentation
from speakrs_py.models import Models, campplus
from speakrs_py.models.backend import Clips, Spans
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
        self._int8_lstm = bool(self._int8) and segmentation.admits_int8(models.segmentation)

    def segment(self, batch: Batch) -> np.ndarray:
        network = self._models.segmentation
        scores = segmentation.scores(self._sessions, network, batch, self._int8_lstm)
        return scores.argmax(axis=2).astype(np.uint8)

    def filterbank(self, batch: Batch) -> np.ndarray:
        return filterbank.energies(self._sessions, self._models.speaker.features, batch)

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
