"""What a method of finding speakers offers. It is written once, for both backends."""

from collections.abc import Sequence
from typing import Any, Protocol

from speakrs_py.audio.windows import Batch
from speakrs_py.models.backend import Backend
from speakrs_py.models.speaker import SpeakerModel
from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.method import Community1
from speakrs_py.speakers.count import SpeakerCount

MODES = ("exact", "fast")


class Method(Protocol):
    """Thread-safe. `step_s` is from one window's start to the next."""

    step_s: int

    def hear(self, backend: Backend, batch: Batch) -> Sequence[Any]:
        """What the networks make of each stretch, whatever else is in the batch."""

    def join(self, heard: Sequence[Any], duration: float, name: str) -> Analysis:
        """From what was heard in all of a signal's stretches, in order. There may be none."""

    def assign(self, analysis: Analysis, count: SpeakerCount) -> Diarization: ...


def open_method(model: SpeakerModel, mode: str) -> Method:
    return Community1(model, mode)
