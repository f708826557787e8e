"""The boundaries on ONNX Runtime: what every kernel is checked against."""

import numpy as np

from speakrs_py._base.threads import cores
from speakrs_py.models import Models
from speakrs_py.models.backend import stacked
from speakrs_py.models.campplus import HEAD
from speakrs_py.models.runtime import Sessions

_PART_WINDOWS = 8  # in one run, which bounds ONNX Runtime's memory


class Reference:
    def __init__(self, models: Models) -> None:
        self.networks, self._sessions = models.boundaries, Sessions(cores())

    def run(self, boundary: str, *inputs: np.ndarray) -> np.ndarray:
        network = self.networks[boundary]
        return self._sessions.run(network, network.graphs[boundary], *inputs)

    def run_in_parts(self, boundary: str, *inputs: np.ndarray) -> np.ndarray:
        firsts = range(0, len(inputs[0]), _PART_WINDOWS)
        parts = ([x[first : first + _PART_WINDOWS] for x in inputs] for first in firsts)
        return np.concatenate([self.run(boundary, *part) for part in parts])

    def run_clips(self, boundary: str, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """One of CAM++'s, on each clip alone. `values` and the result are padded to the longest."""
        lengths = frames if boundary == HEAD else (frames + 1) // 2
        pairs = zip(values, lengths, strict=True)
        return stacked([self.run(boundary, clip[None, :length])[0] for clip, length in pairs])
