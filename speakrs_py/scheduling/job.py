"""One recording on its way through the steps."""

import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from speakrs_py.audio import Recording, Source
from speakrs_py.audio.windows import SAMPLE_RATE, STRETCH_S, Batch, Stretch
from speakrs_py.models.backend import Backend
from speakrs_py.speakers.analysis import Analysis

Result = TypeVar("Result")
Hear = Callable[[Backend, Batch], Sequence[Any]]  # gives something for each stretch


@dataclass(frozen=True)
class Steps(Generic[Result]):
    """What a pipeline does to each recording, in order.

    `cut`, `hear` and `join` run for each of its signals. Stretches share a batch where they have
    the same `hear`. Urgent ones have a caller waiting, and go first.
    """

    open: Callable[[Source], Recording]
    cut: Callable[[Iterable[np.ndarray]], Iterator[Stretch]]
    hear: Hear
    join: Callable[[Sequence[Any], float, str], Analysis]
    finish: Callable[[list[Analysis]], Result]
    urgent: bool


class Progress(NamedTuple):
    """How much of a recording has been through the networks. `total_s` is None while unknown."""

    source: Any
    done_s: float
    total_s: float | None


class Place(NamedTuple):
    """Of a stretch in its recording."""

    signal: int  # 0 unless the channels are split
    position: int


@dataclass(eq=False, kw_only=True)
class Work:
    """Stretches for the backends. Each field has one writer at a time, who then calls `notify`."""

    hear: Hear
    urgent: bool
    live: bool = False
    notify: Callable[[Any], None]
    number: int = field(default_factory=count().__next__)
    stopped: bool = False  # nobody wants the rest
    error: Exception | None = None

    # The dispatcher's
    parts: dict[Place, Any] = field(default_factory=dict)
    waiting: int = 0
    failed_on: set[str] = field(default_factory=set)  # engines
    workers_killed: int = 0

    def fail(self, error: Exception) -> None:
        # Its frames hold audio, and a resampler that soxr reports as leaked if Python ends first.
        traceback.clear_frames(error.__traceback__)
        if not self.stopped:  # nobody would take it, and it leads back here
            self.error = error
        self.stopped = True
        self.notify(self)

    def take_error(self) -> Exception | None:
        """Its traceback leads back here, and such a cycle would hold audio until a collection."""
        error, self.error = self.error, None
        return error


@dataclass(eq=False)
class Job(Work):
    """The work of one recording. The fields with defaults are its decoder's."""

    source: Source
    steps: Steps
    name: str = "audio"
    signals: int = 0  # until the recording is open
    total_s: float | None = None
    decoded_s: float = 0  # of all signals together
    stretch_count: int | None = None  # once it is decoded

    def decode(self) -> Generator[tuple[Place, Stretch]]:
        with self.steps.open(self.source) as audio:
            signals = audio.signals()
            self.name, self.total_s = audio.name, audio.expected_s
            self.signals = len(signals)
            self.notify(self)
            made, length_s = 0, 0.0
            for signal, pieces in enumerate(signals):
                earlier_s = self.decoded_s
                for position, stretch in enumerate(self.steps.cut(pieces())):
                    made += 1
                    samples = position * STRETCH_S * SAMPLE_RATE + len(stretch.samples)
                    length_s = samples / SAMPLE_RATE
                    self.decoded_s = earlier_s + length_s
                    yield Place(signal, position), stretch
        self.total_s = length_s
        self.stretch_count = made

    @property
    def analyzed(self) -> bool:
        return len(self.parts) == self.stretch_count

    def progress(self) -> Progress:
        if self.analyzed:
            return Progress(self.source, self.total_s or 0.0, self.total_s)
        done_s = min(len(self.parts) * STRETCH_S, self.decoded_s) / self.signals
        total_s = None if self.total_s is None else max(self.total_s, done_s)
        return Progress(self.source, done_s, total_s)

    def take_analyses(self) -> list[Analysis]:
        """One for each signal."""
        parts, self.parts = self.parts, {}
        return [
            self.steps.join(
                [parts.pop(place) for place in sorted(parts) if place.signal == signal],
                self.total_s or 0.0,
                self.name,
            )
            for signal in range(self.signals)
        ]
