"""`speakrs-py link`"""

from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli import common


def link(
    results: Annotated[
        Path,
        typer.Argument(
            metavar="RESULTS_DIR", exists=True, file_okay=False, help="From diarize --embeddings."
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")],
    voice_threshold: Annotated[
        float | None,
        typer.Option(
            metavar="COSINE",
            help="How alike one person's voices must be, in place of the value that it finds.",
        ),
    ] = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write a folder of results again, with one label for each person across recordings."""
    from speakrs_py.corpus.linking import link_results

    if link_results(results, output, voice_threshold, overwrite):
        raise typer.Exit(1)
