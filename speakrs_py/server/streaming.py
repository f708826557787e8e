"""WS /v1/live: samples in, turns out."""

import asyncio
from contextlib import suppress

import numpy as np
from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.output.document import turn_fields
from speakrs_py.result import Turn
from speakrs_py.server.service import Serving

_LONGEST_FEED_S = 8  # so that the work ends soon after its client goes
_AHEAD_BYTES = 2**24
_LOOK_EVERY_S = 0.25
_REASON_BYTES = 123  # all that a close frame holds

router = APIRouter()


@router.websocket("/v1/live")
async def live(
    socket: WebSocket, service: Serving, sample_rate: int = 16_000, delay: float = 2
) -> None:
    if unknown := socket.query_params.keys() - {"sample_rate", "delay"}:
        raise UsageError(f"a stream takes sample_rate and delay, not {min(unknown)}")
    stream = await service.on_thread(service.pipeline.live, sample_rate, delay, service.voices)
    idle_s = service.limits.idle_s

    async def send(turns: list[Turn]) -> None:
        async with asyncio.timeout(idle_s):
            for turn in turns:
                await socket.send_json(turn_fields(turn))

    await socket.accept()
    inbox = _Inbox()
    reading = asyncio.create_task(inbox.fill(socket, idle_s))
    code, reason = status.WS_1012_SERVICE_RESTART, "the server is stopping"
    with suppress(WebSocketDisconnect, TimeoutError):  # the client has gone, or does not read
        try:
            while not (service.stopping or reading.done()):
                if len(samples := await inbox.take(_LONGEST_FEED_S * sample_rate)):
                    await send(await service.on_thread(stream.feed, samples))
                elif inbox.closing:
                    code, reason = inbox.closing
                    break
            if reading.done():
                return
            await send(await service.on_thread(stream.finish))
        except SpeakrsError as error:
            code, reason = status.WS_1011_INTERNAL_ERROR, str(error)
        finally:
            reading.cancel()
        await socket.close(code, reason.encode()[:_REASON_BYTES].decode(errors="ignore"))


class _Inbox:
    """Gathers frames meanwhile: each `feed` may wait for a batch, so a stream that was fed frame by
    frame would never catch up. `closing` is a code and a reason, once no more samples will come."""

    def __init__(self) -> None:
        self.closing: tuple[int, str] | None = None
        self._data, self._changed = bytearray(), asyncio.Event()

    async def fill(self, socket: WebSocket, idle_s: float) -> None:
        """Until the client has gone."""
        while True:
            self._changed.set()
            while len(self._data) > _AHEAD_BYTES:
                await asyncio.sleep(_LOOK_EVERY_S)
            try:
                async with asyncio.timeout(None if self.closing else idle_s):
                    message = await socket.receive()
            except TimeoutError:
                self.closing = status.WS_1008_POLICY_VIOLATION, f"idle for {idle_s} s"
                continue
            if message["type"] == "websocket.disconnect":
                return
            if self.closing:
                continue
            if (text := message.get("text")) is None:
                self._data += message["bytes"]
            elif text.strip() == "end":
                self.closing = status.WS_1000_NORMAL_CLOSURE, ""
            else:
                self.closing = status.WS_1003_UNSUPPORTED_DATA, "send binary PCM, then the text end"

    async def take(self, most: int) -> np.ndarray:
        """The whole samples that are there, after a short wait for some."""
        if len(self._data) < 2 and not self.closing:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY_S):
                    await self._changed.wait()
        size = 2 * min(len(self._data) // 2, most)
        samples = np.frombuffer(self._data[:size], "<i2")
        del self._data[:size]
        return samples
