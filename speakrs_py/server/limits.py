"""How much the server takes."""

from typing import NamedTuple


class Limits(NamedTuple):
    upload_bytes: int
    duration_s: int
    requests: int
    streams: int
    idle_s: int
