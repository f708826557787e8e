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
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import (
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
)
from speakrs_py.models.filterbank import MELS, fbank_frames
from speakrs_py.models.resnet import POOL, TRUNK, TRUNK_CHANNELS
from speakrs_py.models.segmentation import FRAMES, Segmentation

if TYPE_CHECKING:  # a warm start needs no ONNX Runtime
    from speakrs_py.models.reference import Reference

SEGMENTATION = tuple(Segmentation.graphs)

# Adds the steps from a source to a target, both of `values`, to a plan.
Launcher = Callable[[Plan, Any, Any], None]


class Boundary(NamedTuple):
    """upload: its source, from an arena and the reference's inputs. Two do more than those show:
        `sincnet` takes a Batch, and the ResNet's trunk a filterbank [frames, 80] and its Spans.
    new_target: from an arena, the source and the type of activations.
    producer: the boundary whose activations it takes.
    """

    upload: Callable[..., Any]
    new_target: Callable[[Arena, Any, np.dtype], Any]
    producer: str | None = None


def _sequences(side_by_side: bool, arena: Arena, values: np.ndarray) -> Sequences:
    return Sequences.upload(arena, SequenceGrid(len(values), values.shape[1], side_by_side), values)


def _energies(arena: Arena, source: Waveforms, _: np.dtype) -> Energies:
    count, frames = source.count, fbank_frames(source.length)
    return Energies(arena.buffer(np.float32, count * frames * MELS), count, frames)


def _filtered(arena: Arena, source: Windows, dtype: np.dtype) -> Sequences:
    grid = SequenceGrid(source.count, SINC_FRAMES, side_by_side=False)
    return Sequences.new(arena, dtype, grid, SINC_CHANNELS)


def _convolved(arena: Arena, source: Sequences, dtype: np.dtype) -> Sequences:
    grid = SequenceGrid(source.grid.count, FRAMES, side_by_side=True)
    return Sequences.new(arena, dtype, grid, CONV_CHANNELS)


def _states(arena: Arena, source: Sequences, dtype: np.dtype) -> Sequences:
    return Sequences.new(arena, dtype, source.grid, 2 * HIDDEN)


def _decisions(arena: Arena, source: Sequences, _: np.dtype) -> Decisions:
    frames = source.grid.count * FRAMES
    return Decisions(arena.buffer(np.float32, frames * CLASSES), arena.buffer(np.uint8, frames))


def _trunk(arena: Arena, source: SpanFrames, dtype: np.dtype) -> Images:
    grid = ImageGrid(source.count, source.frames, halvings=3)
    return Images.new(arena, dtype, grid, TRUNK_CHANNELS)


BOUNDARIES = {
    "fbank": Boundary(Waveforms.upload, _energies),
    "sincnet": Boundary(Windows.upload, _filtered),
    "segconv": Boundary(partial(_sequences, False), _convolved, "sincnet"),
    "lstm": Boundary(partial(_sequences, True), _states, "segconv"),
    "dense": Boundary(partial(_sequences, True), _decisions, "lstm"),
    TRUNK: Boundary(SpanFrames.upload, _trunk),
    POOL: Boundary(Pools.upload, lambda arena, pools, _: new_embeddings(arena, pools.count), TRUNK),
}


def upload(boundary: str, arena: Arena, *inputs: Any) -> Any:
    return BOUNDARIES[boundary].upload(arena, *inputs)


@dataclass(frozen=True)
class Stage:
    """A boundary that is ready to run on one device."""

    boundary: str
    toolkit: Toolkit
    launcher: Launcher

    def apply(self, plan: Plan, source: Any) -> Any:
        """Add it to the plan, and return where its output will be."""
        target = BOUNDARIES[self.boundary].new_target(plan, source, self.toolkit.dtype)
        with plan.scratch():
            self.launcher(plan, converted(plan, self.toolkit, source), target)
        return target


def library_stage(boundary: str, toolkit: Toolkit, reference: "Reference") -> Stage:
    """The boundary on ONNX Runtime, between kernels. Its ends have the toolkit's precision."""

    def launcher(plan: Plan, source: Any, target: Any) -> None:
        def run() -> None:
            inputs = source.read()
            target.write(
                reference.run(boundary, *(inputs if isinstance(inputs, tuple) else [inputs]))
            )

        plan.add(run)

    return Stage(boundary, toolkit, launcher)
