"""Results on standard output."""

import errno
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from speakrs_py.batch.destination import DestinationError, spare_inputs
from speakrs_py.batch.inputs import Input
from speakrs_py.batch.options import Options
from speakrs_py.errors import UsageError
from speakrs_py.output import audio_link
from speakrs_py.result import Diarization

# Each line of these names its recording.
_JOINABLE = ("rttm", "csv", "json")


class StandardOutput:
    def __init__(self, inputs: Iterable[Path | int]) -> None:
        if sys.stdout is None:
            raise DestinationError("standard output is closed: write the results with -o")
        self._stream = sys.stdout.buffer
        with suppress(OSError):  # a stream that has no descriptor
            spare_inputs(inputs, [self._stream.fileno()])

    def write(self, data: bytes) -> None:
        try:
            self._stream.write(data)
            self._stream.flush()
        except OSError as error:
            if error.errno == errno.EPIPE:  # the reader has what it wanted
                raise
            raise DestinationError(f"standard output: {error.strerror}") from error


class OutputStream:
    """One document for all the inputs, in their order."""

    ordered = True

    def __init__(self, options: Options, inputs: Sequence[Input]) -> None:
        self._presentation = options.presentation
        [self._format] = self._presentation.formats
        if len(inputs) > 1 and self._format not in _JOINABLE:
            raise UsageError(f"{self._format} holds one recording: write several with -o DIR")
        self._output = StandardOutput(options.files(inputs))
        self._started = False

    def wants(self, item: Input) -> bool:
        return True

    def write(self, item: Input, result: Diarization) -> None:
        link = audio_link(item.file) if item.file else None
        data = self._presentation.render(result, self._format, link)
        if self._started and self._format == "csv":
            _header, _, data = data.partition(b"\n")
        self._started = True
        self._output.write(data)
