"""CAM++'s two boundaries: clips of the filterbank to the head's output, and that to embeddings."""

from dataclasses import replace

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.clips import ClipGrid, ClipImage
from speakrs_py.cuda.launch import Argument, Holding, Launch
from speakrs_py.cuda.launchers.conv import Conv, taps
from speakrs_py.cuda.launchers.residual import ResidualNet
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes, planes, some_planes, stride, unit
from speakrs_py.cuda.sizes import CLIP_THREADS, FEATURE_RUNS, ROW_THREADS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import ClipEmbeddings, ClipFrames, ClipRows
from speakrs_py.models.campplus import (
    BOTTLENECK,
    GROWTH,
    HEAD_CHANNELS,
    HEAD_ROWS,
    POOLED_CHANNELS,
    CampplusWeights,
    DenseLayer,
)
from speakrs_py.models.filterbank import MELS

_FOLDED = 2 * HEAD_ROWS * HEAD_CHANNELS  # channels of two lines


def _fold(toolkit: Toolkit, source: Buffer, image: ClipImage | ClipGrid, target: Buffer) -> Launch:
    """From the head's image, its pixels as channels. From rows, a copy."""
    dtype, folds = toolkit.dtype, isinstance(image, ClipImage)
    rows = image.clips.rows if isinstance(image, ClipImage) else image.rows
    channels, pixels = (HEAD_CHANNELS, 2 * HEAD_ROWS) if folds else (BOTTLENECK, 1)
    return Launch(
        toolkit.typed_kernel("clips", "fold"),
        (ceil_div(rows, ROW_THREADS), channels // unit(dtype), pixels),
        ROW_THREADS,
        {
            "from": planes(source, dtype, image.rows, channels),
            "to": planes(target, dtype, rows, pixels * channels),
            "from_stride": stride(image.rows),
            "rows": rows,
            "step": image.rows // rows,
            "first": int(folds),
        },
    )


class CamHead:
    """The 2-D layers, and the convolution that halves time: three taps on pairs of lines."""

    def __init__(self, toolkit: Toolkit, weights: CampplusWeights) -> None:
        self._toolkit = toolkit
        self._features = toolkit.typed_kernel("clips", "clip_features")
        self._net = ResidualNet(toolkit, weights.stem, weights.blocks, "narrowing")
        halving = np.pad(taps(weights.halving), ((0, 0), (0, 0), (0, 1)))  # it has no shortcut
        self._halving = Conv(toolkit, "narrowing", halving, *[weights.halving.bias] * 2)
        tdnn = np.pad(weights.tdnn.weight, ((0, 0), (0, 0), (0, 1)))
        tdnn = tdnn.reshape(BOTTLENECK, HEAD_CHANNELS, HEAD_ROWS, 3, 2).transpose(0, 4, 2, 1, 3)
        self._tdnn = Conv(toolkit, "tdnn", tdnn.reshape(BOTTLENECK, _FOLDED, 3), weights.tdnn.bias)

    def __call__(self, plan: Plan, source: ClipFrames, target: ClipRows) -> None:
        grid, energies, dtype = source.grid, source.energies, self._toolkit.dtype
        image, last = ClipImage(grid), ClipImage(grid, halvings=3)
        split = new_planes(plan, dtype, last.rows, 2 * HEAD_CHANNELS)
        with plan.scratch():
            features = Holding(plan.buffer(np.float32, image.pixels), np.float32, image.pixels)
            arguments: dict[str, Argument] = {
                "clips": grid.places,
                "marks": grid.lines,
                "energies": Holding(energies.buffer, np.float32, energies.frames * MELS),
                "features": features,
            }
            plan.add(Launch(self._features, (grid.room,), FEATURE_RUNS * MELS, arguments))
            self._net(plan, features, image, split, split_target=True)
        halved, unused = (new_planes(plan, dtype, last.rows, HEAD_CHANNELS) for _ in range(2))
        folded = new_planes(plan, dtype, grid.rows, _FOLDED)
        plan.add(self._halving.launch(split, halved, last, shortcut=unused))
        plan.add(_fold(self._toolkit, halved, last, folded))
        plan.add(self._tdnn.launch(folded, target.buffer, grid))


class _GatedLayer:
    """A `DenseLayer`, which reads the first channels of its block's planes and adds the next."""

    def __init__(self, toolkit: Toolkit, layer: DenseLayer) -> None:
        self._bottleneck = Conv(
            toolkit, "bottleneck", *layer.bottleneck, factors=np.stack(layer.norm, 1)
        )
        self._local = Conv(toolkit, "local", *layer.local)
        self._gates = toolkit.typed_kernel("clips", "context_gates")
        self._layers = {
            "squeeze": toolkit.table(np.append(*layer.squeeze)),
            "excite": toolkit.table(np.append(*layer.excite)),
        }

    def __call__(self, plan: Plan, grid: ClipGrid, block: Buffer) -> None:
        rows, dtype, inputs = grid.rows, block.dtype, self._bottleneck.inputs
        with plan.scratch():
            inner = new_planes(plan, dtype, rows, BOTTLENECK)
            gates = Holding(plan.buffer(np.float32, rows * GROWTH), np.float32, rows * GROWTH)
            plan.add(self._bottleneck.launch(some_planes(block, rows, inputs), inner, grid))
            arguments: dict[str, Argument] = {
                "clips": grid.places,
                "inner": planes(inner, dtype, rows, BOTTLENECK),
                **self._layers,
                "gates": gates,
                "stride": stride(rows),
            }
            plan.add(Launch(self._gates, (grid.room,), CLIP_THREADS, arguments))
            added = some_planes(block, rows, GROWTH, first=inputs)
            plan.add(self._local.launch(inner, added, grid, gates=gates))


class CamBody:
    def __init__(self, toolkit: Toolkit, weights: CampplusWeights) -> None:
        self._toolkit, self._rectified = toolkit, weights.rectified
        self._blocks = [
            (
                block.dilation,
                [_GatedLayer(toolkit, layer) for layer in block.layers],
                Conv(toolkit, "transit", *block.transit, factors=np.stack(block.norm, 1)),
            )
            for block in weights.dense
        ]
        self._embed = toolkit.typed_kernel("clips", "clip_embeddings")
        self._embedding = toolkit.table(np.append(*weights.embedding))

    def __call__(self, plan: Plan, source: ClipRows, target: ClipEmbeddings) -> None:
        grid, rows, dtype = source.grid, source.grid.rows, self._toolkit.dtype
        block, other = (new_planes(plan, dtype, rows, 2 * POOLED_CHANNELS) for _ in range(2))
        plan.add(_fold(self._toolkit, source.buffer, grid, some_planes(block, rows, BOTTLENECK)))
        for dilation, layers, transit in self._blocks:
            for layer in layers:
                layer(plan, replace(grid, dilation=dilation), block)
            x = some_planes(other, rows, transit.outputs)
            plan.add(transit.launch(some_planes(block, rows, transit.inputs), x, rows))
            block, other = other, block
        arguments: dict[str, Argument] = {
            "clips": grid.places,
            "input": planes(x, dtype, rows, POOLED_CHANNELS),
            "layer": self._embedding,
            "embeddings": Holding(target.buffer, np.float32, grid.room * target.size),
            "stride": stride(rows),
            "size": target.size,
            "rectified": int(self._rectified),
        }
        plan.add(Launch(self._embed, (grid.room,), CLIP_THREADS, arguments))
