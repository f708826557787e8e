"""A sound track's packets, and the plain way to decode them: one after the other."""

from collections.abc import Iterable, Iterator

import av
from av.container import InputContainer


def container_kind(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


class TrackReader:
    """For one pass. Skips what is damaged, as a player does, and counts it."""

    def __init__(self, container: InputContainer, stream: av.AudioStream) -> None:
        self.container, self.stream = container, stream
        self.good = self.bad = 0
        self.broke_off_at: int | None = None  # the byte where the last packet read begins

    def packets(self) -> Iterator[av.Packet]:
        """The last is empty, and flushes the codec."""
        packet = None
        try:
            for packet in self.container.demux(self.stream):
                yield packet
        except av.FFmpegError:
            self.broke_off_at = (packet and packet.pos) or 0

    def decoded(self, packets: Iterable[av.Packet]) -> Iterator[av.AudioFrame]:
        decode = self.stream.codec_context.decode
        for packet in packets:
            try:
                frames = decode(packet)
            except av.FFmpegError:
                self.bad += 1
            else:
                self.good += len(frames)
                yield from frames
