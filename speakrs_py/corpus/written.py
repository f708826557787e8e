"""Telling what a command wrote earlier from the user's own files and edits."""

import os
from pathlib import Path
from typing import Self

from speakrs_py._base.cache import recall, remember
from speakrs_py.batch import fingerprints
from speakrs_py.errors import OutputError


class Written:
    """What has gone into a folder, by digest. What the cache has lost counts as the user's."""

    def __init__(self, folder: Path) -> None:
        self._key = f"written {folder.resolve()}"
        self._digests = set((recall(self._key) or b"").decode().split())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        remember(self._key, " ".join(self._digests).encode())

    def __contains__(self, data: bytes) -> bool:
        return fingerprints.of_bytes(data) in self._digests

    def add(self, data: bytes) -> bytes:
        self._digests.add(fingerprints.of_bytes(data))
        return data

    def may_replace(self, path: Path) -> bool:
        if not os.path.lexists(path):
            return True
        return path.is_file() and fingerprints.of_file(path) in self._digests

    def check(self, path: Path) -> None:
        if not self.may_replace(path):
            raise OutputError(
                f"{path} has been edited, or is not ours. Move it, or pass --overwrite"
            )
