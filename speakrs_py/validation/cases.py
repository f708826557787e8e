"""What candidates are tried on. Each network's suite says how; this makes each case once."""

from functools import cached_property, partial

import numpy as np

from speakrs_py.models import Models
from speakrs_py.models.quantization.networks import Int8Resnet
from speakrs_py.models.reference import Reference
from speakrs_py.validation.catalogue import PRODUCERS
from speakrs_py.validation.judging import Judgement, Measure
from speakrs_py.validation.suites import SUITES, suite_of
from speakrs_py.validation.suites.base import Case, Suite


class Cases:
    """A boundary's input is the ONNX output of the one before it."""

    def __init__(self, models: Models) -> None:
        self.reference = Reference(models)
        self.speaker_suite = next((SUITES[b](self) for b in models.speaker.graphs), None)
        self._made: dict[tuple[type[Suite], str, str, int], Case] = {}
        self._models = models

    @cached_property
    def reference_in_8_bits(self) -> Reference:
        reference, network = Reference(self._models), Int8Resnet(self._models.speaker)
        reference.networks |= dict.fromkeys(network.graphs, network)
        return reference

    def get(self, boundary: str, name: str, windows: int = 0, precision: str = "fp32") -> Case:
        """`windows` is the batch of the case named `full`."""
        key = (suite_of(boundary, precision), boundary, name, windows)
        if key not in self._made:
            self._made[key] = self._make(*key)
        return self._made[key]

    def _make(self, kind: type[Suite], boundary: str, name: str, windows: int) -> Case:
        suite, stored, signal = kind(self), None if windows else "fp32", name
        if name == "from-fp16":
            stored, signal = "fp16", "speech"
        batch, given = suite.signal(signal, windows), np.empty(0)
        if boundary in PRODUCERS:
            given = self.get(PRODUCERS[boundary], signal, windows).expected
        if stored == "fp16":
            given = given.astype(np.float16).astype(np.float32)
        inputs = suite.source(boundary, signal, batch, given)
        steps = partial(suite.compute, boundary, *inputs), suite.finish(boundary, signal, batch)
        return Case(boundary, name, batch.windows, inputs, *steps, stored)


def judge(
    case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None = None
) -> Judgement:
    """The output itself, then the end of its network. `classes` are what `dense` also gives."""
    if bad := int(np.count_nonzero(~np.isfinite(output))):
        return Judgement([Measure("NaN, infinite or unwritten values", bad, 0)])
    return suite_of(case.boundary, precision).judge(case, precision, output, classes)
