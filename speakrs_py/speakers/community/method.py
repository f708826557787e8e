"""An embedding for each local speaker of each window, then clustering."""

from collections.abc import Sequence

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Backend
from speakrs_py.models.resnet import TRUNK_FRAMES, Resnet34
from speakrs_py.models.segmentation import FRAMES, LOCAL_SPEAKERS, POWERSET
from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.assignment import assign
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.count import SpeakerCount

_BITS = (1 << np.arange(LOCAL_SPEAKERS)).astype(np.uint8)
_BITS_OF_CLASS = bytes((POWERSET @ _BITS).tolist()).ljust(256, b"\0")
_MIN_FRAMES_ALONE = 3

# Segmentation [windows, 589, 3] uint8, and embeddings [windows, 3, size] or NaN.
Heard = tuple[np.ndarray, np.ndarray]


class Community1:
    """Implements `Method`. It has no loop over windows: a GPU waits for it."""

    step_s = 1

    def __init__(
        self, model: Resnet34, mode: str = "exact", threshold: float | None = None
    ) -> None:
        self._threshold = threshold
        self._model, self._size, self._fast = model, model.size, mode == "fast"
        self._plda = Plda(model.plda)

    def hear(self, backend: Backend, batch: Batch) -> list[Heard]:
        return list(zip(*map(batch.by_stretch, self.hear_windows(backend, batch)), strict=True))

    def hear_windows(self, backend: Backend, batch: Batch) -> Heard:
        classes = backend.segment(batch)
        # One bit for each local speaker; `translate` is several times faster than indexing.
        bits = np.frombuffer(classes.tobytes().translate(_BITS_OF_CLASS), np.uint8)
        bits = bits.reshape(classes.shape)
        segmentation = np.empty((*classes.shape, LOCAL_SPEAKERS), np.uint8)
        for speaker in range(LOCAL_SPEAKERS):
            segmentation[..., speaker] = (bits & _BITS[speaker]) > 0
        active = (np.bitwise_or.reduce(bits, axis=1)[:, None] & _BITS) > 0

        embeddings = np.full((*active.shape, self._size), np.nan, np.float32)
        windows = np.flatnonzero(active.any(axis=1))
        if len(windows):
            masks = speaker_masks(bits[windows], TRUNK_FRAMES)
            embeddings[windows] = self._model.embed_windows(
                backend, batch, windows, masks, self._fast
            )
            embeddings[~active] = np.nan
        return segmentation, embeddings

    def join(self, heard: Sequence[Heard], duration: float, name: str) -> Analysis:
        no_windows = (
            np.empty((0, FRAMES, LOCAL_SPEAKERS), np.uint8),
            np.empty((0, LOCAL_SPEAKERS, self._size), np.float32),
        )
        segmentation, embeddings = map(np.concatenate, zip(*heard or [no_windows], strict=True))
        return Analysis(segmentation, embeddings, duration, self.step_s, name)

    def assign(self, analysis: Analysis, count: SpeakerCount) -> Diarization:
        return assign(analysis, self._plda, count, self._threshold)


def speaker_masks(bits: np.ndarray, size: int) -> np.ndarray:
    """[windows, 3, size] uint8: where each speaks alone, or at all if that is hardly ever.

    `bits` is [windows, 589] uint8, with a bit for each local speaker.
    """
    speakers = _BITS[:, None]
    frames_alone = (bits[:, None] == speakers).view(np.uint8).sum(axis=2, dtype=np.uint16)
    compared = np.where(frames_alone >= _MIN_FRAMES_ALONE, np.uint8(255), _BITS)
    resized = bits.take(np.arange(size) * FRAMES // size, axis=1)
    return ((resized[:, None] & compared[..., None]) == speakers).view(np.uint8)
