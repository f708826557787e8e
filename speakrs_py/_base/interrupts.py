"""Lets a slow backend or decoder give up work that nobody wants any more."""

from collections.abc import Callable
from contextvars import ContextVar

from speakrs_py.errors import Cancelled

# Set by whoever drives the work, on its thread.
abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


def stop_if_abandoned() -> None:
    if abandoned.get()():
        raise Cancelled("the work was abandoned")
