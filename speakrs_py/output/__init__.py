"""A result as text, in every format."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from speakrs_py.errors import UsageError
from speakrs_py.output import document, rttm, spreadsheet, subtitles, timeline
from speakrs_py.output.document import load
from speakrs_py.result import Diarization

__all__ = ["FORMATS", "audio_link", "check_options", "load", "render"]

FORMATS = ("rttm", "json", "csv", "srt", "vtt", "txt", "html")


def check_options(format: str, *, transcript: bool = False, embeddings: bool = False) -> None:
    """Refuses to leave out what was asked for."""
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}: choose from {', '.join(FORMATS)}")
    if transcript and format == "rttm":
        raise UsageError("RTTM cannot hold a transcript: choose another format, such as txt")
    if embeddings and format not in ("json", "html"):
        raise UsageError(f"{format} cannot hold embeddings: choose the json format")


def render(
    result: Diarization,
    format: str,
    *,
    exclusive: bool = False,
    transcript: object = None,
    embeddings: bool | None = None,
    audio_href: str | None = None,
) -> str:
    """`transcript` is anything that `result.label` takes. The page plays the URL `audio_href`.

    Unless told otherwise, a loaded result keeps its transcript and its embeddings.
    """
    check_options(format, transcript=transcript is not None, embeddings=bool(embeddings))
    if embeddings and result.speakers and not result.embeddings.size:
        raise UsageError(f"{result.name} was saved without embeddings: diarize with --embeddings")
    if embeddings is not None:
        result = replace(result, writes_embeddings=embeddings)
    if transcript is not None:
        result = replace(result, transcript=result.label(transcript))
    said = result.transcript
    if exclusive:
        result = replace(result, turns=result.exclusive_turns)
    match format:
        case "rttm":
            return rttm.write(result.name, result.turns)
        case "json":
            return document.as_json(result)
        case "csv":
            return spreadsheet.as_csv(result)
        case "srt":
            return subtitles.as_srt(result, said)
        case "vtt":
            return subtitles.as_vtt(result, said)
        case "txt":
            return subtitles.as_text(result, said)
        case _:
            return timeline.page(result, audio_href)


def audio_link(recording: Path, page: Path | None = None) -> str:
    """The URL of `recording` for a page saved at `page`; relative, so the two can move together."""
    recording = recording.resolve()
    if page is None or page.resolve().drive != recording.drive:
        return recording.as_uri()
    relative = Path(os.path.relpath(recording, page.resolve().parent))
    return quote(os.fsencode(relative.as_posix()))
