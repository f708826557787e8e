"""What the commands share: options, logging, and how an error ends a run."""

import functools
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from speakrs_py.errors import SpeakrsError, UsageError

MODELS_PANEL = "Models and devices"
NO_VALUE = " "  # for a flag, which the help would show as taking a <bool>

logger = logging.getLogger("speakrs_py")


def _size_in_bytes(text: str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) ?([MG])(i?B)?", text, re.IGNORECASE)
    if not found or not float(found[1]):
        raise typer.BadParameter(f"{text!r} is not a size such as 800MB or 4GB")
    return int(float(found[1]) * (2**30 if found[2] in "Gg" else 2**20))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"speakrs-py {version('speakrs-py')}")
        raise typer.Exit


Models = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Read the models from this folder instead of the hub.",
        rich_help_panel=MODELS_PANEL,
    ),
]
SpeakerModel = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.onnx|HUB_ID",
        help="Another speaker model, in place of the ResNet34.",
        rich_help_panel=MODELS_PANEL,
    ),
]
Device = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="auto, cpu, cuda, cuda:N, cuda:0,1 or cuda:all.",
        rich_help_panel=MODELS_PANEL,
    ),
]
Mode = Annotated[
    Literal["exact", "fast"],
    typer.Option(
        help="Exact gives pyannote's turns; fast does less.", rich_help_panel=MODELS_PANEL
    ),
]
Precision = Annotated[
    Literal["auto", "fp32"],
    typer.Option(help="On a GPU, auto uses FP16 where it is safe.", rich_help_panel=MODELS_PANEL),
]
MaxGpuMemory = Annotated[
    int | None,
    typer.Option(
        parser=_size_in_bytes,
        metavar="SIZE",
        help="The most to take on each card, such as 4GB.",
        rich_help_panel=MODELS_PANEL,
    ),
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


class _Lines(logging.Handler):
    """Looks standard error up for each line, because a progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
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
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    return run
