"""Ties a dispatcher's life to its pipeline's, and to its process's."""

import threading
import weakref
from collections.abc import Callable, Sequence

from speakrs_py.errors import DeviceError, UsageError
from speakrs_py.scheduling.call import Call, OnProgress
from speakrs_py.scheduling.dispatcher import CLOSED, Dispatcher
from speakrs_py.scheduling.engine import Engine
from speakrs_py.scheduling.job import Result, Steps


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
        if self._dispatcher.closed:
            raise UsageError(CLOSED)
        if self._dispatcher.inherited:
            self._reopen()
        return Call(self._dispatcher, steps, progress)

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
