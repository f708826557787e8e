"""POST /v1/audio/transcriptions: what OpenAI's client sends and expects."""

import json
import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from speakrs_py.errors import UsageError
from speakrs_py.output import render
from speakrs_py.result import Diarization
from speakrs_py.server.diarizing import MEDIA_TYPES, UNSET
from speakrs_py.server.known import MOST_KNOWN, KnownSpeakers
from speakrs_py.server.service import Serving, Visit

# OpenAI's diarizing model has none of these either.
_UNSUPPORTED = ("prompt", "keywords[]", "languages[]", "include[]", "timestamp_granularities[]")

router = APIRouter()


class TranscriptionForm(BaseModel):
    """`model`, `chunking_strategy` and `temperature` are taken, and change nothing."""

    file: UploadFile = Field(description="Audio or video.")
    response_format: Literal["diarized_json", "json", "text", "srt", "vtt"] = "json"
    language: Annotated[str | None, UNSET] = None
    stream: bool = False
    names: list[str] = Field([], alias="known_speaker_names[]", max_length=MOST_KNOWN)
    references: list[str] = Field([], alias="known_speaker_references[]", description="Data URLs.")


@router.post("/v1/audio/transcriptions")
async def transcribe(
    form: Annotated[TranscriptionForm, File()], request: Request, service: Serving
) -> Response:
    """Who said what, for a program that was written for `gpt-4o-transcribe-diarize`."""
    for name in filter((await request.form()).get, _UNSUPPORTED):
        raise UsageError(f"{name} is not supported: leave it out")
    return await service.attend(request, partial(_answer, form))


def _answer(form: TranscriptionForm, visit: Visit) -> Response:
    known = KnownSpeakers([*filter(None, form.names)], [*filter(None, form.references)], visit)
    result = known.name(
        visit.diarize(form.file.file, form.file.filename, transcribe=True, language=form.language)
    )
    format, text = form.response_format, "".join(_deltas(result))
    if form.stream:
        events = _events(result, diarized=format == "diarized_json")
        lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(f"{lines}data: [DONE]\n\n", media_type="text/event-stream")
    if not format.endswith("json"):
        content = f"{text}\n" if format == "text" else render(result, format)
        return Response(content, media_type=MEDIA_TYPES.get(format, "text/plain"))
    usage = {"type": "duration", "seconds": math.ceil(result.duration)}
    body: dict[str, Any] = {"text": text, "usage": usage}
    if format == "diarized_json":
        body |= {"task": "transcribe", "duration": result.duration, "segments": _segments(result)}
    return JSONResponse(body)


def _deltas(result: Diarization) -> list[str]:
    """Each utterance with the space before it, in a language that has one."""
    texts = ["".join(word.text for word in said.words) for said in result.transcript or ()]
    return [text if number else text.lstrip() for number, text in enumerate(texts)]


def _segments(result: Diarization) -> list[dict[str, Any]]:
    return [
        {
            "type": "transcript.text.segment",
            "id": f"seg_{number}",
            "start": round(said.start, 3),
            "end": round(said.end, 3),
            "speaker": said.speaker,
            "text": said.text,
        }
        for number, said in enumerate(result.transcript or ())
    ]


def _events(result: Diarization, diarized: bool) -> Iterator[dict[str, Any]]:
    deltas = _deltas(result)
    for delta, segment in zip(deltas, _segments(result), strict=True):
        event = {"type": "transcript.text.delta", "delta": delta}
        yield from [event | {"segment_id": segment["id"]}, segment] if diarized else [event]
    yield {"type": "transcript.text.done", "text": "".join(deltas)}
