"""From a batch of audio to each window's local speakers and their embeddings, on any engine."""

import numpy as np

from speakrs_py.errors import UsageError
from speakrs_py.geometry import (
    EMBEDDING_SIZE,
    FBANK_FRAMES,
    FBANK_HOP,
    FRAMES,
    LOCAL_SPEAKERS,
    POWERSET,
    SAMPLE_RATE,
    TRUNK_FRAMES,
    TRUNK_STRIDE,
    fbank_frames,
)
from speakrs_py.lane import Lane, Spans
from speakrs_py.models import Models
from speakrs_py.windows import Batch

# Each mode's step with a custom speaker model, which can only save time by skipping windows.
# The ResNet34 shares its trunk instead, and keeps them all.
STEPS_S = {"exact": 1, "fast": 2}

_FBANK_RATE = SAMPLE_RATE // FBANK_HOP
_BITS = (1 << np.arange(LOCAL_SPEAKERS)).astype(np.uint8)
_BITS_OF_CLASS = bytes((POWERSET @ _BITS).tolist()).ljust(256, b"\0")
_MIN_FRAMES_ALONE = 3


class WindowAnalyzer:
    """Thread-safe. On the ResNet34 it has no loop over windows: a GPU waits for it."""

    def __init__(self, models: Models, mode: str = "exact") -> None:
        if mode not in STEPS_S:
            raise UsageError(f"mode must be {' or '.join(STEPS_S)}, not {mode!r}")
        self.step_s = STEPS_S[mode] if models.speaker_model else 1
        self._shares_trunk = mode == "fast"
        self._custom = None
        if models.speaker_model:
            from speakrs_py.networks.custom import SpeakerModel  # a GPU needs no ONNX Runtime

            self._custom = SpeakerModel(models.speaker_model)
        self.embedding_size = self._custom.size if self._custom else EMBEDDING_SIZE

    def __call__(self, lane: Lane, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Segmentation [windows, 589, 3] uint8, and embeddings [windows, 3, size] or NaN."""
        classes = lane.segment(batch)
        # One bit for each local speaker; `translate` is several times faster than indexing.
        bits = np.frombuffer(classes.tobytes().translate(_BITS_OF_CLASS), np.uint8)
        bits = bits.reshape(classes.shape)
        segmentation = np.empty((*classes.shape, LOCAL_SPEAKERS), np.uint8)
        for speaker in range(LOCAL_SPEAKERS):
            segmentation[..., speaker] = (bits & _BITS[speaker]) > 0
        active = (np.bitwise_or.reduce(bits, axis=1)[:, None] & _BITS) > 0

        embeddings = np.full((*active.shape, self.embedding_size), np.nan, np.float32)
        windows = np.flatnonzero(active.any(axis=1))
        if len(windows):
            embeddings[windows] = self._embed(lane, batch, windows, bits[windows])
            embeddings[~active] = np.nan
        return segmentation, embeddings

    def _embed(self, lane: Lane, batch: Batch, windows: np.ndarray, bits: np.ndarray) -> np.ndarray:
        if self._custom:
            selected = window_spans(batch, windows, speaker_masks(bits, FBANK_FRAMES))
            return self._custom.embed(lane.filterbank(batch), selected)
        masks = speaker_masks(bits, TRUNK_FRAMES)
        if not self._shares_trunk:
            return lane.embed(batch, [window_spans(batch, windows, masks)])[0]
        members, spans = zip(*stretch_spans(batch, windows, masks), strict=True)
        embeddings = np.empty((len(windows), LOCAL_SPEAKERS, EMBEDDING_SIZE), np.float32)
        embeddings[np.concatenate(members)] = np.concatenate(lane.embed(batch, spans))
        return embeddings


def speaker_masks(bits: np.ndarray, size: int) -> np.ndarray:
    """[windows, 3, size] uint8: where each speaks alone, or at all if that is hardly ever.

    `bits` is [windows, 589] uint8, with a bit for each local speaker.
    """
    speakers = _BITS[:, None]
    frames_alone = (bits[:, None] == speakers).view(np.uint8).sum(axis=2, dtype=np.uint16)
    compared = np.where(frames_alone >= _MIN_FRAMES_ALONE, np.uint8(255), _BITS)
    resized = bits.take(np.arange(size) * FRAMES // size, axis=1)
    return ((resized[:, None] & compared[..., None]) == speakers).view(np.uint8)


def window_spans(batch: Batch, windows: np.ndarray, masks: np.ndarray) -> Spans:
    """A span for each of `windows`."""
    starts_s = batch.window_starts_s[windows]
    first = starts_s * _FBANK_RATE
    valid = _valid_ends(batch)[_stretches_at(batch, starts_s)] - first
    pools = np.arange(len(windows))
    return Spans(FBANK_FRAMES, first, valid.clip(0, FBANK_FRAMES), pools, pools * 0, masks)


def stretch_spans(
    batch: Batch, windows: np.ndarray, masks: np.ndarray
) -> list[tuple[np.ndarray, Spans]]:
    """A span for each stretch with speech, grouped by length, with its places in `windows`."""
    starts_s = batch.window_starts_s[windows]
    stretches = _stretches_at(batch, starts_s)
    firsts = batch.stretch_starts_s * _FBANK_RATE
    valid = _valid_ends(batch) - firsts[:-1]
    # A second is 12.5 trunk frames, so every other window is pooled 40 ms early.
    offsets = (starts_s * _FBANK_RATE - firsts[stretches]) // TRUNK_STRIDE
    lengths_s = np.diff(batch.stretch_starts_s)[stretches]
    groups = []
    for length_s in np.unique(lengths_s).tolist():
        members = np.flatnonzero(lengths_s == length_s)
        used, pool_spans = np.unique(stretches[members], return_inverse=True)
        frames = fbank_frames(length_s * SAMPLE_RATE)
        spans = Spans(
            frames, firsts[used], valid[used], pool_spans, offsets[members], masks[members]
        )
        groups.append((members, spans))
    return groups


def _stretches_at(batch: Batch, times_s: np.ndarray) -> np.ndarray:
    return np.searchsorted(batch.stretch_starts_s, times_s, side="right") - 1


def _valid_ends(batch: Batch) -> np.ndarray:
    """[stretches]: each one's first filterbank frame that reaches into its padding."""
    counts = [fbank_frames(len(stretch.samples)) for stretch in batch.stretches]
    return batch.stretch_starts_s[:-1] * _FBANK_RATE + counts
