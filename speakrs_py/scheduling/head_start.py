"""Opens a card while the command still imports and reads its models. It imports nothing large."""

import re
from concurrent.futures import Future, ThreadPoolExecutor

from speakrs_py.cuda.driver import Device

_opening: dict[int, Future[Device]] = {}


def begin(device: str) -> None:
    """For the first card that `device` names, if it names any. Errors wait for `opened`."""
    if named := re.match(r"auto$|cuda(?::([0-9]+))?", device):
        ordinal, pool = int(named[1] or 0), ThreadPoolExecutor(1)
        _opening[ordinal] = pool.submit(Device, ordinal)
        pool.shutdown(wait=False)


def opened(ordinal: int) -> Device:
    early = _opening.pop(ordinal, None)
    return early.result() if early else Device(ordinal)
