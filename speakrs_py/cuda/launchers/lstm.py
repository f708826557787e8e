"""The `lstm` boundary: each layer is one product for all its steps' inputs, then a recurrence."""

from abc import ABC, abstractmethod

import numpy as np

from speakrs_py.cuda.launch import Argument, Launch
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.plan import Plan, Together
from speakrs_py.cuda.planes import new_planes, planes, stride
from speakrs_py.cuda.schedule import Schedule
from speakrs_py.cuda.sizes import COOPERATIVE_THREADS, GROUPS, HIDDEN, LSTM_BLOCK_WINDOWS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import SequenceGrid, Sequences
from speakrs_py.models.segmentation import LstmLayer, SegmentationWeights

_GATES = 2 * 4 * HIDDEN
_OPERATIONS_PER_STEP = 2 * 4 * HIDDEN * HIDDEN  # of one window in one direction


def pack_gates(values: np.ndarray) -> np.ndarray:
    """[2, 512, ...] from row g x 128 + u in the order [i, o, f, c] to u x 4 + p in [i, f, c, o]."""
    gates = values.reshape(2, 4, HIDDEN, *values.shape[2:])[:, [0, 2, 3, 1]]
    return gates.swapaxes(1, 2).reshape(values.shape)


def pack_layer(layer: LstmLayer) -> LstmLayer:
    """The bias becomes Wb + Rb, [2, 512]."""
    bias = layer.bias.reshape(2, 2, -1).sum(1)
    return LstmLayer(pack_gates(layer.input), pack_gates(layer.recurrent), pack_gates(bias))


class _Lstm(ABC):
    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        self._dtype = toolkit.dtype
        self._layers = [
            (
                Conv(toolkit, "gates", layer.input.reshape(_GATES, -1, 1), np.zeros(_GATES)),
                toolkit.table(layer.bias),
                toolkit.table(layer.recurrent, toolkit.dtype),
            )
            for layer in map(pack_layer, weights.lstm)
        ]

    def __call__(self, plan: Plan, source: Sequences, target: Sequences) -> None:
        grid, inputs = target.grid, source.buffer
        gates = new_planes(plan, self._dtype, grid.rows, _GATES)
        for projection, bias, recurrent in self._layers:
            plan.add(projection.launch(inputs, gates, grid.rows))
            arguments: dict[str, Argument] = {
                "gates": planes(gates, self._dtype, grid.rows, _GATES),
                "bias": bias,
                "recurrent": recurrent,
                "output": planes(target.buffer, self._dtype, grid.rows, 2 * HIDDEN),
                "stride": stride(grid.rows),
                "step_rows": grid.step_rows,
                "length": grid.length,
            }
            self._recur(plan, grid, arguments)
            inputs = target.buffer

    @abstractmethod
    def _recur(self, plan: Plan, grid: SequenceGrid, arguments: dict[str, Argument]) -> None: ...


class RegisterLstm(_Lstm):
    """FP16: a direction's recurrent matrix fits one block's registers."""

    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        self._kernel = toolkit.kernel("lstm", "lstm")
        super().__init__(toolkit, weights)

    def _recur(self, plan: Plan, grid: SequenceGrid, arguments: dict[str, Argument]) -> None:
        plan.add(
            Launch(
                self._kernel,
                (grid.step_rows // LSTM_BLOCK_WINDOWS, 2),
                4 * HIDDEN,
                arguments,
                subject=f"batch {grid.count}",
                operations=2 * grid.count * grid.length * _OPERATIONS_PER_STEP,
            )
        )


class CooperativeLstm(_Lstm):
    """FP32: a direction's recurrent matrix is spread over blocks that must all be resident."""

    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        self._kernel = toolkit.kernel("lstm_cooperative", "lstm_cooperative")
        device = toolkit.device
        supported = device.attribute("COOPERATIVE_LAUNCH")
        self._capacity = self._kernel.resident_blocks(COOPERATIVE_THREADS) if supported else 0
        self._joint = None if device.may_be_shared else self._capacity
        self.schedule(1)  # refuses a device with no room for one tile
        super().__init__(toolkit, weights)

    def schedule(self, batch: int) -> Schedule:
        return Schedule(batch, self._capacity, self._joint)

    def _recur(self, plan: Plan, grid: SequenceGrid, arguments: dict[str, Argument]) -> None:
        schedule = self.schedule(grid.count)
        rows = schedule.tile_rows
        for first, tiles in schedule.launches:
            windows = min(tiles * rows, grid.count - first * rows)
            tiling = {"windows": grid.count, "tile_rows": rows, "first_tile": first}
            forward, backward = (
                Launch(
                    self._kernel,
                    (GROUPS, tiles),
                    COOPERATIVE_THREADS,
                    {**arguments, **tiling, "backward": direction},
                    subject=f"batch {grid.count}",
                    cooperative=True,
                    operations=windows * grid.length * _OPERATIONS_PER_STEP,
                )
                for direction in range(2)
            )
            if schedule.concurrent:
                plan.add(Together(forward, backward))
            else:
                plan.add(forward)
                plan.add(backward)
