"""The `resnet` boundary: spans of the filterbank to the trunk's output."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.launchers.convert import conversion
from speakrs_py.cuda.launchers.residual import ResidualNet
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import ImageGrid
from speakrs_py.cuda.sizes import SPAN_MELS, SPAN_RUN_FRAMES, SPAN_RUNS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Images, SpanFrames
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.quantization.integers import Int8Stack
from speakrs_py.models.resnet import ResnetWeights


class Resnet:
    def __init__(self, toolkit: Toolkit, weights: ResnetWeights | Int8Stack) -> None:
        self._toolkit, self._weights = toolkit, weights
        self._features = toolkit.kernel("features", "span_features")
        self._net = ResidualNet(toolkit, weights.stem, weights.blocks, "halving")

    def __call__(self, plan: Plan, source: SpanFrames, target: Images) -> None:
        count, energies = source.count, source.energies
        grid = ImageGrid(count, source.frames)
        features = Holding(plan.buffer(np.float32, grid.pixels), np.float32, grid.pixels)
        plan.add(
            Launch(
                self._features,
                (ceil_div(source.frames, SPAN_RUNS * SPAN_RUN_FRAMES), count, MELS // SPAN_MELS),
                SPAN_RUNS * SPAN_MELS,
                {
                    "energies": Holding(energies.buffer, np.float32, energies.frames * MELS),
                    "first_frames": Holding(source.first_frames, np.int32, count),
                    "valid_frames": Holding(source.valid_frames, np.int32, count),
                    "features": features,
                    "frames": source.frames,
                },
                subject=f"batch {count}",
                operations=4 * grid.pixels,
            )
        )
        if isinstance(self._weights, Int8Stack):
            whole = Images.new(plan, np.uint8, target.grid, target.channels)
            self._net(plan, features, grid, whole.buffer)
            plan.add(
                conversion(
                    self._toolkit, "from_int8", whole, target, scale=float(self._weights.scale)
                )
            )
        else:
            self._net(plan, features, grid, target.buffer)
