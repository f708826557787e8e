"""The CUDA driver, through cuda-python: devices and streams, with errors of our own family."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from speakrs_py.cuda.tiers import tiers_for
from speakrs_py.errors import (
    DeviceError,
    DeviceFaultError,
    DeviceMemoryError,
    KernelError,
    NoDeviceError,
    ResidencyError,
)

OLDEST_DRIVER = 12020  # the first that loads PTX 8.2
_MPS_ATTRIBUTE_SINCE = 12030
_NON_BLOCKING = 1
_ERRORS: dict[int, type[DeviceError]] = {
    2: DeviceMemoryError,
    100: NoDeviceError,
    720: ResidencyError,
    **dict.fromkeys((200, 209, 218, 221, 222, 500), KernelError),
    **dict.fromkeys((214, 700, 702, 709, 710, *range(714, 720), 999), DeviceFaultError),
}

_api: Any = None
_started_in = 0


def check_driver(driver: int, bindings: int) -> None:
    """NVIDIA supports cuda-bindings 13 only on drivers for CUDA 13. Version 0 is for cuInit."""
    major = bindings // 1000
    if 0 < driver < max(OLDEST_DRIVER, 1000 * major):
        older = 'pip install "cuda-bindings<13"'
        if major < 13:
            need = f"the kernels need {version_text(OLDEST_DRIVER)}: install driver R535 or later"
        else:
            need = f"cuda-bindings {major} needs {major}.0: install driver R580 or later, or "
            need += older if driver >= OLDEST_DRIVER else f"R535 or later and {older}"
        raise DeviceError(f"the NVIDIA driver supports CUDA {version_text(driver)}, but {need}")


def _start() -> None:
    global _api, _started_in
    try:
        # Asked first, since it answers in microseconds and importing the bindings does not.
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise NoDeviceError("no NVIDIA driver is installed") from None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    api = import_module("cuda.bindings.driver")
    check_driver(version.value, api.CUDA_VERSION)
    _checked("cuInit", api.cuInit(0))
    _api, _started_in = api, os.getpid()


def _checked(name: str, answer: tuple[Any, ...]) -> Any:
    status, *values = answer
    if status:
        raise _ERRORS.get(int(status), DeviceError)(f"{name} failed with {status.name}")
    return values[0] if len(values) == 1 else values


def api() -> Any:
    """`cuda.bindings.driver`, started."""
    if _api is None:
        _start()
    if _started_in != os.getpid():
        raise DeviceError(
            "CUDA cannot be used after a fork from a process that started it: "
            'use multiprocessing\'s "spawn" start method'
        )
    return _api


def call(name: str, *arguments: Any) -> Any:
    """Call the driver, and return what follows the status."""
    return _checked(name, getattr(api(), name)(*arguments))


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def driver_version() -> int:
    return call("cuDriverGetVersion")


def device_count() -> int:
    """At least 1: with no driver or no card, raises NoDeviceError."""
    if not (count := call("cuDeviceGetCount")):
        raise NoDeviceError("the NVIDIA driver finds no GPU")
    return count


class Card:
    """What the driver says of a GPU. Asking costs no context and no device memory."""

    def __init__(self, ordinal: int) -> None:
        if not 0 <= ordinal < (count := device_count()):
            raise DeviceError(f"there is no cuda:{ordinal}: the driver finds {count} GPU(s)")
        self.ordinal = ordinal
        self.handle = call("cuDeviceGet", ordinal)
        self.name = call("cuDeviceGetName", 256, self.handle).split(b"\0")[0].decode()
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.capability = (major, minor)
        self.tiers = tiers_for(self.capability)
        self.multiprocessors = self.attribute("MULTIPROCESSOR_COUNT")
        self.total_bytes: int = call("cuDeviceTotalMem", self.handle)

    def attribute(self, name: str) -> int:
        which = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call("cuDeviceGetAttribute", which, self.handle)

    def reaches(self, other: "Card") -> bool:
        return bool(call("cuDeviceCanAccessPeer", self.handle, other.handle))

    @cached_property
    def may_be_shared(self) -> bool:
        """Whether MPS may give us only part of the card. Our context is never a green one."""
        if any(name.startswith("CUDA_MPS_") for name in os.environ):
            return True
        if driver_version() >= _MPS_ATTRIBUTE_SINCE:
            return bool(self.attribute("MPS_ENABLED"))
        return Path("/tmp/nvidia-mps/control").exists()


class Device(Card):
    """A card's primary context, which other libraries in the process share, and what we hold in it.

    The context is current only during each call, so the caller's is left as it was.
    """

    def __init__(self, ordinal: int = 0) -> None:
        super().__init__(ordinal)
        if not self.tiers:
            major, minor = self.capability
            raise DeviceError(
                f"cuda:{ordinal} ({self.name}) has compute capability {major}.{minor}, "
                "but the kernels need 7.5 or later"
            )
        self._context = call("cuDevicePrimaryCtxRetain", self.handle)
        self._held: set[Resource] = set()
        self.modules: dict[Path, Any] = {}
        self.transfers = Stream(self)

    def call(self, name: str, *arguments: Any) -> Any:
        if self._context is None:
            raise DeviceError(f"cuda:{self.ordinal} is closed")
        call("cuCtxPushCurrent", self._context)
        try:
            return call(name, *arguments)
        except DeviceError as error:
            raise type(error)(f"cuda:{self.ordinal}: {error}") from None
        finally:
            _api.cuCtxPopCurrent()

    @property
    def free_bytes(self) -> int:
        return self.call("cuMemGetInfo")[0]

    @property
    def allocated_bytes(self) -> int:
        return sum(resource.device_bytes for resource in self._held.copy())

    @contextlib.contextmanager
    def cooperating(self) -> Iterator[None]:
        """Lets one plan at a time run cooperative grids, which count on having the card."""
        with _COOPERATION.setdefault(self.ordinal, threading.Lock()):
            yield

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Releases the memory that was allocated inside, if that ends in an error."""
        before = self._held.copy()
        try:
            yield
        except BaseException:
            for resource in self._held - before:
                if resource.device_bytes:
                    resource.release()
            raise

    def close(self) -> None:
        for resource in self._held.copy():
            resource.release()
        if self._context is not None:
            self._context = None
            with contextlib.suppress(DeviceError):
                call("cuDevicePrimaryCtxRelease", self.handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_COOPERATION: dict[int, threading.Lock] = {}


class Resource:
    """A driver handle that is destroyed once: by `release`, or else with its device."""

    device_bytes = 0

    def __init__(self, device: Device, handle: Any, destroy: str) -> None:
        self.device, self.handle, self._destroy = device, handle, destroy
        device._held.add(self)

    @property
    def released(self) -> bool:
        return self not in self.device._held

    def release(self) -> None:
        if not self.released:
            self.device._held.discard(self)
            # After a fault or a fork there is nothing left to give back.
            with contextlib.suppress(DeviceError):
                self.device.call(self._destroy, self.handle)


class Stream(Resource):
    """Never waits for the legacy default stream. Each step of `urgency` is one of priority."""

    def __init__(self, device: Device, urgency: int = 0) -> None:
        least, greatest = device.call("cuCtxGetStreamPriorityRange")
        priority = max(least - urgency, greatest)
        handle = device.call("cuStreamCreateWithPriority", _NON_BLOCKING, priority)
        super().__init__(device, handle, "cuStreamDestroy")
        untimed = api().CUevent_flags.CU_EVENT_DISABLE_TIMING
        self._reached = Resource(device, device.call("cuEventCreate", untimed), "cuEventDestroy")

    def follow(self, other: "Stream") -> None:
        """Later work here starts after what is now in `other`."""
        self.device.call("cuEventRecord", other._reached.handle, other.handle)
        self.device.call("cuStreamWaitEvent", self.handle, other._reached.handle, 0)

    def release(self) -> None:
        self._reached.release()
        super().release()

    def wait(self) -> None:
        self.device.call("cuStreamSynchronize", self.handle)
