"""The `diarize` command."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from speakrs_py.cli import common

app = common.new_app()


def _option(panel: str, help: str, *names: str, metavar: str = common.NO_VALUE) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


OUTPUT, SPEAKERS = "Output", "Speakers"

Inputs = Annotated[
    list[str],
    typer.Argument(metavar="FILE_OR_FOLDER", help="Audio or video; - is standard input."),
]
Folder = Annotated[
    Path | None,
    _option(
        OUTPUT, "Write a file for each recording, and resume.", "-o", "--output", metavar="DIR"
    ),
]
Format = Annotated[
    Literal["rttm", "json", "csv", "srt", "vtt", "txt", "html"] | None,
    _option(
        OUTPUT, "rttm (the default), json, csv, srt, vtt, txt or html.", "--format", metavar="NAME"
    ),
]
Transcript = Annotated[
    Path | None,
    _option(OUTPUT, "Give speakers to Whisper's JSON, or to SRT or VTT.", metavar="FILE"),
]
Exclusive = Annotated[bool, _option(OUTPUT, "One speaker at a time.", "--exclusive")]
Embeddings = Annotated[bool, _option(OUTPUT, "Add speakers' embeddings to JSON.", "--embeddings")]
MinGap = Annotated[float, _option(OUTPUT, "Close a speaker's shorter pauses.", metavar="SECONDS")]
MinDuration = Annotated[float, _option(OUTPUT, "Drop shorter turns.", metavar="SECONDS")]
Overwrite = Annotated[
    bool, _option(OUTPUT, "Replace files that diarize did not write.", "--overwrite")
]
NumSpeakers = Annotated[int | None, _option(SPEAKERS, "Exactly so many.", metavar="N")]
MinSpeakers = Annotated[int | None, _option(SPEAKERS, "At least so many.", metavar="N")]
MaxSpeakers = Annotated[int | None, _option(SPEAKERS, "At most so many.", metavar="N")]
Channel = Annotated[
    str,
    _option(
        SPEAKERS, "Mix channels, keep them apart, or take one (from 0).", metavar="mix|split|N"
    ),
]
Voices = Annotated[
    Path | None, _option(SPEAKERS, "Name the voices enrolled in this folder.", metavar="DIR")
]
VoiceThreshold = Annotated[
    float | None, _option(SPEAKERS, "The least similarity that gives a name.", metavar="COSINE")
]
Ray = Annotated[
    str | None,
    _option(common.MODELS_PANEL, "Run on a Ray cluster; local starts one.", metavar="ADDRESS"),
]


@app.command()
@common.reporting
def diarize(
    inputs: Inputs,
    folder: Folder = None,
    format: Format = None,
    transcript: Transcript = None,
    exclusive: Exclusive = False,
    embeddings: Embeddings = False,
    min_gap: MinGap = 0,
    min_duration: MinDuration = 0,
    overwrite: Overwrite = False,
    num_speakers: NumSpeakers = None,
    min_speakers: MinSpeakers = None,
    max_speakers: MaxSpeakers = None,
    channel: Channel = "mix",
    voices: Voices = None,
    voice_threshold: VoiceThreshold = None,
    models: common.Models = None,
    speaker_model: common.SpeakerModel = None,
    device: common.Device = "auto",
    mode: common.Mode = "exact",
    precision: common.Precision = "auto",
    max_gpu_memory: common.MaxGpuMemory = None,
    ray: Ray = None,
    version: common.Version = False,
) -> None:
    """Find who spoke when. Results go to standard output, or with -o to a folder.

    Exit status: 0 all done, 1 some input failed, 2 bad usage.
    """
    from speakrs_py.batch.options import Options, Presentation, Request
    from speakrs_py.batch.run import run
    from speakrs_py.cli.report import PlainReport
    from speakrs_py.scheduling.settings import Settings

    chosen: Any = int(channel) if channel.isdecimal() else channel
    options = Options(
        Settings(models, speaker_model, device, mode, precision, max_gpu_memory),
        Request(num_speakers, min_speakers, max_speakers, chosen),
        Presentation(
            format,
            exclusive=exclusive,
            embeddings=embeddings,
            min_gap=min_gap,
            min_duration=min_duration,
            transcript=transcript,
            voices=voices,
            voice_threshold=voice_threshold,
        ),
        ray,
    )
    report = PlainReport()
    if sys.stderr.isatty():
        from speakrs_py.cli.terminal import TerminalReport

        report = TerminalReport()
    with closing(report):
        run(inputs, folder, options, overwrite, report)
    report.summarize()
    if report.failed_count:
        raise typer.Exit(1)
