"""From whatever the caller passes to a decoder."""

import io
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import soundfile

from speakrs_py.audio import sndfile
from speakrs_py.audio.arrays import ArrayDecoder
from speakrs_py.audio.decoder import CUT_OFF, Decoder, Unreadable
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


def open_decoder(source: Source, sample_rate: int | None, cleanup: ExitStack) -> Decoder:
    if isinstance(source, tuple) and len(source) == 2:
        if sample_rate not in (None, source[1]):
            raise UsageError(f"sample_rate is {sample_rate}, but the audio comes with {source[1]}")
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
        return ArrayDecoder(source, sample_rate)
    else:
        raise UsageError(
            f"the audio is a {type(source).__name__}, but must be a path, a file object or an array"
        )
    return _file_decoder(file, cleanup)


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
    return io.FileIO(copy.fileno(), closefd=False)


def _file_decoder(file: io.FileIO, cleanup: ExitStack) -> Decoder:
    file.seek(0)
    signature = file.read(4)
    if not signature:
        raise Unreadable("the file is empty")
    ignore_length = False
    if signature in sndfile.SIGNATURES:
        with suppress(soundfile.LibsndfileError):
            decoder = sndfile.SndfileDecoder(file)
            if decoder.reads_everything or signature not in (b"RIFF", b"RF64"):
                return decoder
            ignore_length = True
    cut_off = signature == b"OggS" and sndfile.ogg_is_cut_off(file)

    from speakrs_py.audio.ffmpeg import FfmpegDecoder

    fallback = cleanup.enter_context(closing(FfmpegDecoder(file, ignore_length)))
    if cut_off:
        fallback.warnings.append(CUT_OFF)
    return fallback
