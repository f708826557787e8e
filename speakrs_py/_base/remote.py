"""An object in a process of its own, since a CUDA fault or hang ends only with its process.

The two sides trade pickles over the child's standard input and output. `multiprocessing` would
run the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from speakrs_py._base import threads
from speakrs_py.errors import SpeakrsError

_BROKEN_PIPE = (OSError, EOFError, pickle.UnpicklingError)


class Remote:
    """The process starts at once. The first thing asked of it makes the object.

    What the object raises is raised here, as a SpeakrsError. A process that ends is a
    ChildProcessError, and one that is killed for taking too long a TimeoutError.
    """

    def __init__(self, preload: str = __name__) -> None:
        """The child imports the module `preload` while this process goes on."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {preload}, {__name__}; {__name__}.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, whose end ends the child
        )

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None

    def ask(
        self, function: Callable[..., Any], *arguments: Any, within_s: float | None = None
    ) -> Any:
        """The first keeps `function(*arguments)`; later ones give `function(it, *arguments)`."""
        process, expired = self._process, threading.Event()
        assert process.stdin and process.stdout

        def expire() -> None:
            expired.set()
            self._process.kill()
            self._process.wait()

        timer = threading.Timer(within_s or threading.TIMEOUT_MAX, expire)
        timer.daemon = True
        timer.start()
        try:
            _send((function, arguments), process.stdin)
            reply = pickle.load(process.stdout)
        except _BROKEN_PIPE:
            self.close()
            if expired.is_set():
                raise TimeoutError(f"it did not end within {within_s:g} s") from None
            raise ChildProcessError(f"its process ended with status {process.returncode}") from None
        finally:
            timer.cancel()
            timer.join()
        if isinstance(reply, SpeakrsError):
            raise reply
        return reply

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def serve() -> None:
    """The child's side."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the replies
    kept: list[object] = []

    def answer(function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        reply: object = None
        try:
            if kept:
                reply = function(*kept, *arguments)
            else:
                kept.append(function(*arguments))
        except SpeakrsError as error:
            reply = error
        except Exception as error:
            reply = SpeakrsError(f"unexpected {type(error).__name__}: {error}")
        _send(reply, replies)

    # This thread only reads, so that the parent's end is ours even while a kernel hangs.
    with suppress(*_BROKEN_PIPE):
        while True:
            threads.start("remote", answer, *pickle.load(sys.stdin.buffer))
    os._exit(0)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
