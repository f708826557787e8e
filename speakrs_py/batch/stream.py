"""Results on standard output."""

import errno
from collections.abc import Sequence
from typing import IO

from speakrs_py.batch.destination import DestinationError
from speakrs_py.batch.inputs import Input, refuse_clashes
from speakrs_py.batch.options import Presentation
from speakrs_py.errors import UsageError
from speakrs_py.output import audio_link, rttm
from speakrs_py.result import Diarization

# Each line of these names its recording.
_JOINABLE = ("rttm", "csv", "json")


class OutputStream:
    """One document for all the inputs, in their order."""

    ordered = True

    def __init__(
        self, stream: IO[bytes], presentation: Presentation, inputs: Sequence[Input]
    ) -> None:
        if len(inputs) > 1 and presentation.format not in _JOINABLE:
            raise UsageError(
                f"{presentation.format} holds one recording: write several with -o DIR"
            )
        refuse_clashes(
            inputs,
            lambda item: rttm.field(item.place.rpartition("/")[2]),
            "Use -o DIR, or rename one",
        )
        self._stream, self._presentation = stream, presentation
        self._started = False

    def wants(self, item: Input) -> bool:
        return True

    def write(self, item: Input, result: Diarization) -> None:
        data = self._presentation.render(result, audio_link(item.file) if item.file else None)
        if self._started and self._presentation.format == "csv":
            _header, _, data = data.partition(b"\n")
        self._started = True
        try:
            self._stream.write(data)
            self._stream.flush()
        except OSError as error:
            if error.errno == errno.EPIPE:  # the reader has what it wanted
                raise
            raise DestinationError(f"standard output: {error.strerror}") from error
