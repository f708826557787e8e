"""An 8-bit network is used only once it has matched FP32, on speech that is new to it."""

import logging
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from speakrs_py._base.cache import code_digest, derived, sha256
from speakrs_py._base.parallel import in_parallel
from speakrs_py.models.quantization import speech
from speakrs_py.models.quantization.networks import IN_8_BITS, Int8Model
from speakrs_py.models.speaker import SpeakerModel

logger = logging.getLogger(__name__)

# Of any clip's embedding, over its length. docs/reference/precision.md has the evidence.
MAX_EMBEDDING_ERROR = 0.15
_FALLS_BACK = "%s falls back from int8 to floats: %s"


def admitted(model: SpeakerModel, native: bool) -> Int8Model | None:
    """The model in 8 bits, or else a warning. `native` puts this CPU's arithmetic on trial too."""
    if type(model) not in IN_8_BITS:
        logger.warning(_FALLS_BACK, model.file_name, "only the ResNet34 and CAM++ run in 8 bits")
        return None
    network = IN_8_BITS[type(model)](model)
    measure = partial(embedding_error, network, native)
    matched = matches(model.file_name, network.digest, native, measure, MAX_EMBEDDING_ERROR)
    return network if matched else None


def matches(
    name: str, digest: str, native: bool, measure: Callable[[], float], limit: float
) -> bool:
    """Whether an error is within its limit, or else a warning. It is measured only once."""
    key = f"int8 error {code_digest()} {digest} {_processor() if native else ''}"
    error = float(derived(key, lambda: str(measure()).encode()))
    if not (within := error <= limit):
        reason = f"here it differs from FP32 by {error:.1%}, and at most {limit:.1%} is allowed"
        logger.warning(_FALLS_BACK, name, reason)
    return within


def embedding_error(network: Int8Model, native: bool) -> float:
    from speakrs_py.models.runtime import Sessions  # a warm start on a GPU needs no ONNX Runtime

    def error(clip: np.ndarray) -> np.floating:
        exact = network.embedding(sessions, sessions.run(network.model, network.original, clip))
        rough = network.embedding(sessions, sessions.run(network, write, clip))
        return np.linalg.norm(rough - exact) / (np.linalg.norm(exact) + 1e-30)

    sessions, write = Sessions(threads=1), network.native if native else network.portable
    clips = speech.clip_features(sessions, network.model.features, speech.CHECK)
    return float(np.max(in_parallel(error, clips)))


def _processor() -> str:
    """What decides the instructions that ONNX Runtime takes. Machines may share a cache."""
    from speakrs_py.models.runtime import onnxruntime

    features = [platform.node()]
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        features = [line for line in lines if line.startswith(("flags", "Features"))][:1]
    return sha256(onnxruntime.__version__, platform.machine(), *features)
