"""Decodes runs of a long track's packets side by side, to the plain decoder's samples.

PyAV takes the GIL several times for each packet, so threads that call it only hinder each other.
Instead each run is packed into a small NUT file in memory, which FFmpeg's `amovie` filter decodes
with no call to Python. Its codec starts cold, on a lead-in of the packets before the run.

From the first run with anything odd in it, the plain decoder takes the rest of the track.
"""

import base64
import contextlib
import gc
import io
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import av
import av.filter
import numpy as np

from speakrs_py import threads
from speakrs_py.audio import spare_cores
from speakrs_py.audio.frames import LARGE_FRAME
from speakrs_py.audio.track import Track, container_kind

# The packets after which a codec has forgotten how it started. AAC never does, because its noise
# generator runs through the whole track, nor Opus, whose speech filters keep rounding alive.
_LEAD_IN = {
    ("flac", "flac"): 1,
    ("mp3", "mp3float"): 100,  # at the lowest bit rate, a frame's bits lie up to 85 frames back
}
_RUN_S = 45
_RUN_SAMPLES = 2**22  # over all channels
_RUN_PACKETS = 5_000
_FEWEST_RUNS = 4
_FEWEST_CORES = 3  # packing costs what a second core gains
_MOST_THREADS = 6  # as many as the one that reads and packs can keep busy
_JITTER_S = 0.005
_PADDING_S = 0.06  # which the last packet's timestamp counts, and the decoder trims
# Only this version of NUT keeps the packets' side data, which trims a track's end.
_NUT = {"syncpoints": "none", "strict": "experimental", "write_index": "0"}

Run = list[av.Packet]


def in_runs(track: Track) -> Generator[av.AudioFrame]:
    """All of the track's frames. Closing ends the threads."""
    stream = track.stream
    lead_in = _LEAD_IN.get((container_kind(track.container), stream.codec_context.name))
    if not lead_in or spare_cores.share() < _FEWEST_CORES:
        yield from track.decoded(track.packets())
        return
    packets = track.packets()
    # Headers and the encoder's delay stay with the plain decoder, and out of every lead-in.
    first = list(itertools.islice(packets, 2 * lead_in))
    runs = _cut(packets, stream)
    head = list(itertools.islice(runs, _FEWEST_RUNS))
    runs = itertools.chain([first], head, runs)
    if len(head) == _FEWEST_RUNS:
        runs = yield from _side_by_side(track, runs, lead_in)
    yield from track.decoded(itertools.chain.from_iterable(runs))


def _cut(packets: Iterable[av.Packet], stream: av.AudioStream) -> Iterator[Run]:
    run_s = min(_RUN_S, _RUN_SAMPLES / max(1, stream.channels * stream.rate))
    ticks = int(run_s / (stream.time_base or 1))
    run: Run = []
    start = 0
    for packet in packets:
        pts = packet.pts or start
        if run and packet.size and (len(run) >= _RUN_PACKETS or abs(pts - start) > ticks):
            yield run
            run = []
        start = start if run else pts
        run.append(packet)
    yield run


def _side_by_side(
    track: Track, runs: Iterator[Run], lead_in: int
) -> Generator[av.AudioFrame, None, Iterator[Run]]:
    """Returns the runs that are left, with the plain decoder ready for them."""
    first = done = next(runs)
    waiting = deque([next(runs)])  # the last has no job yet, since a job needs what follows it
    jobs: deque[_Job] = deque()
    before, frames = first, list(track.decoded(first))
    try:
        yield from frames
        while waiting and frames and spare_cores.share() >= _FEWEST_CORES:
            while len(jobs) < min(len(waiting), spare_cores.share(), _MOST_THREADS):
                run, after = waiting[-1], next(runs, [])
                jobs.append(_Job(track.stream, before[-lead_in:], run, after[:1]))
                waiting.extend(filter(None, [after]))
                before = run
            if frames := jobs[0].frames_after(frames[-1]):
                jobs.popleft()
                done = waiting.popleft()
                track.good += len(done)
                yield from frames
    finally:
        threads.join(job.thread for job in jobs)
    if waiting and done is not first:
        deque(Track(track.container, track.stream).decoded(done), maxlen=0)
    return itertools.chain(waiting, runs)


class _Job:
    """One run, on a thread of its own. `after` is the next packet, unless the run is the last."""

    def __init__(self, stream: av.AudioStream, lead_in: Run, run: Run, after: Run) -> None:
        self._frames: list[av.AudioFrame] = []
        packets = [*lead_in, *run, *after]
        if last := not packets[-1].size:
            packets.pop()
        try:
            nut = _packed(stream, packets) if after or last else None  # or reading broke off
        except av.FFmpegError:  # timestamps that go back, for one
            nut = None
        self.thread = threads.start("run", self._decode, nut, lead_in[-1], packets[-1], last)

    def _decode(self, nut: str | None, start: av.Packet, end: av.Packet, last: bool) -> None:
        """Keeps the frames only if they fill the time that the packets' timestamps span."""
        if not nut or start.pts is None or end.pts is None:
            return
        frames, clock_s = [], float(start.pts * start.time_base)
        end_s = (end.pts + last * (end.duration or 0)) * end.time_base
        with contextlib.suppress(av.FFmpegError):
            for frame in _unpacked(nut, start.pts, 2**62 if last else end.pts):
                if frame.time is None or abs(frame.time - clock_s) > _JITTER_S:
                    return
                clock_s += frame.samples / frame.rate
                frames.append(frame)
            if abs(end_s - clock_s) <= (_PADDING_S if last else _JITTER_S):
                self._frames = frames

    def frames_after(self, last: av.AudioFrame) -> list[av.AudioFrame]:
        """No frames, unless the lead-in ended on the same samples as the run before."""
        self.thread.join()
        if len(self._frames) < 2:
            return []
        seam, *frames = self._frames
        ours, theirs = seam.to_ndarray(), last.to_ndarray()
        shared = min(ours.shape[1], theirs.shape[1])
        return frames if np.array_equal(ours[:, -shared:], theirs[:, -shared:]) else []


def _packed(stream: av.AudioStream, packets: Run) -> str:
    file = io.BytesIO()
    with av.open(file, "w", "nut", container_options=_NUT) as nut:
        nut.add_stream_from_template(stream)  # the first, as in every MP3 and FLAC file
        nut.mux(packets)
    return "data:audio/nut;base64," + base64.b64encode(file.getbuffer()).decode()


def _unpacked(nut: str, start_pts: int, end_pts: int) -> Iterator[Any]:
    """The frame of the packet at `start_pts` alone, then large ones up to `end_pts`."""
    only_itself = "protocol_whitelist=data:probesize=32"
    with _graph() as graph, contextlib.suppress(EOFError):
        graph.link_nodes(
            graph.add("amovie", filename=nut, f="nut", format_opts=only_itself, dec_threads="1"),
            graph.add("aselect", f"between(pts,{start_pts},{end_pts - 1})"),
            sink := graph.add("abuffersink"),
        ).configure()
        yield sink.pull()
        graph.set_audio_frame_size(LARGE_FRAME)
        while True:
            yield sink.pull()


@contextlib.contextmanager
def _graph() -> Iterator[av.filter.Graph]:
    graph = av.filter.Graph()
    graph.threads = 1  # or FFmpeg starts an idle one for each core
    try:
        yield graph
    finally:
        # A graph has no `close`, and its filters point back to it. Left to the garbage collector,
        # an hour's graphs hold on to half a gigabyte of buffers.
        for filters in gc.get_referents(graph):
            if isinstance(filters, dict):
                filters.clear()
