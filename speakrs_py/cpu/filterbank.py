"""The filterbank on the CPU, by a fast Fourier transform."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speakrs_py._base.parallel import in_parallel
from speakrs_py.audio.windows import SAMPLE_RATE, Batch
from speakrs_py.models.filterbank import (
    ENERGY_FLOOR,
    FBANK_HOP,
    FBANK_LENGTH,
    FFT_SIZE,
    PRE_EMPHASIS,
    Filterbank,
    mel_filters,
)
from speakrs_py.models.runtime import Sessions

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

_PART_S = 5  # in one task


def energies(sessions: Sessions, filterbank: Filterbank, batch: Batch) -> np.ndarray:
    """[seconds x 100 - 2, 80]"""

    def part(samples: np.ndarray) -> np.ndarray:
        return sessions.run(filterbank, _log_mels, _spectra(samples, window).view(np.float64))

    overhang = 2 * FBANK_HOP  # of the frames that start in one part and end in the next
    samples, window = np.pad(batch.samples(), (0, overhang)), filterbank.weights
    parts = [
        samples[start * SAMPLE_RATE : min(start + _PART_S, end) * SAMPLE_RATE + overhang]
        for first, end in pairwise(batch.stretch_starts_s)
        for start in range(first, end, _PART_S)
    ]
    return np.concatenate(in_parallel(part, parts))[:-2]


def _spectra(samples: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[frames, 257] complex128: a quiet bin beside a loud one needs that precision."""
    x = samples.astype(np.float64)
    raw, emphasized = (
        sliding_window_view(signal, FBANK_LENGTH)[::FBANK_HOP]
        for signal in (x, x - PRE_EMPHASIS * np.roll(x, 1))
    )
    means = raw.mean(axis=1, keepdims=True)
    padded = np.zeros((len(raw), FFT_SIZE))
    frames = np.subtract(emphasized, (1 - PRE_EMPHASIS) * means, out=padded[:, :FBANK_LENGTH])
    frames[:, :1] = (1 - PRE_EMPHASIS) * (raw[:, :1] - means)  # it is its own predecessor
    frames *= window
    return np.fft.rfft(padded)


def _log_mels(g: "Graph", _: np.ndarray) -> str:
    """Spectra [frames, 257 x 2] -> [frames, 80]"""
    x = g.input("spectra", "frames", FFT_SIZE + 2)
    x = g("MatMul", g("Mul", x, x), mel_filters().T.repeat(2, axis=0))
    return g("Log", g("Max", x, np.float32(ENERGY_FLOOR)))
