"""From an Analysis of segments to turns."""

import numpy as np

from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.count import SpeakerCount, fill_count
from speakrs_py.speakers.segments.clustering import find_speakers, least_claim_s
from speakrs_py.speakers.segments.cutting import Segments, time_of
from speakrs_py.speakers.segments.evidence import SegmentEvidence
from speakrs_py.speakers.segments.links import find_links
from speakrs_py.speakers.segments.ranking import rank
from speakrs_py.speakers.spells import Spells
from speakrs_py.speakers.splitting import halves
from speakrs_py.speakers.turns import Speech, diarization


def assign(analysis: Analysis, threshold: float | None, count: SpeakerCount) -> Diarization:
    """Who spoke when."""
    segments = Segments(*np.asarray(analysis.segments).T)
    spells = Spells.of(analysis.segmentation, analysis.step_s)
    links = find_links(spells, segments, analysis.step_s)
    evidence = SegmentEvidence(segments, analysis.embeddings, links)
    labels = find_speakers(evidence, threshold, count)
    voices = evidence.voices(labels)

    overlap = segments.talkers > 1
    if len(voices) == 1:  # enough overlap makes a speaker of someone who is never heard alone
        overlap &= count.most != 1 and segments.seconds[overlap].sum() >= least_claim_s(evidence)
    segment, place = np.nonzero(np.stack([np.ones_like(overlap), overlap], axis=1))
    speaker, confidence = (field[segment, place] for field in rank(evidence, labels))
    edges = np.union1d(segments.start, segments.end)
    speech = Speech(
        np.searchsorted(edges, segments.start[segment]), speaker, place == 0, confidence
    )

    starts_s = np.minimum(time_of(edges), analysis.duration)
    speech = Speech(*(field[starts_s[speech.interval] < analysis.duration] for field in speech))
    parts = halves(evidence.directions, evidence.seconds, labels, len(voices))
    result = diarization(starts_s, speech, voices, parts, analysis.duration, analysis.name)
    return fill_count(result, count)
