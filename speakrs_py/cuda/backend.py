"""The networks on one GPU for one thread, with streams and memory of its own."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from speakrs_py.audio.windows import BATCH_S_PER_WINDOW, SAMPLE_RATE, WINDOW_S, Batch
from speakrs_py.cuda.buffers import Allocation, Buffer, Pinned
from speakrs_py.cuda.clips import LEAST_FP16_FRAMES, MOST_ROWS, planned_rows
from speakrs_py.cuda.driver import Device, Stream
from speakrs_py.cuda.plan import Plan
from speakrs_py.cuda.programs import (
    ClipPlan,
    EmbeddingPlan,
    FilterbankPlan,
    SegmentationPlan,
    Stages,
)
from speakrs_py.cuda.sizes import NOT_FINITE
from speakrs_py.cuda.values import Energies, levels
from speakrs_py.errors import DeviceMemoryError
from speakrs_py.models.backend import Clips, Spans
from speakrs_py.models.filterbank import MELS, fbank_frames

BATCH_WINDOWS = 128
_BATCH_S = BATCH_WINDOWS * BATCH_S_PER_WINDOW
_BATCH_FRAMES = fbank_frames(_BATCH_S * SAMPLE_RATE)
# What a backend holds beside its workspace: a batch's samples and its filterbank.
FIXED_BYTES = 4 * (_BATCH_S * (SAMPLE_RATE + 1) + _BATCH_FRAMES * MELS)
_PLANS_KEPT = 64

Program = TypeVar("Program", bound=Plan)


class CudaBackend:
    """Implements `Backend`. Work that does not fit the workspace is halved until it does.

    `stages` gives the stages for a precision. What overflows in `precision` is redone in "fp32".
    """

    batch_windows = BATCH_WINDOWS

    def __init__(
        self, device: Device, stages: Callable[[str], Stages], precision: str, workspace: Allocation
    ) -> None:
        self.device, self.stages = device, stages
        self._precision, self._workspace = precision, workspace
        self._samples = Buffer.empty(device, np.float32, _BATCH_S * SAMPLE_RATE)
        self._levels = Buffer.empty(device, np.float32, _BATCH_S)
        self._energies = Buffer.empty(device, np.float32, _BATCH_FRAMES * MELS)
        self._pinned = Pinned(device, self._samples.length)
        self._copies = Stream(device)
        # By whether the batch is urgent. Segmentation goes ahead of another backend's embedding:
        # the LSTM takes few blocks for a long time, and the ResNet fills the card around it.
        self._embedding = {False: Stream(device, 0), True: Stream(device, 2)}
        self._segmentation = {False: Stream(device, 1), True: Stream(device, 3)}
        self._plans: OrderedDict[tuple[Any, ...], Any] = OrderedDict()
        self._loaded: weakref.WeakSet[Batch] = weakref.WeakSet()
        self._filtered: weakref.WeakSet[Batch] = weakref.WeakSet()

    def segment(self, batch: Batch) -> np.ndarray:
        self._load(batch)
        stream, starts = self._segmentation[batch.urgent], batch.window_starts_s
        stream.follow(self._copies)
        classes = self._classes(stream, starts, self._precision)
        overflowed = (classes == NOT_FINITE).any(axis=1)
        if overflowed.any():
            redone = self._classes(stream, starts[overflowed], "fp32")
            classes[overflowed] = np.where(redone == NOT_FINITE, 0, redone)
        return classes

    def filterbank(self, batch: Batch) -> np.ndarray:
        self._filter(batch)
        frames = fbank_frames(batch.seconds * SAMPLE_RATE)
        return self._energies.part(0, frames * MELS).read().reshape(frames, MELS)

    def embed_spans(self, batch: Batch, spans: Sequence[Spans]) -> list[np.ndarray]:
        self._filter(batch)
        stream, results = self._embedding[batch.urgent], []
        for group in spans:
            embeddings = self._embeddings(stream, group, self._precision)
            overflowed = ~np.isfinite(embeddings).all(axis=(1, 2))
            if overflowed.any():
                embeddings[overflowed] = self._embeddings(stream, _only(group, overflowed), "fp32")
            results.append(embeddings)
        return results

    def embed_clips(self, batch: Batch, clips: Clips) -> np.ndarray:
        self._filter(batch)
        embed = partial(self._clip_embeddings, self._embedding[batch.urgent])
        long = clips.lengths >= LEAST_FP16_FRAMES
        if not long.any():
            return embed(clips, "fp32")
        first = embed(clips.only(long), self._precision)
        embeddings = np.full((len(long), first.shape[1]), np.nan, np.float32)
        embeddings[long] = first
        left = ~np.isfinite(embeddings.sum(axis=1))  # short, or overflowed
        if left.any():
            embeddings[left] = embed(clips.only(left), "fp32")
        return embeddings

    def _load(self, batch: Batch) -> None:
        """Each stretch is on its way to the device while the next is put in pinned memory."""
        if batch in self._loaded:
            return
        self._loaded.clear()
        self._filtered.clear()
        self._copies.wait()
        self._levels.part(0, batch.seconds).write(levels(batch))
        for start_s, stretch in zip(batch.stretch_starts_s, batch.stretches, strict=False):
            start, length = int(start_s) * SAMPLE_RATE, stretch.seconds * SAMPLE_RATE
            pinned = self._pinned.values[start : start + length]
            pinned[: len(stretch.samples)] = stretch.samples
            pinned[len(stretch.samples) :] = 0
            self._samples.part(start, length).start_writing(pinned, self._copies)
        self._loaded.add(batch)

    def _filter(self, batch: Batch) -> None:
        self._load(batch)
        if batch not in self._filtered:
            stream = self._embedding[batch.urgent]
            stream.follow(self._copies)
            samples = self._samples.part(0, batch.seconds * SAMPLE_RATE)
            self._planned(FilterbankPlan, self._energies.allocation, self._precision, samples).run(
                stream
            )
            self._filtered.add(batch)

    def _classes(self, stream: Stream, starts_s: np.ndarray, precision: str) -> np.ndarray:
        first, seconds = int(starts_s[0]), int(starts_s[-1] - starts_s[0]) + WINDOW_S
        samples = self._samples.part(first * SAMPLE_RATE, seconds * SAMPLE_RATE)
        sizes = (samples, self._levels.part(first, seconds), len(starts_s))
        try:
            program = self._planned(SegmentationPlan, self._workspace, precision, *sizes)
            return program.classes(stream, starts_s - first)
        except DeviceMemoryError:
            if len(starts_s) == 1:
                raise
        return np.concatenate(
            [self._classes(stream, half, precision) for half in np.array_split(starts_s, 2)]
        )

    def _embeddings(self, stream: Stream, spans: Spans, precision: str) -> np.ndarray:
        count = len(spans.first_frames)
        sizes = (Energies(self._energies, 1, _BATCH_FRAMES), spans.frames, count, len(spans.masks))
        try:
            program = self._planned(EmbeddingPlan, self._workspace, precision, *sizes)
            return program.embeddings(stream, spans)
        except DeviceMemoryError:
            if count == 1:
                raise
        early = spans.pool_spans < (count + 1) // 2
        return np.concatenate(
            [self._embeddings(stream, _only(spans, half), precision) for half in (early, ~early)]
        )

    def _clip_embeddings(self, stream: Stream, clips: Clips, precision: str) -> np.ndarray:
        count, rows = len(clips.lengths), planned_rows(clips.lengths)
        sizes = (Energies(self._energies, 1, _BATCH_FRAMES), rows)
        try:
            if rows <= MOST_ROWS:
                program = self._planned(ClipPlan, self._workspace, precision, *sizes)
                return program.embeddings(stream, clips)
        except DeviceMemoryError:
            if count == 1:
                raise
        early = np.arange(count) < count // 2
        halves = (clips.only(half) for half in (early, ~early))
        return np.concatenate([self._clip_embeddings(stream, h, precision) for h in halves])

    def _planned(
        self, kind: Callable[..., Program], memory: Allocation, precision: str, *sizes: Any
    ) -> Program:
        key = (kind, precision, *sizes)
        if key not in self._plans:
            self._plans[key] = kind(memory, self.stages(precision), *sizes)
            if len(self._plans) > _PLANS_KEPT:
                self._plans.popitem(last=False)[1].release()
        self._plans.move_to_end(key)
        return self._plans[key]


def _only(spans: Spans, pools: np.ndarray) -> Spans:
    """The chosen pools, with the spans that they use."""
    used, pool_spans = np.unique(spans.pool_spans[pools], return_inverse=True)
    first, valid = spans.first_frames[used], spans.valid_frames[used]
    return Spans(
        spans.frames, first, valid, pool_spans, spans.pool_offsets[pools], spans.masks[pools]
    )
