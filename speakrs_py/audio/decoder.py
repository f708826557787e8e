"""What each way of getting samples offers."""

from collections.abc import Generator
from typing import Literal, Protocol, TypeAlias

import numpy as np

# A number from 0, every track side by side as channels, or None for the main one.
Track: TypeAlias = Literal["all"] | int | None

MAX_S = 48 * 3600
TICKS_PER_S = 25  # levels are measured tick by tick, and a block holds whole ticks

_BLOCK_SAMPLES = 2**19  # over all channels: few enough to stay in the processor's cache

CUT_OFF = "the file is cut off; using the part that is there"


class Unreadable(Exception):
    """The cause alone; `Recording` adds the name."""


class Decoder(Protocol):
    """`expected_s` comes from the header. `warnings` is complete after a whole pass."""

    rate: int
    channels: int
    expected_s: float | None
    warnings: list[str]

    def blocks(self) -> Generator[np.ndarray]:
        """One pass from the start, as [frames, channels], cut every `block_frames`."""


def tick_frames(rate: int) -> int:
    return max(1, rate // TICKS_PER_S)


def block_frames(channels: int, rate: int) -> int:
    """Every decoder cuts here, so the same samples give the same pieces from any source."""
    return max(1, _BLOCK_SAMPLES // channels // tick_frames(rate)) * tick_frames(rate)


def check_length(seconds: float) -> None:
    if seconds > MAX_S:
        raise Unreadable(f"longer than the limit of {MAX_S // 3600} hours. Split it into parts")


def check_track_exists(track: Track, tracks: int) -> None:
    if not isinstance(track, str | None) and track >= tracks:
        raise Unreadable(f"there is no track {track}: it has {tracks}, from 0")
