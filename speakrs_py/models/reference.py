"""The boundaries on ONNX Runtime: what every kernel is checked against."""

import numpy as np

from speakrs_py._base.threads import cores
from speakrs_py.models import Models
from speakrs_py.models.runtime import Sessions


class Reference:
    def __init__(self, models: Models) -> None:
        self._networks, self._sessions = models.boundaries, Sessions(cores())

    def run(self, boundary: str, *inputs: np.ndarray) -> np.ndarray:
        network = self._networks[boundary]
        return self._sessions.run(network, network.graphs[boundary], *inputs)
