"""The seven boundaries: what each takes and gives on the device, and adding one to a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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
from speakrs_py.geometry import FRAMES, MELS, TRUNK_CHANNELS, fbank_frames

if TYPE_CHECKING:  # a warm start needs no ONNX Runtime
    from speakrs_py.networks.reference import Reference

SEGMENTATION = ("sincnet", "segconv", "lstm", "dense")
EMBEDDING = ("resnet", "pool")
BOUNDARIES = ("fbank", *SEGMENTATION, *EMBEDDING)

# Adds the steps from a source to a target, both of `values`, to a plan.
Launcher = Callable[[Plan, Any, Any], None]


def upload(boundary: str, arena: Arena, *inputs: Any) -> Any:
    """A boundary's source, from the reference's inputs.

    Two boundaries do more than their references' inputs show: `sincnet` takes a Batch, and
    `resnet` a filterbank [frames, 80] and its Spans.
    """
    if boundary in ("segconv", "lstm", "dense"):
        (values,) = inputs
        grid = SequenceGrid(len(values), values.shape[1], side_by_side=boundary != "segconv")
        return Sequences.upload(arena, grid, values)
    kinds: dict[str, Any] = {"fbank": Waveforms, "sincnet": Windows, "resnet": SpanFrames}
    return kinds.get(boundary, Pools).upload(arena, *inputs)


def _new_target(boundary: str, arena: Arena, source: Any, dtype: np.dtype) -> Any:
    match boundary:
        case "fbank":
            count, frames = source.count, fbank_frames(source.length)
            return Energies(arena.buffer(np.float32, count * frames * MELS), count, frames)
        case "sincnet":
            grid = SequenceGrid(source.count, SINC_FRAMES, side_by_side=False)
            return Sequences.new(arena, dtype, grid, SINC_CHANNELS)
        case "segconv":
            grid = SequenceGrid(source.grid.count, FRAMES, side_by_side=True)
            return Sequences.new(arena, dtype, grid, CONV_CHANNELS)
        case "lstm":
            return Sequences.new(arena, dtype, source.grid, 2 * HIDDEN)
        case "dense":
            frames = source.grid.count * FRAMES
            return Decisions(
                arena.buffer(np.float32, frames * CLASSES), arena.buffer(np.uint8, frames)
            )
        case "resnet":
            images = ImageGrid(source.count, source.frames, halvings=3)
            return Images.new(arena, dtype, images, TRUNK_CHANNELS)
        case _:
            return new_embeddings(arena, source.count)


@dataclass(frozen=True)
class Stage:
    """A boundary that is ready to run on one device."""

    boundary: str
    toolkit: Toolkit
    launcher: Launcher

    def apply(self, plan: Plan, source: Any) -> Any:
        """Add it to the plan, and return where its output will be."""
        target = _new_target(self.boundary, plan, source, self.toolkit.dtype)
        with plan.scratch():
            self.launcher(plan, converted(plan, self.toolkit, source), target)
        return target


def library_stage(boundary: str, toolkit: Toolkit, reference: "Reference") -> Stage:
    """The boundary on ONNX Runtime, between kernels. Its ends have the toolkit's precision."""

    def launcher(plan: Plan, source: Any, target: Any) -> None:
        def run() -> None:
            inputs = source.read()
            target.write(reference.run(boundary, *(inputs if boundary == "pool" else [inputs])))

        plan.add(run)

    return Stage(boundary, toolkit, launcher)
