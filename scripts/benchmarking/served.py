"""`speakrs-py serve` in a process of its own, on a free port of loopback, and a plain client."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

BOUNDARY = "4f1c9a0e7b3d42d6"
FORM = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}


class Reply(NamedTuple):
    status: int
    body: bytes


def form(**fields: object) -> bytes:
    """A path is sent as a file."""
    parts = []
    for name, value in fields.items():
        named = f'; filename="{value.name}"' if isinstance(value, Path) else ""
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{named}\r\n\r\n'
        parts += [head.encode(), value.read_bytes() if named else str(value).encode(), b"\r\n"]
    return b"".join([*parts, f"--{BOUNDARY}--\r\n".encode()])


@dataclass(frozen=True)
class Served:
    process: subprocess.Popen
    port: int
    log: Path
    headers: dict[str, str]

    def ask(self, path: str, body: bytes | Iterable[bytes] | None = None, **headers: str) -> Reply:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, body, FORM | self.headers | headers)
            response = connection.getresponse()
            return Reply(response.status, response.read())

    def diarize(self, file: object, **options: object) -> Reply:
        return self.ask("/v1/diarize", form(file=file, **options))

    def begin(self, body: bytes, share: float = 1, path: str = "/v1/diarize") -> socket.socket:
        """Sends so much of an upload, and leaves the rest to the caller."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=300)
        headers = FORM | self.headers | {"Content-Length": str(len(body))}
        connection.request("POST", path, body[: int(share * len(body))], headers)
        return connection.sock

    def live(self, query: str = "", **more: Any) -> Any:
        from websockets.sync.client import connect

        more.setdefault("additional_headers", self.headers)
        return connect(f"ws://127.0.0.1:{self.port}/v1/live{query}", proxy=None, **more)


@contextmanager
def served(*options: object, key: str = "", prelude: str = "") -> Iterator[Served]:
    """`prelude` is code that runs first."""
    program = f"{prelude}\nfrom speakrs_py.cli.main import app; app()"
    command = [sys.executable, "-c", program, "serve", "--port=0", *map(str, options)]
    environment = os.environ | {"SPEAKRS_PY_API_KEY": key}
    with (
        tempfile.TemporaryDirectory() as folder,
        (log := Path(folder, "log")).open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as process,
    ):
        try:
            while not (found := re.search(r"Listening on .*:(\d+)\n", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.1)
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            yield Served(process, int(found[1]), log, headers)
        finally:
            process.kill()
