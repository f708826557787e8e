"""POST /v1/diarize: the command's options, and its bytes."""

import shutil
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, File, Request, Response, UploadFile
from pydantic import BaseModel, Field

from speakrs_py.batch import options
from speakrs_py.errors import TranscriptError, UsageError
from speakrs_py.output import FORMATS
from speakrs_py.server.service import Serving, Visit

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "vtt": "text/vtt",
    "html": "text/html",
}

UNSET = Field(examples=[""])  # or the OpenAPI page fills in a value

router = APIRouter()


class DiarizeForm(BaseModel, extra="forbid"):
    """The options of the `diarize` command."""

    file: UploadFile = Field(description="Audio or video.")
    format: str = Field("json", json_schema_extra={"enum": list(FORMATS)})
    exclusive: bool = False
    embeddings: bool = False
    min_gap: float = 0
    min_duration: float = 0
    num_speakers: Annotated[int | None, UNSET] = None
    min_speakers: Annotated[int | None, UNSET] = None
    max_speakers: Annotated[int | None, UNSET] = None
    channel: int | str = Field("mix", union_mode="left_to_right", description="mix, split or N.")
    track: Annotated[int | str | None, UNSET] = Field(None, union_mode="left_to_right")
    transcribe: bool = False
    language: Annotated[str | None, UNSET] = None
    transcript: UploadFile | None = Field(None, description="Whisper's JSON, or SRT or VTT.")


@router.post("/v1/diarize")
async def diarize(
    form: Annotated[DiarizeForm, File()], request: Request, service: Serving
) -> Response:
    """Who spoke when, as the `diarize` command writes it."""
    if request.query_params:
        fields = {name: getattr(form, name) for name in form.model_fields_set}
        form = DiarizeForm.model_validate({**fields, **request.query_params})
    data = await service.attend(request, partial(_answer, form))
    return Response(data, media_type=MEDIA_TYPES.get(form.format, "text/plain"))


def _answer(form: DiarizeForm, visit: Visit) -> bytes:
    if form.language and not form.transcribe:
        raise UsageError("language needs transcribe")
    counts = form.num_speakers, form.min_speakers, form.max_speakers
    keywords = asdict(options.Request(*counts, form.channel, form.track))  # type: ignore[arg-type]
    if form.transcribe:
        keywords |= {"transcribe": True, "language": form.language}
    presentation = _presentation(form)
    presentation.voices = visit.service.voices
    result = presentation.finish(visit.diarize(form.file.file, form.file.filename, **keywords))
    # A page plays the recording once it is saved beside it.
    link = quote(PurePath(form.file.filename or "").name) or None
    return presentation.render(result, form.format, link)


def _presentation(form: DiarizeForm) -> options.Presentation:
    presenting = partial(
        options.Presentation,
        [form.format],
        **form.model_dump(include={"exclusive", "embeddings", "min_gap", "min_duration"}),
        transcribing=options.Transcribing() if form.transcribe else None,
    )
    if not form.transcript:
        return presenting()
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "transcript")).open("wb") as copy:
            shutil.copyfileobj(form.transcript.file, copy)
        try:
            return presenting(transcript=path)
        except TranscriptError as error:
            raise TranscriptError(str(error).replace(str(path), path.name)) from None
