"""`speakrs-py render`"""

from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli import common


def render(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT.json", help="From diarize, or saved by the timeline.")
    ],
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Name a speaker. Two with one name merge."),
    ] = None,
    output: common.Output = None,
    formats: common.Formats = None,
    exclusive: common.Exclusive = False,
    recording: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="What an html page plays."),
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write a saved result in any format, with new names. No model runs."""
    from speakrs_py.batch.rendering import render_saved

    render_saved(
        result,
        rename or [],
        output,
        formats or [],
        exclusive=exclusive,
        recording=recording,
        overwrite=overwrite,
    )
