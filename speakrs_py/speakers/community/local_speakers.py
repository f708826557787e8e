"""The embeddings that clustering can use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES
from speakrs_py.speakers.products import squared_lengths
from speakrs_py.speakers.spells import Spells


@dataclass(frozen=True, eq=False)
class LocalSpeakers:
    """The local speakers who speak and have an embedding, in order of time.

    heard: [windows, 3] bool, which they are.
    embeddings: [voices, size] float32.
    frames_alone: [voices].
    """

    heard: np.ndarray
    embeddings: np.ndarray
    frames_alone: np.ndarray

    @classmethod
    def of(cls, spells: Spells, embeddings: np.ndarray) -> "LocalSpeakers":
        """`embeddings` is [windows, 3, size]. One that is not finite, or all zeros, is none."""
        with np.errstate(all="ignore"):
            embeddings = embeddings.astype(np.float32, copy=False)
            lengths = squared_lengths(embeddings)
        heard = (spells.frames_speaking() > 0) & np.isfinite(lengths) & (lengths > 0)
        return cls(heard, embeddings[heard], spells.frames_speaking(alone=True)[heard])

    @cached_property
    def index(self) -> np.ndarray:
        """[windows, 3]: which voice each local speaker is, where `heard`."""
        return np.cumsum(self.heard).reshape(self.heard.shape) - 1

    @cached_property
    def alone_s(self) -> np.ndarray:
        return self.frames_alone * FRAME_STEP_S

    @cached_property
    def training(self) -> np.ndarray:
        """[voices] bool: those heard alone for long enough to found a speaker."""
        return self.frames_alone >= 0.2 * FRAMES
