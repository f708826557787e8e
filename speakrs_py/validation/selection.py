"""Which candidate runs each boundary: the first, in order of preference, that matches ONNX."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from speakrs_py.cuda.boundaries import Stage, library_stage
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.cuda.driver import Card, Device
from speakrs_py.cuda.programs import Stages
from speakrs_py.cuda.tiers import PRECISIONS
from speakrs_py.cuda.toolkit import Toolkit, end_precision
from speakrs_py.errors import (
    DeviceError,
    DeviceMemoryError,
    KernelError,
    ResidencyError,
    SpeakrsError,
)
from speakrs_py.models import Models
from speakrs_py.models.network import Network
from speakrs_py.models.quantization.gate import admitted
from speakrs_py.models.resnet import TRUNK
from speakrs_py.validation.catalogue import (
    PRODUCERS,
    label,
    offered,
    qualifying_case,
)
from speakrs_py.validation.suites.signals import QUALIFYING_WINDOWS
from speakrs_py.validation.verdicts import Verdicts

if TYPE_CHECKING:
    from speakrs_py.validation.qualifying import Qualifier

logger = logging.getLogger(__name__)

LIBRARY = "ONNX Runtime"
_FLOATS = {"auto": PRECISIONS, "int8": PRECISIONS, "fp32": ("fp32",)}


@dataclass(frozen=True)
class Choice:
    """`candidate` is None for ONNX Runtime, whose ends take the precision of its input."""

    boundary: str
    candidate: Candidate | None
    precision: str
    rejected: list[tuple[Candidate, SpeakrsError]]
    tuned: bool = False

    @property
    def label(self) -> str:
        return label(self.candidate) if self.candidate else LIBRARY


def select(
    device: Device, models: Models, precision: str, allow_library: bool, only: Network | None = None
) -> dict[str, Stage]:
    """A stage for each boundary of the models, or of `only` one network."""
    stages: dict[str, Stage] = {}

    def build(candidate: Candidate) -> None:
        stages[candidate.boundary] = candidate.stage(device, models)

    with closing(Selector(device, models)) as selector:
        for choice in selector.choices(precision, build, only):
            boundary = choice.boundary
            if not choice.candidate:
                if not allow_library:
                    raise _refusal(device, choice, precision)
                stages[boundary] = _on_library(device, models, choice)
            for candidate, error in choice.rejected:
                logger.warning(
                    "cuda:%d: %s falls back from %s to %s: %s",
                    *(device.ordinal, boundary, label(candidate), choice.label, error),
                )
    return stages


def selecting(device: Device, models: Models, allow_library: bool) -> Callable[[str], Stages]:
    """Gives the stages for a precision. Thread-safe.

    The first precision is selected whole. Another is for redoing, and so network by network.
    """
    selected: dict[str, Stages] = {}
    lock = threading.Lock()

    def of_network(precision: str, boundary: str) -> Stages:
        return select(device, models, precision, allow_library, models.boundaries[boundary])

    def stages(precision: str) -> Stages:
        with lock:
            if not selected:
                selected[precision] = select(device, models, precision, allow_library)
            return selected.setdefault(precision, _OnDemand(partial(of_network, precision)))

    return stages


class _OnDemand(dict[str, Stage]):
    def __init__(self, select_for: Callable[[str], Stages]) -> None:
        self._select_for, self._lock = select_for, threading.Lock()

    def __missing__(self, boundary: str) -> Stage:
        with self._lock:
            if boundary not in self:
                self.update(self._select_for(boundary))
        return self[boundary]


class Selector:
    """Takes verdicts from the cache, and starts the harness only for one that is not there."""

    def __init__(self, card: Card, models: Models) -> None:
        self._card, self._models = card, models
        self._verdicts = Verdicts(card, models)
        self._qualifier: Qualifier | None = None
        self._subject = "the kernels"

    def choices(
        self,
        precision: str,
        build: Callable[[Candidate], None] = lambda _: None,
        only: Network | None = None,
    ) -> Iterator[Choice]:
        """`build` gets each candidate that has passed, and may still find that it cannot load."""
        if only:
            self._subject = f"more kernels, in {precision},"
        precisions: dict[str | None, str] = {None: "fp32"}
        for boundary, candidates in offered(self._card, self._models).items():
            if only not in (None, self._models.boundaries[boundary]):
                continue
            allowed = [c for c in candidates if c.precision in _FLOATS[precision]]
            if precision == "int8":
                allowed[:0] = self._in_8_bits(boundary, candidates)
            choice = self._choose(boundary, allowed, precisions[PRODUCERS.get(boundary)], build)
            precisions[boundary] = end_precision(choice.precision)
            yield choice

    def close(self) -> None:
        if self._qualifier:
            self._qualifier.close()

    def _in_8_bits(self, boundary: str, candidates: list[Candidate]) -> list[Candidate]:
        """Those that may be used, with a warning where the speaker model has none."""
        speaker, found = self._models.speaker, [c for c in candidates if c.precision == "int8"]
        if found:
            return found if admitted(speaker, native=False) else []
        if boundary == "fbank" and TRUNK not in speaker.graphs:
            reason = "on a GPU only the ResNet34 runs in 8 bits"
            logger.warning("%s falls back from int8 to floats: %s", speaker.file_name, reason)
        return []

    def _choose(
        self,
        boundary: str,
        candidates: list[Candidate],
        source_precision: str,
        build: Callable[[Candidate], None],
    ) -> Choice:
        timings = self._verdicts.timings(boundary)
        rejected: list[tuple[Candidate, SpeakrsError]] = []
        for candidate in _fastest_first(candidates, timings):
            error = self._objection(candidate, qualifying_case(candidate, source_precision))
            if not error:
                try:
                    build(candidate)
                except (KernelError, ResidencyError) as refusal:
                    error = refusal
                else:
                    tuned = label(candidate) in timings
                    return Choice(boundary, candidate, candidate.precision, rejected, tuned)
            rejected.append((candidate, error))
        return Choice(boundary, None, source_precision, rejected)

    def _objection(self, candidate: Candidate, case: str) -> SpeakrsError | None:
        verdict = self._verdicts.get(candidate, case)
        if verdict is None:
            if not self._qualifier:
                from speakrs_py.validation.qualifying import Qualifier

                logger.info("Checking %s against ONNX on %s.", self._subject, self._card.name)
                self._qualifier = Qualifier(self._models, self._card.ordinal)
            verdict = self._qualifier.verdict(candidate, case)
            self._verdicts.put(candidate, case, verdict)
        return verdict.error


def _fastest_first(candidates: list[Candidate], timings: dict[str, float]) -> list[Candidate]:
    """Among those of one arithmetic, since a timing must not change the results.

    One that has no time keeps its place: it may only have run out of time or memory.
    """
    timed = sorted((c for c in candidates if label(c) in timings), key=lambda c: timings[label(c)])
    queues = defaultdict(list)
    for candidate in timed:
        queues[candidate.precision, candidate.half_sums].append(candidate)
    return [queues[c.precision, c.half_sums].pop(0) if c in timed else c for c in candidates]


def _on_library(device: Device, models: Models, choice: Choice) -> Stage:
    from speakrs_py.models.reference import Reference  # a warm start needs no ONNX Runtime

    toolkit = Toolkit(device, device.tiers[0], choice.precision)
    return library_stage(choice.boundary, toolkit, Reference(models))


def _refusal(device: Device, choice: Choice, precision: str) -> DeviceError:
    """Of the type that says so, where a limit of the card stopped every candidate."""
    limits = (ResidencyError, DeviceMemoryError)
    shared = [kind for kind in limits if all(isinstance(e, kind) for _, e in choice.rejected)]
    reasons = " ".join(f"{label(candidate)}: {error}." for candidate, error in choice.rejected)
    return (shared[0] if shared else KernelError)(
        f"cuda:{device.ordinal}: no kernel for {choice.boundary} passes at batch "
        f"{QUALIFYING_WINDOWS}, in precision {precision}, on tier {' or '.join(device.tiers)}. "
        f"{reasons} "
        f"With --device auto, {choice.boundary} runs on {LIBRARY}."
    )
