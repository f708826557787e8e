"""What passes between boundaries on the device.

`read` gives the arrays that the ONNX reference takes or gives. `upload` and `write` take them.
"""

from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_SAMPLES, Batch
from speakrs_py.cuda.buffers import Arena, Buffer
from speakrs_py.cuda.clips import ClipGrid, planned_rows
from speakrs_py.cuda.planes import ImageGrid, new_planes, padded, read_rows, write_rows
from speakrs_py.cuda.sizes import CLASSES, LSTM_BLOCK_WINDOWS, NOT_FINITE
from speakrs_py.models.backend import Clips, Spans, without_mean
from speakrs_py.models.filterbank import MELS
from speakrs_py.models.resnet import EMBEDDING_SIZE, TRUNK_CHANNELS, TRUNK_FRAMES, TRUNK_ROWS
from speakrs_py.models.segmentation import FRAMES, LOCAL_SPEAKERS

# A prime, so that the samples that estimate a level are not in step with a tone.
_LEVEL_STEP = 251


def _uploaded(arena: Arena, values: np.ndarray, dtype: DTypeLike = np.float32) -> Buffer:
    buffer = arena.buffer(dtype, values.size)
    buffer.write(values)
    return buffer


@dataclass(frozen=True)
class Waveforms:
    """[count, length] samples."""

    buffer: Buffer
    count: int
    length: int

    @classmethod
    def upload(cls, arena: Arena, samples: np.ndarray) -> Self:
        return cls(_uploaded(arena, samples), *samples.shape)

    def read(self) -> np.ndarray:
        return self.buffer.read().reshape(self.count, self.length)


@dataclass(frozen=True)
class Energies:
    """[count, frames, 80] log-mel energies."""

    buffer: Buffer
    count: int
    frames: int

    def read(self) -> np.ndarray:
        return self.buffer.read().reshape(self.count, self.frames, MELS)

    def write(self, values: np.ndarray) -> None:
        self.buffer.write(values)


def levels(batch: Batch) -> np.ndarray:
    """[seconds]: about the DC offset of each second's stretch."""
    means = [stretch.samples[::_LEVEL_STEP].mean() for stretch in batch.stretches]
    return np.repeat(means, np.diff(batch.stretch_starts_s))


@dataclass(frozen=True)
class Windows:
    """Views of shared samples, from `starts` in seconds."""

    samples: Buffer
    levels: Buffer
    starts: Buffer

    @classmethod
    def upload(cls, arena: Arena, batch: Batch) -> Self:
        starts = _uploaded(arena, batch.window_starts_s, np.int32)
        return cls(_uploaded(arena, batch.samples()), _uploaded(arena, levels(batch)), starts)

    @property
    def count(self) -> int:
        return self.starts.length

    @property
    def seconds(self) -> int:
        return self.levels.length

    def read(self) -> np.ndarray:
        samples = self.samples.read()
        return np.stack([samples[s * SAMPLE_RATE :][:WINDOW_SAMPLES] for s in self.starts.read()])


@dataclass(frozen=True)
class SequenceGrid:
    """Where `count` sequences lie in the rows of planes. The LSTM wants windows side by side."""

    count: int
    length: int
    side_by_side: bool

    @property
    def window_rows(self) -> int:
        return 1 if self.side_by_side else self.length

    @property
    def step_rows(self) -> int:
        return padded(self.count, LSTM_BLOCK_WINDOWS) if self.side_by_side else 1

    @property
    def rows(self) -> int:
        return self.length * (self.step_rows if self.side_by_side else self.count)

    def real_rows(self) -> np.ndarray:
        """[count, length]"""
        windows, steps = np.ogrid[: self.count, : self.length]
        return windows * self.window_rows + steps * self.step_rows


Grid = TypeVar("Grid", SequenceGrid, ImageGrid, ClipGrid)


@dataclass(frozen=True)
class Activations(Generic[Grid]):
    """Planes: [count, length, channels] sequences, or [count, time, mel, channels] images."""

    buffer: Buffer
    grid: Grid
    channels: int

    @classmethod
    def new(cls, arena: Arena, dtype: DTypeLike, grid: Grid, channels: int) -> Self:
        return cls(new_planes(arena, dtype, grid.rows, channels), grid, channels)

    @classmethod
    def upload(cls, arena: Arena, grid: Grid, values: np.ndarray) -> Self:
        activations = cls.new(arena, np.float32, grid, values.shape[-1])
        activations.write(values)
        return activations

    def read(self) -> np.ndarray:
        return read_rows(self.buffer, self.grid.rows)[self.grid.real_rows(), : self.channels]

    def write(self, values: np.ndarray) -> None:
        write_rows(self.buffer, self.grid.rows, self.grid.real_rows(), values)


