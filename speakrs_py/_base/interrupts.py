"""Lets a slow backend give up a batch that nobody wants any more."""

from collections.abc import Callable
from contextvars import ContextVar

from speakrs_py.errors import Cancelled

# Set by whoever drives a backend, on the backend's thread.
abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


def stop_if_abandoned() -> None:
    if abandoned.get()():
        raise Cancelled("the work was abandoned")
