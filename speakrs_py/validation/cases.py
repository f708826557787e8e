"""What candidates are tried on: signals, and what ONNX makes of them at each boundary."""

import time
import wave
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from speakrs_py._base.storage import shipped
from speakrs_py.audio.windows import (
    SAMPLE_RATE,
    WINDOW_S,
    WINDOW_SAMPLES,
    Batch,
    Stretch,
    stretches,
)
from speakrs_py.cuda.boundaries import SEGMENTATION
from speakrs_py.models import Models
from speakrs_py.models.backend import Spans
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.reference import Reference
from speakrs_py.models.resnet import POOL, TRUNK, TRUNK_FRAMES, stretch_spans, window_spans
from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.validation.catalogue import PRODUCERS, QUALIFYING_WINDOWS

_REFERENCE_WINDOWS = 8  # in one run, which bounds ONNX Runtime's memory


@dataclass(frozen=True, eq=False)
class Case:
    """One input of one boundary.

    inputs: what `boundaries.upload` takes.
    compute: the boundary on ONNX Runtime, which gives `expected`.
    finish: the rest of the network, from the boundary's output to `final`. None at its end.
    stored: the precision of input activations. None is the candidate's, so nothing is converted.
    """

    boundary: str
    name: str
    batch: int
    inputs: tuple[Any, ...]
    compute: Callable[[], np.ndarray]
    finish: Callable[[np.ndarray], np.ndarray] | None = None
    stored: str | None = "fp32"

    @cached_property
    def expected(self) -> np.ndarray:
        return self.compute()

    @cached_property
    def final(self) -> np.ndarray:
        return self.finish(self.expected) if self.finish else self.expected

    @cached_property
    def reference_seconds(self) -> float:
        _ = self.expected  # the first run also opens the session
        start = time.perf_counter()
        self.compute()
        return time.perf_counter() - start


class Cases:
    """Makes each case once. A boundary's input is the ONNX output of the one before it."""

    def __init__(self, models: Models) -> None:
        self._reference = Reference(models)
        self._has_resnet = TRUNK in models.boundaries
        self._made: dict[tuple[str, str, int], Case] = {}

    def get(self, boundary: str, name: str, windows: int = 0) -> Case:
        """`windows` is the batch of the case named `full`."""
        key = (boundary, name, windows)
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def _make(self, boundary: str, name: str, windows: int) -> Case:
        if name == "from-fp16":
            speech = self.get(boundary, "speech")
            rounded = speech.inputs[0].astype(np.float16).astype(np.float32), *speech.inputs[1:]
            compute = partial(self._run, boundary, *rounded)
            return replace(speech, name=name, inputs=rounded, compute=compute, stored="fp16")

        batch = _batch(name, windows, few=boundary not in SEGMENTATION)
        spans = _spans(batch, shared=name == "span")
        case = partial(Case, boundary, name, batch.windows, stored=None if windows else "fp32")
        if boundary == "fbank":
            samples = batch.samples()[None]
            if name not in ("stretch", "full"):
                samples, spans = _windows(batch), _apart(spans)
            finish = partial(self._embed, spans) if self._has_resnet else None
            return case((samples,), partial(self._run, boundary, samples), finish)
        if boundary == TRUNK:
            fbank = self._run("fbank", batch.samples()[None])[0]
            compute = partial(self._run, boundary, spans.features(fbank))
            return case((fbank, spans), compute, partial(self._pool, spans))
        if boundary == POOL:
            inputs = self.get(TRUNK, name, windows).expected, spans.masks
            return case(inputs, partial(self._run, boundary, *inputs))

        later = SEGMENTATION[SEGMENTATION.index(boundary) + 1 :]
        finish = partial(self._chain, later) if later else None
        if boundary == "sincnet":
            return case((batch,), partial(self._run, boundary, _windows(batch)), finish)
        values = self.get(PRODUCERS[boundary], name, windows).expected
        return case((values,), partial(self._run, boundary, values), finish)

    def _run(self, boundary: str, *inputs: np.ndarray) -> np.ndarray:
        firsts = range(0, len(inputs[0]), _REFERENCE_WINDOWS)
        parts = ([x[first : first + _REFERENCE_WINDOWS] for x in inputs] for first in firsts)
        return np.concatenate([self._reference.run(boundary, *part) for part in parts])

    def _chain(self, boundaries: tuple[str, ...], values: np.ndarray) -> np.ndarray:
        for boundary in boundaries:
            values = self._run(boundary, values)
        return values

    def _embed(self, spans: Spans, energies: np.ndarray) -> np.ndarray:
        features = spans.features(energies.reshape(-1, MELS))
        return self._pool(spans, self._run(TRUNK, features))

    def _pool(self, spans: Spans, trunk: np.ndarray) -> np.ndarray:
        times = spans.pool_offsets[:, None] + np.arange(TRUNK_FRAMES)
        return self._run(POOL, trunk[spans.pool_spans[:, None], times], spans.masks)


