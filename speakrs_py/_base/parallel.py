"""One task on each core. Threads that share a single network would wait for each other."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from speakrs_py._base import threads
from speakrs_py._base.interrupts import abandoned, stop_if_abandoned

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

MAX_WORKERS = 32  # each holds one network's activations


def workers() -> int:
    return min(threads.cores(), MAX_WORKERS)


def in_parallel(work: Callable[[Task], Outcome], tasks: Sequence[Task]) -> list[Outcome]:
    """`map`, on threads that end with the call. An error cancels the tasks that still wait."""

    def unless_abandoned(task: Task) -> Outcome:
        stop_if_abandoned()
        return work(task)

    with ThreadPoolExecutor(workers(), "speakrs-task", abandoned.set, (abandoned.get(),)) as pool:
        try:
            outcomes = pool.map(unless_abandoned, tasks)
        except RuntimeError:  # executors close with the main thread, which other threads outlive
            outcomes = map(unless_abandoned, tasks)
        return list(outcomes)
