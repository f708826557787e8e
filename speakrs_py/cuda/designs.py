"""The tilings of the one convolution kernel, for each tier. `kernels_src/conv.cuh` has the terms.

`scripts/build_ptx` hands them to the kernels as `designs.cuh`.
"""

from dataclasses import dataclass, replace
from typing import Literal

from speakrs_py.cuda.sizes import CONV_TAPS, SINC_TAPS


@dataclass(frozen=True)
class Design:
    name: str
    taps: Literal["LINE", "SQUARE", "HALVING"]
    steps: int
    finish: Literal["RAW", "LEAKY", "RELU_IMAGE"]
    tile_rows: int
    tile_channels: int
    row_tiles: int  # of 16 rows, per warp
    planes: int = 2
    before: int = 0
    after: int = 0
    stages: int = 2
    blocks_per_sm: int = 2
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
_SINC = Design("sinc", "LINE", SINC_TAPS, "RAW", 512, 16, 4, after=32)
_CONV5 = Design("conv5", "LINE", CONV_TAPS, "RAW", 256, 64, 4, after=8)
_LINEAR = Design("linear", "LINE", 4, "RAW", 128, 128, 4, planes=8)
_DENSE = replace(_LINEAR, name="dense", finish="LEAKY")
_SQUARE_32 = Design("square_32", "SQUARE", 9, "RELU_IMAGE", 512, 32, 4, before=88, after=88)
_SQUARE_64 = Design("square_64", "SQUARE", 9, "RELU_IMAGE", 256, 64, 4, before=48, after=48)
_HALVING = Design("halving", "HALVING", 10, "RELU_IMAGE", 128, 64, 2, planes=8, before=48)

# A second stage of `halving` would leave no room for a second block, even on an A100.
_SM80 = (_SINC, _CONV5, _LINEAR, _DENSE, _SQUARE_32, _SQUARE_64, replace(_HALVING, stages=1))
# Turing has 64 KB of shared memory and no asynchronous copies for a second stage to hide.
_SM75 = tuple(replace(d, stages=1, tile_rows=min(d.tile_rows, 256)) for d in _SM80)


def _on_hopper(design: Design, **changes: int | str) -> Design:
    return replace(design, wgmma=True, **changes)  # type: ignore[arg-type]


# Where tiles are short two blocks share an SM, so that one stores while the other multiplies.
_SM90A = (
    _on_hopper(_SINC, stages=3),
    _on_hopper(_CONV5, row_tiles=2, stages=5),
    _on_hopper(_LINEAR, row_tiles=1, stages=3),
    _on_hopper(_DENSE, row_tiles=1, stages=3),
    _on_hopper(_SQUARE_64, row_tiles=2, stages=3),
    _on_hopper(
        _SQUARE_64, name="square_128", tile_channels=128, row_tiles=2, stages=4, blocks_per_sm=1
    ),
    _on_hopper(_HALVING, row_tiles=1),
)
FUSED_BLOCK = _on_hopper(_SQUARE_32, name="fused_block", tile_rows=256, stages=3, blocks_per_sm=1)

DESIGNS = {
    tier: {design.name: design for design in designs}
    for tier, designs in {"sm75": _SM75, "sm80": _SM80, "sm90a": _SM90A}.items()
}
