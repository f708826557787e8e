"""`speakrs-py enroll`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speakrs_py.cli import common

if TYPE_CHECKING:
    from speakrs_py.scheduling.settings import Settings


@common.with_model_options
def enroll(
    name: Annotated[str, typer.Argument(help="What to call this person.")],
    recordings: Annotated[
        list[str],
        typer.Argument(help="A few seconds or more of their voice, or JSON with embeddings."),
    ],
    voices: Annotated[Path, typer.Option(metavar="DIR", help="The folder that keeps the voices.")],
    speaker: Annotated[
        str | None,
        typer.Option(metavar="SPEAKER_nn", help="Which one, in a recording of several people."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Forget this name's earlier recordings.")
    ] = False,
    num_speakers: common.NumSpeakers = None,
    min_speakers: common.MinSpeakers = None,
    max_speakers: common.MaxSpeakers = None,
    channel: common.Channel = "mix",
    track: common.Track = None,
    *,
    settings: "Settings",
) -> None:
    """Store a person's voice, so that `diarize --voices DIR` names them."""
    from speakrs_py.batch.options import Request
    from speakrs_py.errors import UsageError
    from speakrs_py.pipeline import Pipeline
    from speakrs_py.result import Diarization
    from speakrs_py.voices import Voices, checked_name

    name = checked_name(name)
    request = Request(num_speakers, min_speakers, max_speakers, channel, track)
    if speaker and len(recordings) > 1:
        raise UsageError("--speaker takes one recording, since each numbers its own speakers")
    audio = [path for path in recordings if not path.lower().endswith(".json")]
    if not audio and request != Request():
        raise UsageError("a saved result has its speakers: counts, channels and tracks need audio")
    folder = Voices(voices)
    results = [Diarization.load(path) for path in recordings if path not in audio]
    if audio:
        with Pipeline.from_pretrained(**asdict(settings)) as pipeline:
            results += [pipeline(path, **asdict(request)) for path in audio]
    folder.enroll(name, *results, speaker=speaker, replace=replace)
