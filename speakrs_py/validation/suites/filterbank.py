"""The filterbank's cases. It is also judged by the embeddings that it leads to."""

from typing import Any

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.validation.judging import Judgement, Measure, embedding_error, largest
from speakrs_py.validation.suites.base import Case, Finish, Suite
from speakrs_py.validation.suites.signals import windows_of

LOG_MEL = 2e-3
# An FP32 transform loses a nearly empty low bin beside loud high ones.
CLIPPED_LOG_MEL = 1e-2

_SHARED = ("stretch", "full")  # cases whose windows share their frames


class FilterbankSuite(Suite):
    boundaries = ("fbank",)
    qualifying = "stretch"

    @staticmethod
    def more_cases(boundary: str, precision: str) -> list[str]:
        return ["stretch", "clipped"]

    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        return (batch.samples()[None] if name in _SHARED else windows_of(batch),)

    def compute(self, boundary: str, *inputs: Any) -> np.ndarray:
        return self._reference.run_in_parts(boundary, *inputs)

    def finish(self, boundary: str, name: str, batch: Batch) -> Finish | None:
        speaker = self._cases.speaker_suite
        return speaker.embedding(batch, apart=name not in _SHARED) if speaker else None

    @staticmethod
    def judge(
        case: Case, precision: str, output: np.ndarray, classes: np.ndarray | None
    ) -> Judgement:
        limit = CLIPPED_LOG_MEL if case.name == "clipped" else LOG_MEL
        measures = [Measure("log-mel error", largest(output - case.expected), limit)]
        if case.finish:
            measures.append(embedding_error(precision, case.finish(output), case.final))
        return Judgement(measures)
