"""Which candidates a card has, and what each must pass."""

from speakrs_py.cuda.boundaries import BOUNDARIES
from speakrs_py.cuda.candidates import CANDIDATES, Candidate
from speakrs_py.cuda.driver import Card
from speakrs_py.errors import DeviceError
from speakrs_py.models import Models
from speakrs_py.validation.suites import SUITES

# The boundaries that take activations, each with the one that gives them.
PRODUCERS = {name: ends.producer for name, ends in BOUNDARIES.items() if ends.producer}


def offered(card: Card, models: Models) -> dict[str, list[Candidate]]:
    """For each boundary that the models have, what the card can load, in order of preference."""
    if not card.tiers:
        raise DeviceError(f"cuda:{card.ordinal} ({card.name}) is too old for the kernels")
    return {
        boundary: [c for c in CANDIDATES if c.boundary == boundary and c.suits(card)]
        for boundary in models.boundaries
    }


def label(candidate: Candidate) -> str:
    return f"{candidate.name} ({candidate.tier}, {candidate.precision})"


def qualifying_case(candidate: Candidate, source_precision: str = "fp32") -> str:
    """The case that it must pass before use, on the path that a backend takes.

    Inputs go up as FP32, so only FP32 after FP16 has a conversion that `speech` leaves out.
    """
    converts = (source_precision, candidate.precision) == ("fp16", "fp32")
    return "from-fp16" if converts else SUITES[candidate.boundary].qualifying


def least_tiles(boundary: str, case: str) -> int:
    """For a persistent block. A real batch gives it 3 to 10, and so must a case that qualifies."""
    return 3 if case in (SUITES[boundary].qualifying, "from-fp16") else 1


def case_names(candidate: Candidate) -> list[str]:
    """Every case that applies to it, but for `full`."""
    names = ["speech", "silence", "zeros", "loud", "ragged"]
    names += SUITES[candidate.boundary].more_cases(candidate.boundary, candidate.precision)
    if candidate.precision == "fp32" and candidate.boundary in PRODUCERS:
        names.append("from-fp16")
    return names
