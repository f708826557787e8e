"""The `speakrs-py models` command."""

from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli.common import SpeakerModel, logger


def models(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Copy them here, for --models on an offline machine."),
    ] = None,
    speaker_model: SpeakerModel = None,
) -> None:
    """Fetch the models ahead of time, into the cache or a folder."""
    from speakrs_py.models import Models
    from speakrs_py.scheduling.settings import Settings

    fetched = Models.load(speaker_model=Settings(speaker_model=speaker_model).speaker_model)
    for path in fetched.copy_to(folder) if folder else fetched.files.values():
        print(path)
    logger.info("The models are ready.")
