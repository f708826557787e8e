"""Segmentation's cases. Each boundary is judged by the decisions that it leads to."""

import math
from functools import partial
from typing import Any

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.cuda.backend import BATCH_WINDOWS
from speakrs_py.cuda.boundaries import SEGMENTATION
from speakrs_py.models import Models
from speakrs_py.models.network import Network
from speakrs_py.validation.judging import Judgement, Measure, activation_errors, largest
from speakrs_py.validation.suites.base import Case, Finish, Suite
from speakrs_py.validation.suites.signals import windows_of

LOG_PROBABILITY = {"fp32": 2e-3, "fp16": 0.1}
# Among many windows are a few in which the LSTM magnifies FP16's rounding.
VARIED_LOG_PROBABILITY = 0.2
CHANGED_SHARE = {"fp32": 0.0, "fp16": 2e-4}
# ONNX Runtime itself decides a frame either way when its two best classes are this close.
TIE = LOG_PROBABILITY["fp32"]


class SegmentationSuite(Suite):
    boundaries = SEGMENTATION
    ragged_windows = 9
    full_windows = BATCH_WINDOWS

    @staticmethod
    def judged_with(models: Models) -> Network:
        return models.segmentation

    @staticmethod
    def more_cases(boundary: str, precision: str) -> list[str]:
        return ["varied"] if precision == "fp16" else []

    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        return (batch if boundary == SEGMENTATION[0] else given,)

    def compute(self, boundary: str, *inputs: Any) -> np.ndarray:
        (values,) = inputs
        values = windows_of(values) if isinstance(values, Batch) else values
        return self._reference.run_in_parts(boundary, values)

    def finish(self, boundary: str, name: str, batch: Batch) -> Finish | None:
        later = SEGMENTATION[SEGMENTATION.index(boundary) + 1 :]
        return partial(self._chain, later) if later else None

    def _chain(self, boundaries: tuple[str, ...], values: np.ndarray) -> np.ndarray:
        for boundary in boundaries:
            values = self.compute(boundary, values)
        return values

    @staticmethod
    def judge(
        case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None
    ) -> Judgement:
        scores = case.finish(output) if case.finish else output
        decided = scores.argmax(-1) if classes is None else classes
        changed = int(np.count_nonzero(decided != case.final.argmax(-1)))
        if case.name == "zeros" and case.finish:
            # An instance norm of a constant magnifies only rounding, so ONNX's own
            # log-probabilities are off by more than any tolerance. Its decisions are not in doubt.
            return Judgement([Measure("changed decisions", changed, 0)], changed)
        measures = activation_errors(precision, output, case.expected) if case.finish else []
        limit = VARIED_LOG_PROBABILITY if case.name == "varied" else LOG_PROBABILITY[precision]
        measures.append(Measure("log-probability error", largest(scores - case.final), limit))
        if classes is not None:
            wrong = int(np.count_nonzero(_shortfalls(scores, classes)))
            measures.append(Measure("classes that are not the likeliest", wrong, 0))
        beyond_ties = int(np.count_nonzero(_shortfalls(case.final, decided) > TIE))
        allowed = math.ceil(CHANGED_SHARE[precision] * decided.size)
        return Judgement([*measures, Measure("changed decisions", beyond_ties, allowed)], changed)


def _shortfalls(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """How far each frame's class is below its best; infinitely far if there is no such class."""
    chosen = np.arange(scores.shape[-1]) == classes[..., None]
    return scores.max(-1) - np.where(chosen, scores, -np.inf).max(-1)
