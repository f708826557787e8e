"""What every network has."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from speakrs_py.models.tensors import file_sha256

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph

# Writes an ONNX graph from a network's weights, and returns the name of its output.
WriteGraph = Callable[["Graph", Any], str]
Graphs = Mapping[str, WriteGraph]


class Network(Protocol):
    """`graphs` has the reference of each boundary, in order: float32, with channels last."""

    graphs: ClassVar[Graphs]

    @property
    def weights(self) -> Any: ...

    @property
    def digest(self) -> str:
        """Changes whenever a weight does."""


class ModelFile:
    """A network that is read from `path` when first needed. It pickles as that path."""

    def __init__(self, path: Path, file_name: str) -> None:
        self.path, self.file_name = path, file_name

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.path,)

    @cached_property
    def digest(self) -> str:
        return file_sha256(self.path)

    @property
    def name(self) -> str:
        """The same wherever the file lies."""
        return f"{self.file_name}@{self.digest[:12]}"

    @property
    def files(self) -> dict[str, Path]:
        """By name in a model folder."""
        return {self.file_name: self.path}