def _batch(name: str, windows: int, few: bool) -> Batch:
    """`few` is for the ResNet, whose windows cost far more.

    What selection and tuning use has no frame near a tie, so no sound kernel is lost to rounding.
    """
    match name:
        case "speech" | "stretch":  # both voices, alone and together; the last window is padded
            parts = [_sample(18, QUALIFYING_WINDOWS + WINDOW_S - 1.3)]
        case "silence":  # as recorded: the last bits of 16 are noise
            steps = np.random.default_rng(0).integers(-3, 4, WINDOW_SAMPLES)
            parts = [(steps / 32768).astype(np.float32)]
        case "zeros":
            parts = [np.zeros(WINDOW_SAMPLES, np.float32)]
        case "loud":
            parts = [np.clip(10 * _sample(10, WINDOW_S), -1, 1)]
        case "ragged":  # 3 or 9 windows: the last is of a short clip with an offset
            parts = [_sample(10, 11 if few else 17), _sample(10, 4.5) + np.float32(0.05)]
        case "span":
            return Batch((Stretch(_sample(6, 23.3), step_s=2),))
        case "full":  # three windows in turn, so that the size of the batch is all that is new
            parts = [np.resize(_sample(22, 3), (WINDOW_S + windows - 1) * SAMPLE_RATE)]
    return Batch(tuple(stretch for part in parts for stretch in stretches([part])))


def _sample(start_s: int, seconds: float) -> np.ndarray:
    with wave.open(str(shipped("examples/sample.wav"))) as file:
        file.setpos(start_s * SAMPLE_RATE)
        pcm = np.frombuffer(file.readframes(round(seconds * SAMPLE_RATE)), np.int16)
    return pcm / np.float32(32768)


def _windows(batch: Batch) -> np.ndarray:
    """[windows, 160000]"""
    samples = batch.samples()
    return np.stack([samples[s * SAMPLE_RATE :][:WINDOW_SAMPLES] for s in batch.window_starts_s])


def _spans(batch: Batch, shared: bool) -> Spans:
    """Of every window, as exact mode makes them, or as fast mode does for one stretch."""
    chosen = batch, np.arange(batch.windows), _masks(batch.windows)
    return stretch_spans(*chosen)[0][1] if shared else window_spans(*chosen)


def _apart(spans: Spans) -> Spans:
    """The same in a filterbank of separate windows."""
    return replace(spans, first_frames=spans.pool_spans * spans.frames)


def _masks(windows: int) -> np.ndarray:
    """Local speakers with many frames and with few; in the last window, with one and with none."""
    shares = np.array([[0.9], [0.4], [0.1]])
    masks = np.random.default_rng(0).random((windows, LOCAL_SPEAKERS, TRUNK_FRAMES)) < shares
    if windows > 1:
        masks[-1, 1:] = False
        masks[-1, 1, TRUNK_FRAMES // 4] = True
    return masks.astype(np.uint8)
