"""From whatever the caller passes to a decoder."""

import io
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from speakrs_py.audio.arrays import ArrayDecoder
from speakrs_py.audio.decoder import Decoder, Track, Unreadable, check_track_exists
from speakrs_py.audio.files import file_decoder
from speakrs_py.errors import UsageError

# The last stands for tensors.
Source: TypeAlias = str | os.PathLike[str] | IO[bytes] | np.ndarray | tuple[Any, int] | Any


def names(source: Source) -> tuple[str, str]:
    """The name that results carry, and the label that messages use."""
    if _is_standard_input(source):
        return "audio", "standard input"
    path = getattr(source, "name", None) if hasattr(source, "read") else source
    if not isinstance(path, str | os.PathLike) or path in ("", "<stdin>"):
        return "audio", "audio"
    label = os.fsencode(path).decode(errors="replace")
    return Path(label).stem or "audio", label


def open_decoder(
    source: Source, sample_rate: int | None, track: Track, cleanup: ExitStack
) -> Decoder:
    if isinstance(source, tuple) and len(source) == 2:
        if sample_rate not in (None, source[1]):
            raise UsageError(f"sample_rate is {sample_rate}, but the audio comes with {source[1]}")
        check_track_exists(track, 1)
        return ArrayDecoder(*source)
    if _is_standard_input(source):
        if sys.stdin is None or sys.stdin.isatty():
            raise Unreadable("nothing is piped in")
        file = _copy(sys.stdin.buffer, cleanup)
    elif isinstance(source, str | os.PathLike):
        if b"\0" in os.fsencode(source):
            raise Unreadable("not a valid path")
        file = cleanup.enter_context(io.FileIO(source))
        if not file.seekable():
            file = _copy(file, cleanup)
    elif isinstance(source, bytes):
        file = _copy(io.BytesIO(source), cleanup)
    elif hasattr(source, "read"):
        file = _copy(source, cleanup)
    elif hasattr(source, "__array__") or isinstance(source, list):
        return open_decoder((source, sample_rate), None, track, cleanup)
    else:
        raise UsageError(
            f"the audio is a {type(source).__name__}, but must be a path, a file object or an array"
        )
    return file_decoder(file, track, cleanup)


def _is_standard_input(source: Source) -> bool:
    return isinstance(source, str) and source == "-"


def _copy(stream: Any, cleanup: ExitStack) -> io.FileIO:
    """An MP4's index may come last, and each channel takes a pass, so decoders need to seek."""
    if isinstance(stream, io.TextIOBase) or getattr(stream, "closed", False):
        raise UsageError('the file object must be open, in binary mode ("rb")')
    with suppress(AttributeError, OSError):
        stream.seek(0)
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        shutil.copyfileobj(stream, copy, 2**20)
        copy.flush()
    except Exception as error:  # a download or an archive raises errors of its own
        raise Unreadable(f"the stream cannot be copied to a temporary file: {error}") from error
    file = io.FileIO(copy.fileno(), closefd=False)
    file.name = "audio" + Path(names(stream)[1]).suffix  # all that tells a format with no header
    return file
