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
from speakrs_py.batch.destination import DestinationError, Target, spare_inputs
from speakrs_py.batch.inputs import Input
from speakrs_py.batch.options import Options
from speakrs_py.batch.record import STATE, Record, record_path
from speakrs_py.errors import AudioError, OutputError, UsageError
from speakrs_py.output import audio_link
from speakrs_py.result import Diarization

_LOCK_WAIT_S = 10  # a run holds the lock for as long as it takes to write one result

logger = logging.getLogger(__name__)


class OutputFolder:
    """Changes are made under one lock, in an order in which a kill at any moment loses nothing."""

    ordered = False

    def __init__(
        self, target: Target, options: Options, inputs: Sequence[Input], overwrite: bool
    ) -> None:
        self._root, self._target = target.folder, target
        self._presentation, self._overwrite = options.presentation, overwrite
        if target.file_name and len(inputs) > 1:
            raise UsageError(
                f"{target.file_name} is one file, but there are {len(inputs)} recordings: "
                "give -o a folder"
            )
        spare_inputs(
            options.files(inputs),
            (self._root / name for item in inputs for name in self._names(item).values()),
        )
        self._options = options.fingerprints()
        self._lock: FileLock | None = FileLock(self._root / STATE / "lock", _LOCK_WAIT_S)
        self._under_way: dict[Input, dict[str, Record]] = {}
        try:
            with self._locked():
                self._staging = _cleared_staging(self._root)
        except OSError as error:
            raise DestinationError(
                f"{self._root}: cannot write results here: {error.strerror}"
            ) from error

    def wants(self, item: Input) -> bool:
        due = {}
        # Planned before decoding, so a recording that changes meanwhile is redone next time.
        for format, planned in self._plan(item).items():
            with self._changing(name := self._names(item)[format]):
                if self._wants(item, name, planned):
                    due[format] = planned
        if due:
            self._under_way[item] = due
        return bool(due)

    def write(self, item: Input, result: Diarization) -> None:
        for format, planned in self._under_way.pop(item).items():
            data = self._presentation.render(result, format, self._audio_href(item, format))
            with self._changing(name := self._names(item)[format]):
                if self._wants(item, name, planned):  # asked again: the folder may have changed
                    record = replace(planned, output=fingerprints.of_bytes(data))
                    write_atomically(self._next_record(name), record.to_bytes(), self._staging)
                    self._write(self._root / name, data)
                    self._promote_record(name)

    def _write(self, path: Path, data: bytes) -> None:
        try:
            write_atomically(path, data, self._staging)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            write_atomically(path, data, _cleared_staging(path.parent))

    def _wants(self, item: Input, name: str, planned: Record) -> bool:
        path = self._root / name
        if not os.path.lexists(path):
            return True
        present = fingerprints.of_file(path) if path.is_file() else None
        try:
            if (begun := Record.read(self._next_record(name))) and begun.output == present:
                self._promote_record(name)  # for a run that was killed before it could
            record = Record.read(record_path(self._root, name))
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
            obstacle = "holds the result of another recording"
        elif present == record.output:
            return True
        elif same_work:
            logger.warning("%s has been edited; keeping it. --overwrite writes it again", path)
            return False
        else:
            obstacle = "has been edited since diarize wrote it"
        raise OutputError(f"{item.source}: {path} {obstacle}. Move it, or pass --overwrite")

    def _plan(self, item: Input) -> dict[str, Record]:
        """By format."""
        recording = Record(None, None, None, "")
        if file := item.file:
            try:
                source = fingerprints.of_text(os.path.abspath(file))  # noqa: PTH100
                recording = Record(source, *fingerprints.of_audio(file), "")
            except OSError as error:
                raise AudioError(f"{file}: {error.strerror}") from error
        plans = {}
        for format, options in self._options.items():
            parts = [options, str(self._audio_href(item, format)), *filter(None, [item.name])]
            plans[format] = replace(recording, options=fingerprints.of_text(" ".join(parts)))
        return plans

    def _audio_href(self, item: Input, format: str) -> str | None:
        if format == "html" and item.file:
            return audio_link(item.file, self._root / self._names(item)[format])
        return None

    def _names(self, item: Input) -> dict[str, str]:
        """Of its results, by format."""
        return {each: self._target.name(item.place, each) for each in self._presentation.formats}

    def _next_record(self, name: str) -> Path:
        """Where a record waits until its file is in place."""
        return record_path(self._root, name).with_suffix(".next")

    def _promote_record(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # with no lock, another run may be first
            self._next_record(name).replace(record_path(self._root, name))

    @contextlib.contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        try:
            with self._locked():
                yield
        except OSError as error:
            whole_folder = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
            kind = DestinationError if whole_folder else OutputError
            raise kind(f"{self._root / name}: cannot be written: {error.strerror}") from error

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Some network file systems have no locks. Each file still appears whole or not at all."""
        with contextlib.ExitStack() as held:
            if self._lock:
                (self._root / STATE).mkdir(parents=True, exist_ok=True)
                try:
                    held.enter_context(self._lock)
                except (OSError, NotImplementedError):  # a timeout is an OSError
                    self._lock = None
            yield


def _cleared_staging(folder: Path) -> Path:
    """Where files are written before they move into `folder`, less what a killed run left."""
    staging = folder / STATE / "staging"
    staging.mkdir(parents=True, exist_ok=True)
    for partial in staging.iterdir():
        partial.unlink(missing_ok=True)
    return staging
