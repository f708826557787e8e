"""What standard output and an output folder both offer."""

from typing import Protocol

from speakrs_py.batch.inputs import Input
from speakrs_py.errors import OutputError
from speakrs_py.result import Diarization


class DestinationError(OutputError):
    """No result at all can be written, so the run ends. Any other error costs only its input."""


class Destination(Protocol):
    ordered: bool  # whether results must come in the order of the inputs

    def wants(self, item: Input) -> bool:
        """Whether `item` is still to do. Raises if its result would have nowhere to go."""

    def write(self, item: Input, result: Diarization) -> None: ...
