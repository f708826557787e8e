"""Runs a function under scripts/gpusim, and gives it a thin host for the raw driver API."""

import ctypes
import functools
import inspect
import os
import pickle
import runpy
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
GPUSIM = TESTS.parent / "scripts" / "gpusim"


def command(options):
    serve = f"import sys; sys.path[0] = {str(TESTS)!r}; from gpusim.host import serve; serve()"
    return [sys.executable, GPUSIM, *options.split(), sys.executable, "-c", serve]


def request(function, *args, **kwargs):
    return pickle.dumps((inspect.getfile(function), function.__name__, args, kwargs))


def simulate(options, function, *args, **kwargs):
    """Calls a module's function in a new process, and returns or raises what it does."""
    child = subprocess.run(
        command(options),
        input=request(function, *args, **kwargs),
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        timeout=300,
        check=True,
    )
    result = pickle.loads(child.stdout)
    if isinstance(result, Exception):
        raise result
    return result


def simulated(options=""):
    """Makes the body of a test run under the simulator."""
    return lambda test: functools.wraps(test)(lambda **kwargs: simulate(options, test, **kwargs))


def serve():
    log = os.memfd_create("stderr")
    os.dup2(log, 2)
    cu.printed = Path(f"/proc/self/fd/{log}").open()  # noqa: SIM115 (for the life of the process)
    path, name, args, kwargs = pickle.load(sys.stdin.buffer)
    module = globals() if path == __file__ else runpy.run_path(path, run_name="simulated")
    try:
        result = inspect.unwrap(module[name])(*args, **kwargs)
    except BaseException as error:
        result = error if isinstance(error, CudaError) else AssertionError(traceback.format_exc())
    sys.stdout.buffer.write(pickle.dumps(result))


class CudaError(Exception):
    """Reads as the result's name, then what the simulator printed."""


class Driver:
    """`cu.MemAlloc(8)` is cuMemAlloc: it returns the outputs, or raises CudaError."""

    def __getattr__(self, name):
        from cuda.bindings import driver

        return getattr(driver, name) if name[:2] in ("CU", "cu") else self.checked(name)

    def checked(self, name):
        def call(*args):
            result, *outputs = getattr(self, "cu" + name)(*args)
            if result:
                raise CudaError(f"{result.name} {self.printed.read()}")
            return outputs[0] if len(outputs) == 1 else outputs

        return call


cu = Driver()


def open_device(ordinal=0):
    cu.Init(0)
    cu.CtxSetCurrent(cu.DevicePrimaryCtxRetain(ordinal))


def load(ptx, name="kernel"):
    return cu.ModuleGetFunction(cu.ModuleLoadData(ptx.encode() + b"\0"), name.encode())


class Buffer:
    """A device copy of an array."""

    def __init__(self, array):
        self.like = np.ascontiguousarray(array)
        self.address = int(cu.MemAlloc(array.nbytes))
        cu.MemcpyHtoD(self.address, self.like, array.nbytes)
        cu.StreamSynchronize(0)

    def read(self):
        array = np.empty_like(self.like)
        cu.MemcpyDtoH(array, self.address, array.nbytes)
        return array


def launch(function, args, grid=1, threads=32, shared=0, stream=0, cooperative=False):
    """`args` are Buffers, NumPy values and tensor maps."""
    values = [np.uint64(arg.address) if isinstance(arg, Buffer) else arg for arg in args]
    values = [value if hasattr(value, "getPtr") else np.array(value) for value in values]
    addresses = [v.getPtr() if hasattr(v, "getPtr") else v.ctypes.data for v in values]
    pointers = (ctypes.c_void_p * len(values))(*addresses)
    shape = (*(*np.atleast_1d(grid).tolist(), 1, 1)[:3], threads, 1, 1, shared)
    if cooperative:
        cu.LaunchCooperativeKernel(function, *shape, stream, ctypes.addressof(pointers))
    else:
        cu.LaunchKernel(function, *shape, stream, ctypes.addressof(pointers), 0)


def run(ptx, *args, name="kernel", **shape):
    """Launches once, and returns the arrays among `args` as the kernel leaves them."""
    open_device()
    args = [Buffer(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    launch(load(ptx, name), args, **shape)
    return [arg.read() for arg in args if isinstance(arg, Buffer)]
