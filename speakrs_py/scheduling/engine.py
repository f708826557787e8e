"""An open device: in this process, or in a worker, since a CUDA fault ends only with a process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from speakrs_py._base.remote import Remote
from speakrs_py.audio.windows import WINDOW_SAMPLES, Batch, Stretch
from speakrs_py.errors import DeviceFaultError
from speakrs_py.models.backend import Backend
from speakrs_py.models.segmentation import FRAMES


@dataclass(frozen=True, eq=False)
class Engine:
    """A GPU, or the CPU. After a fault, `restart` opens it in a worker, with one backend.

    express: one more, that takes only live work, where a batch is too long for that to wait.
    """

    name: str
    backends: Sequence[Backend]
    close: Callable[[], None] = lambda: None
    restart: Callable[[], "Engine"] | None = None
    express: Backend | None = None


class _Silence:
    """The backend for digital silence, where nobody speaks and so nothing is embedded."""

    def segment(self, batch: Batch) -> np.ndarray:
        return np.zeros((batch.windows, FRAMES), np.uint8)


SILENCE = cast(Backend, _Silence())


def open_in_worker(open_engine: Callable[[], Engine]) -> Engine:
    """`open_engine` must pickle."""
    worker = Remote()

    def ask(function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return worker.ask(function, *arguments)
        except ChildProcessError as error:
            raise DeviceFaultError(f"the worker died: {error}") from None

    try:
        ask(open_engine)
        name, batch_windows = ask(_describe)
        backend = cast(Backend, _RemoteBackend(ask, batch_windows))
        # A card that fails on silence is broken, and no recording should take the blame.
        backend.segment(Batch((Stretch(np.zeros(WINDOW_SAMPLES, np.float32)),)))
    except BaseException:
        worker.close()
        raise
    return Engine(name, [backend], worker.close, partial(open_in_worker, open_engine))


@dataclass(frozen=True)
class _RemoteBackend:
    ask: Callable[..., Any]
    batch_windows: int

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self.ask, _forward, method)


def _describe(engine: Engine) -> tuple[str, int]:
    return engine.name, engine.backends[0].batch_windows


def _forward(engine: Engine, method: str, *arguments: object) -> Any:
    return getattr(engine.backends[0], method)(*arguments)
