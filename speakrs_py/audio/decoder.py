"""What each way of getting samples offers."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

# Samples in a block, over all channels: small enough to stay in the processor's cache.
BLOCK_SAMPLES = 2**19


class Unreadable(Exception):
    """The cause alone; `Recording` adds the name."""


class Decoder(Protocol):
    """`expected_s` comes from the header. `damage` says what a finished pass found wrong."""

    rate: int
    channels: int
    expected_s: float | None
    damage: str | None

    def blocks(self) -> Iterator[np.ndarray]:
        """One pass from the start, as [frames, channels] of integers or floats."""


def block_frames(channels: int) -> int:
    return max(1, BLOCK_SAMPLES // channels)
