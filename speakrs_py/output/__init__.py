"""A result as text, in every format."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from speakrs_py.errors import UsageError
from speakrs_py.output import data, rttm, subtitles, timeline
from speakrs_py.result import Diarization

FORMATS = ("rttm", "json", "csv", "srt", "vtt", "txt", "html")


def check_options(format: str, *, transcript: bool = False, embeddings: bool = False) -> None:
    """Refuses to leave out what was asked for."""
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if transcript and format == "rttm":
        raise UsageError("RTTM cannot hold a transcript: choose another format, such as txt")
    if embeddings and format != "json":
        raise UsageError(f"{format} cannot hold embeddings: choose the json format")


def render(
    result: Diarization,
    format: str,
    *,
    exclusive: bool = False,
    transcript: object = None,
    embeddings: bool = False,
    audio_href: str | None = None,
) -> str:
    """`transcript` is anything that `result.label` takes. The page plays the URL `audio_href`."""
    check_options(format, transcript=transcript is not None, embeddings=embeddings)
    said = None if transcript is None else result.label(transcript)
    if exclusive:
        result = replace(result, turns=result.exclusive_turns)
    match format:
        case "rttm":
            return rttm.write(result.name, result.turns)
        case "json":
            return data.as_json(result, said, embeddings)
        case "csv":
            return data.as_csv(result, said)
        case "srt":
            return subtitles.as_srt(result, said)
        case "vtt":
            return subtitles.as_vtt(result, said)
        case "txt":
            return subtitles.as_text(result, said)
        case _:
            return timeline.page(result, said, audio_href)


def audio_link(recording: Path, page: Path | None = None) -> str:
    """The URL of `recording` for a page saved at `page`; relative, so the two can move together."""
    recording = recording.resolve()
    if page is None or page.resolve().drive != recording.drive:
        return recording.as_uri()
    relative = Path(os.path.relpath(recording, page.resolve().parent))
    return quote(os.fsencode(relative.as_posix()))
