"""Stretches that wait for a backend, and which of them make the next batch."""

from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from speakrs_py.audio.windows import Stretch, fits
from speakrs_py.scheduling.job import Place, Work


@dataclass(eq=False)
class Ticket:
    """A suspect was in a batch that failed, and shares no batch with another recording."""

    job: Work
    place: Place
    stretch: Stretch
    suspect: bool = False
    arrival: int = field(default_factory=count().__next__)

    def rank(self) -> tuple[int, int]:
        """Callers who wait take turns; an archive's files finish in order, not all at the end."""
        return (0 if self.job.urgent else self.job.number), self.arrival


class Backlog:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._tickets: list[Ticket] = []
        self._windows = self._seconds = 0

    def add(self, ticket: Ticket) -> None:
        insort(self._tickets, ticket, key=Ticket.rank)
        self._tally(ticket, 1)

    def within(self, batch_windows: int) -> bool:
        return fits(self._windows, self._seconds, batch_windows)

    def take(self, batch_windows: int, allowed: Callable[[Ticket], bool]) -> list[Ticket]:
        """The first allowed ticket, and all that fit in a batch beside it."""
        self.remove(lambda ticket: ticket.job.stopped)
        taken: list[Ticket] = []
        windows = seconds = 0
        for ticket in filter(allowed, self._tickets):
            grown = windows + ticket.stretch.windows, seconds + ticket.stretch.seconds
            if not taken or (_may_share(taken[0], ticket) and fits(*grown, batch_windows)):
                taken.append(ticket)
                windows, seconds = grown
        return self.remove(set(taken).__contains__)

    def remove(self, chosen: Callable[[Ticket], bool]) -> list[Ticket]:
        tickets, self._tickets, removed = self._tickets, [], []
        for ticket in tickets:
            if chosen(ticket):
                removed.append(ticket)
                self._tally(ticket, -1)
            else:
                self._tickets.append(ticket)
        return removed

    def _tally(self, ticket: Ticket, sign: int) -> None:
        ticket.job.waiting += sign
        self._windows += sign * ticket.stretch.windows
        self._seconds += sign * ticket.stretch.seconds


def _may_share(first: Ticket, other: Ticket) -> bool:
    alike = first.job.hear == other.job.hear
    return first.job is other.job or (alike and not (first.suspect or other.suspect))
