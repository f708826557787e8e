"""ONNX Runtime sessions on the CPU."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from speakrs_py._base.cache import code_digest, derived
from speakrs_py.models.network import Network, WriteGraph

# ONNX Runtime reads this as it loads, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession
Run: TypeAlias = Callable[..., np.ndarray]  # `Sessions.run`, for one graph


def open_session(model: bytes | Path, threads: int) -> Session:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it keeps a plan for every input length that it has seen
    options.log_severity_level = 4  # errors arrive as exceptions
    # Idle threads that spin take their cores from decoding and from the other sessions.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(model, options, providers=["CPUExecutionProvider"])


class Sessions:
    """Runs graphs of our own, from any thread. Each is opened on first use, and cached on disk."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._opened: dict[tuple[Network, WriteGraph], Session] = {}
        self._lock = threading.Lock()

    def run(self, network: Network, write: WriteGraph, *inputs: np.ndarray) -> np.ndarray:
        with self._lock:
            if (network, write) not in self._opened:
                self._opened[network, write] = open_session(_graph(network, write), self._threads)
        session = self._opened[network, write]
        pairs = zip(session.get_inputs(), inputs, strict=True)
        return session.run(None, {i.name: np.ascontiguousarray(x, np.float32) for i, x in pairs})[0]


def _graph(network: Network, write: WriteGraph) -> bytes:
    def build() -> bytes:
        from speakrs_py.models.graph import Graph  # imports onnx, which is slow

        graph = Graph()
        return graph.serialize(write(graph, network.weights))

    name = f"{write.__module__}.{write.__qualname__}"
    return derived(f"graph {name} {code_digest()} {network.digest}", build)
