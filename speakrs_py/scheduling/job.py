"""One recording, from its source to its Analysis."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from speakrs_py.analysis import Analysis
from speakrs_py.audio import Channel, Source, open_audio
from speakrs_py.geometry import FRAMES, LOCAL_SPEAKERS, SAMPLE_RATE
from speakrs_py.scheduling.card import Outputs
from speakrs_py.windows import STRETCH_S, Stretch, stretches


class Progress(NamedTuple):
    """How much of a recording has been through the networks. `total_s` is None while unknown."""

    source: Any
    done_s: float
    total_s: float | None


class Place(NamedTuple):
    """Of a stretch in its recording."""

    track: int  # 0 unless the channels are split
    position: int


@dataclass(frozen=True)
class Request:
    """What the recordings of one call have in common."""

    sample_rate: int | None
    channel: Channel
    step_s: int
    embedding_size: int
    urgent: bool


@dataclass(eq=False)
class Job:
    """Each field has one writer at a time, who then calls `notify` to wake the caller's thread."""

    source: Source
    request: Request
    notify: Callable[["Job"], None]
    number: int = field(default_factory=count().__next__)
    stopped: bool = False  # nobody wants the rest
    error: Exception | None = None

    # The decoder's
    name: str = "audio"
    tracks: int = 0  # until the recording is open
    total_s: float | None = None
    decoded_s: float = 0  # of all tracks together
    stretch_count: int | None = None  # once it is decoded

    # The dispatcher's
    parts: dict[Place, Outputs] = field(default_factory=dict)
    waiting: int = 0
    failed_on: set[str] = field(default_factory=set)  # cards
    workers_killed: int = 0

    def decode(self) -> Generator[tuple[Place, Stretch]]:
        request = self.request
        with open_audio(self.source, request.sample_rate, request.channel) as audio:
            channels = range(audio.channels) if request.channel == "split" else [request.channel]
            self.name, self.total_s = audio.name, audio.expected_s
            self.tracks = len(channels)
            self.notify(self)
            made, length_s = 0, 0.0
            for track, channel in enumerate(channels):
                earlier_s = self.decoded_s
                cut = stretches(audio.pieces(channel), request.step_s)
                for position, stretch in enumerate(cut):
                    made += 1
                    samples = position * STRETCH_S * SAMPLE_RATE + len(stretch.samples)
                    length_s = samples / SAMPLE_RATE
                    self.decoded_s = earlier_s + length_s
                    yield Place(track, position), stretch
        self.total_s = length_s
        self.stretch_count = made

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self.stopped = True
        self.notify(self)

    def take_error(self) -> Exception | None:
        """Its traceback leads back here, and such a cycle would hold audio until a collection."""
        error, self.error = self.error, None
        return error

    @property
    def analyzed(self) -> bool:
        return len(self.parts) == self.stretch_count

    def progress(self) -> Progress:
        if self.analyzed:
            return Progress(self.source, self.total_s or 0.0, self.total_s)
        done_s = min(len(self.parts) * STRETCH_S, self.decoded_s) / self.tracks
        total_s = None if self.total_s is None else max(self.total_s, done_s)
        return Progress(self.source, done_s, total_s)

    def take_analyses(self) -> list[Analysis]:
        """One for each track."""
        parts, self.parts = self.parts, {}
        no_windows = (
            np.empty((0, FRAMES, LOCAL_SPEAKERS), np.uint8),
            np.empty((0, LOCAL_SPEAKERS, self.request.embedding_size), np.float32),
        )
        analyses = []
        for track in range(self.tracks):
            ordered = [parts.pop(place) for place in sorted(parts) if place.track == track]
            segmentation, embeddings = map(
                np.concatenate, zip(*ordered or [no_windows], strict=True)
            )
            duration = self.total_s or 0.0
            analyses.append(
                Analysis(segmentation, embeddings, duration, self.request.step_s, self.name)
            )
        return analyses
