"""The boundaries on ONNX Runtime: what every kernel is checked against."""

import threading

import numpy as np

from speakrs_py.errors import ModelError
from speakrs_py.models import Models
from speakrs_py.models.cache import code_digest, derived
from speakrs_py.networks.runtime import Session, open_session
from speakrs_py.threads import cores


class Reference:
    """Runs the graphs in `graphs.py` by name, from any thread. Sessions are built on first use."""

    def __init__(self, models: Models, threads: int | None = None) -> None:
        self._models = models
        self._threads = threads or cores()
        self._sessions: dict[str, Session] = {}
        self._lock = threading.Lock()

    def run(self, boundary: str, *inputs: np.ndarray) -> np.ndarray:
        with self._lock:
            if boundary not in self._sessions:
                self._sessions[boundary] = open_session(self._graph(boundary), self._threads)
        session = self._sessions[boundary]
        pairs = zip(session.get_inputs(), inputs, strict=True)
        return session.run(None, {i.name: np.ascontiguousarray(x, np.float32) for i, x in pairs})[0]

    def _graph(self, boundary: str) -> bytes:
        models = self._models
        of_resnet = boundary in ("resnet", "pool")
        if of_resnet and models.speaker_model:
            raise ModelError(f"{boundary}: there is no ResNet34 beside a custom speaker model")

        def build() -> bytes:
            from speakrs_py.networks import builder, graphs  # these import onnx, which is slow

            graph = builder.Graph()
            weights = models.resnet if of_resnet else models.segmentation
            return graph.serialize(getattr(graphs, boundary)(graph, weights))

        digest = models.speaker_digest if of_resnet else models.segmentation_digest
        return derived(f"graph {boundary} {code_digest()} {digest}", build)
