"""What a method of finding speakers offers. It is written once, for both backends."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Protocol

from speakrs_py.audio.windows import Batch
from speakrs_py.errors import UsageError
from speakrs_py.models.backend import Backend
from speakrs_py.models.resnet import Resnet34
from speakrs_py.models.speaker import SpeakerModel
from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.method import Community1
from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.segments.method import SegmentMethod

MODES = ("exact", "fast")
METHODS = ("community-1", "segments")


class Method(Protocol):
    """Thread-safe. `step_s` is from one window's start to the next."""

    step_s: int

    def hear(self, backend: Backend, batch: Batch) -> Sequence[Any]:
        """What the networks make of each stretch, whatever else is in the batch."""

    def join(self, heard: Sequence[Any], duration: float, name: str) -> Analysis:
        """From what was heard in all of a signal's stretches, in order. There may be none."""

    def assign(self, analysis: Analysis, count: SpeakerCount) -> Diarization: ...


def choose_method(method: str | None, threshold: float | None, resnet: bool) -> str:
    """Checks a user's choice, or makes one. `resnet`: whether the speaker model is the ResNet34."""
    if method not in (None, *METHODS):
        raise UsageError(f"method must be {' or '.join(METHODS)}, not {method!r}")
    if method == "community-1" and not resnet:
        raise UsageError(
            "the method community-1 needs the ResNet34: leave out the speaker model, "
            "or use the method segments"
        )
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if threshold is not None and not (is_number and -1 <= threshold <= 1):
        raise UsageError(f"threshold must be a cosine, from -1 to 1, not {threshold!r}")
    return method or ("community-1" if resnet else "segments")


def open_method(
    model: SpeakerModel, mode: str, method: str | None = None, threshold: float | None = None
) -> Method:
    method = choose_method(method, threshold, isinstance(model, Resnet34))
    if method == "community-1" and isinstance(model, Resnet34):
        return Community1(model, mode, threshold)
    return SegmentMethod(model, mode, threshold)
