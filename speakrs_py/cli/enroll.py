"""`speakrs-py enroll`"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli.common import Device, MaxGpuMemory, Mode, Models, Precision, SpeakerModel

logger = logging.getLogger(__name__)


def enroll(
    name: Annotated[str, typer.Argument(help="What to call this person.")],
    recordings: Annotated[list[str], typer.Argument(help="A few seconds or more of their voice.")],
    voices: Annotated[Path, typer.Option(metavar="DIR", help="The folder that keeps the voices.")],
    speaker: Annotated[
        str | None,
        typer.Option(metavar="SPEAKER_nn", help="Which one, in a recording of several people."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Forget this name's earlier recordings.")
    ] = False,
    models: Models = None,
    speaker_model: SpeakerModel = None,
    device: Device = "auto",
    mode: Mode = "exact",
    precision: Precision = "auto",
    max_gpu_memory: MaxGpuMemory = None,
) -> None:
    """Store a person's voice, so that `diarize --voices DIR` names them."""
    from speakrs_py.errors import UsageError
    from speakrs_py.pipeline import Pipeline
    from speakrs_py.voices import Voices, checked_name

    name = checked_name(name)
    if speaker and len(recordings) > 1:
        raise UsageError("--speaker takes one recording, since each numbers its own speakers")
    folder = Voices(voices)
    with Pipeline.from_pretrained(
        models, speaker_model, device, mode, precision, max_gpu_memory
    ) as pipeline:
        results = [pipeline(recording) for recording in recordings]
    for path in folder.enroll(name, *results, speaker=speaker, replace=replace):
        logger.info("Enrolled %s: %s", name, path)
