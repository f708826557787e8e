"""One GPU, made ready: its kernels chosen and its memory shared out among lanes."""

import threading

from speakrs_py.cuda.buffers import Allocation
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.lane import FIXED_BYTES, GpuLane
from speakrs_py.cuda.programs import Stages
from speakrs_py.cuda.selection import select
from speakrs_py.errors import DeviceMemoryError
from speakrs_py.models import Models

_MIB = 1 << 20
# Room for the ResNet on 32 windows, or for segmentation on a whole batch.
WORKSPACE_BYTES = 544 * _MIB
_SMALLEST_WORKSPACE = 40 * _MIB  # one window in FP32
_WORTH_TWO_LANES = 256 * _MIB  # each: a fast-mode span in FP32 still fits
_SPARE_BYTES = 48 * _MIB  # for the FP32 weights, should a window overflow, and for graphs


class GpuEngine:
    """Two lanes where memory allows, so that one's copies and host work hide behind the other's.

    `max_memory` bounds what we allocate, in bytes; the driver's context comes on top.
    """

    def __init__(
        self,
        ordinal: int,
        models: Models,
        precision: str = "auto",
        allow_library: bool = True,
        max_memory: int | None = None,
    ) -> None:
        self.device = Device(ordinal)
        self._models, self._allow_library = models, allow_library
        self._selected: dict[str, Stages] = {}
        self._selecting = threading.Lock()
        try:
            self.stages(precision)
            self.lanes = self._open_lanes(precision, max_memory)
        except BaseException:
            self.close()
            raise

    def stages(self, precision: str) -> Stages:
        if precision not in self._selected:
            with self._selecting:
                if precision not in self._selected:
                    self._selected[precision] = select(
                        self.device, self._models, precision, self._allow_library
                    )
        return self._selected[precision]

    def close(self) -> None:
        self.device.close()

    def _open_lanes(self, precision: str, max_memory: int | None) -> list[GpuLane]:
        device, room = self.device, self.device.free_bytes
        if max_memory is not None:
            room = min(room, max_memory - device.allocated_bytes)
        usable = room - _SPARE_BYTES
        count = 2 if usable >= 2 * (FIXED_BYTES + _WORTH_TWO_LANES) else 1
        size = min(WORKSPACE_BYTES, usable // count - FIXED_BYTES)
        lanes: list[GpuLane] = []
        # Free memory is only a hint: another process may take it first.
        while len(lanes) < count and size >= _SMALLEST_WORKSPACE:
            try:
                with device.all_or_nothing():
                    lanes.append(GpuLane(device, self.stages, precision, Allocation(device, size)))
            except DeviceMemoryError:
                if lanes:
                    break
                count, size = 1, size // 2
        if not lanes:
            taken = device.allocated_bytes
            needed = taken + _SPARE_BYTES + FIXED_BYTES + _SMALLEST_WORKSPACE
            raise DeviceMemoryError(
                f"cuda:{device.ordinal}: {max(room + taken, 0) // _MIB} MiB of memory can be had, "
                f"but at least {needed // _MIB + 1} MiB are needed. "
                "Free some, or raise --max-gpu-memory."
            )
        return lanes
