"""Where results go, and what standard output and an output folder both offer."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from speakrs_py.batch.inputs import Input
from speakrs_py.errors import OutputError, UsageError
from speakrs_py.output import FORMATS, check_options
from speakrs_py.result import Diarization


class DestinationError(OutputError):
    """No result at all can be written, so the run ends. Any other error costs only its input."""


class Destination(Protocol):
    ordered: bool  # whether results must come in the order of the inputs

    def wants(self, item: Input) -> bool:
        """Whether `item` is still to do. Raises if its result would have nowhere to go."""

    def write(self, item: Input, result: Diarization) -> None: ...


class Target(NamedTuple):
    """What `-o` names: a folder, or one file in it."""

    folder: Path
    file_name: str | None

    @classmethod
    def parse(cls, output: str | None, formats: Sequence[str]) -> tuple[Self | None, list[str]]:
        """With the formats to write, if any are named. None stands for standard output."""
        formats = list(dict.fromkeys(formats))
        for format in formats:
            check_options(format)
        if output is None:
            if len(formats) > 1:
                raise UsageError("standard output takes one format: write several with -o DIR")
            return None, formats
        if not output:
            raise UsageError("the name after -o is empty")
        path = Path(output)
        suffix = path.suffix[1:].lower()
        if suffix not in FORMATS or output.endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112
            return cls(path, None), formats
        if formats not in ([], [suffix]):
            raise UsageError(
                f"{output} is one {suffix} file, but --format asks for {' and '.join(formats)}. "
                f"For a folder of that name, write {output}/"
            )
        return cls(path.parent, path.name), [suffix]

    def name(self, place: str, format: str) -> str:
        """Of a result, from the folder."""
        return self.file_name or f"{place}.{format}"


def spare_inputs(inputs: Iterable[Path | int], outputs: Iterable[Path | int]) -> None:
    """Refuses an output that is an input, under any name. A number is a file descriptor."""
    read = set(map(_identity, inputs)) - {None}
    for output in outputs:
        if _identity(output) in read:
            name = "standard output" if isinstance(output, int) else output
            raise UsageError(f"{name} is an input of this run, so no result may go there")


def _identity(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None
