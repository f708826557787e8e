"""One run of `diarize`: find the inputs, skip what is done, diarize the rest, write the results."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Protocol

from speakrs_py._base.extras import require
from speakrs_py.audio import open_audio
from speakrs_py.batch.destination import Destination, DestinationError, Target
from speakrs_py.batch.inputs import STANDARD_INPUT, Input, find_inputs
from speakrs_py.batch.options import Options
from speakrs_py.batch.stream import OutputStream
from speakrs_py.errors import SpeakrsError, UsageError
from speakrs_py.result import Diarization
from speakrs_py.scheduling.call import named
from speakrs_py.scheduling.job import Progress

Outcomes = Generator[tuple[Any, Diarization | SpeakrsError]]


class Report(Protocol):
    """Hears how a run goes. Each input ends in one of the last three."""

    def begin(self, inputs: Sequence[Input]) -> None: ...
    def progress(self, progress: Progress) -> None: ...
    def writing(self) -> contextlib.AbstractContextManager[None]:
        """Surrounds each write to standard output."""

    def skipped(self, item: Input) -> None: ...
    def finished(self, item: Input, result: Diarization) -> None: ...
    def failed(self, item: Input | None, error: SpeakrsError) -> None: ...


def run(
    arguments: Sequence[str],
    target: Target | None,
    options: Options,
    overwrite: bool,
    report: Report,
) -> None:
    """Results go to `target`, or to standard output. No model loads until an input needs it."""
    inputs, errors = find_inputs(arguments)
    items = {item.source: item for item in inputs}
    if options.presentation.transcript_file and len(items) > 1:
        raise UsageError(f"a transcript belongs to one recording, but there are {len(items)}")
    if options.ray and STANDARD_INPUT in items:
        raise UsageError("--ray takes files, not standard input")
    if options.ray and options.presentation.transcribing:
        raise UsageError("--transcribe runs on one machine: leave it or --ray out")
    destination: Destination
    if target is None:
        destination = OutputStream(options, inputs)
    else:
        from speakrs_py.batch.folder import OutputFolder  # its lock is slow to import

        destination = OutputFolder(target, options, inputs, overwrite)
    report.begin(inputs)
    for error in errors:
        report.failed(None, error)

    wanted = _wanted(inputs, destination, report)
    first = next((item for item in wanted if _opens(item, options, report)), None)
    if first is None:
        return
    sources = (item.source for item in itertools.chain([first], wanted))
    with _diarizing(sources, options, destination.ordered, report.progress) as outcomes:
        for source, outcome in outcomes:
            item = items[source]
            if isinstance(outcome, SpeakrsError):
                report.failed(item, outcome)
                continue
            with _costing_only(item, report):
                result = options.presentation.finish(
                    replace(outcome, name=item.name or outcome.name)
                )
                with report.writing() if target is None else contextlib.nullcontext():
                    destination.write(item, result)
                report.finished(item, result)


def _wanted(inputs: Iterable[Input], destination: Destination, report: Report) -> Iterator[Input]:
    """Lazy, so that work starts at once and what another run finishes meanwhile is skipped."""
    for item in inputs:
        with _costing_only(item, report):
            if destination.wants(item):
                yield item
            else:
                report.skipped(item)


def _opens(item: Input, options: Options, report: Report) -> bool:
    """A stream cannot be opened twice, so it has the benefit of the doubt."""
    with _costing_only(item, report):
        if item.file:
            request = options.request
            with open_audio(item.file, channel=request.channel, track=request.track):
                pass
        return True
    return False


@contextlib.contextmanager
def _costing_only(item: Input, report: Report) -> Iterator[None]:
    try:
        yield
    except (DestinationError, BrokenPipeError):
        raise
    except SpeakrsError as error:
        report.failed(item, error)
    except Exception as error:
        report.failed(item, named(error, item.source))


@contextlib.contextmanager
def _diarizing(
    sources: Iterator[Path | str],
    options: Options,
    ordered: bool,
    progress: Callable[[Progress], None],
) -> Iterator[Outcomes]:
    settings, request = asdict(options.settings), asdict(options.request)
    outcomes: Outcomes
    if options.ray:
        from speakrs_py.cluster import map_files

        outcomes = map_files(sources, options.ray, **settings, **request, ordered=ordered)
        # Ray prints its notices to standard output, where the results go.
        with contextlib.redirect_stdout(sys.stderr), contextlib.closing(outcomes):
            yield outcomes
        return

    from speakrs_py.pipeline import Pipeline

    if transcribing := options.presentation.transcribing:
        require("transcribe", "faster_whisper")  # before the other models are fetched in vain
    with Pipeline.from_pretrained(**settings) as pipeline:
        if voices := options.presentation.voices:
            voices.check(pipeline.models.speaker.digest)
        if transcribing:
            from speakrs_py.transcriber import Transcriber

            transcriber = Transcriber(pipeline, transcribing.whisper)
            language = transcribing.language
            outcomes = transcriber.map(sources, **request, language=language, progress=progress)
        else:
            outcomes = pipeline.map(sources, **request, progress=progress, ordered=ordered)
        with contextlib.closing(outcomes):
            yield outcomes
