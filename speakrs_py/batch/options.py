"""Everything that a run is asked for. Each part refuses bad usage as it is made."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from speakrs_py.audio import Channel, Track, check_channel, check_track
from speakrs_py.batch import fingerprints
from speakrs_py.batch.inputs import STANDARD_INPUT, Input
from speakrs_py.errors import UsageError
from speakrs_py.output import check_options, render
from speakrs_py.result import Diarization
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers import SpeakerCount
from speakrs_py.transcripts import read_transcript
from speakrs_py.voices import SUFFIX as VOICE_SUFFIX
from speakrs_py.voices import Voices


@dataclass(frozen=True)
class Request:
    """The keywords of `pipeline.map`."""

    num_speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None
    channel: Channel = "mix"
    track: Track = None

    def __post_init__(self) -> None:
        SpeakerCount(self.num_speakers, self.min_speakers, self.max_speakers)
        check_channel(self.channel)
        check_track(self.track)


@dataclass(frozen=True)
class Transcribing:
    """What `--transcribe` uses."""

    whisper: str | None = None
    language: str | None = None

    def fingerprint(self) -> dict[str, object]:
        from speakrs_py.transcriber import DEFAULT_WHISPER

        weights = Path(name := self.whisper or DEFAULT_WHISPER, "model.bin").expanduser()
        whisper = fingerprints.of_model(weights) if weights.is_file() else name
        return {"whisper": whisper, "language": self.language}


class Presentation:
    """From a result to the bytes of each of its outputs."""

    def __init__(
        self,
        formats: Sequence[str] = (),
        *,
        exclusive: bool = False,
        embeddings: bool = False,
        min_gap: float = 0.0,
        min_duration: float = 0.0,
        transcript: Path | None = None,
        transcribing: Transcribing | None = None,
        voices: Path | None = None,
        voice_threshold: float | None = None,
    ) -> None:
        if transcript and transcribing:
            raise UsageError("--transcribe makes a transcript: leave it or --transcript out")
        words = bool(transcript or transcribing)
        self.formats = list(formats) or ["json" if embeddings else "txt" if words else "rttm"]
        self._with_words = _holding(self.formats, transcript=words)
        self._with_embeddings = _holding(self.formats, embeddings=embeddings)
        if not (min_gap >= 0 and min_duration >= 0):
            raise UsageError("--min-gap and --min-duration must be 0 or more seconds")
        if voice_threshold is not None and voices is None:
            raise UsageError("--voice-threshold needs --voices")
        self.voices = Voices(voices, voice_threshold) if voices else None
        self.transcript_file, self.transcribing = transcript, transcribing
        self._transcript = read_transcript(transcript) if transcript else None
        self._exclusive = exclusive
        self._tidying = {"min_gap": float(min_gap), "min_duration": float(min_duration)}

    def fingerprint(self, format: str) -> dict[str, object]:
        parts: dict[str, object] = {
            "format": format,
            "voices": self.voices and self.voices.fingerprint,
            **self._flags(format),
            **self._tidying,
        }
        if self._transcript and format in self._with_words:
            parts["transcript"] = fingerprints.of_bytes(repr(self._transcript).encode())
        if self.transcribing and format in self._with_words:
            parts |= self.transcribing.fingerprint()
        return {name: value for name, value in parts.items() if value}

    def finish(self, result: Diarization) -> Diarization:
        result = (self.voices.name(result) if self.voices else result).tidy(**self._tidying)
        # Tidying may drop a speaker to whom Whisper's words have gone.
        words = self._transcript or (any(self._tidying.values()) and result.transcript)
        return replace(result, transcript=result.label(words)) if words else result

    def render(self, result: Diarization, format: str, audio_href: str | None) -> bytes:
        text = render(result, format, audio_href=audio_href, **self._flags(format))
        return text.encode(errors="replace")

    def _flags(self, format: str) -> dict[str, bool]:
        return {"exclusive": self._exclusive, "embeddings": format in self._with_embeddings}


def _holding(formats: Sequence[str], **extra: bool) -> list[str]:
    """The formats that get something extra. If it is asked for, there must be one."""
    refusals = {}
    for format in formats:
        try:
            check_options(format, **extra)
        except UsageError as error:
            refusals[format] = error
    if len(refusals) == len(formats):
        raise refusals[formats[0]]
    return [format for format in formats if format not in refusals and any(extra.values())]


@dataclass(frozen=True)
class Options:
    settings: Settings
    request: Request
    presentation: Presentation
    ray: str | None = None

    def fingerprints(self) -> dict[str, str]:
        """For each format, of what decides a result.

        An unset option is left out, so a new one redoes nothing. So is the device, so that another
        machine can finish a run.
        """
        parts = asdict(self.settings) | asdict(self.request)
        del parts["device"], parts["max_gpu_memory"]
        for model in "models", "speaker_model":
            parts[model] = parts[model] and fingerprints.of_model(parts[model])
        chosen = {name: value for name, value in parts.items() if value is not None}
        return {
            format: fingerprints.of_bytes(
                json.dumps(chosen | self.presentation.fingerprint(format), sort_keys=True).encode()
            )
            for format in self.presentation.formats
        }

    def files(self, inputs: Sequence[Input]) -> list[Path | int]:
        """What the run reads that could bear a result's name. Standard input is its descriptor."""
        files = [self.presentation.transcript_file, self.settings.speaker_model]
        if voices := self.presentation.voices:
            files += voices.folder.glob(f"*{VOICE_SUFFIX}")
        recordings = (0 if item.source == STANDARD_INPUT else Path(item.source) for item in inputs)
        return [*recordings, *(Path(file) for file in files if file)]
