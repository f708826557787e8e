"""The boundaries: what each takes and gives on the device, and adding one to a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speakrs_py.cuda.buffers import Arena
from speakrs_py.cuda.launchers.convert import converted
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import ImageGrid
from speakrs_py.cuda.sizes import CLASSES, CONV_CHANNELS, HIDDEN, SINC_CHANNELS, SINC_FRAMES
from speakrs_py.cuda.toolkit import DTYPES, Toolkit, end_precision
from speakrs_py.cuda.values import (
    ClipEmbeddings,
    ClipFrames,
    ClipRows,
    Decisions,
    Energies,
    Images,
    Pools,
    SequenceGrid,
    Sequences,
    SpanFrames,
    Waveforms,
    Windows,
    new_embeddings,
    uploaded_grid,
)
from speakrs_py.models.backend import Clips
from speakrs_py.models.campplus import BODY, BOTTLENECK, HEAD
from speakrs_py.models.filterbank import MELS, fbank_frames
from speakrs_py.models.network import Network
from speakrs_py.models.resnet import POOL, TRUNK, TRUNK_CHANNELS
from speakrs_py.models.segmentation import FRAMES, Segmentation

if TYPE_CHECKING:  # a warm start needs no ONNX Runtime
    from speakrs_py.models.reference import Reference

SEGMENTATION = tuple(Segmentation.graphs)

# Adds the steps from a source to a target, both of `values`, to a plan.
Launcher = Callable[[Plan, Any, Any], None]


class Boundary(NamedTuple):
    """upload: its source, from an arena and the reference's inputs. Some take more than those:
        `sincnet` takes a Batch, and the ResNet's trunk a filterbank [frames, 80] and its Spans.
        CAM++'s take a filterbank or the head's output, and the Clips.
    new_target: from an arena, the source and the stage.
    producer: the boundary whose activations it takes.
    """

    upload: Callable[..., Any]
    new_target: Callable[[Arena, Any, "Stage"], Any]
    producer: str | None = None


def _sequences(side_by_side: bool, arena: Arena, values: np.ndarray) -> Sequences:
    return Sequences.upload(arena, SequenceGrid(len(values), values.shape[1], side_by_side), values)


def _energies(arena: Arena, source: Waveforms, _: "Stage") -> Energies:
    count, frames = source.count, fbank_frames(source.length)
    return Energies(arena.buffer(np.float32, count * frames * MELS), count, frames)


def _filtered(arena: Arena, source: Windows, stage: "Stage") -> Sequences:
    grid = SequenceGrid(source.count, SINC_FRAMES, side_by_side=False)
    return Sequences.new(arena, stage.dtype, grid, SINC_CHANNELS)


def _convolved(arena: Arena, source: Sequences, stage: "Stage") -> Sequences:
    grid = SequenceGrid(source.grid.count, FRAMES, side_by_side=True)
    return Sequences.new(arena, stage.dtype, grid, CONV_CHANNELS)


def _states(arena: Arena, source: Sequences, stage: "Stage") -> Sequences:
    return Sequences.new(arena, stage.dtype, source.grid, 2 * HIDDEN)


def _decisions(arena: Arena, source: Sequences, _: "Stage") -> Decisions:
    frames = source.grid.count * FRAMES
    return Decisions(arena.buffer(np.float32, frames * CLASSES), arena.buffer(np.uint8, frames))


def _trunk(arena: Arena, source: SpanFrames, stage: "Stage") -> Images:
    grid = ImageGrid(source.count, source.frames, halvings=3)
    return Images.new(arena, stage.dtype, grid, TRUNK_CHANNELS)


def _clip_rows(arena: Arena, values: np.ndarray, clips: Clips) -> ClipRows:
    return ClipRows.upload(arena, uploaded_grid(arena, clips), values)


def _head(arena: Arena, source: ClipFrames, stage: "Stage") -> ClipRows:
    return ClipRows.new(arena, stage.dtype, source.grid, BOTTLENECK)


def _clip_embeddings(arena: Arena, source: ClipRows, stage: "Stage") -> ClipEmbeddings:
    grid, size = source.grid, len(stage.network.weights.embedding.bias)
    return ClipEmbeddings(arena.buffer(np.float32, grid.room * size), grid, size)


BOUNDARIES = {
    "fbank": Boundary(Waveforms.upload, _energies),
    "sincnet": Boundary(Windows.upload, _filtered),
    "segconv": Boundary(partial(_sequences, False), _convolved, "sincnet"),
    "lstm": Boundary(partial(_sequences, True), _states, "segconv"),
    "dense": Boundary(partial(_sequences, True), _decisions, "lstm"),
    TRUNK: Boundary(SpanFrames.upload, _trunk),
    POOL: Boundary(Pools.upload, lambda arena, pools, _: new_embeddings(arena, pools.count), TRUNK),
    HEAD: Boundary(ClipFrames.upload, _head),
    BODY: Boundary(_clip_rows, _clip_embeddings, HEAD),
}


def upload(boundary: str, arena: Arena, *inputs: Any) -> Any:
    return BOUNDARIES[boundary].upload(arena, *inputs)


@dataclass(frozen=True)
class Stage:
    """A boundary that is ready to run on one device."""

    boundary: str
    toolkit: Toolkit
    launcher: Launcher
    network: Network

    @property
    def dtype(self) -> np.dtype:
        """Of the activations that it gives."""
        return DTYPES[end_precision(self.toolkit.precision)]

    def apply(self, plan: Plan, source: Any) -> Any:
        """Add it to the plan, and return where its output will be."""
        target = BOUNDARIES[self.boundary].new_target(plan, source, self)
        with plan.scratch():
            self.launcher(plan, converted(plan, self.toolkit, source), target)
        return target


def library_stage(boundary: str, toolkit: Toolkit, reference: "Reference") -> Stage:
    """The boundary on ONNX Runtime, between kernels. Its ends have the toolkit's precision."""

    def launcher(plan: Plan, source: Any, target: Any) -> None:
        def run() -> None:
            inputs = source.read()
            if boundary in (HEAD, BODY):
                output = reference.run_clips(boundary, inputs, source.grid.lengths())
            else:
                output = reference.run(
                    boundary, *(inputs if isinstance(inputs, tuple) else [inputs])
                )
            target.write(output)

        plan.add(run)

    return Stage(boundary, toolkit, launcher, reference.networks[boundary])
