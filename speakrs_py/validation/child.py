"""A bench in a process of its own, so that a kernel that faults or hangs costs only itself.

The two sides trade pickles over the child's standard input and output. `multiprocessing` would
run the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from speakrs_py import threads
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.errors import DeviceError, DeviceFaultError, SpeakrsError, UsageError
from speakrs_py.models import Models
from speakrs_py.validation.bench import Bench, Output

TIMEOUT_VARIABLE = "SPEAKRS_PY_KERNEL_TIMEOUT"
DEFAULT_TIMEOUT_S = 120.0
_BROKEN_PIPE = (OSError, EOFError, pickle.UnpicklingError)


class ChildStartError(DeviceError):
    """No child can open the card: it admits one process, or has no room for another context."""


class ChildBench:
    """Like `Bench`. One child serves every candidate until a fault or a time-out ends it."""

    def __init__(self, ordinal: int, models: Models, timeout_s: float | None = None) -> None:
        self._opening, self._timeout_s = (ordinal, models), _time_limit(timeout_s)
        self._process: subprocess.Popen[bytes] | None = None
        self._opened = False
        with suppress(OSError):
            self._start()  # it imports while the caller computes references

    def run(self, candidate: Candidate, inputs: tuple[Any, ...], stored: str = "fp32") -> Output:
        packed = _packed(candidate)
        if not self._opened:
            try:
                self._ask(self._opening, max(self._timeout_s, DEFAULT_TIMEOUT_S))
            except (OSError, SpeakrsError) as error:
                self.close()
                raise ChildStartError(f"a child process cannot open the card: {error}") from None
            self._opened = True
        return self._ask((packed, inputs, stored), self._timeout_s)

    def close(self) -> None:
        """Ends the child. Another run starts another."""
        process, self._process, self._opened = self._process, None, False
        if process:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        return self._process

    def _ask(self, request: object, within_s: float) -> Any:
        process, expired = self._process or self._start(), threading.Event()
        assert process.stdin and process.stdout

        def expire() -> None:
            expired.set()
            process.kill()

        timer = threading.Timer(within_s, expire)
        timer.start()
        try:
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except _BROKEN_PIPE:
            self.close()
            if expired.is_set():
                raise SpeakrsError(
                    f"it did not end within {within_s:g} s (set by {TIMEOUT_VARIABLE})"
                ) from None
            raise SpeakrsError(f"its process ended with status {process.returncode}") from None
        finally:
            timer.cancel()
        if expired.is_set() or isinstance(reply, DeviceFaultError):
            self.close()
        if isinstance(reply, SpeakrsError):
            raise reply
        return reply


def _time_limit(seconds: float | None) -> float:
    given = os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT_S if seconds is None else seconds
    with suppress(ValueError):
        if float(given) > 0:
            return min(float(given), threading.TIMEOUT_MAX)
    raise UsageError(f"a time limit ({TIMEOUT_VARIABLE}) must be seconds above 0, not {given!r}")


def _packed(candidate: Candidate) -> bytes:
    try:
        return pickle.dumps(candidate)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise _not_importable(error) from None


def _not_importable(error: Exception) -> UsageError:
    return UsageError(
        f"a child process cannot import the candidate's builder ({error}): "
        "define it in a module, or pass isolated=False"
    )


def serve() -> None:
    """The child's side: one request opens the bench, and each later one runs a candidate."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a launcher prints must not land among the replies
    bench: Bench | None = None

    def answer(*request: Any) -> None:
        nonlocal bench
        reply: object = None
        try:
            if bench:
                reply = bench.run(_unpacked(request[0]), *request[1:])
            else:
                bench = Bench(*request)
        except SpeakrsError as error:
            reply = error
        except Exception as error:
            reply = SpeakrsError(f"{type(error).__name__}: {error}")
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    # This thread only reads, so that the parent's end is ours even while a kernel hangs.
    with suppress(*_BROKEN_PIPE):
        while True:
            threads.start("bench", answer, *pickle.load(sys.stdin.buffer))
    os._exit(0)


def _unpacked(packed: bytes) -> Candidate:
    try:
        return pickle.loads(packed)
    except (AttributeError, ImportError) as error:
        raise _not_importable(error) from None
