"""Results in a folder, with the records that let a run resume."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from speakrs_py._base.storage import write_atomically
from speakrs_py.batch import fingerprints
from speakrs_py.batch.destination import DestinationError
from speakrs_py.batch.inputs import Input, refuse_clashes
from speakrs_py.batch.options import Options
from speakrs_py.batch.record import Record
from speakrs_py.errors import AudioError, OutputError
from speakrs_py.output import audio_link
from speakrs_py.result import Diarization

STATE = ".speakrs-py"

logger = logging.getLogger(__name__)


class OutputFolder:
    """Every change is made under one lock, record first, so a kill at any moment loses nothing."""

    ordered = False

    def __init__(
        self, root: Path, options: Options, inputs: Sequence[Input], overwrite: bool
    ) -> None:
        self._root, self._presentation, self._overwrite = root, options.presentation, overwrite
        refuse_clashes(inputs, lambda item: str(self._path(item)), "Rename one, or run them apart")
        self._options = options.fingerprint()
        self._staging = root / STATE / "staging"
        self._lock = FileLock(root / STATE / "lock")
        self._under_way: dict[Input, Record] = {}
        try:
            self._staging.mkdir(parents=True, exist_ok=True)
            with self._lock:
                for partial in self._staging.iterdir():  # of a run that was killed
                    partial.unlink()
        except OSError as error:
            raise DestinationError(
                f"{root}: cannot write results here: {error.strerror}"
            ) from error

    def wants(self, item: Input) -> bool:
        # Taken before decoding, so a recording that changes meanwhile is redone next time.
        planned = self._plan(item)
        with self._locked(item):
            wanted = self._wants(item, planned, self._digest(item))
        if wanted:
            self._under_way[item] = planned
        return wanted

    def write(self, item: Input, result: Diarization) -> None:
        planned = self._under_way.pop(item)
        data = self._presentation.render(result, self._audio_href(item))
        with self._locked(item):
            present = self._digest(item)
            if self._wants(item, planned, present):  # asked again: the folder may have changed
                record = replace(planned, output=fingerprints.of_bytes(data), replaces=present)
                write_atomically(self._record_path(item), record.to_bytes(), self._staging)
                write_atomically(self._path(item), data, self._staging)

    def _wants(self, item: Input, planned: Record, present: str | None) -> bool:
        if present is None:
            return True
        path = self._path(item)
        if self._overwrite and item.file and path.samefile(item.file):
            raise OutputError(f"{path}: the result would replace its own recording")
        try:
            record = Record.read(self._record_path(item))
        except OutputError as error:
            if not self._overwrite:
                raise OutputError(f"{path}: {error}") from None
            record = None
        same_work = record is not None and record.same_work(planned)
        if same_work and record and present == record.output:
            return False
        if self._overwrite:
            return True
        if record is None:
            obstacle = "exists, and diarize did not write it"
        elif not record.same_recording(planned):
            obstacle = f"holds the result of another recording ({record.source or 'a stream'})"
        elif present in (record.output, record.replaces):
            return True
        elif same_work:
            logger.warning("%s has been edited; keeping it. --overwrite writes it again", path)
            return False
        else:
            obstacle = "has been edited since diarize wrote it"
        raise OutputError(f"{item.source}: {path} {obstacle}. Move it, or pass --overwrite")

    def _plan(self, item: Input) -> Record:
        options = fingerprints.of_bytes(f"{self._options} {self._audio_href(item)}".encode())
        if (file := item.file) is None:
            return Record(None, None, None, options)
        try:
            return Record(os.path.abspath(file), *fingerprints.of_audio(file), options)  # noqa: PTH100
        except OSError as error:
            raise AudioError(f"{file}: {error.strerror}") from error

    def _audio_href(self, item: Input) -> str | None:
        links = self._presentation.format == "html"
        return audio_link(item.file, self._path(item)) if links and item.file else None

    def _relative_path(self, item: Input) -> str:
        return f"{item.place}.{self._presentation.format}"

    def _path(self, item: Input) -> Path:
        return self._root / self._relative_path(item)

    def _record_path(self, item: Input) -> Path:
        name = fingerprints.of_bytes(os.fsencode(self._relative_path(item)))[:32]
        return self._root / STATE / "records" / name

    def _digest(self, item: Input) -> str | None:
        path = self._path(item)
        return fingerprints.of_file(path) if os.path.lexists(path) else None

    @contextlib.contextmanager
    def _locked(self, item: Input) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            whole_folder = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
            kind = DestinationError if whole_folder else OutputError
            raise kind(f"{self._path(item)}: cannot be written: {error.strerror}") from error
