"""Timing every candidate at a backend's batch, so that selection can prefer the fastest."""

from collections.abc import Iterator
from itertools import groupby

from speakrs_py.cuda.candidates import Candidate
from speakrs_py.validation.catalogue import case_names, label, qualifying_case
from speakrs_py.validation.harness import Harness, Result
from speakrs_py.validation.suites import SUITES
from speakrs_py.validation.suites.signals import QUALIFYING_WINDOWS
from speakrs_py.validation.verdicts import Verdict, Verdicts

_LONGEST_RUN_S = 5.0  # on a device so slow that a backend's batch would take longer, it is cut


def tune(harness: Harness, boundary: str | None = None, windows: int = 0) -> Iterator[Result]:
    """Each candidate's timed run, or its failure. Replaces the cached verdicts and timings."""
    verdicts = Verdicts(harness.card, harness.models)
    for name, candidates in groupby(harness.candidates(boundary), lambda c: c.boundary):
        qualified = [_qualify(harness, verdicts, candidate) for candidate in candidates]
        batch, timings = windows or _batch(name, qualified), {}
        for result in qualified:
            candidate = result.candidate
            if result.passed:
                result = harness.check(candidate, harness.case(candidate, "full", batch))
            if result.passed and result.seconds:
                timings[label(candidate)] = result.seconds
            else:
                for case_name in _qualifying_cases(candidate):
                    verdicts.put(candidate, case_name, Verdict(result.error))
            yield result
        verdicts.put_timings(name, timings)


def _qualifying_cases(candidate: Candidate) -> list[str]:
    names = {qualifying_case(candidate, source) for source in ("fp32", "fp16")}
    return [name for name in case_names(candidate) if name in names]


def _qualify(harness: Harness, verdicts: Verdicts, candidate: Candidate) -> Result:
    """The result with no conversion before it."""
    results = list(harness.results([candidate], _qualifying_cases(candidate)))
    for result in results:
        verdicts.put(candidate, result.case.name, Verdict(result.error))
    return results[0]


def _batch(boundary: str, qualified: list[Result]) -> int:
    most = SUITES[boundary].full_windows
    fitting = [int(_LONGEST_RUN_S / r.seconds * r.case.batch) for r in qualified if r.seconds]
    return max(QUALIFYING_WINDOWS, min([most, *fitting]))
