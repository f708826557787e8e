"""The package's threads. All are daemons: one that waits on a pipe cannot hold up the exit."""

import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from queue import Empty, SimpleQueue

import loky

_PREFIX = "speakrs-"
_IDLE_S = 0.05
_granted = cache(loky.cpu_count)


def start(role: str, target: Callable[..., None], *args: object) -> threading.Thread:
    """The thread sees its starter's context variables, so it is abandoned with it."""
    in_context = contextvars.copy_context().run
    thread = threading.Thread(None, in_context, _PREFIX + role, (target, *args), daemon=True)
    thread.start()
    return thread


def running() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name.startswith(_PREFIX)]


def join(threads: Iterable[threading.Thread], within_s: float | None = None) -> None:
    deadline = time.monotonic() + (within_s or 0)
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(None if within_s is None else max(0, deadline - time.monotonic()))


class Crew:
    """Runs each task at once, on an idle thread if it has one: a start costs a short file much.

    The standard executor's threads are no daemons. Only one thread may give it tasks.
    """

    def __init__(self, role: str) -> None:
        self._role, self._idle = role, threading.Semaphore(0)
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def run(self, target: Callable[..., None], *args: object) -> None:
        self._tasks.put(partial(contextvars.copy_context().run, target, *args))
        if not self._idle.acquire(blocking=False):
            self._threads = [t for t in self._threads if t.is_alive()]
            self._threads.append(start(self._role, self._work))

    def dismiss(self, within_s: float) -> None:
        """Waits at most so long for the tasks under way."""
        for _ in self._threads:
            self._tasks.put(None)
        join(self._threads, within_s)

    def _work(self) -> None:
        while True:
            try:
                if not (task := self._tasks.get(timeout=_IDLE_S)):
                    return
                task()
                del task  # an idle thread holds no audio
                self._idle.release()
            except Empty:
                if self._idle.acquire(blocking=False):  # or else a task counts on this thread
                    return


def cores() -> int:
    """How many this process may use: by its affinity, its container's quota and OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_granted(), int(asked)) if asked.isdecimal() and int(asked) else _granted()
