"""Gives waiting stretches to whichever backend is free, and carries on after faults."""

import atexit
import logging
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from speakrs_py._base import threads
from speakrs_py._base.interrupts import abandoned
from speakrs_py.audio.windows import Batch
from speakrs_py.errors import DeviceError, DeviceFaultError, SpeakrsError, UsageError
from speakrs_py.models.backend import Backend
from speakrs_py.scheduling.backlog import Backlog, Ticket
from speakrs_py.scheduling.engine import Engine
from speakrs_py.scheduling.job import Work

logger = logging.getLogger(__name__)

CLOSED = "the pipeline is closed"


@dataclass(eq=False)
class _Slot:
    """An engine through its restarts."""

    engine: Engine
    lost: bool = False  # from a fault until the restart
    in_worker: bool = False


class Dispatcher:
    """Owns the engines, and closes them. Any thread may call it."""

    def __init__(self, engines: Sequence[Engine]) -> None:
        backends = [backend for engine in engines for backend in engine.backends]
        self.backends = len(backends)
        # One batch for each backend may wait, beside the one that it runs.
        self.capacity_windows = sum(backend.batch_windows for backend in backends)
        self.closed = False
        self._process = os.getpid()
        self._slots = [_Slot(engine) for engine in engines]
        self._backlogs = {True: Backlog(), False: Backlog()}  # by urgency
        self._refusal: SpeakrsError | None = None
        lock = threading.RLock()
        self._work, self._room = threading.Condition(lock), threading.Condition(lock)
        self._threads = [
            threads.start("backend", self._supervise, slot) for slot in list(self._slots)
        ]
        _dispatchers.add(self)

    @property
    def inherited(self) -> bool:
        """Whether a fork has left its threads behind."""
        return os.getpid() != self._process

    def submit(self, ticket: Ticket) -> None:
        """Blocks while the backends are behind. What is heard, or the error, goes to the job."""
        job = ticket.job
        backlog = self._backlogs[job.urgent]
        with self._room:
            self._queue(ticket)
            self._room.wait_for(
                lambda: job.stopped or not job.waiting or backlog.within(self.capacity_windows)
            )

    def wake(self) -> None:
        """Call after stopping jobs. It changes nothing, so the garbage collector may call it."""
        if not self.inherited:
            with self._work:
                self._work.notify_all()
                self._room.notify_all()

    def stop(self) -> None:
        """`close` without the wait."""
        self.closed = True
        self.wake()

    def close(self) -> None:
        self.stop()
        threads.join(self._threads)

    def _queue(self, ticket: Ticket) -> None:
        if self._refusal:
            ticket.job.fail(self._refusal)
        else:
            self._backlogs[ticket.job.urgent].add(ticket)
            self._work.notify_all()

    def _supervise(self, slot: _Slot) -> None:
        while True:
            first, *others = slot.engine.backends
            helpers = [threads.start("backend", self._drive, slot, backend) for backend in others]
            if express := slot.engine.express:
                helpers.append(threads.start("backend", self._drive, slot, express, True))
            self._drive(slot, first)
            threads.join(helpers)
            with suppress(DeviceError):
                slot.engine.close()
            if self.closed:
                return self._retire(slot, UsageError(CLOSED))
            try:
                if slot.engine.restart is None:
                    raise DeviceError("it cannot be restarted")
                engine = slot.engine.restart()
            except Exception as error:
                reason = DeviceError(f"{slot.engine.name} is out of use after a fault: {error}")
                logger.warning("%s", reason)
                return self._retire(slot, reason)
            with self._work:
                slot.engine, slot.lost, slot.in_worker = engine, False, True

    def _retire(self, slot: _Slot, reason: SpeakrsError) -> None:
        with self._work:
            self._slots.remove(slot)
            if not self._slots:
                self._refusal = reason
                for backlog in self._backlogs.values():
                    for ticket in backlog.remove(lambda _: True):
                        ticket.job.fail(reason)
            self.wake()

    def _drive(self, slot: _Slot, backend: Backend, only_live: bool = False) -> None:
        def allowed(ticket: Ticket) -> bool:
            return (ticket.job.live or not only_live) and self._suits(slot, ticket)

        while tickets := self._take(slot, backend, allowed):
            self._hear(slot, backend, tickets)
            del tickets  # an idle backend holds no audio

    def _take(
        self, slot: _Slot, backend: Backend, allowed: Callable[[Ticket], bool]
    ) -> list[Ticket]:
        """Waits for a batch. Gives none when the backend's time is over."""
        with self._work:
            while not (self.closed or slot.lost):
                for backlog in self._backlogs.values():
                    tickets = backlog.take(backend.batch_windows, allowed)
                    if tickets:
                        self._room.notify_all()
                        return tickets
                if not self.closed:  # a ticket just dropped may have been all that held a pipeline
                    self._work.wait()
        return []

    def _suits(self, slot: _Slot, ticket: Ticket) -> bool:
        """The card may be what is broken, so a recording leaves one that it has failed on.

        A suspect keeps to the cards that have faulted already, where it can do no more harm.
        """
        if not (ticket.suspect or ticket.job.failed_on):
            return True
        slots = self._untried(ticket.job) or self._slots
        if ticket.suspect:
            slots = [s for s in slots if s.lost or s.in_worker] or slots
        return slot in slots

    def _untried(self, job: Work) -> list[_Slot]:
        return [slot for slot in self._slots if slot.engine.name not in job.failed_on]

    def _hear(self, slot: _Slot, backend: Backend, tickets: list[Ticket]) -> None:
        batch = Batch(tuple(t.stretch for t in tickets), tickets[0].job.urgent)
        jobs = {ticket.job for ticket in tickets}
        watch = abandoned.set(lambda: self.closed or all(job.stopped for job in jobs))
        try:
            heard = tickets[0].job.hear(backend, batch)
        except Exception as error:
            with self._work:
                self._recover(slot, tickets, error)
                self.wake()
            return
        finally:
            abandoned.reset(watch)
        for ticket, part in zip(tickets, heard, strict=True):
            ticket.job.parts[ticket.place] = part
            ticket.job.notify(ticket.job)

    def _recover(self, slot: _Slot, tickets: list[Ticket], error: Exception) -> None:
        job = tickets[0].job
        alone = all(ticket.job is job for ticket in tickets)
        if isinstance(error, DeviceFaultError):
            if not slot.lost:
                logger.warning("%s faulted, and restarts in a worker: %s", slot.engine.name, error)
            slot.lost = True
            # In this process the fault may be another backend's or another library's.
            if alone and slot.in_worker:
                job.failed_on.add(slot.engine.name)
                job.workers_killed += 1
                if job.workers_killed >= 2:
                    return job.fail(DeviceFaultError(f"it killed a GPU worker twice: {error}"))
        elif alone:
            job.failed_on.add(slot.engine.name)
            if not (isinstance(error, DeviceError) and self._untried(job)):
                return job.fail(error)
        for ticket in tickets:
            ticket.suspect = True
            self._queue(ticket)


_dispatchers: weakref.WeakSet[Dispatcher] = weakref.WeakSet()
_inherited: list[Dispatcher] = []


@atexit.register
def _close_all() -> None:
    """A thread that is inside a native library when the interpreter goes can crash the process."""
    for dispatcher in list(_dispatchers):
        dispatcher.close()
    threads.join(threads.running(), within_s=2)


if hasattr(os, "register_at_fork"):
    # Freeing a parent's engine would wait for threads that the child does not have.
    os.register_at_fork(after_in_child=lambda: _inherited.extend(_dispatchers))
