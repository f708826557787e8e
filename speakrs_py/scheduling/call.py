"""One call's recordings, steered from the caller's thread."""

import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from queue import Empty, SimpleQueue
from threading import current_thread, main_thread
from typing import Generic

from speakrs_py._base import threads
from speakrs_py._base.heap import release_free_pages
from speakrs_py._base.interrupts import abandoned
from speakrs_py.audio import Source
from speakrs_py.audio.sources import names
from speakrs_py.audio.windows import Batch
from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.scheduling.backlog import Ticket
from speakrs_py.scheduling.dispatcher import CLOSED, Dispatcher
from speakrs_py.scheduling.engine import SILENCE
from speakrs_py.scheduling.job import Job, Progress, Result, Steps

OnProgress = Callable[[Progress], object]

# A core decodes compressed audio at hundreds of times real time, and a GPU takes thousands.
_DECODERS_PER_BACKEND = 8
_JOBS_PER_RELEASE = 32
_REPORT_EVERY_S = 0.25  # at least, so that the callback can cancel soon


class Call(Generic[Result]):
    """Decodes on threads, feeds the dispatcher, and calls `finish` on threads.

    The caller's own code, which is `sources` and `progress`, runs on the caller's thread.
    """

    def __init__(
        self, dispatcher: Dispatcher, steps: Steps[Result], progress: OnProgress | None
    ) -> None:
        self._dispatcher, self._steps, self._progress = dispatcher, steps, progress
        self._most_decoders = max(
            2, min(threads.cores(), _DECODERS_PER_BACKEND * dispatcher.backends)
        )
        self._changed: SimpleQueue[Job] = SimpleQueue()
        self._open: dict[Job, Progress | None] = {}  # oldest first, with the last report
        self._decoders, self._finishers = threads.Crew("decode"), threads.Crew("finish")
        self._decoding: set[Job] = set()
        self._unanalyzed: set[Job] = set()
        self._analyzed: deque[Job] = deque()
        self._finishing: set[Job] = set()
        self._results: dict[Job, Result] = {}
        self._done: dict[Job, None] = {}  # in the order of finishing

    def one(self, source: Source) -> Result:
        [(_, result)] = self._outcomes([source], ordered=True)
        if isinstance(result, Exception):
            raise result
        return result

    def each(
        self, sources: Iterable[Source], ordered: bool
    ) -> Generator[tuple[Source, Result | SpeakrsError]]:
        check_many(sources)
        return self._each(sources, ordered)

    def _each(
        self, sources: Iterable[Source], ordered: bool
    ) -> Generator[tuple[Source, Result | SpeakrsError]]:
        with closing(self._outcomes(sources, ordered)) as outcomes:
            for job, result in outcomes:
                source = job.source
                yield source, named(result, source) if isinstance(result, Exception) else result

    def _outcomes(
        self, sources: Iterable[Source], ordered: bool
    ) -> Generator[tuple[Job, Result | Exception]]:
        pending, exhausted, broken = iter(sources), False, None
        try:
            while self._open or not exhausted:
                if self._dispatcher.closed:
                    if current_thread().daemon and not main_thread().is_alive():
                        raise SystemExit  # Python is ending, and this ends a thread in silence
                    raise UsageError(CLOSED)
                while not self._changed.empty():
                    self._advance(self._changed.get())
                job = next(iter(self._open if ordered else self._done), None)
                if ready := job in self._done:
                    assert job is not None
                    del self._open[job], self._done[job]
                    yield job, job.take_error() or self._results.pop(job)
                if not exhausted and self._has_room():
                    try:
                        source = next(pending)
                    except StopIteration:
                        exhausted = True
                    except Exception as error:  # raised after the work under way is handed over
                        exhausted, broken = True, error
                    else:
                        self._admit(source)
                elif not ready:
                    self._wait()
        finally:
            self._abandon()
        if broken:
            raise broken

    def _wait(self) -> None:
        try:
            job = self._changed.get(timeout=_REPORT_EVERY_S if self._progress else None)
        except Empty:
            pass
        else:
            return self._advance(job)
        job = next(job for job in self._open if job not in self._done)
        if self._progress:
            self._progress(self._open[job] or Progress(job.source, 0.0, None))

    def _has_room(self) -> bool:
        """Enough one-window recordings to fill every backend's batches, and no stage behind."""
        return (
            len(self._decoding) < self._most_decoders
            and len(self._analyzed) <= self._dispatcher.backends
            and len(self._open) < self._dispatcher.capacity_windows
        )

    def _admit(self, source: Source) -> None:
        steps, notify = self._steps, partial(_put_if_there, weakref.ref(self._changed))
        job = Job(source, steps, hear=steps.hear, urgent=steps.urgent, notify=notify)
        self._open[job] = None
        self._unanalyzed.add(job)
        self._decoding.add(job)
        self._decoders.run(self._decode, job)

    def _advance(self, job: Job) -> None:
        if job.error or job.stretch_count is not None:
            self._decoding.discard(job)
        if job not in self._open:
            return
        if job.error or job in self._results:
            self._unanalyzed.discard(job)
            self._finishing.discard(job)
            self._done[job] = None
        elif job in self._unanalyzed:
            analyzed = job.analyzed
            self._report(job)
            if analyzed:
                self._unanalyzed.remove(job)
                self._analyzed.append(job)
        while self._analyzed and len(self._finishing) < self._dispatcher.backends:
            job = self._analyzed.popleft()
            self._finishing.add(job)
            self._finishers.run(self._conclude, job)

    def _report(self, job: Job) -> None:
        if self._progress and job.signals:
            last, now = self._open[job], job.progress()
            self._open[job] = now
            if last is None or last[1:] != now[1:]:
                self._progress(now)

    def _decode(self, job: Job) -> None:
        abandoned.set(lambda: job.stopped or self._dispatcher.closed)
        try:
            with closing(job.decode()) as stretches:
                for place, stretch in stretches:
                    if stretch.silent:
                        (job.parts[place],) = job.hear(SILENCE, Batch((stretch,)))
                        job.notify(job)
                    else:
                        self._dispatcher.submit(Ticket(job, place, stretch))
                    if job.stopped:
                        break
        except Exception as error:
            job.fail(error)
        job.notify(job)

    def _conclude(self, job: Job) -> None:
        try:
            self._results[job] = self._steps.finish(job.take_analyses())
        except Exception as error:
            job.fail(error)
        job.notify(job)
        if (job.number + 1) % _JOBS_PER_RELEASE == 0:
            release_free_pages()

    def _abandon(self) -> None:
        for job in self._open:
            job.stopped = True
        if self._open:
            self._dispatcher.wake()
        # The caller may go on to close or delete what a decoder reads, but a pipe may never end.
        self._decoders.dismiss(within_s=1)
        self._finishers.dismiss(within_s=0)


def _put_if_there(queue: weakref.ref[SimpleQueue[Job]], job: Job) -> None:
    """A job that held its queue would stay in it, with its pipeline, until a collection."""
    if changed := queue():
        changed.put(job)


def check_many(sources: object) -> None:
    """A path would be taken letter by letter, and a file line by line."""
    one = isinstance(sources, str | bytes) or hasattr(sources, "read")
    if one or not isinstance(sources, Iterable):
        raise UsageError("map takes many recordings, such as a list of paths, and not one")


def named(error: Exception, source: Source) -> SpeakrsError:
    """A copy that names the recording, without the frames and the audio that a traceback holds."""
    _, label = names(source)
    if isinstance(error, SpeakrsError):
        return type(error)(f"{label}: {str(error).removeprefix(f'{label}: ')}")
    wrapped = SpeakrsError(f"{label}: unexpected {type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
