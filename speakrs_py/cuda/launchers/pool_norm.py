"""Max-pool, instance norm and leaky ReLU, which end each of the three convolutions."""

from collections.abc import Mapping

import numpy as np

from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.launch import Argument, Launch
from speakrs_py.cuda.planes import padded, planes, stride
from speakrs_py.cuda.sizes import NORM_THREADS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Sequences
from speakrs_py.models.tensors import Affine

POOL = 3
_NOT_SINC = dict.fromkeys(("starts", "wave_norms", "filter_sums"))


class PoolNorm:
    def __init__(self, toolkit: Toolkit, norm: Affine) -> None:
        self._kernel = toolkit.typed_kernel("pool_norm", "pool_norm")
        self._dtype, self._channels = toolkit.dtype, len(norm.weight)
        # Zeros here make the padding channels zero.
        self._weight, self._bias = (toolkit.table(np.pad(v, (0, -len(v) % 16))) for v in norm)

    def launch(
        self, source: Buffer, rows: int, target: Sequences, sinc: Mapping[str, Argument] = _NOT_SINC
    ) -> Launch:
        """`source` has `rows`, shared out evenly among the windows unless `sinc` gives starts."""
        grid = target.grid
        return Launch(
            self._kernel,
            (2 * grid.count, padded(self._channels, 16) // 8),
            NORM_THREADS,
            {
                "input": planes(source, np.float32, rows, self._channels),
                "weight": self._weight,
                "bias": self._bias,
                "output": planes(target.buffer, self._dtype, grid.rows, self._channels),
                **sinc,
                "input_stride": stride(rows),
                "input_window_rows": rows // grid.count,
                "output_stride": stride(grid.rows),
                "output_window_rows": grid.window_rows,
                "output_step_rows": grid.step_rows,
                "length": grid.length,
            },
            subject=f"batch {grid.count}",
            operations=16 * grid.count * grid.length * self._channels,
        )
