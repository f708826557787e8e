"""From the command's arguments to the recordings that they mean."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from speakrs_py.errors import AudioError, UsageError

STANDARD_INPUT = "-"

# What a folder is searched for. A file argument is judged by its contents.
_EXTENSIONS = """
    .3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .dss .eac3
    .flac .flv .gsm .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf
    .oga .ogg .ogv .opus .qta .rf64 .snd .sph .spx .ts .w64 .wav .wave .weba .webm .wma .wmv .wv
"""
EXTENSIONS = frozenset(_EXTENSIONS.split())


@dataclass(frozen=True, slots=True)
class Input:
    """place: of its result in an output folder, less the format's extension.
    size: in bytes; None for a stream, which can be read only once.
    """

    source: Path | str
    place: str
    size: int | None = None

    @property
    def file(self) -> Path | None:
        return None if self.size is None else Path(self.source)


def find_inputs(arguments: Iterable[str]) -> tuple[list[Input], list[AudioError]]:
    """In the order given, and sorted within a folder. A path named twice counts once."""
    found: list[Input | AudioError] = []
    for argument in arguments:
        path = Path(argument)
        if argument == STANDARD_INPUT:
            found.append(Input(STANDARD_INPUT, "audio"))
        elif not argument:  # an unset shell variable, which Path would take for "."
            raise UsageError("an input's name is empty")
        elif os.path.isdir(path):  # noqa: PTH112, as Path.is_dir can raise
            found += _search(path)
        else:
            found.append(_input(path, path.stem))
    unique: dict[object, Input] = {}
    for item in found:
        if isinstance(item, Input):
            unique.setdefault(item.file.absolute() if item.file else item.source, item)
    return list(unique.values()), [error for error in found if isinstance(error, AudioError)]


def refuse_clashes(inputs: Iterable[Input], name_of: Callable[[Input], str], way_out: str) -> None:
    taken: dict[str, Input] = {}
    for item in inputs:
        name = name_of(item)
        if (other := taken.setdefault(name, item)) is not item:
            raise UsageError(f"{other.source} and {item.source} both become {name}. {way_out}")


def _search(folder: Path) -> list[Input | AudioError]:
    found: list[Input | AudioError] = []
    for parent, folders, files in os.walk(
        folder, onerror=lambda error: found.append(_unreadable(error)), followlinks=True
    ):
        place = Path(parent).relative_to(folder)
        if any((folder / above).samefile(parent) for above in place.parents):  # a loop of links
            folders.clear()
            continue
        folders[:] = _visible(folders)
        for path in (Path(parent, name) for name in _visible(files)):
            if path.suffix.lower() in EXTENSIONS:
                found.append(_input(path, (place / path.stem).as_posix()))
    return found or [AudioError(f"{folder}: no file in this folder has a recording's extension")]


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _input(path: Path, place: str) -> Input | AudioError:
    try:
        status = path.stat()
    except OSError as error:
        return _unreadable(error)
    return Input(path, place, status.st_size if stat.S_ISREG(status.st_mode) else None)


def _unreadable(error: OSError) -> AudioError:
    return AudioError(f"{error.filename}: {error.strerror}")
