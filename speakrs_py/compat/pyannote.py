"""pyannote.audio's `Pipeline`, for the community-1 and 3.1 checkpoints."""

import logging
import os
import threading
import warnings
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import speakrs_py
from speakrs_py._base.extras import require
from speakrs_py.compat.hooks import Hook, ProgressHook, reporting
from speakrs_py.compat.parameters import COMMUNITY_1, PUBLISHED, VERSION_3_1, Parameters, Values
from speakrs_py.errors import ModelError, NoDeviceError, UsageError
from speakrs_py.models import Models
from speakrs_py.output import rttm
from speakrs_py.scheduling.settings import Settings

if TYPE_CHECKING:
    from pyannote.core import Annotation

__all__ = ["DiarizeOutput", "Pipeline", "ProgressHook"]

logger = logging.getLogger(__name__)

# Setting one of these changes pyannote's turns, so it must not pass in silence.
_MEANINGLESS = ("segmentation_step", "embedding_exclude_overlap", "clustering", "preprocessors")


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


class DeviceName(str):
    """Stands in for a torch.device."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]


class Pipeline:
    """Opens its device in `to`, or else when first it needs one.

    legacy: a call returns what version 3.1 does, and not a DiarizeOutput.
    """

    # Batches are sized for the device, and a result does not depend on them.
    segmentation_batch_size = embedding_batch_size = 32

    def __init__(self, checkpoint: str, open_with: Callable[..., "speakrs_py.Pipeline"]) -> None:
        self.legacy = checkpoint == VERSION_3_1
        self._parameters = Parameters(checkpoint)
        self._open_with = open_with
        self._device: object = None
        self._opened: speakrs_py.Pipeline | None = None
        self._lock = threading.Lock()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _MEANINGLESS:
            raise UsageError(f"{name} has no meaning here, and cannot be set")
        super().__setattr__(name, value)

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str = COMMUNITY_1,
        revision: str | None = None,
        *,
        token: str | bool | None = None,
        use_auth_token: str | bool | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Self:
        """The models are not gated, so a token is accepted and never sent.

        `options` are those of `speakrs_py.Pipeline.from_pretrained`, such as `mode`.
        """
        if str(checkpoint) not in PUBLISHED or revision not in (None, "main"):
            asked = f"{checkpoint}@{revision}" if revision else checkpoint
            raise ModelError(
                f"{asked} is not implemented: only {' and '.join(PUBLISHED)} are. "
                "For a folder of models, pass models="
            )
        if unknown := options.keys() - {"mode", "precision", "method"}:
            raise UsageError(f"from_pretrained: {min(unknown)} has no meaning here")
        require("pyannote", "pyannote.core")
        settings = Settings(models, speaker_model, **options)
        if cache_dir is not None and settings.models is None:
            logger.warning("cache_dir is not used: set HF_HOME, or pass models=")
        sources = settings.models, settings.speaker_model
        Models.load(*sources)  # fetches them, or fails, where pyannote would
        if checkpoint == VERSION_3_1:
            _say_whose_turns()
        return cls(checkpoint, partial(speakrs_py.Pipeline.from_pretrained, *sources, **options))

    def _open(self, device: object) -> "speakrs_py.Pipeline":
        name = None if device is None else str(device)
        if name and name.startswith("mps"):
            logger.warning("There is no engine for Apple GPUs: running on the CPU")
        return self._open_with(
            device="cpu" if name and name.startswith(("mps", "cpu")) else name,
            threshold=self._parameters.cosine,
        )

    def _pipeline(self) -> "speakrs_py.Pipeline":
        with self._lock:
            self._opened = self._opened or self._open(self._device)
            return self._opened

    def to(self, device: object) -> Self:
        """`device` is a torch.device, or any that `speakrs_py.Pipeline` takes."""
        with self._lock:
            try:
                self._opened, self._device = self._open(device), device
            except NoDeviceError:
                # Scripts name "cuda" outright, and the variable lets one run with no edit.
                if Settings().device != "cpu":
                    raise
                logger.warning("There is no GPU: running on the CPU, as SPEAKRS_PY_DEVICE says")
                self._opened, self._device = self._open("cpu"), "cpu"
        return self

    def cuda(self, device: object = None) -> Self:
        """`device` is a GPU's number, or a torch.device."""
        name = f"cuda:{device}" if isinstance(device, int) else device or "cuda"
        if not str(name).startswith("cuda"):
            raise UsageError(f"{name} is not a CUDA device: use to() for it")
        return self.to(name)

    @property
    def device(self) -> object:
        """The torch.device that `to` was given, or else the name of the device in use."""
        if isinstance(self._device, str | None):
            return DeviceName(self._pipeline().devices[0])
        return self._device

    def default_parameters(self) -> Values:
        return Parameters(self._parameters.checkpoint).values

    def parameters(self, instantiated: bool = True) -> Values:
        """The values in use. There is no search space to give, since nothing here is trained."""
        return self._parameters.values

    def instantiate(self, params: Mapping[str, Any]) -> Self:
        with self._lock:
            before, self._parameters = self._parameters, self._parameters.updated(params)
            if self._parameters.cosine != before.cosine:
                self._opened = None
        return self

    def __call__(self, file: Any, *counts: Any, preload: bool = False, **options: Any) -> Any:
        """As `apply`, with the file's "pipeline_kwargs". A list gives (file, output) pairs.

        `preload` changes nothing, since the audio is read only once.
        """
        if isinstance(file, list):
            return ((each, self(each, *counts, **options)) for each in map(_described, file))
        file = _described(file)
        return self.apply(file, *counts, **(file.get("pipeline_kwargs", {}) | options))

    def apply(
        self,
        file: Any,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        hook: Hook | None = None,
        **others: Any,
    ) -> Any:
        """`file` is a path, a file object, or a mapping with "waveform" or "audio".

        A count of 0 is none, and `num_speakers` overrules the bounds.
        """
        from speakrs_py.compat.annotations import annotation

        return_embeddings = self.legacy and others.pop("return_embeddings", False)
        if others:
            warnings.warn(f"These arguments are not used: {', '.join(others)}", stacklevel=3)
        file = _described(file)
        in_memory, channel = "waveform" in file, file.get("channel")
        with reporting(hook, file) as progress:
            result = self._pipeline()(
                file["waveform" if in_memory else "audio"],
                num_speakers or None,
                min_speakers=None if num_speakers else min_speakers or None,
                max_speakers=None if num_speakers else max_speakers or None,
                sample_rate=file.get("sample_rate") if in_memory else None,
                channel="mix" if channel in (None, "downmix") else channel,
                progress=progress,
            ).tidy(min_gap=self._parameters.min_gap_s)

        turns = annotation(result.turns, file["uri"])
        embeddings = result.embeddings[[result.speakers.index(label) for label in turns.labels()]]
        if self.legacy:
            return (turns, embeddings) if return_embeddings else turns
        return DiarizeOutput(turns, annotation(result.exclusive_turns, file["uri"]), embeddings)


def _described(file: Any) -> Mapping[str, Any]:
    """A mapping with a "uri": the caller's own where it can be, since hooks write to it."""
    if not isinstance(file, MutableMapping):
        file = dict(file) if isinstance(file, Mapping) else {"audio": file}
    if "waveform" in file:
        file.setdefault("uri", "waveform")
    elif "audio" not in file:
        raise UsageError('the mapping needs "audio", or "waveform" and "sample_rate"')
    elif isinstance(file["audio"], str | os.PathLike):
        file.setdefault("uri", rttm.field(Path(file["audio"]).stem))  # write_rttm refuses a space
    else:
        file.setdefault("uri", "stream")
    return file


@cache
def _say_whose_turns() -> None:
    logger.warning("%s gives its return types here, but the turns are community-1's", VERSION_3_1)
