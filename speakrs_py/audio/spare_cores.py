"""Lends a long recording the cores that no other recording is decoding on."""

import contextlib
from collections.abc import Generator, Iterator
from queue import SimpleQueue
from threading import Event, Semaphore

import numpy as np

from speakrs_py._base import threads

_FIRST_BLOCKS = 8  # a recording with no more than these does not repay a thread
_AHEAD_BLOCKS = 8

_passes: set[object] = set()


@contextlib.contextmanager
def taking_a_share() -> Iterator[None]:
    _passes.add(token := object())
    try:
        yield
    finally:
        _passes.discard(token)


def share() -> int:
    """The cores for each pass under way in this process, and at least one."""
    return max(1, threads.cores() // max(1, len(_passes)))


def ahead(blocks: Iterator[np.ndarray]) -> Generator[np.ndarray]:
    """The same blocks and errors, made on a thread once a core is spare. Closing ends it."""
    for count, block in enumerate(blocks, 1):
        yield block
        if count >= _FIRST_BLOCKS and share() > 1:
            yield from _on_a_thread(blocks)
            return


def _on_a_thread(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    made: SimpleQueue[np.ndarray | BaseException | None] = SimpleQueue()
    room, unwanted = Semaphore(_AHEAD_BLOCKS), Event()

    def make() -> None:
        try:
            for block in blocks:
                made.put(block)
                room.acquire()
                if unwanted.is_set():
                    break
        except BaseException as error:
            made.put(error)
        made.put(None)

    thread = threads.start("ahead", make)
    try:
        while isinstance(outcome := made.get(), np.ndarray):
            room.release()
            yield outcome
        if outcome:
            raise outcome
    finally:
        unwanted.set()
        room.release()
        threads.join([thread])
