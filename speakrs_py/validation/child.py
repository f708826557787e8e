"""A bench in a process of its own, so that a kernel that faults or hangs costs only itself."""

import os
import pickle
import threading
from contextlib import suppress
from typing import Any

from speakrs_py._base.remote import Remote
from speakrs_py.cuda.candidates import Candidate
from speakrs_py.errors import DeviceError, DeviceFaultError, SpeakrsError, UsageError
from speakrs_py.models import Models
from speakrs_py.validation.bench import Bench, Output

TIMEOUT_VARIABLE = "SPEAKRS_PY_KERNEL_TIMEOUT"
DEFAULT_TIMEOUT_S = 120.0


class ChildStartError(DeviceError):
    """No child can open the card: it admits one process, or has no room for another context."""


class ChildBench:
    """Like `Bench`. One child serves every candidate until a fault or a time-out ends it."""

    def __init__(self, ordinal: int, models: Models, timeout_s: float | None = None) -> None:
        self._opening, self._timeout_s = (ordinal, models), _time_limit(timeout_s)
        self._child: Remote | None = None
        self._has_bench = False
        with suppress(OSError):
            self._child = Remote(__name__)  # it imports while the caller computes references

    def run(self, candidate: Candidate, *arguments: Any) -> Output:
        packed = _packed(candidate)
        try:
            return self._opened().ask(_run, packed, *arguments, within_s=self._timeout_s)
        except TimeoutError as error:
            raise SpeakrsError(f"{error} (set by {TIMEOUT_VARIABLE})") from None
        except ChildProcessError as error:
            raise SpeakrsError(str(error)) from None
        except DeviceFaultError:
            self.close()
            raise

    def close(self) -> None:
        """Ends the child. Another run starts another."""
        if self._child:
            self._child.close()

    def _opened(self) -> Remote:
        try:
            if self._child is None or self._child.ended:
                self.close()
                self._child, self._has_bench = Remote(__name__), False
            if not self._has_bench:
                self._child.ask(
                    Bench, *self._opening, within_s=max(self._timeout_s, DEFAULT_TIMEOUT_S)
                )
                self._has_bench = True
        except (OSError, SpeakrsError) as error:
            self.close()
            raise ChildStartError(f"a child process cannot open the card: {error}") from None
        return self._child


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


def _run(bench: Bench, packed: bytes, *arguments: Any) -> Output:
    try:
        candidate = pickle.loads(packed)
    except (AttributeError, ImportError) as error:
        raise _not_importable(error) from None
    return bench.run(candidate, *arguments)
