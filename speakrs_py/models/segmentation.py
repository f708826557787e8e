"""pyannote's segmentation-3.0: which of a window's local speakers talk in each frame."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import safetensors.numpy

from speakrs_py._base.cache import code_digest, derived
from speakrs_py.models.manifest import SEGMENTATION
from speakrs_py.models.network import Graphs, ModelFile
from speakrs_py.models.tensors import Affine, Tensors, reading

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

LOCAL_SPEAKERS = 3
SINC_STRIDE = 10  # samples
FRAMES = 589  # per window
FRAME_STEP_S = 0.016875
FRAME_LENGTH_S = 0.0619375
POWERSET = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1))


class LstmLayer(NamedTuple):
    """Both directions, with gates in the order [i, o, f, c]."""

    input: np.ndarray  # [2, 512, inputs]
    recurrent: np.ndarray  # [2, 512, 128]
    bias: np.ndarray  # [2, 1024]: Wb, then Rb


@dataclass(frozen=True, eq=False)
class SegmentationWeights:
    wave_norm: Affine  # [1]
    sinc: np.ndarray  # [80, 251]
    norms: tuple[Affine, ...]  # [80], [60], [60]
    convs: tuple[Affine, ...]  # [60, 80, 5], [60, 60, 5]
    lstm: tuple[LstmLayer, ...]  # four
    dense: tuple[Affine, ...]  # [in, out]: [256, 128], [128, 128], [128, 7]


def sincnet(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, 160000] -> [B, 5325, 80]"""
    x = g("Unsqueeze", g.input("samples", "B", "samples"), [1])
    x = g("InstanceNormalization", x, *weights.wave_norm)
    x = g("Conv", x, weights.sinc[:, None], strides=[SINC_STRIDE])
    return g.swap(_pool_norm(g, g("Abs", x), weights.norms[0]))


def segconv(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, 5325, 80] -> [B, 589, 60]"""
    x = g.swap(g.input("x", "B", "T", 80))
    for conv, norm in zip(weights.convs, weights.norms[1:], strict=True):
        x = _pool_norm(g, g("Conv", x, *conv), norm)
    return g.swap(x)


def lstm(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, T, 60] -> [B, T, 256]"""
    x = g("Transpose", g.input("x", "B", "T", 60), perm=[1, 0, 2])
    for layer in weights.lstm:
        x = g("LSTM", x, *layer, hidden_size=128, direction="bidirectional")
        x = g("Reshape", g("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])
    return g("Transpose", x, perm=[1, 0, 2])


def dense(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, T, 256] -> log-probabilities [B, T, 7]"""
    return classify(g, g.input("x", "B", "T", 256), weights)


def classify(g: "Graph", x: str, weights: SegmentationWeights) -> str:
    for layer in weights.dense[:-1]:
        x = g("LeakyRelu", g.linear(x, *layer))
    return g("LogSoftmax", g.linear(x, *weights.dense[-1]))


def _pool_norm(g: "Graph", x: str, norm: Affine) -> str:
    x = g("MaxPool", x, kernel_shape=[3], strides=[3])
    return g("LeakyRelu", g("InstanceNormalization", x, *norm))


class Segmentation(ModelFile):
    graphs: ClassVar[Graphs] = {
        "sincnet": sincnet,
        "segconv": segconv,
        "lstm": lstm,
        "dense": dense,
    }

    def __init__(self, path: Path) -> None:
        super().__init__(path, SEGMENTATION)

    @cached_property
    def weights(self) -> SegmentationWeights:
        def extract() -> bytes:
            from speakrs_py.models.walk import segmentation_tensors  # imports onnx, which is slow

            return safetensors.numpy.save(segmentation_tensors(self.path))

        key = f"segmentation tensors {code_digest()} {self.digest}"
        with reading(self.path):
            found = Tensors(safetensors.numpy.load(derived(key, extract)))
            return SegmentationWeights(
                wave_norm=found.affine("InstanceNormalization.0", 1),
                sinc=found.take("Conv.0.weight", 80, 1, 251)[:, 0],
                norms=tuple(
                    found.affine(f"InstanceNormalization.{n}", size)
                    for n, size in enumerate((80, 60, 60), 1)
                ),
                convs=(found.affine("Conv.1", 60, 80, 5), found.affine("Conv.2", 60, 60, 5)),
                lstm=tuple(
                    LstmLayer(
                        found.take(f"LSTM.{n}.weight", 2, 512, inputs),
                        found.take(f"LSTM.{n}.recurrent", 2, 512, 128),
                        found.take(f"LSTM.{n}.bias", 2, 1024),
                    )
                    for n, inputs in enumerate((60, 256, 256, 256))
                ),
                dense=tuple(
                    Affine(
                        found.take(f"MatMul.{n}.weight", *shape),
                        found.take(f"Add.{n}.bias", shape[1]),
                    )
                    for n, shape in enumerate(((256, 128), (128, 128), (128, 7)))
                ),
            )
