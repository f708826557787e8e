"""One run of `serve`: take the address, load the models, and answer until told to stop."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from dataclasses import asdict
from ipaddress import ip_address
from pathlib import Path

import uvicorn

from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.pipeline import Pipeline
from speakrs_py.scheduling.settings import Settings
from speakrs_py.server.access import KEY_VARIABLE
from speakrs_py.server.app import new_app
from speakrs_py.server.gate import Gate
from speakrs_py.server.limits import Limits
from speakrs_py.server.service import Service
from speakrs_py.voices import Voices

_LAST_TURNS_S = 10

logger = logging.getLogger(__name__)


def run(
    host: str,
    port: int,
    settings: Settings,
    limits: Limits,
    whisper: str | None,
    voices: Path | None,
    voice_threshold: float | None,
) -> None:
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())
    enrolled = Voices(voices, voice_threshold) if voices else None
    with (
        _bound(host, port, bool(key)) as listener,
        Pipeline.from_pretrained(**asdict(settings)) as pipeline,
    ):
        service = Service(pipeline, limits, whisper, enrolled, voice_threshold)
        gate = Gate(new_app(service), key, limits)
        config = uvicorn.Config(
            gate,
            http=gate.idlers.protocol(),
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            timeout_keep_alive=limits.idle_s,
            ws_per_message_deflate=False,
            # A ping finds out that a client has gone. Its answer may wait behind much audio.
            ws_ping_interval=0.5,
            ws_ping_timeout=None,
        )
        # Uvicorn takes the signal, lets requests finish, and then passes it on.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        listener.listen()
        address, port = listener.getsockname()[:2]
        logger.info(
            "Listening on http://%s:%d", f"[{address}]" if ":" in address else address, port
        )
        _Server(config, service, gate).run([listener])


class _Server(uvicorn.Server):
    """Uvicorn's own cuts WebSockets off, with the turns of their last seconds."""

    def __init__(self, config: uvicorn.Config, service: Service, gate: Gate) -> None:
        super().__init__(config)
        self._service, self._gate = service, gate

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.stopping, deadline = True, time.monotonic() + _LAST_TURNS_S
        while self._gate.streams and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def _bound(host: str, port: int, has_key: bool) -> socket.socket:
    """Not yet listening: a port that is taken shows at once, and nobody waits for the models."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)[
            0
        ]
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--host {host!r} is not an address: {error}") from error
    if not has_key and not ip_address(address[0]).is_loopback:
        raise UsageError(f"other machines can reach {host}: set an API key in {KEY_VARIABLE}")
    listener = socket.socket(family, kind, protocol)
    # On Windows this option would take a port that is in use.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise SpeakrsError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    return listener
