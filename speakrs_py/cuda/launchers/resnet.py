"""The `resnet` boundary: spans of the filterbank to the trunk's output."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.launchers.resnet_blocks import block_launcher, taps
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import ImageGrid, planes, planes_length, stride
from speakrs_py.cuda.sizes import FEATURE_RUN_FRAMES, FEATURE_RUNS, ROW_THREADS, STEM_CHANNELS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Images, SpanFrames
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.resnet import ResnetWeights


class Resnet:
    def __init__(self, toolkit: Toolkit, weights: ResnetWeights) -> None:
        self._dtype = toolkit.dtype
        self._features = toolkit.kernel("features", "span_features")
        self._stem = toolkit.typed_kernel("stem", "stem")
        self._stem_layer = np.append(taps(weights.stem), weights.stem.bias).astype(np.float32)
        self._blocks = [block_launcher(toolkit, block) for block in weights.blocks]
        self._channels = [len(block.conv2.bias) for block in weights.blocks]
        self._halving = [block.shortcut is not None for block in weights.blocks]

    def __call__(self, plan: Plan, source: SpanFrames, target: Images) -> None:
        grid = ImageGrid(source.count, source.frames)
        # Every activation takes turns in three slots. The largest is the first that is split.
        largest = planes_length(self._dtype, grid.halved().rows, 4 * STEM_CHANNELS)
        held, spare, other = (plan.buffer(self._dtype, largest) for _ in range(3))

        def inside(slot: Buffer, rows: int, channels: int) -> Buffer:
            return slot.part(0, planes_length(self._dtype, rows, channels))

        x = inside(held, grid.rows, STEM_CHANNELS)
        self._begin(plan, source, grid, x)
        splits = [*self._halving[1:], False]
        blocks = zip(self._blocks, self._channels, self._halving, splits, strict=True)
        for block, channels, halving, split in blocks:
            shortcut = None
            if halving:
                # The shortcut stands in for the input, whose slot is free for the output.
                grid, held, other = grid.halved(), other, held
                shortcut = inside(held, grid.rows, channels)
            middle = inside(spare, grid.rows, channels)
            stored = (grid.halved().rows, 4 * channels) if split else (grid.rows, channels)
            y = target.buffer if block is self._blocks[-1] else inside(other, *stored)
            for launch in block.launches(grid, x, middle, shortcut, y, split):
                plan.add(launch)
            x, held, other = y, other, held

    def _begin(self, plan: Plan, source: SpanFrames, grid: ImageGrid, target: Buffer) -> None:
        """Subtract the means, and run the first convolution."""
        count, energies, subject = source.count, source.energies, f"batch {source.count}"
        features = Holding(plan.buffer(np.float32, grid.pixels), np.float32, grid.pixels)
        plan.add(
            Launch(
                self._features,
                (ceil_div(source.frames, FEATURE_RUNS * FEATURE_RUN_FRAMES), count),
                FEATURE_RUNS * MELS,
                {
                    "energies": Holding(energies.buffer, np.float32, energies.frames * MELS),
                    "first_frames": Holding(source.first_frames, np.int32, count),
                    "valid_frames": Holding(source.valid_frames, np.int32, count),
                    "features": features,
                    "frames": source.frames,
                },
                subject=subject,
                operations=4 * grid.pixels,
            )
        )
        plan.add(
            Launch(
                self._stem,
                (ceil_div(grid.rows, ROW_THREADS),),
                ROW_THREADS,
                {
                    "features": features,
                    "output": planes(target, self._dtype, grid.rows, STEM_CHANNELS),
                    "stride": stride(grid.rows),
                    "rows": grid.rows,
                    "grid": grid.struct,
                    "layer": self._stem_layer,
                },
                subject=subject,
                operations=2 * 9 * STEM_CHANNELS * grid.pixels,
            )
        )
