"""The constants of Kaldi's log-mel filterbank."""

import numpy as np

from speakrs_py.geometry import FBANK_LENGTH, FFT_SIZE, MELS, SAMPLE_RATE

PCM_SCALE = 32768
PRE_EMPHASIS = 0.97
LOWEST_HZ = 20
ENERGY_FLOOR = float(np.finfo(np.float32).eps)


def hamming_window() -> np.ndarray:
    """[400] float32"""
    return np.hamming(FBANK_LENGTH).astype(np.float32)


def mel_filters() -> np.ndarray:
    """[80, 257] float32: triangles on the mel scale."""
    edges, width = np.linspace(_mel(LOWEST_HZ), _mel(SAMPLE_RATE / 2), MELS + 2, retstep=True)
    bins = _mel(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))
    rising, falling = bins - edges[:-2, None], edges[2:, None] - bins
    return (np.minimum(rising, falling).clip(0) / width).astype(np.float32)


def _mel(hz: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hz) / 700)
