"""The `pool` boundary: masked statistics of the trunk's output, then the embedding layer."""

import numpy as np

from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes, planes, stride
from speakrs_py.cuda.sizes import STATS_CHANNELS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Pools, Sequences
from speakrs_py.models.resnet import (
    EMBEDDING_SIZE,
    TRUNK_CHANNELS,
    TRUNK_FRAMES,
    TRUNK_ROWS,
    ResnetWeights,
)
from speakrs_py.models.segmentation import LOCAL_SPEAKERS


class Pool:
    def __init__(self, toolkit: Toolkit, weights: ResnetWeights) -> None:
        self._kernel = toolkit.typed_kernel("stats_pool", "stats_pool")
        # The kernel writes a statistic's features mel first; the weights have them channel first.
        head = weights.head.weight.reshape(EMBEDDING_SIZE, 2, TRUNK_CHANNELS, TRUNK_ROWS)
        reordered = head.swapaxes(2, 3).reshape(EMBEDDING_SIZE, -1, 1)
        self._head = Conv(toolkit, "head", reordered, weights.head.bias)

    def __call__(self, plan: Plan, source: Pools, target: Sequences) -> None:
        head, trunk, rows = self._head, source.trunk, source.count * LOCAL_SPEAKERS
        statistics = new_planes(plan, head.dtype, rows, head.inputs)
        plan.add(
            Launch(
                self._kernel,
                (source.count, TRUNK_CHANNELS // STATS_CHANNELS),
                STATS_CHANNELS // 2 * TRUNK_ROWS,
                {
                    "trunk": planes(trunk.buffer, head.dtype, trunk.grid.rows, TRUNK_CHANNELS),
                    "first_rows": Holding(source.first_rows, np.int32, source.count),
                    "masks": Holding(source.masks, np.uint8, rows * TRUNK_FRAMES),
                    "statistics": planes(statistics, head.dtype, rows, head.inputs),
                    "trunk_stride": stride(trunk.grid.rows),
                    "statistics_stride": stride(rows),
                },
                subject=f"batch {source.count}",
                operations=3 * rows * TRUNK_FRAMES * head.inputs,
            )
        )
        plan.add(head.launch(statistics, target.buffer, rows))
