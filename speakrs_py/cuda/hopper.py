"""Hopper's tilings. A design that is not here runs on the `sm80` kernel."""

from dataclasses import replace

from speakrs_py.cuda import tilings
from speakrs_py.cuda.tilings import Design


def _on_hopper(design: Design, **changes: int | str) -> Design:
    return replace(design, wgmma=True, **changes)  # type: ignore[arg-type]


# Where tiles are short two blocks share an SM, so that one stores while the other multiplies.
SM90A = (
    _on_hopper(
        tilings.SINC, tile_rows=128, tile_channels=80, row_tiles=1, stages=3, blocks_per_sm=1
    ),
    _on_hopper(tilings.CONV5, row_tiles=2, stages=5),
    _on_hopper(tilings.LINEAR, row_tiles=1, stages=3),
    _on_hopper(tilings.GATES, tile_rows=256, row_tiles=2, stages=4, blocks_per_sm=1),
    _on_hopper(tilings.HEAD, stages=5, blocks_per_sm=1),
    _on_hopper(tilings.DENSE, row_tiles=1, stages=3),
    _on_hopper(tilings.SQUARE_32, tile_rows=256, row_tiles=2, stages=4),
    _on_hopper(tilings.SQUARE_64, row_tiles=2, stages=3),
    _on_hopper(
        tilings.SQUARE_64,
        name="square_128",
        tile_channels=128,
        before=24,
        after=24,
        row_tiles=2,
        stages=4,
        blocks_per_sm=1,
    ),
    _on_hopper(tilings.HALVING, tile_rows=256, row_tiles=2, stages=3, blocks_per_sm=1),
    _on_hopper(tilings.NARROWING, tile_rows=128, row_tiles=1, stages=4),
    _on_hopper(tilings.LOCAL, row_tiles=1, stages=4),
)

WARPGROUP = 128
# The fused block's. A slot is two lines: 4 planes of 168 rows, or 8 of 88.
INPUT_SLOTS, MIDDLE_SLOTS, SLOT_UNITS = 8, 4, 704
FUSED_SHARED_BYTES = 16 * SLOT_UNITS * (INPUT_SLOTS + MIDDLE_SLOTS + 1)
