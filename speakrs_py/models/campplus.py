"""CAM++, the speaker model of 3D-Speaker and of senko, from any ONNX export of it."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import safetensors.numpy

from speakrs_py._base.cache import code_digest, derived, sha256
from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Backend, Clips
from speakrs_py.models.filterbank import MELS, Filterbank
from speakrs_py.models.network import Graphs
from speakrs_py.models.resnet import ResnetBlock
from speakrs_py.models.speaker import ClipModel
from speakrs_py.models.tensors import Affine, Tensors

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

HEAD, BODY = "cam_head", "cam_body"  # its boundaries

HEAD_CHANNELS = 32
HEAD_ROWS = 10
DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, dilation
BOTTLENECK = 128  # channels inside a dense layer, and before the first
GATE_CHANNELS = 64
GROWTH = 32  # channels that a dense layer adds
POOLED_CHANNELS = 512
CONTEXT_FRAMES = 100  # that share a gate, at half the filterbank's rate
_LAST = np.iinfo(np.int64).max

# By `Campplus.fingerprint`.
_ZH_EN, _ZH_EN_RECTIFIED = "48befbfdd39585f4", "573d5b3ce33631f1"
VOICE_THRESHOLDS = {_ZH_EN: 0.52, _ZH_EN_RECTIFIED: 0.68}
# By the start of a file's digest. Any other file has its fingerprint in its name.
_FINGERPRINTS = {"432af0546d40": _ZH_EN, "1bd9fcd30243": _ZH_EN, "33d7ee5db1aa": _ZH_EN_RECTIFIED}


class DenseLayer(NamedTuple):
    """Adds local(h) x sigmoid(excite(relu(squeeze(context)))) to its block's channels.

    h = relu(bottleneck(relu(norm(x)))), and a frame's context is the mean of h over the clip plus
    that over the frame's `CONTEXT_FRAMES`.
    """

    norm: Affine  # [in]
    bottleneck: Affine  # [128, in, 1]
    local: Affine  # [32, 128, 3]
    squeeze: Affine  # [64, 128, 1]
    excite: Affine  # [32, 64, 1]


class DenseBlock(NamedTuple):
    layers: tuple[DenseLayer, ...]
    dilation: int
    norm: Affine  # [in]
    transit: Affine  # [in / 2, in, 1]


@dataclass(frozen=True, eq=False)
class CampplusWeights:
    """A batch norm that follows a convolution is folded into it. Strides in 2-D halve the rows."""

    stem: Affine  # [32, 1, 3, 3]
    blocks: tuple[ResnetBlock, ...]  # four
    halving: Affine  # [32, 32, 3, 3]
    tdnn: Affine  # [128, 320, 5], with stride 2
    dense: tuple[DenseBlock, ...]  # three
    embedding: Affine  # [size, 1024, 1]
    rectified: bool  # it ends in a ReLU


def assemble(tensors: dict[str, np.ndarray], size: int, rectified: bool) -> CampplusWeights:
    """From layers that are named by their weight's shape and their number among those."""
    found, taken = Tensors(tensors), list[tuple[int, ...]]()

    def take(*shape: int) -> Affine:
        taken.append(shape)
        return found.affine(f"{shape}.{taken.count(shape) - 1}", *shape)

    def square(side: int = 3) -> Affine:
        return take(HEAD_CHANNELS, HEAD_CHANNELS, side, side)

    def layer(into: int) -> DenseLayer:
        return DenseLayer(
            norm=take(into),
            bottleneck=take(BOTTLENECK, into, 1),
            local=take(GROWTH, BOTTLENECK, 3),
            squeeze=take(GATE_CHANNELS, BOTTLENECK, 1),
            excite=take(GROWTH, GATE_CHANNELS, 1),
        )

    stem = take(HEAD_CHANNELS, 1, 3, 3)
    blocks = tuple(ResnetBlock(square(), square(), None if n % 2 else square(1)) for n in range(4))
    halving, tdnn = square(), take(BOTTLENECK, HEAD_CHANNELS * HEAD_ROWS, 5)
    dense, first = [], BOTTLENECK
    for count, dilation in DENSE_BLOCKS:
        last = first + count * GROWTH
        layers, first = tuple(map(layer, range(first, last, GROWTH))), last // 2
        dense.append(DenseBlock(layers, dilation, take(last), take(first, last, 1)))
    embedding = take(size, 2 * POOLED_CHANNELS, 1)
    return CampplusWeights(stem, blocks, halving, tdnn, tuple(dense), embedding, rectified)


def head(g: "Graph", x: str, weights: CampplusWeights) -> str:
    """[B, frames, 80] -> [B, 32, 10, frames]"""
    x = g("Relu", g.conv(g("Unsqueeze", g.swap(x), [1]), weights.stem))
    for first, second, shortcut in weights.blocks:
        inner = g("Relu", g.conv(x, first, (2 if shortcut else 1, 1)))
        x = g.conv(x, shortcut, (2, 1)) if shortcut else x
        x = g("Relu", g("Add", g.conv(inner, second), x))
    return g("Relu", g.conv(x, weights.halving, strides=(2, 1)))


def _conv(g: "Graph", x: str, layer: Affine, stride: int = 1, dilation: int = 1) -> str:
    """Over time alone, but in 2-D, where ONNX Runtime has its fastest convolutions."""
    return g.conv(x, Affine(layer.weight[:, :, None], layer.bias), (1, stride), dilation)


def _tdnn(g: "Graph", x: str, weights: CampplusWeights) -> str:
    """[B, 32, 10, frames] -> [B, 128, 1, ceil(frames / 2)]"""
    x = g("Reshape", x, [0, HEAD_CHANNELS * HEAD_ROWS, 1, -1])
    return g("Relu", _conv(g, x, weights.tdnn, stride=2))


