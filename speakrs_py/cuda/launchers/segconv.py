"""The `segconv` boundary: the two k=5 convolutions, each with its pooling and norm."""

import numpy as np

from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.launchers.pool_norm import POOL, PoolNorm
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes
from speakrs_py.cuda.sizes import CONV_CHANNELS, CONV_TAPS, SINC_FRAMES
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import SequenceGrid, Sequences
from speakrs_py.errors import ShapeError
from speakrs_py.models.segmentation import SegmentationWeights

_MIDDLE_FRAMES = (SINC_FRAMES - CONV_TAPS + 1) // POOL


class Segconv:
    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        self._dtype = toolkit.dtype
        self._convs = [Conv(toolkit, "conv5", *conv) for conv in weights.convs]
        self._norms = [PoolNorm(toolkit, norm) for norm in weights.norms[1:]]

    def __call__(self, plan: Plan, source: Sequences, target: Sequences) -> None:
        if source.grid.length != SINC_FRAMES:
            raise ShapeError(
                f"segconv: the input has length {source.grid.length:,}, "
                f"but the first convolution needs {SINC_FRAMES:,}"
            )
        grid = SequenceGrid(source.grid.count, _MIDDLE_FRAMES, side_by_side=False)
        middle = Sequences.new(plan, self._dtype, grid, CONV_CHANNELS)
        layers = zip(self._convs, self._norms, (source, middle), (middle, target), strict=True)
        for conv, norm, before, after in layers:
            # The windows are convolved as one sequence; pooling skips the rows that span two.
            with plan.scratch():
                rows = before.grid.rows
                convolved = new_planes(plan, np.float32, rows, CONV_CHANNELS)
                plan.add(conv.launch(before.buffer, convolved, rows))
                plan.add(norm.launch(convolved, rows, after))
