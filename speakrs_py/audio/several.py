"""One decoder made of several: files that are joined end to end, and tracks side by side."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import zip_longest

import numpy as np

from speakrs_py.audio.blocks import as_floats, recut, resampled
from speakrs_py.audio.decoder import Decoder, Unreadable, block_frames, check_length
from speakrs_py.audio.spans import FileSpan

_TAG_BYTES = 2**16  # more than this, in no known format, is worth a warning


class JoinedDecoder:
    """Has the highest rate and the most channels of its parts. One of them is open at a time."""

    def __init__(
        self, spans: Iterable[FileSpan], open_span: Callable[[FileSpan, ExitStack], Decoder]
    ) -> None:
        self._open = open_span
        self._spans: list[FileSpan] = []
        self.rate = self.channels = 0
        self.warnings: list[str] = []
        total_s, errors = 0.0, []
        for span in spans:
            try:
                with ExitStack() as cleanup:
                    part = open_span(span, cleanup)
            except Unreadable as error:
                errors.append(error)
                if self._spans or span.size > _TAG_BYTES:
                    self.warnings.append(
                        f"leaving out {span.size:,} bytes that are cut off or unreadable: {error}"
                    )
                continue
            self._spans.append(span)
            self.rate, self.channels = max(self.rate, part.rate), max(self.channels, part.channels)
            total_s += part.expected_s or 0
            check_length(total_s)
        if not self._spans:
            raise errors[0]
        self.expected_s = total_s or None

    def blocks(self) -> Generator[np.ndarray]:
        with closing(self._parts()) as parts:
            yield from recut(parts, self.channels, block_frames(self.channels, self.rate))

    def _parts(self) -> Generator[Sequence[np.ndarray]]:
        for span in self._spans:
            with ExitStack() as cleanup:
                part = self._open(span, cleanup)
                for channels in _at_rate(part, self.rate, cleanup):
                    filler = channels[0] if part.channels == 1 else np.zeros_like(channels[0])
                    yield [*channels, *[filler] * (self.channels - part.channels)]
            self.warnings += part.warnings


class TracksDecoder:
    """The channels of every track. A track that ends early goes on in silence."""

    def __init__(self, tracks: Sequence[Decoder]) -> None:
        self._tracks = tracks
        self.rate = max(track.rate for track in tracks)
        self.channels = sum(track.channels for track in tracks)
        self.expected_s = max(track.expected_s or 0 for track in tracks) or None
        self.warnings: list[str] = []

    def blocks(self) -> Generator[np.ndarray]:
        size = block_frames(self.channels, self.rate)
        with ExitStack() as cleanup:
            passes = [
                recut(_at_rate(track, self.rate, cleanup), track.channels, size)
                for track in self._tracks
            ]
            for parts in zip_longest(*passes, fillvalue=np.empty((0, 1))):
                block = np.zeros((self.channels, max(map(len, parts))), np.float32)
                first = 0
                for track, part in zip(self._tracks, parts, strict=True):
                    block[first : first + track.channels, : len(part)] = part.T
                    first += track.channels
                yield block.T
        self.warnings = [warning for track in self._tracks for warning in track.warnings]


def _at_rate(decoder: Decoder, rate: int, cleanup: ExitStack) -> Iterator[list[np.ndarray]]:
    blocks = map(as_floats, cleanup.enter_context(closing(decoder.blocks())))
    return (list(block.T) for block in resampled(blocks, decoder.rate, rate))
