"""The ResNet34's trunk in 8 bits, which must give the very integers of the 8-bit ONNX graph.

How far that graph is from FP32 is for `quantization.gate` to judge.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Spans
from speakrs_py.models.quantization.integers import FEATURE_STEP
from speakrs_py.models.resnet import TRUNK
from speakrs_py.validation.judging import Judgement, Measure, largest
from speakrs_py.validation.suites.base import Case
from speakrs_py.validation.suites.resnet import ResnetSuite

if TYPE_CHECKING:  # a warm start needs no ONNX Runtime
    from speakrs_py.validation.cases import Cases

# The output is stored in FP16, which rounds at 5e-4. One step of 255 is at least 4e-3.
VALUE_ERROR = 1e-3
_NEAR_A_TIE = 0.01  # of a step: 30 times what a mean in FP32 may be off by


class Int8TrunkSuite(ResnetSuite):
    boundaries = (TRUNK,)

    def __init__(self, cases: "Cases") -> None:
        super().__init__(cases)
        self._reference = cases.reference_in_8_bits

    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        fbank, spans = super().source(boundary, name, batch, given)
        return clear_of_ties(fbank.copy(), spans), spans

    @staticmethod
    def judge(
        case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None
    ) -> Judgement:
        step = case.expected[case.expected > 0].min(initial=1)
        errors = (output - case.expected) / np.maximum(case.expected, step)
        return Judgement([Measure("relative error of any value", largest(errors), VALUE_ERROR)])


def clear_of_ties(fbank: np.ndarray, spans: Spans) -> np.ndarray:
    """Moves the few energies whose feature could round either way: one that did would spread."""
    rng = np.random.default_rng(0)
    while True:
        steps = spans.features(fbank) / FEATURE_STEP
        span, frame, mel = np.nonzero(np.abs(steps % 1 - 0.5) < _NEAR_A_TIE)
        if not len(span):
            return fbank
        moves = rng.uniform(-4, 4, len(span)) * _NEAR_A_TIE * FEATURE_STEP
        fbank[spans.first_frames[span] + frame, mel] += moves
