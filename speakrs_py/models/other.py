"""A speaker model that we have no kernels for, run as it is on ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import Batch
from speakrs_py.errors import ModelError
from speakrs_py.models.backend import Backend, Clips
from speakrs_py.models.filterbank import MELS, Filterbank, family_features
from speakrs_py.models.speaker import ClipModel
from speakrs_py.models.tensors import first_line

if TYPE_CHECKING:
    from speakrs_py.models.runtime import Session


class OnnxModel(ClipModel):
    """Any ONNX model from filterbank frames [B, T, 80] to embeddings [B, size]."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, path.name)

    @cached_property
    def features(self) -> Filterbank:
        with self._running() as session:
            metadata = session.get_modelmeta().custom_metadata_map
            return family_features(session.get_inputs()[0].name, metadata)

    @cached_property
    def size(self) -> int:
        # Two lengths show up a model that is fixed to one, or that answers frame by frame.
        sizes = {len(self(np.eye(frames, MELS, dtype=np.float32))) for frames in (32, 48)}
        if len(sizes) > 1:
            raise self._unusable("its output grows with its input")
        return sizes.pop()

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """[frames, 80] -> [size]"""
        with self._running() as session:
            outputs = [output.name for output in session.get_outputs()]
            feed = {session.get_inputs()[0].name: features[None]}
            return session.run(["embs" if "embs" in outputs else outputs[0]], feed)[0].ravel()

    def embed_clips(self, backend: Backend, batch: Batch, clips: Clips) -> np.ndarray:
        fbank, numbers = backend.filterbank(batch), range(len(clips.lengths))
        return np.stack(in_parallel(lambda clip: self(clips.features(fbank, clip)), numbers))

    @cached_property
    def _session(self) -> "Session":
        from speakrs_py.models.runtime import open_session

        return open_session(self.path, threads=1)

    @contextmanager
    def _running(self) -> Iterator["Session"]:
        try:
            yield self._session
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise self._unusable(first_line(error)) from error

    def _unusable(self, cause: str) -> ModelError:
        return ModelError(
            f"{self.path}: not usable as --speaker-model, which takes an ONNX model from "
            f"feats [B, T, 80] to embs [B, size] ({cause})"
        )
