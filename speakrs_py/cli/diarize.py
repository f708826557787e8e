"""The `diarize` command."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speakrs_py.cli import common
from speakrs_py.errors import UsageError

if TYPE_CHECKING:
    from speakrs_py.scheduling.settings import Settings

app = common.new_app()

_output = partial(common.option, common.OUTPUT_PANEL)
_live = partial(common.option, "Live")
_words = partial(common.option, common.WORDS_PANEL)
_speakers = partial(common.option, common.SPEAKERS_PANEL)

Inputs = Annotated[
    list[str],
    typer.Argument(metavar="FILE_OR_FOLDER", help="Audio or video; - is standard input."),
]
Embeddings = Annotated[bool, _output("Add speakers' embeddings to JSON.", "--embeddings")]
MinGap = Annotated[float, _output("Close a speaker's shorter pauses.", metavar="SECONDS")]
MinDuration = Annotated[float, _output("Drop shorter turns.", metavar="SECONDS")]
Transcript = Annotated[
    Path | None, _words("Give speakers to Whisper's JSON, or to SRT or VTT.", metavar="FILE")
]
Transcribe = Annotated[bool, _words("Write down the words too, with Whisper.", "--transcribe")]
Language = Annotated[
    str | None, _words("Such as en or de. Whisper finds it otherwise.", metavar="CODE")
]
Voices = Annotated[
    Path | None, _speakers("Name the voices enrolled in this folder.", metavar="DIR")
]
VoiceThreshold = Annotated[
    float | None, _speakers("The least similarity that gives a name.", metavar="COSINE")
]
Live = Annotated[bool, _live("Print each turn as the audio arrives.", "--live")]
Delay = Annotated[
    float | None, _live("How long to wait before deciding. Default: 2.", metavar="SECONDS")
]
Ray = Annotated[
    str | None,
    common.option(
        common.MODELS_PANEL, "Run on a Ray cluster; local starts one.", metavar="ADDRESS"
    ),
]

_NEEDS_THE_WHOLE = (
    *("output", "exclusive", "embeddings", "min_gap", "min_duration", "overwrite", "transcribe"),
    *("transcript", "num_speakers", "min_speakers", "max_speakers", "track", "ray"),
)


@app.command()
@common.reporting
@common.with_model_options
def diarize(
    context: typer.Context,
    inputs: Inputs,
    output: common.Output = None,
    formats: common.Formats = None,
    exclusive: common.Exclusive = False,
    embeddings: Embeddings = False,
    min_gap: MinGap = 0,
    min_duration: MinDuration = 0,
    overwrite: common.Overwrite = False,
    transcribe: Transcribe = False,
    whisper: common.Whisper = None,
    language: Language = None,
    transcript: Transcript = None,
    num_speakers: common.NumSpeakers = None,
    min_speakers: common.MinSpeakers = None,
    max_speakers: common.MaxSpeakers = None,
    channel: common.Channel = "mix",
    track: common.Track = None,
    voices: Voices = None,
    voice_threshold: VoiceThreshold = None,
    live: Live = False,
    delay: Delay = None,
    ray: Ray = None,
    version: common.Version = False,
    *,
    settings: "Settings",
) -> None:
    """Find who spoke when. Results go to standard output, or with -o to files, with resume.

    Exit status: 0 all done, 1 some input failed, 2 bad usage.
    """
    from speakrs_py.batch.destination import Target
    from speakrs_py.batch.options import Options, Presentation, Request, Transcribing
    from speakrs_py.batch.run import run
    from speakrs_py.cli.report import PlainReport

    if (whisper or language) and not transcribe:
        raise UsageError("--whisper and --language need --transcribe")
    if delay is not None and not live:
        raise UsageError("--delay needs --live")
    if live:
        from speakrs_py.cli.live import follow

        for option in context.command.params:
            if option.name in _NEEDS_THE_WHOLE and context.params[option.name] != option.default:
                raise UsageError(f"{option.opts[-1]} needs the whole recording: leave out --live")
        named = Presentation(voices=voices, voice_threshold=voice_threshold).voices
        return follow(
            inputs, formats or [], channel, 2 if delay is None else delay, named, settings
        )
    target, formats = Target.parse(output, formats or [])
    options = Options(
        settings,
        Request(num_speakers, min_speakers, max_speakers, channel, track),
        Presentation(
            formats,
            exclusive=exclusive,
            embeddings=embeddings,
            min_gap=min_gap,
            min_duration=min_duration,
            transcript=transcript,
            transcribing=Transcribing(whisper, language) if transcribe else None,
            voices=voices,
            voice_threshold=voice_threshold,
        ),
        ray,
    )
    report = PlainReport()
    if sys.stderr and sys.stderr.isatty():
        from speakrs_py.cli.terminal import TerminalReport

        report = TerminalReport()
    with closing(report):
        run(inputs, target, options, overwrite, report)
    report.summarize()
    if report.failed_count:
        raise typer.Exit(1)
