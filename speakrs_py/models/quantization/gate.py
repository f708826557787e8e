"""An 8-bit network is used only once it has matched FP32, on speech that is new to it."""

import logging
import platform
from contextlib import suppress
from pathlib import Path

import numpy as np

from speakrs_py._base.cache import code_digest, derived, sha256
from speakrs_py._base.parallel import in_parallel
from speakrs_py.models.quantization import speech
from speakrs_py.models.quantization.networks import IN_8_BITS, Int8Model
from speakrs_py.models.speaker import SpeakerModel

logger = logging.getLogger(__name__)

MIN_COSINE = 0.99  # of any clip's two embeddings; docs/reference/precision.md has the evidence


def admitted(model: SpeakerModel, native: bool) -> Int8Model | None:
    """The model in 8 bits, or else a warning. `native` puts this CPU's arithmetic on trial too."""
    reason = "only the ResNet34 and CAM++ can be"
    if type(model) in IN_8_BITS:
        network = IN_8_BITS[type(model)](model)
        key = f"int8 cosine {code_digest()} {network.digest} {_processor() if native else ''}"
        cosine = float(derived(key, lambda: str(least_cosine(network, native)).encode()))
        if cosine >= MIN_COSINE:
            return network
        reason = (
            f"on this machine its embeddings match FP32's to a cosine of {cosine:.4f}, "
            f"and {MIN_COSINE} is needed"
        )
    logger.warning("%s is not run in int8, and falls back to floats: %s", model.file_name, reason)
    return None


def least_cosine(network: Int8Model, native: bool) -> float:
    from speakrs_py.models.runtime import Sessions  # a warm start on a GPU needs no ONNX Runtime

    def cosine(clip: np.ndarray) -> float:
        exact = network.embedding(sessions, sessions.run(network.model, network.original, clip))
        rough = network.embedding(sessions, sessions.run(network, write, clip))
        return exact @ rough / max(np.linalg.norm(exact) * np.linalg.norm(rough), 1e-30)

    sessions, write = Sessions(threads=1), network.native if native else network.portable
    clips = speech.clip_features(sessions, network.model.features, speech.CHECK)
    return float(np.min(in_parallel(cosine, clips)))


def _processor() -> str:
    """What decides the instructions that ONNX Runtime takes. Machines may share a cache."""
    from speakrs_py.models.runtime import onnxruntime

    features = [platform.node()]
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        features = [line for line in lines if line.startswith(("flags", "Features"))][:1]
    return sha256(onnxruntime.__version__, platform.machine(), *features)
