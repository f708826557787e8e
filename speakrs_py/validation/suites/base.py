"""What every network's suite has."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.models import Models
from speakrs_py.models.network import Network
from speakrs_py.validation.judging import Judgement, activation_errors, embedding_error
from speakrs_py.validation.suites.signals import signal

if TYPE_CHECKING:  # a warm start needs no ONNX Runtime
    from speakrs_py.validation.cases import Cases

Compute = Callable[[], np.ndarray]
Finish = Callable[[np.ndarray], np.ndarray]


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
    compute: Compute
    finish: Finish | None = None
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


class Suite(ABC):
    """The defaults are a speaker model's.

    qualifying: the case that takes a backend's path.
    """

    boundaries: ClassVar[tuple[str, ...]]
    qualifying = "speech"
    ragged_windows = 3
    full_windows = 32  # what a backend's workspace holds

    def __init__(self, cases: "Cases") -> None:
        self._cases, self._reference = cases, cases.reference

    @staticmethod
    def judged_with(models: Models) -> Network:
        """Whose weights a verdict depends on."""
        return models.speaker

    @staticmethod
    def more_cases(boundary: str, precision: str) -> list[str]:
        """Beside those that all have."""
        return []

    def signal(self, name: str, windows: int) -> Batch:
        return signal(name, windows or self.ragged_windows)

    @abstractmethod
    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        """A case's inputs. `given` is the output of the boundary before, if it takes one."""

    @abstractmethod
    def compute(self, boundary: str, *inputs: Any) -> np.ndarray: ...

    @abstractmethod
    def finish(self, boundary: str, name: str, batch: Batch) -> Finish | None: ...

    def embedding(self, batch: Batch, apart: bool) -> Finish | None:
        """From the filterbank of a batch, or of its windows `apart`, to embeddings."""
        return None

    @staticmethod
    def judge(
        case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None
    ) -> Judgement:
        measures = activation_errors(precision, output, case.expected) if case.finish else []
        final = case.finish(output) if case.finish else output
        return Judgement([*measures, embedding_error(precision, final, case.final)])
