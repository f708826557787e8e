"""How far an output is from ONNX's, and how far it may be. Pure: no driver here."""

from typing import NamedTuple

import numpy as np

RELATIVE_L2 = {"fp32": 1e-4, "fp16": 1e-2}
RELATIVE_PEAK = {"fp32": 5e-4, "fp16": 3e-2}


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


def embedding_error(precision: str, output: np.ndarray, expected: np.ndarray) -> Measure:
    """Of the worst embedding."""
    error = largest(_norms(output - expected) / _norms(expected))
    return Measure("embedding error", error, RELATIVE_L2[precision])


def activation_errors(precision: str, output: np.ndarray, expected: np.ndarray) -> list[Measure]:
    """In the worst window, against its own size: the norm sees a drift, the peak a few values."""
    expected = expected.reshape(len(expected), -1)
    errors = output.reshape(expected.shape) - expected
    peaks = np.abs(errors).max(1) / np.abs(expected).max(1)
    return [
        Measure(
            "relative error", largest(_norms(errors) / _norms(expected)), RELATIVE_L2[precision]
        ),
        Measure("peak error", largest(peaks), RELATIVE_PEAK[precision]),
    ]


def _norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", values, values, dtype=np.float64))


def largest(values: np.ndarray) -> float:
    return float(np.abs(values).max())
