"""Bytes that are slow to derive, kept between runs. Any entry may be missing or damaged."""

import contextlib
import hashlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from speakrs_py._base.storage import PACKAGE, cache_folder, write_atomically


def sha256(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
        digest.update(b"\0")
    return digest.hexdigest()


@cache
def code_digest() -> str:
    """Of every module in the package, so that no key has to list those that it depends on."""
    return sha256(*(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))))


def recall(key: str) -> bytes | None:
    try:
        with _entry(key).open("rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    return data if checksum == _checksum(data) else None


def remember(key: str, data: bytes) -> None:
    with contextlib.suppress(OSError):
        write_atomically(_entry(key), _checksum(data) + data)


def derived(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns. `key` names everything that it depends on."""
    data = recall(key)
    if data is None:
        data = build()
        remember(key, data)
    return data


def _entry(key: str) -> Path:
    return cache_folder() / "derived" / sha256(key)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(4)  # seeded, so that a file of zeros does not pass
