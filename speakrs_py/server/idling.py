"""Closes connections that hold no request. Uvicorn waits for ever for a request's headers, and for
the rest of a body that was refused."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from uvicorn.protocols.http.h11_impl import H11Protocol


@dataclass
class _Wire:
    transport: asyncio.Transport
    idle_since: float = field(default_factory=time.monotonic)


class Idlers:
    def __init__(self, idle_s: float) -> None:
        self._idle_s = idle_s
        self._wires: WeakValueDictionary[Any, _Wire] = WeakValueDictionary()  # by the client

    def protocol(self) -> type[asyncio.Protocol]:
        """For uvicorn's `http` setting."""
        idlers = self

        class Watched(H11Protocol):
            def connection_made(self, transport: Any) -> None:
                super().connection_made(transport)
                client = transport.get_extra_info("peername") or ()
                idlers._wires[client[:2]] = wire = _Wire(transport)
                idlers._look(wire)

        return Watched

    @contextmanager
    def excusing(self, client: tuple[str, int] | None) -> Iterator[None]:
        """Surrounds each request."""
        if wire := self._wires.get(client):
            wire.idle_since = math.inf
        try:
            yield
        finally:
            if wire:
                wire.idle_since = time.monotonic()

    def _look(self, wire: _Wire) -> None:
        transport = wire.transport
        if transport.is_closing() and not transport.get_write_buffer_size():
            return
        if time.monotonic() - wire.idle_since > self._idle_s:
            transport.abort()
        else:
            asyncio.get_running_loop().call_later(1, self._look, wire)
