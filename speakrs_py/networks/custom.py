"""A speaker model of the user's choice, on ONNX Runtime."""

from pathlib import Path

import numpy as np

from speakrs_py.errors import ModelError
from speakrs_py.geometry import MELS
from speakrs_py.lane import Spans
from speakrs_py.models.files import first_line
from speakrs_py.networks.parallel import in_parallel
from speakrs_py.networks.runtime import open_session
from speakrs_py.networks.spans import without_mean

MIN_FRAMES = 10


class SpeakerModel:
    """Any ONNX model from filterbank frames [B, T, 80] to embeddings [B, size]. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._session = open_session(path, threads=1)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise self._unusable(first_line(error)) from error
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "embs" if "embs" in outputs else outputs[0]
        # Two lengths show up a model that is fixed to one, or that answers frame by frame.
        sizes = {len(self(np.eye(frames, MELS, dtype=np.float32))) for frames in (32, 48)}
        if len(sizes) > 1:
            raise self._unusable("its output grows with its input")
        (self.size,) = sizes

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """[frames, 80] -> [size]"""
        try:
            feed = {self._session.get_inputs()[0].name: features[None]}
            return self._session.run([self._output], feed)[0].ravel()
        except Exception as error:
            raise self._unusable(first_line(error)) from error

    def embed(self, fbank: np.ndarray, windows: Spans) -> np.ndarray:
        """[windows, 3, size], or NaN for too few frames. The masks are of filterbank frames."""
        embeddings = np.full((*windows.masks.shape[:2], self.size), np.nan, np.float32)

        def fill(place: tuple[int, int]) -> None:
            valid = fbank[windows.first_frames[place[0]] :][: windows.valid_frames[place[0]]]
            embeddings[place] = self(without_mean(valid, windows.frames)[windows.masks[place] > 0])

        places = np.argwhere(windows.masks.sum(axis=2) >= MIN_FRAMES)
        in_parallel(fill, [(window, speaker) for window, speaker in places])
        return embeddings

    def _unusable(self, cause: str) -> ModelError:
        return ModelError(
            f"{self._path}: not usable as --speaker-model, which takes an ONNX model from "
            f"feats [B, T, 80] to embs [B, size] ({cause})"
        )
