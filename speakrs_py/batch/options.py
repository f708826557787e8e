"""Everything that a run is asked for. Each part refuses bad usage as it is made."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from speakrs_py.audio import Channel, check_channel
from speakrs_py.batch import fingerprints
from speakrs_py.errors import ModelError, UsageError
from speakrs_py.output import check_options, render
from speakrs_py.result import Diarization
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers import SpeakerCount
from speakrs_py.transcripts import read_transcript
from speakrs_py.voices import Voices


def _of_settings(settings: Settings) -> dict[str, object]:
    """Leaves the device out, so that another machine can finish a run."""
    models, speaker_model = settings.models, settings.speaker_model
    try:
        return {
            "models": models and fingerprints.of_model(models),
            "speaker_model": speaker_model and fingerprints.of_model(speaker_model),
            "mode": settings.mode,
            "precision": settings.precision,
        }
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror}") from error


@dataclass(frozen=True)
class Request:
    """The keywords of `pipeline.map`."""

    num_speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None
    channel: Channel = "mix"

    def __post_init__(self) -> None:
        SpeakerCount(self.num_speakers, self.min_speakers, self.max_speakers)
        check_channel(self.channel)


class Presentation:
    """From a result to the bytes of its output."""

    def __init__(
        self,
        format: str | None = None,
        *,
        exclusive: bool = False,
        embeddings: bool = False,
        min_gap: float = 0.0,
        min_duration: float = 0.0,
        transcript: Path | None = None,
        voices: Path | None = None,
        voice_threshold: float | None = None,
    ) -> None:
        self.format = format or ("txt" if transcript else "json" if embeddings else "rttm")
        check_options(self.format, transcript=transcript is not None, embeddings=embeddings)
        if not (min_gap >= 0 and min_duration >= 0):
            raise UsageError("--min-gap and --min-duration must be 0 or more seconds")
        if voice_threshold is not None and voices is None:
            raise UsageError("--voice-threshold needs --voices")
        self.voices = Voices(voices, voice_threshold) if voices else None
        self.transcript = read_transcript(transcript) if transcript else None
        self._transcript_digest = transcript and fingerprints.of_bytes(
            repr(self.transcript).encode()
        )
        self._flags = {"exclusive": exclusive, "embeddings": embeddings}
        self._tidying = {"min_gap": float(min_gap), "min_duration": float(min_duration)}

    def fingerprint(self) -> dict[str, object]:
        return {
            "format": self.format,
            "voices": self.voices and self.voices.fingerprint,
            "transcript": self._transcript_digest,
            **self._flags,
            **self._tidying,
        }

    def finish(self, result: Diarization) -> Diarization:
        return (self.voices.name(result) if self.voices else result).tidy(**self._tidying)

    def render(self, result: Diarization, audio_href: str | None) -> bytes:
        text = render(
            result, self.format, transcript=self.transcript, audio_href=audio_href, **self._flags
        )
        return text.encode(errors="replace")


@dataclass(frozen=True)
class Options:
    settings: Settings
    request: Request
    presentation: Presentation
    ray: str | None = None

    def fingerprint(self) -> str:
        """Of what decides a result. An unset option is left out, so a new one redoes nothing."""
        parts = _of_settings(self.settings) | asdict(self.request) | self.presentation.fingerprint()
        chosen = {name: value for name, value in parts.items() if value or name == "channel"}
        return fingerprints.of_bytes(json.dumps(chosen, sort_keys=True).encode())
