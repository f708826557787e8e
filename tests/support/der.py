"""The diarization error rate, by pyannote.metrics: no collar, overlap scored."""

from pathlib import Path

from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from speakrs_py.result import Turn


def read_rttm(path):
    rows = [line.split() for line in Path(path).read_text(encoding="utf-8").splitlines()]
    return [Turn(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows if row]


def der(reference_turns, hypothesis_turns):
    """A fraction: 0.01 is 1%. Each turn is (start, end, speaker)."""
    end = max((turn[1] for turn in [*reference_turns, *hypothesis_turns]), default=0)
    return DiarizationErrorRate(collar=0, skip_overlap=False)(
        _annotation(reference_turns), _annotation(hypothesis_turns), uem=Timeline([Segment(0, end)])
    )


def _annotation(turns):
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(turns):
        annotation[Segment(start, end), track] = speaker
    return annotation
