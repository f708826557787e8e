"""The `sincnet` boundary. The convolution runs once over the samples that windows share."""

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES
from speakrs_py.cuda.launch import Argument, Holding, Launch
from speakrs_py.cuda.launchers.conv import Conv
from speakrs_py.cuda.launchers.pool_norm import PoolNorm
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.planes import new_planes, planes, stride
from speakrs_py.cuda.sizes import NORM_THREADS, ROW_THREADS, SINC_CHANNELS, SINC_GAIN, SINC_TAPS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Sequences, Windows
from speakrs_py.models.segmentation import SINC_STRIDE, SegmentationWeights


def as_rows(filters: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """[80, 251] to [80, 10, 26]; for FP16, [80, 30, 26] as [high, high, low]."""
    whole = np.pad(filters * SINC_GAIN, ((0, 0), (0, SINC_TAPS * SINC_STRIDE - filters.shape[1])))
    rows = whole.reshape(-1, SINC_TAPS, SINC_STRIDE).swapaxes(1, 2)
    if dtype == np.float32:
        return rows
    high = rows.astype(np.float16)
    return np.concatenate([high, high, rows - high], axis=1)


class Sincnet:
    def __init__(self, toolkit: Toolkit, weights: SegmentationWeights) -> None:
        self._rows = toolkit.typed_kernel("waveform", "wave_rows")
        self._norms = toolkit.typed_kernel("waveform", "wave_norms")
        self._wave_norm = {k: float(v[0]) for k, v in weights.wave_norm._asdict().items()}
        filters = as_rows(weights.sinc, toolkit.dtype)
        self._conv = Conv(toolkit, "sinc", filters, np.zeros(SINC_CHANNELS))
        self._filter_sums = toolkit.table(weights.sinc.sum(1, np.float64))
        self._pool_norm = PoolNorm(toolkit, weights.norms[0])

    def __call__(self, plan: Plan, source: Windows, target: Sequences) -> None:
        count, conv = target.grid.count, self._conv
        rows = source.seconds * SAMPLE_RATE // SINC_STRIDE
        subject = f"batch {count} over {source.seconds} s"
        audio = {
            "waveform": Holding(source.samples, np.float32, source.seconds * SAMPLE_RATE),
            "levels": Holding(source.levels, np.float32, source.seconds),
        }
        per_window = {
            "starts": Holding(source.starts, np.int32, count),
            "wave_norms": Holding(plan.buffer(np.float32, 2 * count), np.float32, 2 * count),
        }
        samples = new_planes(plan, conv.dtype, rows, conv.inputs)
        filtered = new_planes(plan, np.float32, rows, SINC_CHANNELS)

        plan.add(
            Launch(
                self._norms,
                (count,),
                NORM_THREADS,
                {**audio, **per_window, **self._wave_norm},
                subject=subject,
                operations=6 * count * WINDOW_SAMPLES,
            )
        )
        output = planes(samples, conv.dtype, rows, conv.inputs)
        arguments: dict[str, Argument] = {**audio, "planes": output}
        arguments |= {"stride": stride(rows), "rows": rows}
        grid = (ceil_div(rows, ROW_THREADS),)
        plan.add(Launch(self._rows, grid, ROW_THREADS, arguments, subject=subject))
        plan.add(conv.launch(samples, filtered, rows))
        sinc = {**per_window, "filter_sums": self._filter_sums}
        plan.add(self._pool_norm.launch(filtered, rows, target, sinc))
