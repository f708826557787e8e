"""pyannote.audio's `Pipeline`, for the community-1 checkpoint."""

import logging
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import rich.progress

import speakrs_py
from speakrs_py._base.extras import require
from speakrs_py.errors import ModelError, UsageError
from speakrs_py.models import Models

if TYPE_CHECKING:
    from pyannote.core import Annotation

logger = logging.getLogger(__name__)

CHECKPOINT = "pyannote/speaker-diarization-community-1"


@dataclass
class DiarizeOutput:
    """`speaker_embeddings` has a row for each of `speaker_diarization.labels()`."""

    speaker_diarization: "Annotation"
    exclusive_speaker_diarization: "Annotation"
    speaker_embeddings: np.ndarray

    def serialize(self) -> dict[str, list[dict[str, Any]]]:
        both = {
            "diarization": self.speaker_diarization,
            "exclusive_diarization": self.exclusive_speaker_diarization,
        }
        return {
            key: [
                {"start": round(turn.start, 3), "end": round(turn.end, 3), "speaker": speaker}
                for turn, _, speaker in annotation.itertracks(yield_label=True)
            ]
            for key, annotation in both.items()
        }


class Pipeline:
    """Opens its device in `to`, or else at the first call."""

    def __init__(self, open_on: Callable[..., "speakrs_py.Pipeline"]) -> None:
        self._open_on = open_on
        self._opened: speakrs_py.Pipeline | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str = CHECKPOINT,
        revision: str | None = None,
        *,
        token: str | bool | None = None,
        use_auth_token: str | bool | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
        mode: str = "exact",
        precision: str = "auto",
    ) -> Self:
        """The models are not gated, so a token is accepted and never sent."""
        if checkpoint != CHECKPOINT or revision not in (None, "main"):
            asked = f"{checkpoint}@{revision}" if revision else checkpoint
            raise ModelError(
                f"{asked} is not implemented: only {CHECKPOINT} is. "
                "For a folder of its models, pass models="
            )
        require("pyannote", "pyannote.core")
        if cache_dir is not None and models is None:
            logger.warning("cache_dir is not used: set HF_HOME, or pass models=")
        Models.load(models, speaker_model)  # fetches them, or fails, where pyannote would
        load = speakrs_py.Pipeline.from_pretrained
        return cls(partial(load, models, speaker_model, mode=mode, precision=precision))

    def to(self, device: object) -> Self:
        """`device` is a torch.device, or any that `speakrs_py.Pipeline` takes."""
        name = str(device)
        if name.partition(":")[0] == "mps":
            logger.warning("There is no engine for Apple GPUs: running on the CPU")
        with self._lock:
            self._opened = self._open_on(device="cpu" if name.startswith(("mps", "cpu")) else name)
        return self

    def __call__(
        self,
        file: Any,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        hook: Callable[..., object] | None = None,
    ) -> DiarizeOutput:
        """`file` is a path, a file object, or a mapping with "waveform" or "audio"."""
        from speakrs_py.compat.annotations import annotation

        given = file if isinstance(file, Mapping) else {"audio": file}
        if "waveform" not in given and "audio" not in given:
            raise UsageError('the mapping needs "audio", or "waveform" and "sample_rate"')
        in_memory = "waveform" in given
        with self._lock:
            pipeline = self._opened = self._opened or self._open_on(device="auto")

        def report(step: str, **counts: int) -> None:
            if hook:
                hook(step, None, file=given, **counts)

        # Both networks run in one pass over the audio, nearly all of it spent on embeddings.
        def progress(now: speakrs_py.Progress) -> None:
            if now.total_s:
                report("embeddings", total=_ms(now.total_s), completed=_ms(now.done_s))

        report("segmentation", total=1, completed=1)
        result = pipeline(
            given["waveform" if in_memory else "audio"],
            num_speakers,
            min_speakers=min_speakers,
            max_speakers=max_speakers,
            sample_rate=given.get("sample_rate") if in_memory else None,
            channel=given.get("channel", "mix"),
            progress=progress,
        )
        report("discrete_diarization", total=1, completed=1)

        uri = given.get("uri", "waveform" if in_memory else result.name)
        turns = annotation(result.turns, uri)
        rows = [result.speakers.index(label) for label in turns.labels()]
        exclusive_turns = annotation(result.exclusive_turns, uri)
        return DiarizeOutput(turns, exclusive_turns, result.embeddings[rows])


class ProgressHook:
    """A bar for each step, as pyannote's hook of this name shows."""

    def __init__(self, transient: bool = False, hidden: bool = False) -> None:
        self._bars = rich.progress.Progress(transient=transient, disable=hidden)
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def __call__(
        self, step: str, artifact: object, file: object = None, total: int = 1, completed: int = 1
    ) -> None:
        if step not in self._tasks:
            self._tasks[step] = self._bars.add_task(step)
        self._bars.update(self._tasks[step], total=total, completed=completed)


def _ms(seconds: float) -> int:
    return max(1, round(seconds * 1000))
