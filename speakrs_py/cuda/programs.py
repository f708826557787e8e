"""The things that a backend runs, each planned once for a size and then run many times."""

from collections.abc import Mapping

import numpy as np

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.cuda.boundaries import SEGMENTATION, Stage
from speakrs_py.cuda.buffers import Allocation, Buffer
from speakrs_py.cuda.clips import ClipGrid
from speakrs_py.cuda.driver import Stream
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.values import ClipFrames, Energies, Pools, SpanFrames, Waveforms, Windows
from speakrs_py.errors import ShapeError
from speakrs_py.models.backend import Clips, Spans
from speakrs_py.models.campplus import BODY, HEAD
from speakrs_py.models.filterbank import FBANK_FRAMES
from speakrs_py.models.resnet import POOL, TRUNK, TRUNK_FRAMES
from speakrs_py.models.segmentation import LOCAL_SPEAKERS
from speakrs_py.models.speaker import MIN_CLIP_FRAMES

Stages = Mapping[str, Stage]


def _check_range(name: str, values: np.ndarray, last: int, first: int = 0) -> None:
    """Tables hold addresses, which no launch can check."""
    if not first <= values.min() <= values.max() <= last:
        raise ShapeError(
            f"{name} run from {values.min()} to {values.max()}, but must be {first} to {last}"
        )


class FilterbankPlan(Plan):
    def __init__(self, memory: Allocation, stages: Stages, samples: Buffer) -> None:
        super().__init__(memory)
        self.energies: Energies = stages["fbank"].apply(self, Waveforms(samples, 1, samples.length))


class SegmentationPlan(Plan):
    def __init__(
        self, memory: Allocation, stages: Stages, samples: Buffer, levels: Buffer, windows: int
    ) -> None:
        super().__init__(memory)
        value = self._windows = Windows(samples, levels, self.buffer(np.int32, windows))
        for boundary in SEGMENTATION:
            self._decisions = value = stages[boundary].apply(self, value)

    def classes(self, stream: Stream, starts_s: np.ndarray) -> np.ndarray:
        _check_range("sincnet: window starts", starts_s, self._windows.seconds - WINDOW_S)
        self._windows.starts.write(starts_s)
        self.run(stream)
        return self._decisions.read_classes()


class EmbeddingPlan(Plan):
    def __init__(
        self,
        memory: Allocation,
        stages: Stages,
        energies: Energies,
        frames: int,
        spans: int,
        pools: int,
    ) -> None:
        super().__init__(memory)
        # What the host writes comes first, clear of any stage's scratch. One copy fills the tables.
        self._tables = self.buffer(np.int32, 2 * spans + pools)
        masks = self.buffer(np.uint8, pools * LOCAL_SPEAKERS * TRUNK_FRAMES)
        first, valid = self._tables.part(0, spans), self._tables.part(spans, spans)
        self._spans = SpanFrames(energies, first, valid, frames)
        trunk = stages[TRUNK].apply(self, self._spans)
        self._pools = Pools(trunk, self._tables.part(2 * spans, pools), masks)
        self._embeddings = stages[POOL].apply(self, self._pools)

    def embeddings(self, stream: Stream, spans: Spans) -> np.ndarray:
        grid, frames = self._pools.trunk.grid, self._spans.energies.frames
        _check_range("resnet: first frames", spans.first_frames, frames - spans.frames)
        _check_range("resnet: valid frames", spans.valid_frames, spans.frames)
        _check_range("pool: spans", spans.pool_spans, grid.count - 1)
        _check_range("pool: offsets", spans.pool_offsets, grid.real_lines - TRUNK_FRAMES)
        first_rows = grid.first_rows(spans.pool_spans, spans.pool_offsets)
        self._tables.write(np.concatenate([spans.first_frames, spans.valid_frames, first_rows]))
        self._pools.masks.write(spans.masks)
        self.run(stream)
        return self._embeddings.read()


class ClipPlan(Plan):
    def __init__(self, memory: Allocation, stages: Stages, energies: Energies, rows: int) -> None:
        super().__init__(memory)
        self._clips = ClipFrames(energies, ClipGrid.new(self, rows))
        self._embeddings = stages[BODY].apply(self, stages[HEAD].apply(self, self._clips))

    def embeddings(self, stream: Stream, clips: Clips) -> np.ndarray:
        frames = self._clips.energies.frames
        _check_range("clips: lengths", clips.lengths, FBANK_FRAMES, MIN_CLIP_FRAMES)
        _check_range("clips: frames", clips.frames, frames - 1)
        ends = np.append(clips.mean_first, clips.mean_first + clips.mean_frames)
        _check_range("clips: the frames of their means", ends, frames)
        self._clips.grid.write(clips)
        self.run(stream)
        return self._embeddings.read(len(clips.lengths))