Sequences = Activations[SequenceGrid]
Images = Activations[ImageGrid]
ClipRows = Activations[ClipGrid]  # [clips, longest, channels], with zeros after each


@dataclass(frozen=True)
class Decisions:
    """[count, 589, 7] log-probabilities, and [count, 589] classes."""

    log_probabilities: Buffer
    classes: Buffer

    def read(self) -> np.ndarray:
        return self.log_probabilities.read().reshape(-1, FRAMES, CLASSES)

    def read_classes(self) -> np.ndarray:
        return self.classes.read().reshape(-1, FRAMES)

    def write(self, values: np.ndarray) -> None:
        self.log_probabilities.write(values)
        self.classes.write(np.where(np.isnan(values).any(-1), NOT_FINITE, values.argmax(-1)))


@dataclass(frozen=True)
class SpanFrames:
    """Spans of `frames` in a filterbank, as in `Spans`. Reading subtracts their means."""

    energies: Energies
    first_frames: Buffer
    valid_frames: Buffer
    frames: int

    @classmethod
    def upload(cls, arena: Arena, fbank: np.ndarray, spans: Spans) -> Self:
        first = _uploaded(arena, spans.first_frames, np.int32)
        valid = _uploaded(arena, spans.valid_frames, np.int32)
        return cls(Energies(_uploaded(arena, fbank), 1, len(fbank)), first, valid, spans.frames)

    @property
    def count(self) -> int:
        return self.first_frames.length

    def read(self) -> np.ndarray:
        fbank = self.energies.read()[0]
        spans = zip(self.first_frames.read(), self.valid_frames.read(), strict=True)
        return np.stack(
            [without_mean(fbank[first:][:valid], self.frames) for first, valid in spans]
        )


@dataclass(frozen=True)
class Pools:
    """Windows in the trunk's output, from `first_rows`, with [count, 3, 125] masks."""

    trunk: Images
    first_rows: Buffer
    masks: Buffer

    @classmethod
    def upload(cls, arena: Arena, trunk: np.ndarray, masks: np.ndarray) -> Self:
        grid = ImageGrid(len(trunk), 8 * TRUNK_FRAMES, halvings=3)
        first_rows = _uploaded(arena, grid.real_rows()[:, 0, 0], np.int32)
        return cls(Images.upload(arena, grid, trunk), first_rows, _uploaded(arena, masks, np.uint8))

    @property
    def count(self) -> int:
        return self.first_rows.length

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        times, mels = np.ogrid[:TRUNK_FRAMES, :TRUNK_ROWS]
        rows = self.first_rows.read()[:, None, None] + times * self.trunk.grid.pitch + mels
        trunk = read_rows(self.trunk.buffer, self.trunk.grid.rows)[rows, :TRUNK_CHANNELS]
        return trunk, self.masks.read().reshape(self.count, LOCAL_SPEAKERS, TRUNK_FRAMES)


def new_embeddings(arena: Arena, pools: int) -> Sequences:
    grid = SequenceGrid(pools, LOCAL_SPEAKERS, side_by_side=False)
    return Sequences.new(arena, np.float32, grid, EMBEDDING_SIZE)


def uploaded_grid(arena: Arena, clips: Clips) -> ClipGrid:
    grid = ClipGrid.new(arena, planned_rows(clips.lengths))
    grid.write(clips)
    return grid


@dataclass(frozen=True)
class ClipFrames:
    """Clips in a filterbank. Reading subtracts their means, and pads them to the longest."""

    energies: Energies
    grid: ClipGrid

    @classmethod
    def upload(cls, arena: Arena, fbank: np.ndarray, clips: Clips) -> Self:
        energies = Energies(_uploaded(arena, fbank), 1, len(fbank))
        return cls(energies, uploaded_grid(arena, clips))

    def read(self) -> np.ndarray:
        return self.grid.read().stacked_features(self.energies.read()[0])


@dataclass(frozen=True)
class ClipEmbeddings:
    """[clips, size], in a buffer with room for more."""

    buffer: Buffer
    grid: ClipGrid
    size: int

    def read(self, clips: int = 0) -> np.ndarray:
        used = self.buffer.part(0, (clips or len(self.grid.lengths())) * self.size)
        return used.read().reshape(-1, self.size)

    def write(self, values: np.ndarray) -> None:
        self.buffer.part(0, values.size).write(values)
