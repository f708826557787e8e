"""The networks' part of a beat: one window, and the segments that it makes final.

Window n ends with the stream's second n, so the first begin in silence. Frames count from the
start of window 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_S, WINDOW_SAMPLES, Batch, Stretch
from speakrs_py.models.backend import Backend
from speakrs_py.models.segmentation import FRAME_STEP_S
from speakrs_py.models.speaker import SpeakerModel
from speakrs_py.speakers.segments.cutting import Segments, cut, frame_at
from speakrs_py.speakers.segments.method import embed, local_speakers
from speakrs_py.speakers.spells import Spells

LEAD_S = WINDOW_S - 1  # of silence before the stream
_AUDIBLE, _SILENT = 0.01, 1e-5  # standard deviations


class Beat(NamedTuple):
    """number: of its window. segmentation: [589, 3], that window's.
    segments, embeddings: from the last beat's `settled` on. Those past `final` only help to decide.
    final: the frame before which everything is now decided.
    settled: `final`, or the start of a segment that runs past it. The next beat cuts from there.
    """

    number: int
    segmentation: np.ndarray
    segments: Segments
    embeddings: np.ndarray
    final: int
    settled: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Beats(Stretch):
    """Consecutive beats of one stream. `samples` start with the first one's window.

    Each window goes through the networks by itself, so no result depends on how many came at once.

    number: the first one's. finals: the `final` of each.
    earlier: [windows, 589, 3], the segmentation of those before that reach into its window.
    settled: the last beat's.
    """

    number: int
    finals: list[int]
    earlier: np.ndarray
    settled: int

    @property
    def windows(self) -> int:
        return len(self.finals)

    @property
    def seconds(self) -> int:
        return self.windows * WINDOW_S

    def each_window(self) -> Iterator[tuple[int, np.ndarray]]:
        for index in range(self.windows):
            yield self.number + index, self.samples[index * SAMPLE_RATE :][:WINDOW_SAMPLES]


def stream_frame(time_s: float) -> int:
    return frame_at(time_s + LEAD_S)


def first_frame(window: int) -> int:
    return round(window / FRAME_STEP_S)


def shifted(segments: Segments, frames: int) -> Segments:
    return Segments(segments.start + frames, segments.end + frames, segments.talkers)


def hear_beats(model: SpeakerModel, backend: Backend, batch: Batch) -> list[list[Beat]]:
    """For each stream's `Beats` in the batch."""
    streams = cast(tuple[Beats, ...], batch.stretches)
    windows = [window for beats in streams for window in beats.each_window()]
    whole = Batch(tuple(Stretch(_audible(samples)) for _, samples in windows), batch.urgent)
    segmentations = batch.by_stretch(local_speakers(backend.segment(whole)))
    cuts = [beat for pair in zip(streams, segmentations, strict=True) for beat in _cut(*pair)]

    # The silence before the stream stays out of the mean that features lose.
    spoken, own = [], []
    for (number, samples), beat in zip(windows, cuts, strict=True):
        silent_s = max(0, LEAD_S - number)
        spoken.append(Stretch(samples[silent_s * SAMPLE_RATE :]))
        own.append(shifted(beat.segments, -first_frame(number + silent_s)))
    embeddings = embed(model, backend, Batch(tuple(spoken), batch.urgent), own)
    heard = (beat._replace(embeddings=e) for beat, e in zip(cuts, embeddings, strict=True))
    return [list(islice(heard, beats.windows)) for beats in streams]


def _audible(samples: np.ndarray) -> np.ndarray:
    """Segmentation normalizes a window, but not one so quiet that its epsilon outweighs it."""
    level = max(float(samples.std()), _SILENT)
    return samples * np.float32(_AUDIBLE / level) if level < _AUDIBLE else samples


def _cut(beats: Beats, segmentation: np.ndarray) -> Iterator[Beat]:
    """With no embeddings yet."""
    known, settled = np.concatenate([beats.earlier, segmentation]), beats.settled
    for index, final in enumerate(beats.finals):
        number = beats.number + index
        covering = known[: len(beats.earlier) + index + 1][-WINDOW_S:]
        offset = first_frame(number + 1 - len(covering))
        spells = Spells.of(covering, step_s=1)
        start = max(settled, first_frame(max(number, LEAD_S)))
        segments = shifted(cut(spells, start - offset, int(spells.end.max())), offset)
        settled = int(segments.start[segments.end > final].min(initial=final))
        yield Beat(number, covering[-1], segments, np.empty(0), final, settled)
