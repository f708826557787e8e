"""Ties a dispatcher's life to its pipeline's, and to its process's."""

import threading
import weakref
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from speakrs_py.audio.windows import Stretch
from speakrs_py.errors import DeviceError, UsageError
from speakrs_py.scheduling.backlog import Ticket
from speakrs_py.scheduling.call import Call, OnProgress
from speakrs_py.scheduling.dispatcher import CLOSED, Dispatcher
from speakrs_py.scheduling.engine import Engine
from speakrs_py.scheduling.job import Hear, Place, Result, Steps, Work


class Scheduler:
    def __init__(self, open_engines: Callable[[], Sequence[Engine]]) -> None:
        self._open_engines = open_engines
        self._reopening = threading.Lock()
        self._open()

    def _open(self) -> None:
        engines = self._open_engines()
        self.devices = [engine.name for engine in engines]
        self._dispatcher = Dispatcher(engines)
        weakref.finalize(self, self._dispatcher.stop)

    def call(self, steps: Steps[Result], progress: OnProgress | None) -> Call[Result]:
        return Call(self._usable(), steps, progress)

    def hear(self, hear: Hear, stretch: Stretch) -> Any:
        """What `hear` gives for one stretch, in an urgent batch. Blocks."""
        ended: SimpleQueue[Work] = SimpleQueue()
        work = Work(hear=hear, urgent=True, live=True, notify=ended.put)
        try:
            self._usable().submit(Ticket(work, Place(0, 0), stretch))
            ended.get()
        finally:
            work.stopped = True
        if error := work.take_error():
            raise UsageError(CLOSED) if self._dispatcher.closed else error
        return work.parts.pop(Place(0, 0))

    def _usable(self) -> Dispatcher:
        if self._dispatcher.closed:
            raise UsageError(CLOSED)
        if self._dispatcher.inherited:
            self._reopen()
        return self._dispatcher

    def _reopen(self) -> None:
        if self.devices != ["cpu"]:
            raise DeviceError(
                "this process was forked after CUDA started, and cannot use the GPU. Start it with "
                'the "spawn" method, and make a pipeline in each process.'
            )
        with self._reopening:
            if self._dispatcher.inherited:
                self._open()

    def close(self) -> None:
        self._dispatcher.close()
