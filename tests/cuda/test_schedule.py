import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speakrs_py.cuda.schedule import Schedule
from speakrs_py.errors import ResidencyError, ShapeError

GROUPS = 32
devices = {
    "batch": st.integers(1, 600),
    "capacity": st.integers(GROUPS, 2200),
    "joint": st.none() | st.integers(0, 4400),
}
seeded = settings(derandomize=True, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("batch", "capacity", "joint", "rows", "concurrent", "launches"),
    [
        (32, 350, 350, 8, True, [(0, 4)]),
        (64, 350, 350, 16, True, [(0, 4)]),
        (65, 65, 65, 32, False, [(0, 2), (2, 1)]),
        (64, 32, 32, 32, False, [(0, 1), (1, 1)]),
        *((64, 420, joint, 32, False, [(0, 2)]) for joint in (None, 0, 32, 127)),
        (64, 420, 128, 32, True, [(0, 2)]),
        (64, 64, 420, 32, False, [(0, 2)]),
    ],
)
def test_known_schedules(batch, capacity, joint, rows, concurrent, launches):
    schedule = Schedule(batch, capacity, joint)
    assert (schedule.tile_rows, schedule.concurrent) == (rows, concurrent)
    assert schedule.launches == launches


def test_no_room_for_one_tile_is_a_typed_error():
    with pytest.raises(ResidencyError, match="keeps 31 blocks resident, but a tile needs 32"):
        Schedule(1, 31, 350)


def test_an_empty_batch_is_refused():
    with pytest.raises(ShapeError, match="batch is 0"):
        Schedule(0, 350, 350)


@seeded
@given(**devices)
def test_every_tile_is_covered_once_and_none_is_empty(batch, capacity, joint):
    schedule = Schedule(batch, capacity, joint)
    tiles = [tile for first, count in schedule.launches for tile in range(first, first + count)]
    assert tiles == sorted({row // schedule.tile_rows for row in range(batch)})


@seeded
@given(**devices)
def test_no_launch_exceeds_residency(batch, capacity, joint):
    schedule = Schedule(batch, capacity, joint)
    grids, room = (2, min(capacity, joint or 0)) if schedule.concurrent else (1, capacity)
    assert all(0 < grids * count * GROUPS <= room for _, count in schedule.launches)


def test_the_planner_imports_no_driver():
    code = "import sys, speakrs_py.cuda.schedule; sys.exit('speakrs_py.cuda.driver' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
