"""Running one candidate alone on a device, in this process."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from speakrs_py.cuda import boundaries
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import read_rows
from speakrs_py.cuda.toolkit import DTYPES
from speakrs_py.cuda.values import Activations, Decisions, Pools
from speakrs_py.errors import DeviceMemoryError, KernelError
from speakrs_py.models import Models

# Tried in turn, so that a small case fits on a card that is nearly full.
_WORKSPACES = [(12 << 20) * 2**n for n in range(9)]
_MOST_RUNS = 20
_ENOUGH_S = 0.05  # of runs, and each window of the batch adds this much again


class Output(NamedTuple):
    """`seconds` is the fastest run, by the host's clock. Only `dense` has `classes`."""

    values: np.ndarray
    classes: np.ndarray | None
    seconds: float


class Bench:
    def __init__(self, ordinal: int, models: Models) -> None:
        self._device, self._models = Device(ordinal), models
        self._stream = Stream(self._device)
        self._stages: dict[tuple[Candidate, int], boundaries.Stage] = {}

    def run(
        self,
        candidate: Candidate,
        inputs: tuple[Any, ...],
        stored: str = "fp32",
        least_tiles: int = 1,
    ) -> Output:
        """Activations go up as `stored`, so a candidate of the other precision converts them."""
        key = candidate, least_tiles
        if key not in self._stages:
            with self._device.all_or_nothing():
                self._stages[key] = candidate.stage(self._device, self._models, least_tiles)
        plan, target = self._planned(self._stages[key], inputs, stored)
        try:
            times = [self._timed(plan)]
            values, classes = _read(target)
            while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_S * len(values):
                times.append(self._timed(plan))
            # Runs after the first are replays of a graph, as a backend's are.
            if len(times) > 1 and not np.array_equal(values, target.read(), equal_nan=True):
                raise KernelError("the same input gives different outputs from run to run")
        finally:
            plan.release()
            plan.memory.release()
        return Output(values, classes, min(times))

    def close(self) -> None:
        self._device.close()

    def _planned(
        self, stage: boundaries.Stage, inputs: tuple[Any, ...], stored: str
    ) -> tuple[Plan, Any]:
        for size in _WORKSPACES:
            plan = Plan(Allocation(self._device, size))
            try:
                Buffer(plan.memory, 0, np.dtype(np.uint8), size).poison()
                source = boundaries.upload(stage.boundary, plan, *inputs)
                return plan, stage.apply(plan, _stored_as(DTYPES[stored], plan, source))
            except BaseException as error:
                plan.memory.release()
                if not isinstance(error, DeviceMemoryError):
                    raise
        raise DeviceMemoryError(f"it needs a workspace of more than {size >> 20} MiB")

    def _timed(self, plan: Plan) -> float:
        start = time.perf_counter()
        plan.run(self._stream)
        return time.perf_counter() - start


def _stored_as(dtype: np.dtype, plan: Plan, source: Any) -> Any:
    if isinstance(source, Pools):
        return replace(source, trunk=_stored_as(dtype, plan, source.trunk))
    if not isinstance(source, Activations) or source.buffer.dtype == dtype:
        return source
    copy = source.new(plan, dtype, source.grid, source.channels)
    copy.write(source.read())
    return copy


def _read(target: Any) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(target, Activations):
        # The next boundary multiplies these by zero, which does not clear a NaN.
        rows = read_rows(target.buffer, target.grid.rows)
        if not np.isfinite(rows[target.grid.real_rows(), target.channels :]).all():
            raise KernelError("its padding channels are NaN or unwritten")
    return target.read(), target.read_classes() if isinstance(target, Decisions) else None
