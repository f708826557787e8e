"""The ResNet34 on the CPU. It computes only the trunk frames that a mask needs."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py._base.parallel import in_parallel, workers
from speakrs_py.models.backend import Spans
from speakrs_py.models.resnet import TRUNK_CHANNELS, TRUNK_FRAMES, TRUNK_ROWS, TRUNK_STRIDE
from speakrs_py.models.runtime import Run

_TRUNK_REACH = 14  # how many trunk frames to each side the ResNet34 sees
_PIECE_FRAMES = 500  # the most trunk frames in one task, which bounds its memory


class _TrunkPiece(NamedTuple):
    """Frames of one span's trunk that are still to be computed."""

    features: np.ndarray
    trunk: np.ndarray
    start: int
    end: int


def embed_spans(
    run_trunk: Run, run_pool: Run, fbank: np.ndarray, spans: Sequence[Spans]
) -> list[np.ndarray]:
    def fill(piece: _TrunkPiece) -> None:
        first, last = max(0, piece.start - _TRUNK_REACH), piece.end + _TRUNK_REACH
        features = piece.features[None, first * TRUNK_STRIDE : last * TRUNK_STRIDE]
        (trunk,) = run_trunk(features)
        piece.trunk[piece.start : piece.end] = trunk[piece.start - first : piece.end - first]

    def pool(trunk: np.ndarray, place: tuple[int, int, np.ndarray]) -> np.ndarray:
        span, offset, masks = place
        window = trunk[None, span, offset : offset + TRUNK_FRAMES]
        return run_pool(window, masks[None])[0]

    trunks, pieces = [], []
    for group in spans:
        shape = (len(group.first_frames), ceil_div(group.frames, TRUNK_STRIDE))
        trunks.append(np.zeros((*shape, TRUNK_ROWS, TRUNK_CHANNELS), np.float32))
        needed = np.zeros(shape, bool)
        for span, offset, masks in _pools(group):
            needed[span, offset : offset + TRUNK_FRAMES] |= masks.any(axis=0)
        for span, features in enumerate(group.features(fbank)):
            pieces += [
                _TrunkPiece(features, trunks[-1][span], *ends) for ends in _ranges(needed[span])
            ]
    in_parallel(fill, sorted(pieces, key=lambda piece: piece.start - piece.end))
    return [
        np.array(in_parallel(partial(pool, trunk), list(_pools(group))))
        for trunk, group in zip(trunks, spans, strict=True)
    ]


def _pools(spans: Spans) -> Iterator[tuple[int, int, np.ndarray]]:
    return zip(spans.pool_spans, spans.pool_offsets, spans.masks, strict=True)


def _ranges(needed: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges that cover the needed frames. They skip long pauses, and share long speech out."""
    frames = np.flatnonzero(needed)
    for speech in np.split(frames, np.flatnonzero(np.diff(frames) > 2 * _TRUNK_REACH) + 1):
        if len(speech):
            length = speech[-1] + 1 - speech[0]
            even_shares = workers() * ceil_div(length, workers() * _PIECE_FRAMES)
            count = min(even_shares, ceil_div(length, TRUNK_FRAMES))
            yield from pairwise(speech[0] + np.arange(count + 1) * length // count)
