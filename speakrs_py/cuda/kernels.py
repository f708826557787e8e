"""Loading PTX, and what its kernels take."""

import re
from dataclasses import dataclass
from typing import Any

from speakrs_py.cuda.driver import Device, Resource, api
from speakrs_py.cuda.tiers import ptx_path
from speakrs_py.errors import KernelError

_LOG_BYTES = 1024
_ENTRY = re.compile(r"\.entry (\w+)\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param (?:\.align \d+ )?\.[a-z](\d+)[^,\[]*(?:\[(\d+)\])?")


@dataclass(frozen=True)
class Kernel:
    module: "Module"
    name: str
    handle: Any
    parameter_sizes: tuple[int, ...]  # in bytes

    @property
    def device(self) -> Device:
        return self.module.device

    def allow_shared_bytes(self, size: int) -> None:
        """A block gets more than 48 KB only after this."""
        limit = api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.device.call("cuFuncSetAttribute", self.handle, limit, size)

    def resident_blocks(self, threads: int, shared_bytes: int = 0) -> int:
        """How many blocks the whole device holds at once."""
        return self.device.multiprocessors * self.device.call(
            "cuOccupancyMaxActiveBlocksPerMultiprocessor", self.handle, threads, shared_bytes
        )


class Module(Resource):
    """PTX that the driver has compiled for a device. `label` names it in errors."""

    def __init__(self, device: Device, ptx: str, label: str) -> None:
        log, option = bytearray(_LOG_BYTES), api().CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        try:
            handle = device.call(
                "cuModuleLoadDataEx", f"{ptx}\0".encode(), 2, options, [log, len(log)]
            )
        except KernelError as error:
            first_line = log.rstrip(b"\0").decode(errors="replace").partition("\n")[0]
            raise KernelError(f"{label} does not load: {error} {first_line}".rstrip()) from None
        super().__init__(device, handle, "cuModuleUnload")
        self.label = label
        self._signatures = dict(_ENTRY.findall(ptx))

    def kernel(self, name: str) -> Kernel:
        if name not in self._signatures:
            known = ", ".join(self._signatures)
            raise KernelError(f"{self.label} has no kernel named {name}; it has {known}")
        parameters = _PARAMETER.findall(self._signatures[name])
        sizes = tuple(int(bits) // 8 * int(count or 1) for bits, count in parameters)
        handle = self.device.call("cuModuleGetFunction", self.handle, name.encode())
        return Kernel(self, name, handle, sizes)


def shipped_kernel(device: Device, tier: str, module: str, name: str) -> Kernel:
    """A kernel from `ptx/`. A device loads each file once."""
    path = ptx_path(tier, module)
    if path not in device.modules:
        if not path.is_file():
            raise KernelError(f"the {tier} tier has no module named {module}")
        device.modules[path] = Module(device, path.read_text(), f"{path.parent.name}/{path.name}")
    return device.modules[path].kernel(name)
