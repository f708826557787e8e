"""What every speaker model has, so that no caller asks which kind it holds."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Backend, Clips
from speakrs_py.models.filterbank import FBANK_FRAMES, FBANK_RATE, Filterbank, valid_ends
from speakrs_py.models.network import Graphs, ModelFile

MIN_CLIP_FRAMES = 10


class SpeakerModel(ModelFile, ABC):
    """A `Network` from speech to embeddings. Thread-safe.

    graphs: none, for a model that we have no kernels for.
    """

    graphs: ClassVar[Graphs] = {}

    @property
    @abstractmethod
    def size(self) -> int:
        """Of an embedding."""

    @property
    @abstractmethod
    def features(self) -> Filterbank: ...

    @property
    def weights(self) -> Any:
        return None

    @abstractmethod
    def embed_segments(
        self, backend: Backend, batch: Batch, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """[segments, size], each from 10 to 900 valid frames of the batch's filterbank.

        `starts` rise. What the frames lose is the mean of the 10 s around them.
        """


class ClipModel(SpeakerModel):
    """One that runs on each segment's frames apart."""

    @abstractmethod
    def embed_clips(self, backend: Backend, batch: Batch, clips: Clips) -> np.ndarray:
        """[clips, size]"""

    def embed_segments(
        self, backend: Backend, batch: Batch, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        stretches = batch.stretches_at(starts // FBANK_RATE)
        first, end = batch.stretch_starts_s[stretches] * FBANK_RATE, valid_ends(batch)[stretches]
        around = np.minimum(end - first, FBANK_FRAMES)
        mean_first = (starts + (lengths - around) // 2).clip(first, end - around)
        packed_starts = np.cumsum(lengths) - lengths
        frames = np.arange(lengths.sum()) + np.repeat(starts - packed_starts, lengths)
        return self.embed_clips(backend, batch, Clips(frames, lengths, mean_first, around))
