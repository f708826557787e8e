"""WeSpeaker's ResNet34, the default speaker model, with community-1's PLDA."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import safetensors.numpy

from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_S, Batch
from speakrs_py.models.backend import Backend, Spans
from speakrs_py.models.filterbank import (
    FBANK_FRAMES,
    FBANK_RATE,
    MELS,
    Filterbank,
    fbank_frames,
    valid_ends,
    window_frames,
)
from speakrs_py.models.manifest import RESNET
from speakrs_py.models.network import Graphs
from speakrs_py.models.plda import PLDA_SHAPES, read_plda
from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.models.speaker import SpeakerModel
from speakrs_py.models.tensors import Affine, Tensors, reading

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

TRUNK, POOL = "resnet", "pool"  # its boundaries

RESNET_STAGES = ((32, 3), (64, 4), (128, 6), (256, 3))  # channels, blocks
TRUNK_STRIDE = 8  # filterbank frames per trunk frame
TRUNK_FRAMES = 125  # per window
TRUNK_ROWS = 10
TRUNK_CHANNELS = 256
EMBEDDING_SIZE = 256

VOICE_THRESHOLD = 0.70


class ResnetBlock(NamedTuple):
    """Convolutions are [out, in, mel, time]. A block with a shortcut has stride 2."""

    conv1: Affine
    conv2: Affine
    shortcut: Affine | None


@dataclass(frozen=True, eq=False)
class ResnetWeights:
    stem: Affine  # [32, 1, 3, 3]
    blocks: tuple[ResnetBlock, ...]  # sixteen
    head: Affine  # [256, 5120]


def read_resnet(path: Path) -> ResnetWeights:
    def conv(name: str, out: int, into: int, size: int) -> Affine:
        return found.affine(f"resnet.{name}", out, into, size, size, bias="weight_bias")

    with reading(path):
        found = Tensors(safetensors.numpy.load_file(path))
        stem, into = conv("conv1", 32, 1, 3), 32
        blocks = []
        for stage, (out, count) in enumerate(RESNET_STAGES, 1):
            for block in (f"layer{stage}.{n}" for n in range(count)):
                first = conv(f"{block}.conv1", out, into, 3)
                shortcut = None if into == out else conv(f"{block}.shortcut.0", out, into, 1)
                blocks.append(ResnetBlock(first, conv(f"{block}.conv2", out, out, 3), shortcut))
                into = out
        head = found.affine("resnet.seg_1", EMBEDDING_SIZE, 2 * TRUNK_CHANNELS * TRUNK_ROWS)
        return ResnetWeights(stem, tuple(blocks), head)


def trunk(g: "Graph", weights: ResnetWeights) -> str:
    """[B, frames, 80] -> [B, ceil(frames / 8), 10, 256]"""

    def conv(x: str, layer: Affine, stride: int = 1) -> str:
        return g("Conv", x, *layer, strides=[stride] * 2, pads=[layer.weight.shape[-1] // 2] * 4)

    x = g("Unsqueeze", g.swap(g.input("features", "B", "frames", MELS)), [1])
    x = g("Relu", conv(x, weights.stem))
    for first, second, shortcut in weights.blocks:
        inner = g("Relu", conv(x, first, 2 if shortcut else 1))
        x = g("Relu", g("Add", conv(inner, second), conv(x, shortcut, 2) if shortcut else x))
    return g("Transpose", x, perm=[0, 3, 2, 1])


def pool(g: "Graph", weights: ResnetWeights) -> str:
    """Trunk [B, T, 10, 256] and masks [B, 3, T] -> embeddings [B, 3, 256]"""
    epsilon = np.float32(1e-8)
    x = g("Reshape", g.input("trunk", "B", "T", TRUNK_ROWS, TRUNK_CHANNELS), [0, 0, -1])
    masks = g.input("masks", "B", LOCAL_SPEAKERS, "T")
    total = g("Add", g("ReduceSum", masks, [2]), epsilon)
    mean = g("Div", g("MatMul", masks, x), total)
    deviations = g("Sub", g("Unsqueeze", x, [1]), g("Unsqueeze", mean, [2]))
    squares = g("MatMul", g("Unsqueeze", masks, [2]), g("Mul", deviations, deviations))
    bias = g("Div", g("ReduceSum", g("Mul", masks, masks), [2]), total)
    freedom = g("Add", g("Sub", total, bias), epsilon)
    std = g("Sqrt", g("Div", g("Squeeze", squares, [2]), freedom))
    # The head's inputs run channel by channel, and ours row by row.
    head = weights.head.weight.reshape(-1, 2, TRUNK_CHANNELS, TRUNK_ROWS).transpose(1, 3, 2, 0)
    layer = Affine(head.reshape(-1, head.shape[-1]), weights.head.bias)
    return g.linear(g("Concat", mean, std, axis=2), *layer)


class Resnet34(SpeakerModel):
    """Its trunk runs once for all of a window's speakers, and in fast mode for many windows."""

    graphs: ClassVar[Graphs] = {TRUNK: trunk, POOL: pool}
    size = EMBEDDING_SIZE
    features = Filterbank("hamming")

    def __init__(self, paths: Mapping[str, Path]) -> None:
        """`paths` has its file and the PLDA's, by name in a model folder."""
        super().__init__(paths[RESNET], RESNET)
        self._paths = {name: paths[name] for name in (RESNET, *PLDA_SHAPES)}

    def __reduce__(self) -> tuple[type, tuple]:
        return Resnet34, (self._paths,)

    @property
    def files(self) -> dict[str, Path]:
        return self._paths

    @cached_property
    def weights(self) -> ResnetWeights:
        return read_resnet(self.path)

    @cached_property
    def plda(self) -> dict[str, np.ndarray]:
        return read_plda(self._paths)

    def embed_windows(
        self, backend: Backend, batch: Batch, windows: np.ndarray, masks: np.ndarray, fast: bool
    ) -> np.ndarray:
        """[windows, 3, 256], from masks [windows, 3, 125]."""
        if not fast:
            return backend.embed_spans(batch, [window_spans(batch, windows, masks)])[0]
        return _pooled(backend, batch, stretch_spans(batch, windows, masks))

    def embed_segments(
        self, backend: Backend, batch: Batch, starts: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        stretches = batch.stretches_at(starts // FBANK_RATE)
        starts = starts - batch.stretch_starts_s[stretches] * FBANK_RATE
        first, end = starts // TRUNK_STRIDE, -(-(starts + lengths) // TRUNK_STRIDE)
        spare_s = np.diff(batch.stretch_starts_s)[stretches] - WINDOW_S
        offsets = np.minimum(first, -(-spare_s * FBANK_RATE // TRUNK_STRIDE))
        frames = offsets[:, None] + np.arange(TRUNK_FRAMES)
        masks = np.zeros((len(starts), LOCAL_SPEAKERS, TRUNK_FRAMES), np.uint8)
        masks[:, 0] = (first[:, None] <= frames) & (frames < end[:, None])
        return _pooled(backend, batch, _shared_spans(batch, stretches, offsets, masks))[:, 0]


def _pooled(backend: Backend, batch: Batch, groups: list[tuple[np.ndarray, Spans]]) -> np.ndarray:
    """[pools, 3, 256], each in its place."""
    places, spans = zip(*groups, strict=True)
    return np.concatenate(backend.embed_spans(batch, spans))[np.argsort(np.concatenate(places))]


def window_spans(batch: Batch, windows: np.ndarray, masks: np.ndarray) -> Spans:
    """A span for each of `windows`."""
    pools = np.arange(len(windows))
    return Spans(FBANK_FRAMES, *window_frames(batch, windows), pools, pools * 0, masks)


def stretch_spans(
    batch: Batch, windows: np.ndarray, masks: np.ndarray
) -> list[tuple[np.ndarray, Spans]]:
    """A span for each stretch with speech, grouped by length, with its places in `windows`."""
    starts_s = batch.window_starts_s[windows]
    stretches = batch.stretches_at(starts_s)
    # A second is 12.5 trunk frames, so every other window is pooled 40 ms early.
    offsets = (starts_s - batch.stretch_starts_s[stretches]) * FBANK_RATE // TRUNK_STRIDE
    return _shared_spans(batch, stretches, offsets, masks)


def _shared_spans(
    batch: Batch, stretches: np.ndarray, offsets: np.ndarray, masks: np.ndarray
) -> list[tuple[np.ndarray, Spans]]:
    """From each pool's stretch, its first trunk frame there, and its masks."""
    firsts = batch.stretch_starts_s * FBANK_RATE
    valid = valid_ends(batch) - firsts[:-1]
    lengths_s = np.diff(batch.stretch_starts_s)[stretches]
    groups = []
    for length_s in np.unique(lengths_s).tolist():
        members = np.flatnonzero(lengths_s == length_s)
        used, pool_spans = np.unique(stretches[members], return_inverse=True)
        frames = fbank_frames(length_s * SAMPLE_RATE)
        spans = Spans(
            frames, firsts[used], valid[used], pool_spans, offsets[members], masks[members]
        )
        groups.append((members, spans))
    return groups
