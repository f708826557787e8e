"""ONNX Runtime sessions on the CPU."""

import os
from pathlib import Path
from typing import TypeAlias

# ONNX Runtime reads this as it loads, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Session: TypeAlias = onnxruntime.InferenceSession


def open_session(model: bytes | Path, threads: int) -> Session:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it keeps a plan for every input length that it has seen
    options.log_severity_level = 4  # errors arrive as exceptions
    # Idle threads that spin take their cores from decoding and from the other sessions.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return Session(model, options, providers=["CPUExecutionProvider"])
