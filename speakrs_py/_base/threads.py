"""The package's threads. All are daemons: one that waits on a pipe cannot hold up the exit."""

import os
import threading
import time
from collections.abc import Callable, Iterable

_PREFIX = "speakrs-"


def start(role: str, target: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, name=_PREFIX + role, daemon=True)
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
    """How many this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
