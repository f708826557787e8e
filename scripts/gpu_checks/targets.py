"""The project's targets for an H100, judged from the steps' outcomes."""

import re
import statistics
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpu_checks.running import Outcome

Outcomes = Mapping[str, Outcome]
UNKNOWN = "not measured"


class Target(NamedTuple):
    target: str
    found: str
    verdict: str  # met, missed or not measured


def result(outcomes: Outcomes, step: str) -> dict:
    """Empty, unless the step passed."""
    return outcomes[step].result if status(outcomes, step) == "passed" else {}


def status(outcomes: Outcomes, step: str) -> str:
    return outcomes[step].status if step in outcomes else "not run"


def warm_s(outcomes: Outcomes, step: str) -> float | None:
    times_s = result(outcomes, step).get("warm_s")
    return times_s and statistics.median(times_s)


def audio_s(outcomes: Outcomes, name: str) -> float:
    files, seconds = result(outcomes, "audio").get(name, (0, 0))
    return files * seconds


def targets(outcomes: Outcomes, simulated: bool) -> Iterator[Target]:
    def figure(name: str, value: float | None, form: str, low: float, high: float = 1e99) -> Target:
        if value is None:
            return Target(name, "", UNKNOWN)
        verdict = UNKNOWN if simulated else "met" if low <= value <= high else "missed"
        return Target(name, form.format(value), verdict)

    exact_s, fast_s, their_s = (
        warm_s(outcomes, f"{name}-long") for name in ("ours-exact", "ours-fast", "speakrs-exact")
    )
    hour_s = audio_s(outcomes, "long")
    peaks = [result(outcomes, f"ours-{m}-long").get("peak_bytes") for m in ("exact", "fast")]
    yield _validation(outcomes)
    yield figure("Exact: 6,000x real time", exact_s and hour_s / exact_s, "{:,.0f}x", 6_000)
    lead = 1.5 if "GeForce" in result(outcomes, "machine").get("card", "") else 2
    yield figure(
        f"Exact: {lead}x speakrs", exact_s and their_s and their_s / exact_s, "{:.2f}x", lead
    )
    yield figure("Fast: 15,000x real time", fast_s and hour_s / fast_s, "{:,.0f}x", 15_000)
    yield figure(
        "At most 2 GB on the card", max(peaks) / 1e9 if all(peaks) else None, "{:.2f} GB", 0, 2
    )
    int8_s = warm_s(outcomes, "int8-exact-long")
    yield figure("8 bits: 2x speakrs", int8_s and their_s and their_s / int8_s, "{:.2f}x", 2)
    to_cpu = result(outcomes, "campplus-accuracy").get("to_cpu")
    yield figure("CAM++: within 1% DER of the CPU", to_cpu, "{:.2%}", 0, 0.01)
    yield _clean(outcomes, "memcheck")
    yield _clean(outcomes, "memcheck-campplus")
    yield _clean(outcomes, "racecheck", "racecheck-fallbacks")


def _validation(outcomes: Outcomes) -> Target:
    name, found = "`validate` passes, with an `sm90a` ResNet", status(outcomes, "validate")
    if found != "passed":
        return Target(name, found, "missed" if found == "failed" else UNKNOWN)
    if not re.search(r"^resnet +\w+ +sm90a", outcomes["validate"].output, re.M):
        return Target(name, "passed, on a card without that tier", UNKNOWN)
    return Target(name, found, "met")


def _clean(outcomes: Outcomes, *steps: str) -> Target:
    """A step can also fail because the tool refuses the machine, which is no finding."""
    found = {step: status(outcomes, step) for step in steps}
    printed = "".join(outcomes[step].output for step in steps if step in outcomes)
    if re.search(r"SUMMARY: [1-9]", printed) and "Device not supported" not in printed:
        verdict = "missed"
    else:
        verdict = "met" if set(found.values()) == {"passed"} else UNKNOWN
    return Target(f"{steps[0]} is clean", ", ".join(map(" ".join, found.items())), verdict)
