"""The `fbank` boundary: samples to log-mel energies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py.audio.windows import WINDOW_SAMPLES
from speakrs_py.cuda.buffers import Buffer
from speakrs_py.cuda.launch import Holding, Launch
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.sizes import FBANK_BLOCK_FRAMES, MEL_BINS
from speakrs_py.cuda.toolkit import Toolkit
from speakrs_py.cuda.values import Energies, Waveforms
from speakrs_py.errors import ShapeError
from speakrs_py.models.filterbank import (
    FBANK_LENGTH,
    FFT_SIZE,
    MELS,
    PCM_SCALE,
    Filterbank,
    fbank_frames,
    mel_filters,
)

MOST_WINDOWS = 32
_LAST_BIN = FFT_SIZE // 2 - 1
_OPERATIONS_PER_FRAME = 16_000  # about: the FFT, and 80 x 16 for the filters


@dataclass(frozen=True, eq=False)
class FbankTables:
    """Filter m weighs `lengths[m]` bins from `first_bins[m]`; the rest of its row is zero."""

    window: np.ndarray
    twiddles: np.ndarray  # exp(-2 pi i k / 512), real and imaginary in turn
    weights: np.ndarray
    first_bins: np.ndarray
    lengths: np.ndarray

    @classmethod
    def kaldi(cls, features: Filterbank | None = None) -> Self:
        filters = mel_filters()
        first_bins, lengths = (filters > 0).argmax(1), (filters > 0).sum(1)
        bins = first_bins[:, None] + np.arange(MEL_BINS)
        weights = np.take_along_axis(np.pad(filters, ((0, 0), (0, MEL_BINS))), bins, 1)
        twiddles = np.exp(-2j * np.pi * np.arange(FFT_SIZE) / FFT_SIZE).view(np.float64)
        window = (features or Filterbank()).weights / PCM_SCALE  # the kernel scales the samples
        return cls(window, twiddles, weights, first_bins, lengths)

    def __post_init__(self) -> None:
        shapes = {
            "window": (FBANK_LENGTH,),
            "twiddles": (2 * FFT_SIZE,),
            "weights": (MELS, MEL_BINS),
            "first_bins": (MELS,),
            "lengths": (MELS,),
        }
        for name, shape in shapes.items():
            if (found := getattr(self, name).shape) != shape:
                raise ShapeError(f"fbank: {name} has shape {found}, but the kernel needs {shape}")
        for mel, (first, length) in enumerate(zip(self.first_bins, self.lengths, strict=True)):
            if not (1 <= length <= MEL_BINS and 1 <= first <= _LAST_BIN - length + 1):
                raise ShapeError(
                    f"fbank: filter {mel} has {length} bins from bin {first}, but the kernel "
                    f"needs 1 to {MEL_BINS} bins inside 1..{_LAST_BIN}"
                )
            if (padding := self.weights[mel, length:]).any():
                raise ShapeError(
                    f"fbank: filter {mel} has {padding[padding != 0][0]} after its {length} bins, "
                    "but the kernel needs zeros"
                )


class Fbank:
    def __init__(self, toolkit: Toolkit, tables: FbankTables | None = None) -> None:
        tables = tables or FbankTables.kaldi()
        self._kernel = toolkit.kernel("fbank", "fbank")
        self._tables = {
            "window": toolkit.table(tables.window),
            "twiddles": toolkit.table(tables.twiddles),
            "weights": toolkit.table(tables.weights),
            "first_bins": toolkit.table(tables.first_bins, np.int32),
        }

    def __call__(self, plan: Plan, source: Waveforms, target: Energies) -> None:
        if source.count == 1 and source.length != WINDOW_SAMPLES:
            plan.add(self.per_stretch(source.buffer, target.buffer, source.length))
        else:
            plan.add(self.per_window(source.buffer, target.buffer, source.count))

    def per_window(self, waveform: Buffer, energies: Buffer, batch: int) -> Launch:
        """[batch, 160000] to [batch, 998, 80]."""
        if not 1 <= batch <= MOST_WINDOWS:
            raise ShapeError(f"fbank: the batch is {batch}, but must be 1 to {MOST_WINDOWS}")
        return self._launch(waveform, energies, batch, WINDOW_SAMPLES, f"batch {batch}")

    def per_stretch(self, waveform: Buffer, energies: Buffer, samples: int) -> Launch:
        """[samples] to [frames, 80]: overlapping windows share their frames."""
        if samples < FBANK_LENGTH:
            raise ShapeError(f"fbank: the stretch has {samples} samples, but needs {FBANK_LENGTH}")
        return self._launch(waveform, energies, 1, samples, f"a stretch of {samples:,} samples")

    def _launch(
        self, waveform: Buffer, energies: Buffer, batch: int, samples: int, subject: str
    ) -> Launch:
        frames = fbank_frames(samples)
        return Launch(
            self._kernel,
            (ceil_div(frames, FBANK_BLOCK_FRAMES), batch),
            32 * FBANK_BLOCK_FRAMES,
            {
                "waveform": Holding(waveform, np.float32, batch * samples),
                **self._tables,
                "energies": Holding(energies, np.float32, batch * frames * MELS),
                "frames": frames,
                "row_stride": samples,
            },
            subject=subject,
            operations=batch * frames * _OPERATIONS_PER_FRAME,
        )
