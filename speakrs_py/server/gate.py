"""What every request passes before its body is read, and while it arrives."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from speakrs_py.server.access import check_access
from speakrs_py.server.idling import Idlers
from speakrs_py.server.limits import Limits
from speakrs_py.server.refusals import refusal


class Gate:
    """ASGI middleware. An empty `key` is none."""

    def __init__(self, app: ASGIApp, key: bytes, limits: Limits) -> None:
        self._app, self._key, self._limits = app, key, limits
        self._open: Counter[str] = Counter()
        self.idlers = Idlers(limits.idle_s)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection = HTTPConnection(scope)
        with self.idlers.excusing(connection.client):
            try:
                check_access(connection, self._key)
                if scope["type"] == "websocket":
                    with self._counted("live streams", self._limits.streams):
                        await self._app(scope, receive, send)
                elif scope["method"] == "POST":
                    self._check_size(int(connection.headers.get("content-length", 0)))
                    with self._counted("uploads", self._limits.requests):
                        await self._app(scope, self._bounded(receive), send)
                else:
                    await self._app(scope, receive, send)
            except HTTPException as error:
                await refusal(error)(scope, receive, send)

    @property
    def streams(self) -> int:
        return self._open["live streams"]

    @contextmanager
    def _counted(self, kind: str, most: int) -> Iterator[None]:
        if self._open[kind] >= most:
            message = f"the server has its limit of {most} {kind}: try again soon"
            raise HTTPException(429, message, {"Retry-After": "1"})
        self._open[kind] += 1
        try:
            yield
        finally:
            self._open[kind] -= 1

    def _bounded(self, receive: Receive) -> Receive:
        """A chunked body states no size."""
        size, arriving, idle_s = 0, True, self._limits.idle_s

        async def bounded() -> Message:
            nonlocal size, arriving
            try:
                async with asyncio.timeout(idle_s if arriving else None):
                    message = await receive()
            except TimeoutError:
                reason = f"nothing of the upload came for {idle_s} s"
                raise HTTPException(408, reason, {"Connection": "close"}) from None
            arriving = message.get("more_body", False)
            self._check_size(size := size + len(message.get("body", b"")))
            return message

        return bounded

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.upload_bytes):
            raise HTTPException(413, f"the upload is larger than the limit of {most / 2**20:g} MB")
