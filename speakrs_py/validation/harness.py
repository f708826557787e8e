"""The harness: candidates, ours or your own, against ONNX on a card."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Card
from speakrs_py.errors import KernelError, ModelError, SpeakrsError, UsageError
from speakrs_py.models import Models
from speakrs_py.validation.bench import Bench
from speakrs_py.validation.cases import Cases, judge
from speakrs_py.validation.catalogue import case_names, least_tiles, offered
from speakrs_py.validation.child import ChildBench, ChildStartError
from speakrs_py.validation.judging import Measure
from speakrs_py.validation.suites.base import Case


@dataclass(frozen=True)
class Result:
    """One candidate on one case. It has no measures and no time if it did not run to its end."""

    candidate: Candidate
    case: Case
    error: SpeakrsError | None
    measures: Sequence[Measure] = ()
    changed_decisions: int | None = None
    seconds: float | None = None

    @property
    def passed(self) -> bool:
        return self.error is None

    def row(self) -> dict[str, Any]:
        """For JSON. `error` and `tolerance` are those of the measure that is nearest its limit."""
        candidate, case = self.candidate, self.case
        worst = max(self.measures, key=_share_of_tolerance, default=None)
        measures = [_measure_row(measure) for measure in self.measures]
        return {
            "boundary": candidate.boundary,
            "candidate": candidate.name,
            "tier": candidate.tier,
            "precision": candidate.precision,
            "case": case.name,
            "batch": case.batch,
            "passed": self.passed,
            "reason": self.error and str(self.error),
            **(_measure_row(worst) if worst else dict.fromkeys(("measure", "error", "tolerance"))),
            "changed_decisions": self.changed_decisions,
            "seconds": self.seconds,
            "speedup": self.seconds and case.reference_seconds / self.seconds,
            "measures": measures,
        }


def _share_of_tolerance(measure: Measure) -> tuple[bool, float]:
    return not measure.passed, measure.error / (measure.tolerance or 1)


def _measure_row(measure: Measure) -> dict[str, Any]:
    error = measure.error if math.isfinite(measure.error) else None
    return {"measure": measure.name, "error": error, "tolerance": measure.tolerance}


class Harness:
    """Runs candidates in a child process, each run within `timeout_s`, or else in this one."""

    def __init__(
        self,
        models: Models,
        ordinal: int = 0,
        *,
        timeout_s: float | None = None,
        isolated: bool = True,
    ) -> None:
        self.card, self.models, self.cases = Card(ordinal), models, Cases(models)
        self.bench: Bench | ChildBench = (
            ChildBench(ordinal, models, timeout_s) if isolated else Bench(ordinal, models)
        )

    def candidates(self, boundary: str | None = None) -> list[Candidate]:
        """The shipped ones that the card can load, boundary by boundary."""
        usable = offered(self.card, self.models)
        if boundary is None:
            return [candidate for candidates in usable.values() for candidate in candidates]
        if boundary not in usable:
            raise UsageError(f"the boundary must be one of {', '.join(usable)}, not {boundary!r}")
        return usable[boundary]

    def case(self, candidate: Candidate, name: str, windows: int = 0) -> Case:
        return self.cases.get(candidate.boundary, name, windows, candidate.precision)

    def check(self, candidate: Candidate, case: Case, bench: Bench | None = None) -> Result:
        """What the candidate does wrong is in the result, and is not raised."""
        stored, tiles = case.stored or candidate.precision, least_tiles(case.boundary, case.name)
        try:
            output = (bench or self.bench).run(candidate, case.inputs, stored, tiles)
        except (ChildStartError, ModelError, UsageError):
            raise
        except SpeakrsError as error:
            return Result(candidate, case, error)
        measures, changed = judge(case, candidate.precision, output.values, output.classes)
        failed = "; ".join(str(measure) for measure in measures if not measure.passed)
        mismatch = KernelError(f"it does not match ONNX: {failed}") if failed else None
        return Result(candidate, case, mismatch, measures, changed, output.seconds)

    def results(
        self, candidates: Iterable[Candidate], cases: Sequence[str] | None = None
    ) -> Iterator[Result]:
        """Each on the cases that apply to it, until one does not run to its end."""
        for candidate in candidates:
            known = case_names(candidate)
            names = [name for name in known if cases is None or name in cases]
            if not names:
                raise UsageError(f"{candidate.boundary} has the cases {known}, not {cases}")
            for name in names:
                result = self.check(candidate, self.case(candidate, name))
                yield result
                if not result.measures:
                    break

    def close(self) -> None:
        self.bench.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def validate(
    models: Models,
    candidates: Iterable[Candidate] | None = None,
    cases: Sequence[str] | None = None,
    *,
    ordinal: int = 0,
    timeout_s: float | None = None,
    isolated: bool = True,
) -> list[Result]:
    """By default, every shipped candidate that cuda:`ordinal` can load, on every case.

    A builder that no other process can import, such as a script's own, needs `isolated=False`.
    """
    with Harness(models, ordinal, timeout_s=timeout_s, isolated=isolated) as harness:
        chosen = harness.candidates() if candidates is None else candidates
        return list(harness.results(chosen, cases))
