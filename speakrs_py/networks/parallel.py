"""One task on each core. Threads that share a single network would wait for each other."""

import contextvars
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from speakrs_py import threads
from speakrs_py.interrupts import stop_if_abandoned

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 32  # each holds one network's activations


def workers() -> int:
    return min(threads.cores(), MAX_WORKERS)


def in_parallel(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`map`, on threads that end with the call. After an error, no further task starts."""
    waiting = deque(range(len(tasks)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def drain() -> None:
        while not errors:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            try:
                stop_if_abandoned()
                results[index] = work(tasks[index])
            except BaseException as error:
                errors.append(error)

    helpers = [
        threads.start("network", contextvars.copy_context().run, drain)
        for _ in range(min(workers(), len(tasks)) - 1)
    ]
    drain()
    threads.join(helpers)
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(tasks))]
