"""Turns as pyannote.core's type."""

from collections.abc import Iterable

from pyannote.core import Annotation, Segment

from speakrs_py.result import Turn


def annotation(turns: Iterable[Turn], uri: str | None = None) -> Annotation:
    built = Annotation(uri=uri)
    for track, (start, end, speaker) in enumerate(turns):
        built[Segment(start, end), track] = speaker
    return built
