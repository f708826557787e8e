"""How far an output is from ONNX's, and how far it may be. Pure: no driver here."""

import math
from typing import NamedTuple

import numpy as np

from speakrs_py.cuda.boundaries import SEGMENTATION
from speakrs_py.validation.cases import Case

LOG_MEL = 2e-3
LOG_PROBABILITY = {"fp32": 2e-3, "fp16": 0.1}
RELATIVE_L2 = {"fp32": 1e-4, "fp16": 1e-2}
RELATIVE_PEAK = {"fp32": 5e-4, "fp16": 3e-2}
CHANGED_SHARE = {"fp32": 0.0, "fp16": 2e-4}
# ONNX Runtime itself decides a frame either way when its two best classes are this close.
TIE = LOG_PROBABILITY["fp32"]


class Measure(NamedTuple):
    name: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN

    def __str__(self) -> str:
        error = self.error if isinstance(self.error, int) else f"{self.error:.3g}"
        return f"{self.name} {error} (limit {self.tolerance:g})"


class Judgement(NamedTuple):
    """`changed_decisions` counts ties too, and is None outside segmentation."""

    measures: list[Measure]
    changed_decisions: int | None = None


def judge(
    case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None = None
) -> Judgement:
    """The output itself, then the end of its network. `classes` are what `dense` also gives."""
    if bad := int(np.count_nonzero(~np.isfinite(output))):
        return Judgement([Measure("NaN, infinite or unwritten values", bad, 0)])
    if case.name == "zeros" and case.boundary in SEGMENTATION and case.finish:
        # An instance norm of a constant magnifies only rounding, so ONNX's own log-probabilities
        # are off by more than any tolerance. Its decisions are not in doubt.
        changed = int(np.count_nonzero(case.finish(output).argmax(-1) != case.final.argmax(-1)))
        return Judgement([Measure("changed decisions", changed, 0)], changed)
    measures = []
    if case.boundary == "fbank":
        measures.append(Measure("log-mel error", _largest(output - case.expected), LOG_MEL))
        if not case.finish:
            return Judgement(measures)
    elif case.finish:
        measures += _activations(precision, output, case.expected)

    final = case.finish(output) if case.finish else output
    if case.boundary not in SEGMENTATION:
        error = _largest(_norms(final - case.final) / _norms(case.final))
        return Judgement([*measures, Measure("embedding error", error, RELATIVE_L2[precision])])
    decided = _decisions(precision, final, case.final, classes)
    return decided._replace(measures=measures + decided.measures)


def _activations(precision: str, output: np.ndarray, expected: np.ndarray) -> list[Measure]:
    """In the worst window, against its own size: the norm sees a drift, the peak a few values."""
    expected = expected.reshape(len(expected), -1)
    errors = output.reshape(expected.shape) - expected
    peaks = np.abs(errors).max(1) / np.abs(expected).max(1)
    return [
        Measure(
            "relative error", _largest(_norms(errors) / _norms(expected)), RELATIVE_L2[precision]
        ),
        Measure("peak error", _largest(peaks), RELATIVE_PEAK[precision]),
    ]


def _decisions(
    precision: str, scores: np.ndarray, expected: np.ndarray, classes: np.ndarray | None
) -> Judgement:
    error = _largest(scores - expected)
    measures = [Measure("log-probability error", error, LOG_PROBABILITY[precision])]
    if classes is None:
        classes = scores.argmax(-1)
    else:
        wrong = int(np.count_nonzero(_shortfalls(scores, classes)))
        measures.append(Measure("classes that are not the likeliest", wrong, 0))
    beyond_ties = int(np.count_nonzero(_shortfalls(expected, classes) > TIE))
    allowed = math.ceil(CHANGED_SHARE[precision] * classes.size)
    measures.append(Measure("changed decisions", beyond_ties, allowed))
    return Judgement(measures, int(np.count_nonzero(classes != expected.argmax(-1))))


def _shortfalls(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How far each frame's class is below its best; infinitely far if there is no such class."""
    chosen = np.arange(scores.shape[-1]) == classes[..., None]
    return scores.max(-1) - np.where(chosen, scores, -np.inf).max(-1)


def _norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", values, values, dtype=np.float64))


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max())
