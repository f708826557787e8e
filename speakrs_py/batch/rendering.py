"""One run of `speakrs-py render`: a saved result in other formats."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from speakrs_py._base.cache import recall, remember
from speakrs_py._base.storage import write_atomically
from speakrs_py.batch import fingerprints
from speakrs_py.batch.destination import Target, spare_inputs
from speakrs_py.batch.record import Record, record_path
from speakrs_py.batch.stream import StandardOutput
from speakrs_py.errors import OutputError, UsageError
from speakrs_py.output import audio_link, render
from speakrs_py.result import Diarization


def render_saved(
    saved: Path,
    renames: Sequence[str],
    output: str | None,
    formats: Sequence[str],
    *,
    exclusive: bool,
    recording: Path | None,
    overwrite: bool,
) -> None:
    """Each of `renames` is OLD=NEW. A page plays `recording`."""
    target, formats = Target.parse(output, formats)
    result = Diarization.load(saved)
    result = result.rename(_names(renames, result.speakers))
    formats = formats or ["rttm" if result.transcript is None else "txt"]
    inputs = [saved, *filter(None, [recording])]

    def rendered(format: str, path: Path | None) -> bytes:
        link = audio_link(recording, path) if recording else None
        text = render(result, format, exclusive=exclusive, audio_href=link)
        return text.encode(errors="replace")

    if target is None:
        StandardOutput(inputs).write(rendered(formats[0], None))
        return
    paths = {format: target.folder / target.name(saved.stem, format) for format in formats}
    spare_inputs(inputs, paths.values())
    files = {path: rendered(format, path) for format, path in paths.items()}
    for path, data in files.items():
        if os.path.lexists(path) and not overwrite and not _can_be_made_again(path, data):
            raise OutputError(
                f"{path} has been edited, or is not ours. Move it, or pass --overwrite"
            )
    for path, data in files.items():
        try:
            write_atomically(path, data)
        except OSError as error:
            raise OutputError(f"{path}: cannot be written: {error.strerror}") from error
        remember(_key(path), fingerprints.of_bytes(data).encode())


def _names(renames: Sequence[str], speakers: Sequence[str]) -> Mapping[str, str]:
    names: dict[str, str] = {}
    for rename in renames:
        # A name may itself hold the sign.
        known = [speaker for speaker in speakers if rename.startswith(f"{speaker}=")]
        old = max(known, key=len, default=rename.partition("=")[0])
        if old == rename:
            raise UsageError(f"--rename takes OLD=NEW, such as SPEAKER_00=Ann, not {rename!r}")
        new = rename[len(old) + 1 :]
        if names.setdefault(old, new) != new:
            raise UsageError(f"--rename gives {old} two names: {names[old]} and {new}")
    return names


def _can_be_made_again(path: Path, data: bytes) -> bool:
    """Whether the file is as `render` or `diarize` left it.

    `render` keeps no record in the folder, so `diarize` takes what it writes for an edit.
    """
    if not path.is_file():
        return False
    known = {fingerprints.of_bytes(data), (recall(_key(path)) or b"").decode()}
    path = path.absolute()
    for root in path.parents:
        if record := Record.read(record_path(root, path.relative_to(root).as_posix())):
            known.add(record.output)
    return fingerprints.of_file(path) in known


def _key(path: Path) -> str:
    return f"rendered {path.resolve()}"
