"""What the commands share: options, logging, and how an error ends a run."""

import functools
import inspect
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from speakrs_py.errors import SpeakrsError, UsageError

OUTPUT_PANEL, SPEAKERS_PANEL, MODELS_PANEL = "Output", "Speakers", "Models and devices"
WORDS_PANEL = "Who said what"
NO_VALUE = " "  # for a flag, which the help would show as taking a <bool>

logger = logging.getLogger("speakrs_py")


def size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) ?([MG])(i?B)?", text, re.IGNORECASE)
    if not found or not float(found[1]):
        raise typer.BadParameter(f"{text!r} is not a size such as 800MB or 4GB")
    return int(float(found[1]) * (2**30 if found[2] in "Gg" else 2**20))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"speakrs-py {version('speakrs-py')}")
        raise typer.Exit


def option(panel: str, help: str, *names: str, metavar: str = NO_VALUE, **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **more)


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_output = functools.partial(option, OUTPUT_PANEL)
Output = Annotated[
    str | None,
    _output("A folder, or one file such as call.srt.", "-o", "--output", metavar="PATH"),
]
Formats = Annotated[
    list[str] | None,
    _output(
        "rttm, json, csv, srt, vtt, txt or html. With -o, as many as you like.",
        "--format",
        metavar="NAME",
    ),
]
Exclusive = Annotated[bool, _output("One speaker at a time.", "--exclusive")]
Overwrite = Annotated[bool, _output("Replace files that are edited or not ours.", "--overwrite")]

Whisper = Annotated[
    str | None,
    option(WORDS_PANEL, "small (default), another size, a hub id or a folder.", metavar="MODEL"),
]

_speakers = functools.partial(option, SPEAKERS_PANEL)
NumSpeakers = Annotated[int | None, _speakers("Exactly so many.", metavar="N")]
MinSpeakers = Annotated[int | None, _speakers("At least so many.", metavar="N")]
MaxSpeakers = Annotated[int | None, _speakers("At most so many.", metavar="N")]
Channel = Annotated[
    Any,
    _speakers(
        "Mix channels, keep them apart, or take one (from 0).",
        metavar="mix|split|N",
        parser=_number_or_word,
    ),
]
Track = Annotated[
    Any,
    _speakers(
        "Take one sound track (from 0) or all, not the main one.",
        metavar="N|all",
        parser=_number_or_word,
    ),
]

_models = functools.partial(option, MODELS_PANEL)
Models = Annotated[
    Path | None, _models("Read the models from this folder instead of the hub.", metavar="DIR")
]
SpeakerModel = Annotated[
    str | None,
    _models("Another speaker model, in place of the ResNet34.", metavar="FILE.onnx|HUB_ID"),
]
Device = Annotated[
    str | None, _models("auto, cpu, cuda, cuda:N, cuda:0,1 or cuda:all.", metavar="NAME")
]
Mode = Annotated[
    str, _models("Exact gives pyannote's turns; fast does less.", metavar="exact|fast")
]
Method = Annotated[
    str | None,
    _models("How to find speakers. The model has its default.", metavar="community-1|segments"),
]
Threshold = Annotated[
    float | None, _models("How alike one speaker's speech must be.", metavar="COSINE")
]
Precision = Annotated[
    Literal["auto", "fp32", "int8"],
    _models("auto (on a GPU, FP16 where it is safe), fp32 or int8.", metavar="NAME"),
]
MaxGpuMemory = Annotated[
    int | None,
    _models("The most to take on each card, such as 4GB.", metavar="SIZE", parser=size_in_bytes),
]
Version = Annotated[
    bool,
    typer.Option(
        "--version",
        callback=_print_version,
        is_eager=True,
        metavar=NO_VALUE,
        help="Show the version.",
    ),
]


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _model_options(
    *,
    models: Models = None,
    speaker_model: SpeakerModel = None,
    device: Device = None,
    mode: Mode = "exact",
    method: Method = None,
    threshold: Threshold = None,
    precision: Precision = "auto",
    max_gpu_memory: MaxGpuMemory = None,
) -> None:
    """Declares the fields of `Settings` as options."""


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the model options, whose values it gets as the keyword `settings`."""
    options = inspect.signature(_model_options).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from speakrs_py.scheduling import head_start

        if not arguments.get("ray"):
            head_start.begin(arguments["device"] or os.environ.get("SPEAKRS_PY_DEVICE") or "auto")

        from speakrs_py.scheduling.settings import Settings

        settings = Settings(**{name: arguments.pop(name) for name in options})
        command(**arguments, settings=settings)

    signature = inspect.Signature([*own, *options.values()])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return run


class _Lines(logging.Handler):
    """Looks standard error up for each line, because a progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        if sys.stderr:  # or print would take standard output, where the results go
            print(level + printable(record.getMessage()), file=sys.stderr)


def printable(text: str) -> str:
    """Keeps a file's name from breaking the line or steering the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Sends the log to standard error, and ends on an error with one line and an exit status."""

    @functools.wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        handler, level = _Lines(), logger.level
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            command(*args, **kwargs)
        except SpeakrsError as error:
            logger.error("%s", error)
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
        except BrokenPipeError:  # the reader has what it wanted, and Typer leaves quietly
            raise
        except OSError as error:
            logger.error("%s", error)
            raise typer.Exit(1) from None
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    return run
