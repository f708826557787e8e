"""Kaldi's log-mel filterbank, as each family of speaker model was trained with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from speakrs_py.audio.windows import SAMPLE_RATE, Batch
from speakrs_py.models.network import Graphs

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

FBANK_LENGTH = 400  # samples
FBANK_HOP = 160
FBANK_RATE = SAMPLE_RATE // FBANK_HOP
FBANK_FRAMES = 998  # per window
FFT_SIZE = 512
MELS = 80

PCM_SCALE = 32768
PRE_EMPHASIS = 0.97
LOWEST_HZ = 20
ENERGY_FLOOR = float(np.finfo(np.float32).eps)


def fbank_frames(samples: int) -> int:
    """How many whole filterbank frames fit in `samples`."""
    return max(0, (samples - FBANK_LENGTH) // FBANK_HOP + 1)


def valid_ends(batch: Batch) -> np.ndarray:
    """[stretches]: each one's first filterbank frame that reaches into its padding."""
    counts = [fbank_frames(len(stretch.samples)) for stretch in batch.stretches]
    return batch.stretch_starts_s[:-1] * FBANK_RATE + counts


def window_frames(batch: Batch, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of `windows`' first frame in the batch's filterbank, and how many of its are valid."""
    starts_s = batch.window_starts_s[windows]
    first = starts_s * FBANK_RATE
    return first, (valid_ends(batch)[batch.stretches_at(starts_s)] - first).clip(0, FBANK_FRAMES)


def mel_filters() -> np.ndarray:
    """[80, 257] float32: triangles on the mel scale."""
    edges, width = np.linspace(_mel(LOWEST_HZ), _mel(SAMPLE_RATE / 2), MELS + 2, retstep=True)
    bins = _mel(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))
    rising, falling = bins - edges[:-2, None], edges[2:, None] - bins
    return (np.minimum(rising, falling).clip(0) / width).astype(np.float32)


def _mel(hz: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hz) / 700)


def fbank(g: "Graph", window: np.ndarray) -> str:
    """[B, samples] -> [B, frames, 80]. In float64: a quiet bin beside a loud one needs it."""
    # Everything up to the Fourier transform is linear, so row n is the spectrum of sample n alone.
    frames = np.eye(FBANK_LENGTH) - 1 / FBANK_LENGTH
    frames -= PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    spectra = np.fft.rfft(frames * window, FFT_SIZE)
    basis = np.hstack([spectra.real, spectra.imag])
    filters = np.tile(mel_filters().T.astype(np.float64), (2, 1))

    samples = g.cast(g.input("samples", "B", "samples"), np.float64)
    end = g("Sub", g("Squeeze", g("Shape", samples, start=1)), np.int64(FBANK_LENGTH - 1))
    starts = g("Unsqueeze", g("Range", np.int64(0), end, np.int64(FBANK_HOP)), [1])
    x = g("Gather", samples, g("Add", starts, range(FBANK_LENGTH)), axis=1)
    x = g("MatMul", x, basis)
    energies = g.cast(g("MatMul", g("Mul", x, x), filters), np.float32)
    return g("Log", g("Max", energies, np.float32(ENERGY_FLOOR)))


@dataclass(frozen=True)
class Filterbank:
    """A `Network`. `scale` is the value of a full-scale sample."""

    window: Literal["hamming", "povey"] = "hamming"
    scale: int = PCM_SCALE

    graphs: ClassVar[Graphs] = {"fbank": fbank}

    @property
    def weights(self) -> np.ndarray:
        """[400] float32: what a frame's samples are multiplied by."""
        windows = {"hamming": np.hamming(FBANK_LENGTH), "povey": np.hanning(FBANK_LENGTH) ** 0.85}
        return (windows[self.window] * self.scale).astype(np.float32)

    @property
    def digest(self) -> str:
        return repr(self)


def family_features(input_name: str, metadata: Mapping[str, str]) -> Filterbank:
    """3D-Speaker's or else WeSpeaker's, by an ONNX file's tensor name or sherpa-onnx's metadata."""
    normalized = metadata.get("normalize_samples", "1" if input_name == "feature" else "0")
    return Filterbank("povey", scale=1) if normalized == "1" else Filterbank("hamming")
