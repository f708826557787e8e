"""Reading model files, with every tensor's name and shape checked."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakrs_py.errors import ModelError


class Affine(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


def file_sha256(path: Path) -> str:
    """A process reads each file once, until it changes."""
    with reading(path):
        status = path.stat()
        return _sha256(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(64)
def _sha256(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Tensors:
    def __init__(self, tensors: Mapping[str, np.ndarray]) -> None:
        self._tensors = tensors

    def take(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._tensors:
            raise ValueError(f"it has no tensor {name}")
        return checked(name, self._tensors[name], shape).astype(np.float32, copy=False)

    def affine(self, name: str, *shape: int, bias: str = "bias") -> Affine:
        return Affine(self.take(f"{name}.weight", *shape), self.take(f"{name}.{bias}", shape[0]))


def checked(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"{name} is {list(array.shape)} and should be {list(shape)}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # protobuf, safetensors and NumPy share no narrower class
        raise ModelError(
            f"{path}: cannot be read as this model ({first_line(error)}). "
            "`speakrs-py models DIR` fetches a sound folder for --models"
        ) from error


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
