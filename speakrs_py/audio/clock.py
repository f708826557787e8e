"""What a container says about time."""

import functools
import math
import re

import av
from av.container import Container, InputContainer

_STATE_LENGTH = ("mov", "flac", "asf", "nistsphere")
_GAP_S = 0.1  # timestamps that jump further ahead mark a pause in the sound
_SPLICE_S = 3600  # in a broadcast stream, a longer jump is a new clock


class TrackClock:
    """Follows the timestamps through one pass.

    time_s: where the last sound ends, by its timestamp.
    elapsed_s: sound and pauses so far.
    skipped_s: jumps ahead that cannot be pauses.
    """

    def __init__(self, stream: av.AudioStream) -> None:
        container = stream.container
        assert isinstance(container, InputContainer)
        self._longest_pause_s = math.inf
        if container_kind(container) in ("mpeg", "mpegts"):
            self._longest_pause_s = _SPLICE_S
        elif promised_s(stream):
            self._longest_pause_s = (container.duration or math.inf) / av.time_base
        self.time_s = (container.start_time or 0) / av.time_base
        self.elapsed_s = self.skipped_s = 0.0

    def advance(self, start_s: float | None, length_s: float) -> float:
        """Takes the next sound, and gives the pause before it."""
        pause_s = 0.0
        if start_s is not None and abs(gap_s := start_s - self.time_s) > _GAP_S:
            self.time_s = start_s
            if gap_s >= self._longest_pause_s:
                self.skipped_s += gap_s
            elif gap_s > 0:
                pause_s = gap_s
        self.time_s += length_s
        self.elapsed_s += pause_s + length_s
        return pause_s


def container_kind(container: Container) -> str:
    return container.format.name.split(",")[0]


def promised_s(stream: av.AudioStream) -> float:
    """The length that the file states, or 0 where FFmpeg guesses it from the bit rate."""
    container = stream.container
    assert isinstance(container, InputContainer)
    kind = container_kind(container)
    if kind == "matroska":
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.\d+)", stream.metadata.get("DURATION", "")):
            return functools.reduce(lambda s, part: s * 60 + float(part), tag.groups(), 0.0)
        stated = len(container.streams) == 1 and stream.duration is None  # which a guess fills in
        return (container.duration or 0) / av.time_base if stated else 0
    # An MP3 has an encoder delay only if it has the header that also gives its length.
    stated = kind in _STATE_LENGTH or (kind == "mp3" and bool(stream.start_time))
    return float((stream.duration or 0) * (stream.time_base or 0)) if stated else 0
