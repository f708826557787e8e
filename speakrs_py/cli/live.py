"""`diarize --live`"""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from io import FileIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from speakrs_py.audio import Channel, check_channel
from speakrs_py.audio.piped import decode_piped
from speakrs_py.audio.sources import names
from speakrs_py.batch.inputs import STANDARD_INPUT
from speakrs_py.batch.stream import StandardOutput
from speakrs_py.cli.common import printable
from speakrs_py.errors import AudioError, UsageError
from speakrs_py.live import check_delay
from speakrs_py.output import rttm
from speakrs_py.output.document import turn_fields
from speakrs_py.output.text import short_clock
from speakrs_py.pipeline import Pipeline
from speakrs_py.result import Turn
from speakrs_py.scheduling.settings import Settings
from speakrs_py.voices import Voices


def follow(
    inputs: Sequence[str],
    formats: Sequence[str],
    channel: Channel,
    delay_s: float,
    voices: Voices | None,
    settings: Settings,
) -> None:
    """Prints each turn as it becomes final. Ctrl-C still gives those that were waiting."""
    check_delay(delay_s)
    check_channel(channel)
    if len(inputs) > 1 or channel == "split" or settings.method == "community-1":
        raise UsageError("--live takes one stream, mixed or one channel, and the segment method")
    if list(formats) not in ([], ["rttm"], ["json"]):
        raise UsageError("--live prints one format: rttm, or json with a line for each turn")
    (source,) = inputs
    name, label = names(source)
    if source == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise AudioError(f"{label}: nothing is piped in")
    file = FileIO(sys.stdin.fileno(), closefd=False) if source == STANDARD_INPUT else FileIO(source)
    output = StandardOutput([file.fileno()])
    pieces = decode_piped(file, label, None if isinstance(channel, str) else channel)

    def write(turns: list[Turn]) -> None:
        lines = "".join(json.dumps(turn_fields(turn)) + "\n" for turn in turns)
        output.write((lines if "json" in formats else rttm.write(name, turns)).encode())

    with Pipeline.from_pretrained(**asdict(settings)) as pipeline, _status_line() as show:
        stream, interrupted = pipeline.live(delay_s=delay_s, voices=voices), False
        try:
            for samples in pieces:
                before_s, turns = stream.final_s, stream.feed(samples)
                if stream.final_s > before_s:
                    show("")
                    write(turns)
                    now = [turn.speaker for turn in turns if turn.end == stream.final_s]
                    show(f"{short_clock(stream.final_s)}  {' and '.join(now) or '(nobody)'}")
        except KeyboardInterrupt:
            interrupted = True
        show("")
        write(stream.finish())
    if interrupted:
        raise KeyboardInterrupt


@contextlib.contextmanager
def _status_line() -> Iterator[Callable[[str], None]]:
    """Shows one line of text in place of the last, if standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    console = Console(file=sys.stderr)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as line:
        yield lambda text: line.update(Text(printable(text), "bold cyan"), refresh=True)
