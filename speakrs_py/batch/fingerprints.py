"""Short strings that change when a file does."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from speakrs_py.models.tensors import file_sha256

_PROBES = 32
_PROBE_BYTES = 2**16
_MODEL_SUFFIXES = (".onnx", ".safetensors", ".npy")


class AudioFingerprint(NamedTuple):
    """`modified_ns` is set where `content` covers only a sample of the file."""

    content: str
    modified_ns: int | None


def of_audio(path: Path) -> AudioFingerprint:
    """Reads at most 2 MiB, since hashing a long recording takes longer than decoding it."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        stride = max(_PROBE_BYTES, status.st_size // _PROBES)
        digest = hashlib.sha256(str(status.st_size).encode())
        for start in range(0, status.st_size, stride)[:_PROBES]:
            file.seek(start)
            digest.update(file.read(_PROBE_BYTES))
    whole = status.st_size <= _PROBES * _PROBE_BYTES
    return AudioFingerprint(digest.hexdigest(), None if whole else status.st_mtime_ns)


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_text(text: str) -> str:
    """It may hold a file's name, which need not be UTF-8."""
    return of_bytes(os.fsencode(text))


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_model(model: str | os.PathLike[str]) -> str | dict[str, str]:
    """A model file or folder by its contents, wherever it lies, and a hub model by its name."""
    path = Path(model).expanduser()
    if path.is_dir():
        files = [file for file in path.iterdir() if file.suffix in _MODEL_SUFFIXES]
        return {file.name: file_sha256(file) for file in files if file.is_file()}
    return file_sha256(path) if path.is_file() else str(model)
