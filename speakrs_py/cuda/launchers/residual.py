"""A stem and residual blocks: the ResNet34's trunk, and CAM++'s head."""

from collections.abc import Sequence

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.launchers.conv import Image, stored_as, taps
from speakrs_py.cuda.launchers.resnet_blocks import Block, block_launcher
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes, planes, some_planes, stride
from speakrs_py.cuda.sizes import ROW_THREADS, STEM_CHANNELS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.models.tensors import Affine


class ResidualNet:
    """`halving` is the design of a block that has a shortcut."""

    def __init__(
        self, toolkit: Toolkit, stem: Affine, blocks: Sequence[Block], halving: str
    ) -> None:
        self._dtype = toolkit.dtype
        self._stem = toolkit.typed_kernel("stem", "stem")
        self._stem_layer = np.append(taps(stem), stem.bias).astype(np.float32)
        self._blocks = [block_launcher(toolkit, block, halving) for block in blocks]
        self._channels = [len(block.conv2.bias) for block in blocks]
        self._halving = [block.shortcut is not None for block in blocks]

    def __call__(
        self, plan: Plan, features: Holding, grid: Image, target: Buffer, split_target: bool = False
    ) -> None:
        # Every activation takes turns in three slots. The largest is the first that is split.
        largest = stored_as(grid, STEM_CHANNELS, split=True)
        held, other = (new_planes(plan, self._dtype, *largest) for _ in range(2))
        first_rows = (grid.halved() if self._halving[0] else grid).rows
        spare = new_planes(plan, self._dtype, first_rows, STEM_CHANNELS)

        x = some_planes(held, *stored_as(grid, STEM_CHANNELS, self._halving[0]))
        plan.add(self._begin(features, grid, x, self._halving[0]))
        splits = [*self._halving[1:], split_target]
        blocks = zip(self._blocks, self._channels, self._halving, splits, strict=True)
        for block, channels, halving, split in blocks:
            shortcut = None
            if halving:
                # The shortcut stands in for the input, whose slot is free for the output.
                grid, held, other = grid.halved(), other, held
                shortcut = some_planes(held, grid.rows, channels)
            middle, stored = (
                some_planes(spare, grid.rows, channels),
                stored_as(grid, channels, split),
            )
            y = target if block is self._blocks[-1] else some_planes(other, *stored)
            for launch in block.launches(grid, x, middle, shortcut, y, split):
                plan.add(launch)
            x, held, other = y, other, held

    def _begin(self, features: Holding, grid: Image, target: Buffer, split: bool) -> Launch:
        stored = stored_as(grid, STEM_CHANNELS, split)
        return Launch(
            self._stem,
            (ceil_div(grid.rows, ROW_THREADS),),
            ROW_THREADS,
            {
                "features": features,
                "output": planes(target, self._dtype, *stored),
                "stride": stride(stored[0]),
                "rows": grid.rows,
                "parities": grid.parities if split else 1,
                **grid.arguments,
                "layer": self._stem_layer,
            },
            subject=f"{grid.rows:,} rows",
            operations=2 * 9 * STEM_CHANNELS * grid.pixels,
        )
