"""From the command's arguments to the recordings that they mean."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from speakrs_py.errors import AudioError, UsageError
from speakrs_py.output import rttm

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
    name: what its results call it, where another recording of the run has the same stem.
    """

    source: Path | str
    place: str
    size: int | None = None
    name: str | None = None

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
            found += search(path, EXTENSIONS, "a recording")
        else:
            found.append(_input(path, path.stem))
    unique: dict[object, Input] = {}
    for item in found:
        if isinstance(item, Input):
            unique.setdefault(item.file.absolute() if item.file else item.source, item)
    errors = [error for error in found if isinstance(error, AudioError)]
    return list(_told_apart(unique.values())), errors


def _told_apart(inputs: Collection[Input]) -> Iterator[Input]:
    """Names are compared as RTTM spells them, which is the least distinct of the formats."""
    places: dict[str, Input] = {}
    stems = {item: rttm.field(item.place.rpartition("/")[2]) for item in inputs}
    counts = Counter(stems.values())
    taken = {stem for stem, times in counts.items() if times == 1}
    for item, stem in stems.items():
        if (other := places.setdefault(item.place, item)) is not item:
            raise UsageError(
                f"{other.source} and {item.source} would share the name {item.place}. "
                "Rename one, pass the folder above them, or run them apart"
            )
        if counts[stem] == 1:
            yield item
            continue
        names = chain([item.place], (f"{item.place}-{number}" for number in count(2)))
        name = next(name for name in names if rttm.field(name) not in taken)
        taken.add(rttm.field(name))
        yield replace(item, name=name)


def search(folder: Path, extensions: Collection[str], kind: str) -> list[Input | AudioError]:
    """The files of one kind in a folder and below it, but for hidden ones."""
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
            if path.suffix.lower() in extensions:
                item = _input(path, (place / path.stem).as_posix())
                if isinstance(item, AudioError) or item.file:  # a pipe may never be written to
                    found.append(item)
    return found or [AudioError(f"{folder}: no file in this folder has {kind}'s extension")]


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
