"""A card in a process of its own, since a CUDA fault spoils a context until its process ends.

The two sides trade pickles over the worker's standard input and output. `multiprocessing` would
import the user's main script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from speakrs_py.errors import DeviceFaultError, SpeakrsError
from speakrs_py.geometry import WINDOW_SAMPLES
from speakrs_py.scheduling.card import Card, Outputs, Runner
from speakrs_py.windows import Batch, Stretch


def open_in_worker(open_card: Callable[[], Card]) -> Card:
    """`open_card` must pickle."""
    worker = _Worker()
    try:
        name = worker.ask(open_card)
        # A card that fails on silence is broken, and no recording should take the blame.
        worker.analyze(Batch((Stretch(np.zeros(WINDOW_SAMPLES, np.float32)),)))
    except BaseException:
        worker.close()
        raise
    runner = Runner(worker.analyze, lambda: worker.batch_windows)
    return Card(name, [runner], worker.close, partial(open_in_worker, open_card))


class _Worker:
    batch_windows: int

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, whose end ends the worker
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def ask(self, request: object) -> Any:
        try:
            _send(request, self._requests)
            reply = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            raise DeviceFaultError(f"the worker died ({self._process.returncode})") from None
        if isinstance(reply, SpeakrsError):
            raise reply
        return reply

    def analyze(self, batch: Batch) -> Outputs:
        outputs, self.batch_windows = self.ask(batch)
        return outputs

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()


def serve() -> None:
    """The worker's side: one request to open the card, then batches until the pipe closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the replies
    runner = None
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            request = pickle.load(sys.stdin.buffer)
            reply: object
            try:
                if runner is None:
                    card = request()
                    reply, runner = card.name, card.runners[0]
                else:
                    reply = runner.analyze(request), runner.batch_windows()
            except SpeakrsError as error:
                reply = error
            except Exception as error:
                reply = SpeakrsError(f"unexpected {type(error).__name__}: {error}")
            _send(reply, replies)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