def _dense(g: "Graph", x: str, weights: CampplusWeights) -> str:
    """[B, 128, 1, frames] -> [B, size]"""
    conv = partial(_conv, g)

    def activate(x: str, norm: Affine) -> str:
        zeros, ones = np.zeros_like(norm.bias), np.ones_like(norm.bias)
        return g("Relu", g("BatchNormalization", x, *norm, zeros, ones, epsilon=0.0))

    frames = g("Squeeze", g("Shape", x, start=3))
    contexts = g("Div", g("Range", np.int64(0), frames, np.int64(1)), np.int64(CONTEXT_FRAMES))
    firsts = g("Unsqueeze", g("Slice", contexts, [0], [_LAST], [0], [CONTEXT_FRAMES]), [1])
    member, count = g.cast(g("Equal", firsts, contexts), np.float32), g.cast(frames, np.float32)
    # [frames, contexts]: a frame's share in the mean of its context and in that of the clip.
    shares = g("Add", g("Div", member, g("ReduceSum", member, [1])), g("Reciprocal", count))
    shares = g("Transpose", shares)
    # This changes nothing, but ONNX Runtime then keeps a whole block in its convolutions' layout.
    same = Affine(np.eye(GROWTH, dtype=np.float32)[..., None], np.zeros(GROWTH, np.float32))
    for block in weights.dense:
        for layer in block.layers:
            inner = g("Relu", conv(activate(x, layer.norm), layer.bottleneck))
            squeezed = g("Relu", conv(g("MatMul", inner, shares), layer.squeeze))
            gate = g("MatMul", g("Sigmoid", conv(squeezed, layer.excite)), member)
            gated = g("Mul", conv(inner, layer.local, dilation=block.dilation), gate)
            x = g("Concat", x, conv(gated, same), axis=1)
        x = conv(activate(x, block.norm), block.transit)
    x = g("Relu", x)
    mean = g("GlobalAveragePool", x)
    freedom = g("Sub", count, np.float32(1))
    std = g("Sqrt", g("Div", g("ReduceSumSquare", g("Sub", x, mean), axes=[3]), freedom))
    x = g("Flatten", conv(g("Concat", mean, std, axis=1), weights.embedding))
    return g("Relu", x) if weights.rectified else x


def body(g: "Graph", x: str, weights: CampplusWeights) -> str:
    """[B, 32, 10, frames] -> [B, size]"""
    return _dense(g, _tdnn(g, x, weights), weights)


def whole(g: "Graph", weights: CampplusWeights) -> str:
    """[B, frames, 80] -> [B, size]"""
    return body(g, head(g, g.input("features", "B", "frames", MELS), weights), weights)


def cam_head(g: "Graph", weights: CampplusWeights) -> str:
    """[B, frames, 80] -> [B, ceil(frames / 2), 128]: all that comes before the dense blocks."""
    x = head(g, g.input("features", "B", "frames", MELS), weights)
    return g.swap(g("Squeeze", _tdnn(g, x, weights), [2]))


def cam_body(g: "Graph", weights: CampplusWeights) -> str:
    """[B, frames, 128] -> [B, size]"""
    return _dense(g, g("Unsqueeze", g.swap(g.input("x", "B", "T", BOTTLENECK)), [2]), weights)


class Campplus(ClipModel):
    """Make one with `recognize`. The walk through its file is cached."""

    graphs: ClassVar[Graphs] = {HEAD: cam_head, BODY: cam_body}

    def __init__(self, path: Path) -> None:
        super().__init__(path, path.name)

    @cached_property
    def _walked(self) -> tuple[CampplusWeights, Filterbank] | None:
        def walk() -> bytes:
            from speakrs_py.models.campplus_export import read_export  # imports onnx, which is slow

            if not (export := read_export(self.path)):
                return b""
            tensors, weights, features = export
            settings = json.dumps(
                [len(weights.embedding.bias), weights.rectified, asdict(features)]
            )
            return settings.encode() + b"\n" + safetensors.numpy.save(tensors)

        if not (data := derived(f"campplus {code_digest()} {self.digest}", walk)):
            return None
        settings, _, tensors = data.partition(b"\n")
        size, rectified, features = json.loads(settings)
        return assemble(safetensors.numpy.load(tensors), size, rectified), Filterbank(**features)

    @property
    def weights(self) -> CampplusWeights:
        assert self._walked
        return self._walked[0]

    @property
    def features(self) -> Filterbank:
        assert self._walked
        return self._walked[1]

    @property
    def size(self) -> int:
        return len(self.weights.embedding.bias)

    @property
    def fingerprint(self) -> str:
        """The same for every export of one checkpoint: it takes weights that none can fold."""
        gates = (layer.excite.weight for block in self.weights.dense for layer in block.layers)
        ending = f"{self.weights.rectified} {self.features.window}"
        return sha256(ending, *(weight.tobytes() for weight in gates))[:16]

    @property
    def name(self) -> str:
        start = self.digest[:12]
        return (
            super().name
            if start in _FINGERPRINTS
            else f"{self.file_name}#{self.fingerprint}@{start}"
        )

    def embed_clips(self, backend: Backend, batch: Batch, clips: Clips) -> np.ndarray:
        return backend.embed_clips(batch, clips)


def recognize(path: Path) -> Campplus | None:
    """The model in an ONNX file, if that computes just what CAM++ does."""
    model = Campplus(path)
    return model if model._walked else None


def voice_threshold(name: str, digest: str) -> float | None:
    """From what a result or a voice stores of its model."""
    in_name = name.rpartition("@")[0].rpartition("#")[2]
    return VOICE_THRESHOLDS.get(_FINGERPRINTS.get(digest[:12], in_name))
