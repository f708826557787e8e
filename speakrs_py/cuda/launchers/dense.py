"""The `dense` boundary: two dense layers, the classifier and the powerset decision."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes, planes, stride
from speakrs_py.cuda.sizes import CLASSES, HIDDEN, ROW_THREADS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Decisions, Sequences
from speakrs_py.errors import ShapeError
from speakrs_py.models.segmentation import FRAMES, SegmentationWeights


class Dense:
    """The second layer's sums stay in FP32; the classifier applies their leaky ReLU."""

    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        first, second, classifier = weights.dense
        self._first = Conv(toolkit, "dense", first.weight.T[..., None], first.bias)
        self._second = Conv(toolkit, "linear", second.weight.T[..., None], second.bias)
        self._classify = toolkit.kernel("classify", "classify")
        self._classifier = np.append(*classifier).astype(np.float32)

    def __call__(self, plan: Plan, source: Sequences, target: Decisions) -> None:
        grid, rows = source.grid, source.grid.rows
        if grid.length != FRAMES:
            raise ShapeError(
                f"dense: the input has {grid.length:,} rows a window, but needs {FRAMES}"
            )
        hidden = new_planes(plan, self._first.dtype, rows, HIDDEN)
        sums = new_planes(plan, np.float32, rows, HIDDEN)
        plan.add(self._first.launch(source.buffer, hidden, rows))
        plan.add(self._second.launch(hidden, sums, rows))
        frames = grid.count * FRAMES
        plan.add(
            Launch(
                self._classify,
                (ceil_div(rows, ROW_THREADS),),
                ROW_THREADS,
                {
                    "input": planes(sums, np.float32, rows, HIDDEN),
                    "log_probabilities": Holding(
                        target.log_probabilities, np.float32, frames * CLASSES
                    ),
                    "classes": Holding(target.classes, np.uint8, frames),
                    "stride": stride(rows),
                    "step_rows": grid.step_rows,
                    "windows": grid.count,
                    "classifier": self._classifier,
                },
                subject=f"batch {grid.count}",
                operations=2 * frames * HIDDEN * CLASSES,
            )
        )
