"""Fast speaker diarization: a recording goes in, who spoke when comes out."""

from importlib import import_module
from typing import TYPE_CHECKING

from speakrs_py.errors import Cancelled, SpeakrsError

if TYPE_CHECKING:
    from speakrs_py.live import LiveStream
    from speakrs_py.pipeline import Pipeline
    from speakrs_py.result import Diarization, Turn
    from speakrs_py.scheduling.job import Progress
    from speakrs_py.speakers.analysis import Analysis
    from speakrs_py.transcriber import Transcriber
    from speakrs_py.transcripts import Utterance, read_transcript
    from speakrs_py.voices import Voices

__all__ = [
    "Analysis",
    "Cancelled",
    "Diarization",
    "LiveStream",
    "Pipeline",
    "Progress",
    "SpeakrsError",
    "Transcriber",
    "Turn",
    "Utterance",
    "Voices",
    "read_transcript",
]

# Imported on first use, so that a command that only prints its help loads no NumPy.
_MODULES = {
    "Analysis": "speakers.analysis",
    "Diarization": "result",
    "LiveStream": "live",
    "Pipeline": "pipeline",
    "Progress": "scheduling.job",
    "Transcriber": "transcriber",
    "Turn": "result",
    "Utterance": "transcripts",
    "Voices": "voices",
    "read_transcript": "transcripts",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
