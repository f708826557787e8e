"""The steps in order: audio, windows, networks, clustering, turns."""

import os
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import partial
from typing import Self

from speakrs_py.analysis import Analysis
from speakrs_py.audio import Channel, Source
from speakrs_py.channels import assign_channels
from speakrs_py.clustering import Plda, SpeakerCount, assign
from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.models import Models
from speakrs_py.result import Diarization
from speakrs_py.scheduling.devices import Settings, open_engines
from speakrs_py.scheduling.run import OnProgress
from speakrs_py.scheduling.scheduler import Scheduler


class Pipeline:
    """Says who spoke when. Make one with `from_pretrained` and keep it; threads may share it."""

    def __init__(self, models: Models, scheduler: Scheduler) -> None:
        self.models = models
        self._plda = None if models.plda is None else Plda(models.plda)
        self._names, self._speaker_digest = models.names, models.speaker_digest
        self._scheduler = scheduler

    @classmethod
    def from_pretrained(
        cls,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        mode: str = "exact",
        precision: str = "auto",
        max_gpu_memory: int | None = None,
    ) -> Self:
        """Loads the models from a folder or the hub. `max_gpu_memory` is in bytes, per card."""
        settings = Settings(device, mode, precision, max_gpu_memory)
        loaded = Models.load(models, speaker_model)
        return cls(loaded, Scheduler(partial(open_engines, loaded, settings)))

    def __call__(
        self,
        source: Source,
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        progress: OnProgress | None = None,
    ) -> Diarization:
        """Diarizes a path, a file object, or an array with its `sample_rate`."""
        finish = self._clustering(SpeakerCount(num_speakers, min_speakers, max_speakers))
        return self._scheduler.run(finish, sample_rate, channel, progress, urgent=True).one(source)

    def map(
        self,
        sources: Iterable[Source],
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        progress: OnProgress | None = None,
        ordered: bool = True,
    ) -> Generator[tuple[Source, Diarization | SpeakrsError]]:
        """Yields each source with its result or its error: in order, or else as each finishes."""
        finish = self._clustering(SpeakerCount(num_speakers, min_speakers, max_speakers))
        run = self._scheduler.run(finish, sample_rate, channel, progress, urgent=False)
        return run.each(sources, ordered)

    def analyze(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        channel: Channel = "mix",
        progress: OnProgress | None = None,
    ) -> Analysis:
        """The networks only: the slow half of a call."""
        if channel == "split":
            raise UsageError('an Analysis is of one channel: pass its number in place of "split"')
        run = self._scheduler.run(list.pop, sample_rate, channel, progress, urgent=True)
        return run.one(source)

    def assign(
        self,
        analysis: Analysis,
        num_speakers: int | None = None,
        *,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
    ) -> Diarization:
        """Clustering only: cheap to repeat."""
        return self._assign(analysis, SpeakerCount(num_speakers, min_speakers, max_speakers))

    def _assign(self, analysis: Analysis, count: SpeakerCount) -> Diarization:
        result = assign(analysis, self._plda, count)
        return replace(result, models=self._names, speaker_digest=self._speaker_digest)

    def _clustering(self, count: SpeakerCount) -> Callable[[list[Analysis]], Diarization]:
        return partial(assign_channels, assign=self._assign, count=count)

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
