"""Clustering's steps, in order."""

import numpy as np

from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis, checked
from speakrs_py.speakers.community.centroids import find_speakers
from speakrs_py.speakers.community.local_speakers import LocalSpeakers
from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.community.recount import Evidence, recount
from speakrs_py.speakers.count import SpeakerCount, fill_count
from speakrs_py.speakers.spells import Spells
from speakrs_py.speakers.splitting import halves
from speakrs_py.speakers.turns import UNASSIGNED, Timeline, diarization

TWO_PEOPLE = 0.5  # a similarity. Overlap takes one person's halves down to 0.56; two reach 0.46


def assign(
    analysis: Analysis, plda: Plda, count: SpeakerCount, threshold: float | None = None
) -> Diarization:
    """Who spoke when. `threshold` is a cosine."""
    analysis = checked(analysis, plda.embedding_size)
    spells = Spells.of(analysis.segmentation, analysis.step_s)
    voices = LocalSpeakers.of(spells, analysis.embeddings)
    timeline = Timeline(spells, float(analysis.duration), count.most)
    evidence = Evidence(voices, timeline)
    centroids = find_speakers(voices, plda, analysis, threshold)
    answer = recount(evidence, evidence.answer(centroids), count)
    speakers = np.where(voices.training, answer.speaker_of[voices.heard], UNASSIGNED)
    parts = halves(voices.embeddings, voices.alone_s, speakers, len(answer.centroids), TWO_PEOPLE)
    result = diarization(
        timeline.starts_s, answer.speech, answer.centroids, parts, analysis.duration, analysis.name
    )
    return fill_count(result, count)
