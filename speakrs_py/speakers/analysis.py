"""What the networks make of a recording."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from speakrs_py.errors import UsageError
from speakrs_py.models.segmentation import FRAMES, LOCAL_SPEAKERS


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that clustering needs; it holds no audio.

    segmentation: [windows, 589, 3] of 0 and 1.
    embeddings: [windows, 3, size], or [segments, size] in the segment method. NaN for none.
    duration: of the audio, in seconds.
    step_s: from one window's start to the next.
    name: the recording's, for output.
    segments: in that method, [segments, 3]: the first frame, the frame after, and how many speak.
    """

    segmentation: np.ndarray
    embeddings: np.ndarray
    duration: float
    step_s: int = 1
    name: str = "audio"
    segments: np.ndarray | None = None


def checked(analysis: Analysis, size: int, *, in_segments: bool = False) -> Analysis:
    """One that a caller may have built, for a model whose embeddings have `size` values."""
    if not isinstance(analysis, Analysis):
        raise UsageError(f"expected an Analysis, as analyze() returns, not {type(analysis)}")
    if in_segments != (analysis.segments is not None):
        wanted = "community-1" if in_segments else "segments"
        raise UsageError(f"this Analysis is for the method {wanted}. Assign with that method.")
    segmentation, embeddings = np.asarray(analysis.segmentation), np.asarray(analysis.embeddings)
    if segmentation.shape[1:] != (FRAMES, LOCAL_SPEAKERS) or segmentation.dtype.kind not in "biuf":
        raise UsageError(
            f"Analysis.segmentation must be numbers of shape [windows, {FRAMES}, "
            f"{LOCAL_SPEAKERS}], not {segmentation.dtype} of shape {list(segmentation.shape)}"
        )
    segments = _checked_segments(np.asarray(analysis.segments)) if in_segments else None
    rows = (len(segmentation), LOCAL_SPEAKERS) if segments is None else (len(segments),)
    if embeddings.shape[:-1] != rows or embeddings.dtype.kind not in "iuf":
        raise UsageError(
            f"Analysis.embeddings must be numbers of shape [{', '.join(map(str, rows))}, size], "
            f"not {embeddings.dtype} of shape {list(embeddings.shape)}"
        )
    if embeddings.shape[-1] != size:
        raise UsageError(
            f"Analysis.embeddings have {embeddings.shape[-1]} values each, but this pipeline's "
            f"have {size}. Assign with the speaker model that made them."
        )
    if not isinstance(analysis.duration, Real) or not 0 <= analysis.duration < math.inf:
        raise UsageError(f"Analysis.duration must be seconds, not {analysis.duration!r}")
    if analysis.step_s not in (1, 2):
        raise UsageError(f"Analysis.step_s must be 1 or 2, not {analysis.step_s!r}")
    return replace(analysis, segmentation=segmentation, embeddings=embeddings, segments=segments)


def _checked_segments(segments: np.ndarray) -> np.ndarray:
    if segments.shape[1:] == (3,) and segments.dtype.kind == "i":
        start, end, talkers = segments.T
        if ((np.append(0, end)[:-1] <= start) & (start < end) & np.isin(talkers, (1, 2))).all():
            return segments
    raise UsageError(
        "Analysis.segments must be rows of whole numbers (start, end, 1 or 2), in order and apart"
    )
