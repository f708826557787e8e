"""Ties a dispatcher's life to its pipeline's, and to its process's."""

import threading
import weakref
from collections.abc import Callable

from speakrs_py.analysis import Analysis
from speakrs_py.audio import Channel, check_channel
from speakrs_py.errors import DeviceError, UsageError
from speakrs_py.scheduling.card import Engines
from speakrs_py.scheduling.dispatcher import CLOSED, Dispatcher
from speakrs_py.scheduling.job import Request
from speakrs_py.scheduling.run import OnProgress, Result, Run


class Scheduler:
    def __init__(self, open_engines: Callable[[], Engines]) -> None:
        self._open_engines = open_engines
        self._reopening = threading.Lock()
        self._open()

    def _open(self) -> None:
        self._step_s, self._embedding_size, cards = self._open_engines()
        self.devices = [card.name for card in cards]
        self._dispatcher = Dispatcher(cards)
        weakref.finalize(self, self._dispatcher.stop)

    def run(
        self,
        finish: Callable[[list[Analysis]], Result],
        sample_rate: int | None,
        channel: Channel,
        progress: OnProgress | None,
        urgent: bool,
    ) -> Run[Result]:
        check_channel(channel)
        if self._dispatcher.closed:
            raise UsageError(CLOSED)
        if self._dispatcher.inherited:
            self._reopen()
        request = Request(sample_rate, channel, self._step_s, self._embedding_size, urgent)
        return Run(self._dispatcher, request, finish, progress)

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
