"""The package's threads. All are daemons: one that waits on a pipe cannot hold up the exit."""

import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache

import loky

_PREFIX = "speakrs-"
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


def cores() -> int:
    """How many this process may use: by its affinity, its container's quota and OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(_granted(), int(asked)) if asked.isdecimal() and int(asked) else _granted()
