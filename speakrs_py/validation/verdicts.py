"""What is known of each candidate on a kind of card, kept between runs.

Each fact is a checksummed file of its own, replaced whole, so processes need no lock.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from speakrs_py import errors
from speakrs_py._base.cache import code_digest, recall, remember, sha256
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Card, driver_version
from speakrs_py.cuda.tiers import MODULES, ptx_path
from speakrs_py.models import Models
from speakrs_py.validation.catalogue import label
from speakrs_py.validation.suites import SUITES

_DRIVER_BUILD = Path("/proc/driver/nvidia/version")


class Verdict(NamedTuple):
    """`error` is why the candidate may not be used, or None."""

    error: errors.SpeakrsError | None

    @property
    def lasts(self) -> bool:
        """Whether another try would end the same: not a time-out, a crash or a lack of memory."""
        if isinstance(self.error, errors.DeviceMemoryError) or "LAUNCH_TIMEOUT" in str(self.error):
            return False
        return isinstance(self.error, errors.DeviceError | errors.ShapeError | None)


class Verdicts:
    def __init__(self, card: Card, models: Models) -> None:
        self._models = models
        facts = [card.name, card.capability, card.multiprocessors, card.may_be_shared]
        facts.append(driver_version())
        with suppress(OSError):
            facts.append(_DRIVER_BUILD.read_bytes())
        files = [ptx_path(tier, module) for tier in card.tiers for module in MODULES[tier]]
        ptx = (file.read_bytes() if file.exists() else b"" for file in files)
        self._setting = sha256(repr(facts), code_digest(), *ptx)

    def get(self, candidate: Candidate, case: str) -> Verdict | None:
        found = self._recall(candidate.boundary, f"{label(candidate)} {case}")
        if found is None:
            return None
        return Verdict(getattr(errors, found["error"])(found["reason"]) if found else None)

    def put(self, candidate: Candidate, case: str, verdict: Verdict) -> None:
        if verdict.lasts:
            error = verdict.error
            fact = {"error": type(error).__name__, "reason": str(error)} if error else {}
            self._remember(candidate.boundary, f"{label(candidate)} {case}", fact)

    def timings(self, boundary: str) -> dict[str, float]:
        """Seconds by label, from the last tuning."""
        return self._recall(boundary, "timings") or {}

    def put_timings(self, boundary: str, seconds: dict[str, float]) -> None:
        self._remember(boundary, "timings", seconds)

    def _recall(self, boundary: str, subject: str) -> dict[str, Any] | None:
        data = recall(self._key(boundary, subject))
        return None if data is None else json.loads(data)

    def _remember(self, boundary: str, subject: str, fact: dict[str, Any]) -> None:
        remember(self._key(boundary, subject), json.dumps(fact).encode())

    def _key(self, boundary: str, subject: str) -> str:
        weights = SUITES[boundary].judged_with(self._models).digest
        return f"verdict {self._setting} {weights} {boundary} {subject}"
