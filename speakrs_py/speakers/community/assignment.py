"""Clustering's steps, in order."""

import math
from numbers import Real

import numpy as np

from speakrs_py.errors import UsageError
from speakrs_py.models.segmentation import FRAMES, LOCAL_SPEAKERS
from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.community.centroids import find_speakers
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.community.recount import Evidence, recount
from speakrs_py.speakers.count import SpeakerCount, fill_count
from speakrs_py.speakers.spells import Spells
from speakrs_py.speakers.splitting import halves
from speakrs_py.speakers.turns import UNASSIGNED, Timeline, diarization


def assign(
    analysis: Analysis, plda: Plda | None, count: SpeakerCount, threshold: float | None = None
) -> Diarization:
    """Who spoke when. `plda` is None for embeddings from any model but the ResNet34."""
    segmentation, embeddings = _checked(analysis, plda)
    spells = Spells.of(segmentation, analysis.step_s)
    voices = LocalSpeakers.of(spells, embeddings)
    timeline = Timeline(spells, float(analysis.duration), count.most)
    evidence = Evidence(voices, timeline, plda is not None)
    centroids = find_speakers(voices, plda, analysis, threshold)
    answer = recount(evidence, evidence.answer(centroids), count)
    speakers = np.where(voices.training, answer.speaker_of[voices.heard], UNASSIGNED)
    parts = halves(voices.embeddings, voices.alone_s, speakers, len(answer.centroids))
    result = diarization(
        timeline.starts_s, answer.speech, answer.centroids, parts, analysis.duration, analysis.name
    )
    return fill_count(result, count)


def _checked(analysis: Analysis, plda: Plda | None) -> tuple[np.ndarray, np.ndarray]:
    """The segmentation and the embeddings, of an Analysis that a caller may have built."""
    if not isinstance(analysis, Analysis):
        raise UsageError(f"expected an Analysis, as analyze() returns, not {type(analysis)}")
    segmentation, embeddings = np.asarray(analysis.segmentation), np.asarray(analysis.embeddings)
    if segmentation.shape[1:] != (FRAMES, LOCAL_SPEAKERS) or segmentation.dtype.kind not in "biuf":
        raise UsageError(
            f"Analysis.segmentation must be numbers of shape [windows, {FRAMES}, "
            f"{LOCAL_SPEAKERS}], not {segmentation.dtype} of shape {list(segmentation.shape)}"
        )
    if (
        embeddings.shape[:-1] != (len(segmentation), LOCAL_SPEAKERS)
        or embeddings.dtype.kind not in "iuf"
    ):
        raise UsageError(
            f"Analysis.embeddings must be numbers of shape [{len(segmentation)}, "
            f"{LOCAL_SPEAKERS}, size], not {embeddings.dtype} of shape {list(embeddings.shape)}"
        )
    if plda is not None and embeddings.shape[2] != plda.embedding_size:
        raise UsageError(
            f"Analysis.embeddings have {embeddings.shape[2]} values each, but this pipeline's "
            f"have {plda.embedding_size}. Assign with the speaker model that made them."
        )
    if not isinstance(analysis.duration, Real) or not 0 <= analysis.duration < math.inf:
        raise UsageError(f"Analysis.duration must be seconds, not {analysis.duration!r}")
    if analysis.step_s not in (1, 2):
        raise UsageError(f"Analysis.step_s must be 1 or 2, not {analysis.step_s!r}")
    return segmentation, embeddings
