"""`speakrs-py clips`"""

from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli import common


def clips(
    result: Annotated[
        Path, typer.Argument(metavar="RESULT.json", help="From diarize, link or the timeline.")
    ],
    recording: Annotated[Path, typer.Argument(metavar="RECORDING", help="What was diarized.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")],
    min_duration: Annotated[
        float, typer.Option(metavar="SECONDS", help="Leave out shorter speech.")
    ] = 1,
    max_duration: Annotated[
        float, typer.Option(metavar="SECONDS", help="Cut longer speech, at a quiet point.")
    ] = 20,
    min_confidence: Annotated[
        float, typer.Option(metavar="0..1", help="Leave out turns that are less sure.")
    ] = 0.5,
    channel: common.Channel = "mix",
    track: common.Track = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Write each speaker's speech as WAV clips, with a manifest for NeMo and datasets."""
    from speakrs_py.corpus.clips import write_clips
    from speakrs_py.corpus.cutting import ClipLimits

    limits = ClipLimits(min_duration, max_duration, min_confidence)
    write_clips(
        result, recording, output, limits, channel=channel, track=track, overwrite=overwrite
    )
