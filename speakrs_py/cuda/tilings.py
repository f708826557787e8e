"""A tiling of the one convolution kernel, and those on `mma`. `conv.cuh` has the terms."""

from dataclasses import dataclass, replace
from typing import Literal

from speakrs_py.cuda.sizes import CONV_TAPS, SINC_TAPS


@dataclass(frozen=True)
class Design:
    name: str
    taps: Literal["LINE", "DILATED", "SQUARE", "HALVING", "NARROWING"]
    steps: int
    finish: Literal["RAW", "LEAKY", "RELU_IMAGE", "RELU_CLIPS", "GATED"]
    tile_rows: int
    tile_channels: int
    row_tiles: int  # of 16 rows, per warp
    planes: int = 2
    before: int = 0
    after: int = 0
    stages: int = 2
    blocks_per_sm: int = 2
    norms: bool = False  # a batch norm and a ReLU on the way in
    float_output: bool = False  # in any precision
    wgmma: bool = False

    @property
    def warp_channels(self) -> int:
        return self.tile_channels if self.wgmma else min(self.tile_channels, 64)

    @property
    def threads(self) -> int:
        down = self.tile_rows // (16 * self.row_tiles)
        return 32 * (down * (self.tile_channels // self.warp_channels) + self.wgmma)

    @property
    def stage_rows(self) -> int:
        return self.before + self.tile_rows + self.after

    @property
    def input_units(self) -> int:
        return self.planes * self.stage_rows

    @property
    def weight_units(self) -> int:
        return self.steps * 2 * self.tile_channels

    @property
    def stage_units(self) -> int:
        return self.input_units + self.weight_units

    @property
    def shared_bytes(self) -> int:
        return 16 * self.stages * self.stage_units


# Halos are whole multiples of 8 rows, which keeps every copy on 128-byte lines.
SINC = Design("sinc", "LINE", SINC_TAPS, "RAW", 512, 16, 4, after=32, float_output=True)
CONV5 = Design("conv5", "LINE", CONV_TAPS, "RAW", 256, 64, 4, after=8, float_output=True)
LINEAR = Design("linear", "LINE", 4, "RAW", 128, 128, 4, planes=8, float_output=True)
DENSE = replace(LINEAR, name="dense", finish="LEAKY", float_output=False)
GATES = replace(LINEAR, name="gates", float_output=False)
# A few rows by thousands of inputs: only small tiles give it more than two blocks.
HEAD = Design("head", "LINE", 16, "RAW", 64, 16, 1, planes=32, float_output=True)
SQUARE_32 = Design("square_32", "SQUARE", 9, "RELU_IMAGE", 256, 32, 4, before=88, after=88)
SQUARE_64 = Design("square_64", "SQUARE", 9, "RELU_IMAGE", 256, 64, 4, before=48, after=48)
HALVING = Design("halving", "HALVING", 10, "RELU_IMAGE", 128, 64, 2, planes=8, before=48)
TRUNK_DESIGNS = (SQUARE_32.name, SQUARE_64.name, HALVING.name)
# CAM++'s. Its blocks grow by 32 channels, so no chunk is wider.
NARROWING = Design(
    "narrowing", "NARROWING", 10, "RELU_IMAGE", 256, 32, 4, planes=4, before=48, after=48
)
TDNN = Design("tdnn", "DILATED", 3, "RELU_CLIPS", 128, 128, 4, before=8, after=8)
_BOTTLENECK = Design("bottleneck", "LINE", 2, "RELU_CLIPS", 128, 128, 4, planes=4, norms=True)
_TRANSIT = replace(_BOTTLENECK, name="transit", finish="RAW")
LOCAL = Design("local", "DILATED", 6, "GATED", 128, 32, 2, planes=4, before=8, after=8)

SM80 = (
    *(SINC, CONV5, LINEAR, DENSE, GATES, HEAD, SQUARE_32, SQUARE_64),
    replace(HALVING, stages=1),  # a second would leave no room for a second block, even on an A100
    *(replace(NARROWING, stages=1), TDNN, _BOTTLENECK, _TRANSIT, LOCAL),
)
# Turing has 64 KB of shared memory and no asynchronous copies for a second stage to hide.
SM75 = tuple(replace(d, stages=1, tile_rows=min(d.tile_rows, 256)) for d in SM80)
