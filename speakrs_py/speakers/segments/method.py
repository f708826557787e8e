"""Each stretch cuts and embeds the part of the recording that its windows cover best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speakrs_py.audio.windows import SAMPLE_RATE, STRETCH_S, WINDOW_S, Batch, Stretch
from speakrs_py.models.backend import Backend
from speakrs_py.models.filterbank import FBANK_HOP, FBANK_LENGTH, FBANK_RATE, valid_ends
from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES, LOCAL_SPEAKERS, POWERSET
from speakrs_py.models.speaker import MIN_CLIP_FRAMES, SpeakerModel
from speakrs_py.result import Diarization
from speakrs_py.speakers.analysis import Analysis, checked
from speakrs_py.speakers.count import SpeakerCount
from speakrs_py.speakers.segments.assignment import assign
from speakrs_py.speakers.segments.cutting import Segments, cut, frame_at, time_of
from speakrs_py.speakers.spells import Spells

SHORTEST_EMBEDDED_S = 0.15
_LOCAL_SPEAKERS_OF_CLASS = np.array(POWERSET, np.uint8)


class HeardStretch(NamedTuple):
    """segmentation: [windows, 589, 3] uint8. embeddings: [segments, size], or NaN."""

    segmentation: np.ndarray
    segments: Segments
    embeddings: np.ndarray


class SegmentMethod:
    """Implements `Method`. `threshold` is a cosine; None calibrates on each recording."""

    def __init__(
        self, model: SpeakerModel, mode: str = "exact", threshold: float | None = None
    ) -> None:
        self._model, self._size, self._threshold = model, model.size, threshold
        self.step_s = 2 if mode == "fast" else 1

    def hear(self, backend: Backend, batch: Batch) -> list[HeardStretch]:
        segmentations = batch.by_stretch(local_speakers(backend.segment(batch)))
        segments = list(map(_own_segments, batch.stretches, segmentations))
        embeddings = embed(self._model, backend, batch, segments)
        return list(map(HeardStretch, segmentations, segments, embeddings))

    def join(self, heard: Sequence[HeardStretch], duration: float, name: str) -> Analysis:
        segmentation = [np.empty((0, FRAMES, LOCAL_SPEAKERS), np.uint8)]
        embeddings, segments = [np.empty((0, self._size), np.float32)], [np.empty((0, 3), np.int64)]
        for position, stretch in enumerate(heard):
            offset = round(position * STRETCH_S / FRAME_STEP_S)
            segmentation.append(stretch.segmentation)
            embeddings.append(stretch.embeddings)
            segments.append(np.add(np.transpose(stretch.segments), [offset, offset, 0]))
        table = np.concatenate(segments)
        # A stretch is not a whole number of frames, so neighbours may miss each other by one.
        meet = np.flatnonzero(table[1:, 0] - table[:-1, 1] <= 1)
        table[meet, 1] = table[meet + 1, 0]
        arrays = np.concatenate(segmentation), np.concatenate(embeddings)
        return Analysis(*arrays, duration, self.step_s, name, table)

    def assign(self, analysis: Analysis, count: SpeakerCount) -> Diarization:
        return assign(checked(analysis, self._size, in_segments=True), self._threshold, count)


def local_speakers(classes: np.ndarray) -> np.ndarray:
    """[windows, 589, 3] uint8, from what `Backend.segment` gives."""
    return _LOCAL_SPEAKERS_OF_CLASS.take(classes, axis=0)


def embed(
    model: SpeakerModel, backend: Backend, batch: Batch, segments: Sequence[Segments]
) -> list[np.ndarray]:
    """[segments, size] for each stretch, NaN for overlap and for the shortest.

    Each stretch's segments count their frames from its start.
    """
    counts = [len(own.start) for own in segments]
    stretch = np.repeat(np.arange(len(counts)), counts)
    joined = Segments(*map(np.concatenate, zip(*segments, strict=True)))
    times_s = time_of(np.stack([joined.start, joined.end]))
    frames = np.rint(times_s * FBANK_RATE - FBANK_LENGTH / FBANK_HOP / 2).astype(np.int64)
    start, end = frames + batch.stretch_starts_s[stretch] * FBANK_RATE
    lengths = np.minimum(end, valid_ends(batch)[stretch]) - start
    chosen = (joined.talkers == 1) & (joined.seconds >= SHORTEST_EMBEDDED_S)
    chosen &= lengths >= MIN_CLIP_FRAMES
    embeddings = np.full((len(stretch), model.size), np.nan, np.float32)
    if chosen.any():
        embeddings[chosen] = model.embed_segments(backend, batch, start[chosen], lengths[chosen])
    return np.split(embeddings, np.cumsum(counts[:-1], dtype=np.intp))


def _own_segments(stretch: Stretch, segmentation: np.ndarray) -> Segments:
    """Neighbouring stretches part in the middle of the audio that they share."""
    seam_s = (WINDOW_S - stretch.step_s) / 2
    start_s = 0 if stretch.first else seam_s
    end_s = len(stretch.samples) / SAMPLE_RATE if stretch.last else STRETCH_S + seam_s
    return cut(Spells.of(segmentation, stretch.step_s), frame_at(start_s), frame_at(end_s))
