"""WS /v1/live: samples in, turns out."""

import asyncio
from contextlib import suppress

import numpy as np
from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.live import LiveStream
from speakrs_py.output.document import turn_fields
from speakrs_py.result import Turn
from speakrs_py.server.service import Service, Serving

_LONGEST_FEED_S = 4  # so that a long frame ends soon after its client goes
_LOOKS_PER_S = 4  # at whether the server is stopping
_REASON_BYTES = 123  # all that a close frame holds

router = APIRouter()


@router.websocket("/v1/live")
async def live(
    socket: WebSocket, service: Serving, sample_rate: int = 16_000, delay: float = 2
) -> None:
    if unknown := socket.query_params.keys() - {"sample_rate", "delay"}:
        raise UsageError(f"a stream takes sample_rate and delay, not {min(unknown)}")
    stream = await service.on_thread(service.pipeline.live, sample_rate, delay, service.voices)
    with suppress(WebSocketDisconnect, TimeoutError):  # the client has gone, or does not read
        await socket.accept()
        try:
            code, reason = await _listen(socket, service, stream, _LONGEST_FEED_S * sample_rate)
            await _send(socket, service, await service.on_thread(stream.finish))
        except SpeakrsError as error:
            code, reason = status.WS_1011_INTERNAL_ERROR, str(error)
        await socket.close(code, reason.encode()[:_REASON_BYTES].decode(errors="ignore"))


async def _listen(
    socket: WebSocket, service: Service, stream: LiveStream, most_samples: int
) -> tuple[int, str]:
    """Feeds the stream until there is a reason to close, and gives that with its code."""
    odd, quiet_s = b"", 0.0  # a frame may end in the middle of a sample
    while not service.stopping:
        try:
            async with asyncio.timeout(1 / _LOOKS_PER_S):
                message = await socket.receive()
        except TimeoutError:
            if (quiet_s := quiet_s + 1 / _LOOKS_PER_S) >= service.limits.idle_s:
                return status.WS_1008_POLICY_VIOLATION, f"idle for {service.limits.idle_s} s"
            continue
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if (text := message.get("text")) is not None:
            if text.strip() == "end":
                return status.WS_1000_NORMAL_CLOSURE, ""
            return status.WS_1003_UNSUPPORTED_DATA, "send binary frames of PCM, then the text end"
        data = odd + message["bytes"]
        samples = np.frombuffer(data, "<i2", len(data) // 2)
        odd, quiet_s = data[samples.nbytes :], 0
        for start in range(0, len(samples), most_samples):
            turns = await service.on_thread(stream.feed, samples[start : start + most_samples])
            await _send(socket, service, turns)
    return status.WS_1012_SERVICE_RESTART, "the server is stopping"


async def _send(socket: WebSocket, service: Service, turns: list[Turn]) -> None:
    async with asyncio.timeout(service.limits.idle_s):
        for turn in turns:
            await socket.send_json(turn_fields(turn))
