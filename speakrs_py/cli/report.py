"""What `diarize` says on standard error when that is a pipe or a file."""

import contextlib
from collections.abc import Sequence

from speakrs_py.batch.inputs import Input
from speakrs_py.cli.common import logger
from speakrs_py.errors import SpeakrsError
from speakrs_py.result import Diarization
from speakrs_py.scheduling.job import Progress


class PlainReport:
    """Errors, and a closing count where the results alone would not tell the story."""

    def __init__(self) -> None:
        self.finished_count = self.skipped_count = self.failed_count = 0

    @property
    def ended_count(self) -> int:
        return self.finished_count + self.skipped_count + self.failed_count

    def begin(self, inputs: Sequence[Input]) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def skipped(self, item: Input) -> None:
        self.skipped_count += 1

    def finished(self, item: Input, result: Diarization) -> None:
        self.finished_count += 1

    def failed(self, item: Input | None, error: SpeakrsError) -> None:
        self.failed_count += 1
        logger.error("%s", error)

    def close(self) -> None:
        pass

    def summarize(self) -> None:
        if self.skipped_count:
            logger.info("%s", self.counts())

    def counts(self) -> str:
        counts = {
            "diarized": self.finished_count,
            "already done": self.skipped_count,
            "failed": self.failed_count,
        }
        return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
