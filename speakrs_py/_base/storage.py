"""Where the package's own files lie, and how files are written."""

import os
import uuid
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parents[1]


def shipped(path: str) -> Path:
    """A file that the wheel carries, by its path in the repository."""
    in_wheel = PACKAGE / "_data"
    return (in_wheel if in_wheel.is_dir() else PACKAGE.parent) / path


def cache_folder() -> Path:
    """Holds only what can be rebuilt. It may be missing or read-only."""
    return Path(os.environ.get("SPEAKRS_PY_CACHE") or user_cache_path("speakrs-py"))


def write_atomically(path: Path, data: bytes, staging: Path | None = None) -> None:
    """Readers see the old file or the whole new one. `staging` is on the same file system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (staging or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
