"""Clustering's steps, in order."""

import logging
import math
from numbers import Real

import numpy as np

from speakrs_py.analysis import Analysis
from speakrs_py.clustering.agglomeration import agglomerate
from speakrs_py.clustering.count import SpeakerCount
from speakrs_py.clustering.matching import match
from speakrs_py.clustering.plda import Plda
from speakrs_py.clustering.products import unit
from speakrs_py.clustering.spans import Spans
from speakrs_py.clustering.turns import Timeline, TurnArrays
from speakrs_py.clustering.vbx import vbx
from speakrs_py.errors import UsageError
from speakrs_py.geometry import FRAMES, LOCAL_SPEAKERS
from speakrs_py.result import Diarization, Turn

logger = logging.getLogger(__name__)


def assign(analysis: Analysis, plda: Plda | None, count: SpeakerCount) -> Diarization:
    """Who spoke when. `plda` is None for embeddings from any model but the ResNet34."""
    segmentation, embeddings = _checked(analysis, plda)
    spans = Spans.of(segmentation, analysis.step_s)
    heard = (spans.frames_speaking() > 0) & np.isfinite(embeddings).all(axis=2)
    voices = embeddings[heard].astype(np.float64)
    training = voices[spans.frames_speaking(alone=True)[heard] >= 0.2 * FRAMES]
    if len(training) < 2:
        centroids = voices.sum(axis=0, keepdims=True) / max(len(voices), 1)
    else:
        shares = _shares(training, plda)
        shares = shares[:, np.sort(np.argsort(-shares.sum(axis=0))[: count.most])]
        centroids = shares.T @ training / shares.sum(axis=0)[:, None]
    speaker_of = match(unit(voices), heard, centroids, distinct=plda is not None)
    turns, exclusive = Timeline(spans, analysis.duration, count.most).turns(speaker_of)
    result = _named(turns, exclusive, centroids, analysis)
    if len(result.speakers) < count.fewest:
        logger.warning(
            "%s: asked for %d speakers, but the audio holds only %d",
            analysis.name,
            count.fewest,
            len(result.speakers),
        )
    return result


def _shares(training: np.ndarray, plda: Plda | None) -> np.ndarray:
    points = unit(training)
    if plda is not None:
        return vbx(plda.features(training), plda.phi, agglomerate(points, 0.6))
    labels = agglomerate(points, 0.7045654963945799)
    members = labels[:, None] == np.arange(labels.max() + 1)
    large = members.sum(axis=0) >= min(12, max(1, round(len(points) / 10)))
    if not large.any():
        return np.ones((len(points), 1))
    centres = unit(members.T @ points)
    return np.eye(large.sum())[(centres @ centres[large].T).argmax(axis=1)[labels]]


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


def _named(
    turns: TurnArrays, exclusive: TurnArrays, centroids: np.ndarray, analysis: Analysis
) -> Diarization:
    """Name the speakers who have turns, by first appearance."""
    order = list(dict.fromkeys(turns.speaker.tolist()))
    names = {speaker: f"SPEAKER_{index:02d}" for index, speaker in enumerate(order)}

    def listed(arrays: TurnArrays) -> list[Turn]:
        speakers = map(names.__getitem__, arrays.speaker.tolist())
        return list(map(Turn, arrays.start_s.tolist(), arrays.end_s.tolist(), speakers))

    # Someone who is only ever heard in overlap has no centroid.
    embeddings = np.pad(centroids, ((0, LOCAL_SPEAKERS), (0, 0)))[order].astype(np.float32)
    return Diarization(
        listed(turns),
        listed(exclusive),
        list(names.values()),
        embeddings,
        float(analysis.duration),
        analysis.name,
    )
