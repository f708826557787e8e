"""The steps in order: audio, windows, networks, speakers, turns."""

import os
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from speakrs_py.audio import Channel, Source, Track, check_channel, check_track, open_audio
from speakrs_py.audio.windows import SAMPLE_RATE, stretches
from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.live import LiveStream
from speakrs_py.models import Models
from speakrs_py.result import Diarization
from speakrs_py.scheduling.call import OnProgress
from speakrs_py.scheduling.devices import open_engines
from speakrs_py.scheduling.job import Result, Steps
from speakrs_py.scheduling.scheduler import Scheduler
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers import SpeakerCount
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.channels import assign_channels
from speakrs_py.speakers.live.hearing import Beat, Beats, hear_beats
from speakrs_py.speakers.method import Method, open_method
from speakrs_py.voices import Voices

Tap = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]


class Pipeline:
    """Says who spoke when. Make one with `from_pretrained` and keep it; threads may share it."""

    def __init__(
        self, models: Models, method: Method, scheduler: Scheduler, threshold: float | None = None
    ) -> None:
        self.models, self._method, self._scheduler = models, method, scheduler
        self._names, self._speaker_digest = models.names, models.speaker.digest
        self._threshold, self._hear_beats = threshold, partial(hear_beats, models.speaker)

    def _steps(
        self,
        sample_rate: int | None,
        channel: Channel,
        track: Track,
        finish: Callable[[list[Analysis]], Result],
        urgent: bool = True,
        tap: Tap = iter,
    ) -> Steps[Result]:
        """What the scheduler does to each recording."""
        check_channel(channel)
        check_track(track)
        return Steps(
            open=partial(open_audio, sample_rate=sample_rate, channel=channel, track=track),
            cut=lambda pieces: stretches(tap(pieces), self._method.step_s),
            hear=self._method.hear,
            join=self._method.join,
            finish=finish,
            urgent=urgent,
        )

    def _diarization(self, count: SpeakerCount, analyses: list[Analysis]) -> Diarization:
        """The last step, from an Analysis of each signal."""
        result = assign_channels(analyses, self._method.assign, count)
        return replace(result, models=self._names, speaker_digest=self._speaker_digest)

    @classmethod
    def from_pretrained(
        cls,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
        device: str | None = None,
        mode: str = "exact",
        precision: str = "auto",
        max_gpu_memory: int | None = None,
        method: str | None = None,
        threshold: float | None = None,
    ) -> Self:
        """Loads the models from a folder or the hub. `max_gpu_memory` is in bytes, per card.

        `method` is "community-1" or "segments"; by default, the speaker model's own. `threshold` is
        the cosine above which two voices are one.
        """
        settings = Settings(
            models, speaker_model, device, mode, precision, max_gpu_memory, method, threshold
        )
        loaded = Models.load(settings.models, settings.speaker_model)
        opened = open_method(loaded.speaker, mode, method, threshold)
        return cls(loaded, opened, Scheduler(partial(open_engines, loaded, settings)), threshold)

    def __call__(
        self,
        source: Source,
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        track: Track = None,
        progress: OnProgress | None = None,
        tap: Tap = iter,
        urgent: bool = True,
    ) -> Diarization:
        """Diarizes a path, a file object, or an array with its `sample_rate`.

        Each signal's 16 kHz samples pass through `tap`, in order, on their way to the networks.
        Unless `urgent`, the call waits its turn with `map`'s work.
        """
        count = SpeakerCount(num_speakers, min_speakers, max_speakers)
        steps = self._steps(
            sample_rate, channel, track, partial(self._diarization, count), urgent, tap
        )
        return self._scheduler.call(steps, progress).one(source)

    def map(
        self,
        sources: Iterable[Source],
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        track: Track = None,
        progress: OnProgress | None = None,
        ordered: bool = True,
    ) -> Generator[tuple[Source, Diarization | SpeakrsError]]:
        """Yields each source with its result or its error: in order, or else as each finishes."""
        count = SpeakerCount(num_speakers, min_speakers, max_speakers)
        steps = self._steps(
            sample_rate, channel, track, partial(self._diarization, count), urgent=False
        )
        return self._scheduler.call(steps, progress).each(sources, ordered)

    def analyze(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        track: Track = None,
        progress: OnProgress | None = None,
    ) -> Analysis:
        """The networks only: the slow half of a call."""
        if channel == "split":
            raise UsageError('an Analysis is of one channel: pass its number in place of "split"')
        steps = self._steps(sample_rate, channel, track, list.pop)
        return self._scheduler.call(steps, progress).one(source)

    def assign(
        self,
        analysis: Analysis,
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
    ) -> Diarization:
        """Clustering only: cheap to repeat."""
        return self._diarization(SpeakerCount(num_speakers, min_speakers, max_speakers), [analysis])

    def live(
        self, sample_rate: int = SAMPLE_RATE, delay_s: float = 2, voices: Voices | None = None
    ) -> LiveStream:
        """A stream to `feed`. A moment is final at most `delay_s` + 1 s after it is heard."""

        def hear(beats: Beats) -> list[Beat]:  # holds the pipeline, which keeps its devices open
            return self._scheduler.hear(self._hear_beats, beats)

        return LiveStream(hear, self.models.speaker, self._threshold, sample_rate, delay_s, voices)

    @property
    def devices(self) -> list[str]:
        """What it opened: ["cpu"], or the like of ["cuda:0", "cuda:1"]."""
        return self._scheduler.devices

    def close(self) -> None:
        """Frees the devices now, which otherwise happens when the pipeline is collected."""
        self._scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
