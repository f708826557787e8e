"""`speakrs-py validate`, and what `tune` shares with it."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from speakrs_py.cli.common import MODELS_PANEL, NO_VALUE, Models, SpeakerModel, logger
from speakrs_py.errors import KernelError, NoDeviceError, UsageError

if TYPE_CHECKING:
    from speakrs_py.validation.harness import Harness, Result

Boundary = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Only this one, such as lstm, resnet or cam_head."),
]
OneCard = Annotated[
    str, typer.Option(metavar="NAME", help="cuda or cuda:N.", rich_help_panel=MODELS_PANEL)
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="The limit for one candidate on one case. Default: 120."),
]
AsJson = Annotated[
    bool, typer.Option("--json", metavar=NO_VALUE, help="Print a JSON list of rows.")
]

_LINE = "{:8} {:12} {:5} {:9} {:9} {:>5} {:>7} {:>9} {:>7} {:>10} {:>8}  {}"
_HEADINGS = (
    *("boundary", "candidate", "tier", "precision", "case", "batch"),
    *("error", "tolerance", "changed", "ms", "speed-up", "result"),
)


def validate(
    boundary: Boundary = None,
    as_json: AsJson = False,
    timeout: Timeout = None,
    models: Models = None,
    speaker_model: SpeakerModel = None,
    device: OneCard = "cuda",
) -> None:
    """Check every kernel that the GPU can load against ONNX."""
    with open_harness(device, models, speaker_model, boundary, timeout) as harness:
        rows = print_results(harness, harness.results(harness.candidates(boundary)), as_json)
    if failed := sum(not row["passed"] for row in rows):
        raise KernelError(f"{failed} of {len(rows)} checks failed")
    logger.info("All %d checks passed.", len(rows))


def open_harness(
    device: str,
    folder: Path | None,
    speaker_model: str | None,
    boundary: str | None,
    timeout_s: float | None,
) -> "Harness":
    """Refuses bad options, then a missing GPU, before any model is fetched."""
    from speakrs_py import models
    from speakrs_py.cuda.boundaries import BOUNDARIES
    from speakrs_py.cuda.driver import Card
    from speakrs_py.validation.harness import Harness

    if not (named := re.fullmatch(r"auto|cuda(?::([0-9]+))?", device)):
        raise UsageError(f"--device must be cuda or cuda:N, not {device!r}")
    if boundary not in (None, *BOUNDARIES):
        raise UsageError(f"--boundary must be one of {', '.join(BOUNDARIES)}, not {boundary!r}")
    try:
        card = Card(int(named[1] or 0))
    except NoDeviceError as error:
        raise NoDeviceError(f"no GPU can be used: {error}") from None
    if is_simulated(card.name):
        logger.warning("This card is the simulator: its times say nothing about a real one.")
    return Harness(models.Models.load(folder, speaker_model), card.ordinal, timeout_s=timeout_s)


def is_simulated(card_name: str) -> bool:
    return card_name.startswith("Simulated")


def print_results(
    harness: "Harness", results: Iterable["Result"], as_json: bool
) -> list[dict[str, Any]]:
    """A table's lines appear as they are measured."""
    card, rows = harness.card, []
    if not as_json:
        print(f"cuda:{card.ordinal}: {card.name}. Times are by the host's clock.")
        print(_LINE.format(*_HEADINGS), flush=True)
    for result in results:
        rows.append(result.row() | {"card": card.name, "simulated": is_simulated(card.name)})
        if not as_json:
            print(_line(rows[-1]), flush=True)
    if as_json:
        print(json.dumps(rows, indent=2))
    return rows


def _line(row: dict[str, Any]) -> str:
    milliseconds = row["seconds"] and 1000 * row["seconds"]
    figures = [
        *((row["error"], "{:.2g}"), (row["tolerance"], "{:g}"), (row["changed_decisions"], "{}")),
        *((milliseconds, "{:.3f}"), (row["speedup"], "{:.2f}x")),
    ]
    return _LINE.format(
        *(row[name] for name in _HEADINGS[:6]),
        *("-" if value is None else form.format(value) for value, form in figures),
        "passed" if row["passed"] else f"FAILED: {row['reason']}",
    )
