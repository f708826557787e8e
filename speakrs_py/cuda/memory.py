"""Sharing a GPU's memory out among backends."""

from collections.abc import Callable

from speakrs_py.cuda.backend import FIXED_BYTES, CudaBackend
from speakrs_py.cuda.buffers import Allocation
from speakrs_py.cuda.driver import Device
from speakrs_py.cuda.programs import Stages
from speakrs_py.errors import DeviceMemoryError

_MIB = 1 << 20
# Room for the ResNet on 32 windows, or for segmentation on a whole batch.
WORKSPACE_BYTES = 544 * _MIB
_SMALLEST_WORKSPACE = 40 * _MIB  # one window in FP32
_WORTH_TWO = 256 * _MIB  # each: a fast-mode span in FP32 still fits
_SPARE_BYTES = 48 * _MIB  # for the FP32 weights, should a window overflow, and for graphs


def open_backends(
    device: Device, stages: Callable[[str], Stages], precision: str, max_memory: int | None
) -> list[CudaBackend]:
    """Two where memory allows, so that one's copies and host work hide behind the other's kernels.

    `max_memory` bounds what we allocate, in bytes; the driver's context comes on top.
    """
    stages(precision)  # the weights come first
    # An integrated card's free memory leaves out the page cache, which gives way to an allocation.
    room = device.total_bytes if device.attribute("INTEGRATED") else device.free_bytes
    if max_memory is not None:
        room = min(room, max_memory - device.allocated_bytes)
    usable = room - _SPARE_BYTES
    count = 2 if usable >= 2 * (FIXED_BYTES + _WORTH_TWO) else 1
    size = min(WORKSPACE_BYTES, usable // count - FIXED_BYTES)
    backends: list[CudaBackend] = []
    # Free memory is only a hint: another process may take it first.
    while len(backends) < count and size >= _SMALLEST_WORKSPACE:
        try:
            with device.all_or_nothing():
                backends.append(CudaBackend(device, stages, precision, Allocation(device, size)))
        except DeviceMemoryError:
            if backends:
                break
            count, size = 1, size // 2
    if not backends:
        taken = device.allocated_bytes
        needed = taken + _SPARE_BYTES + FIXED_BYTES + _SMALLEST_WORKSPACE
        raise DeviceMemoryError(
            f"cuda:{device.ordinal}: {max(room + taken, 0) // _MIB} MiB of memory can be had, "
            f"but at least {needed // _MIB + 1} MiB are needed. "
            "Free some, or raise --max-gpu-memory."
        )
    return backends
