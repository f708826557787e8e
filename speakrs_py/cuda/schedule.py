"""How to launch the cooperative LSTM so that every block is resident. Pure: no driver here."""

from typing import NamedTuple

from speakrs_py._base.integers import ceil_div
from speakrs_py.cuda.sizes import GROUPS
from speakrs_py.errors import ResidencyError, ShapeError

TILE_ROWS = (8, 16, 32)


class Tiles(NamedTuple):
    first: int
    number: int


class Schedule:
    """Tiles of `tile_rows` windows, each on GROUPS blocks, in `launches` for each direction.

    capacity: the blocks that one grid can keep resident.
    joint: the same for two grids at once, or None where that is unknown.
    """

    def __init__(self, batch: int, capacity: int, joint: int | None = None) -> None:
        if batch < 1:
            raise ShapeError(f"lstm: the batch is {batch}, but must be at least 1")
        if capacity < GROUPS:
            raise ResidencyError(
                f"lstm: the device keeps {capacity} blocks resident, but a tile needs {GROUPS}"
            )
        joint = min(joint or 0, capacity)
        fitting = [rows for rows in TILE_ROWS if 2 * ceil_div(batch, rows) * GROUPS <= joint]
        self.concurrent = bool(fitting)
        self.tile_rows = fitting[0] if fitting else TILE_ROWS[-1]
        tiles, at_once = ceil_div(batch, self.tile_rows), capacity // GROUPS
        self.launches = [Tiles(t, min(at_once, tiles - t)) for t in range(0, tiles, at_once)]
