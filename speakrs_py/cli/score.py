"""`speakrs-py score`"""

from pathlib import Path
from typing import Annotated

import typer

from speakrs_py.cli.common import NO_VALUE, printable


def score(
    reference: Annotated[Path, typer.Argument(help="An RTTM or JSON file, or a folder of them.")],
    hypothesis: Annotated[Path, typer.Argument(help="The same, as diarize wrote them.")],
    collar: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            help="Leave this much unscored around each reference boundary, half on each side, "
            "as pyannote.metrics does. NIST's 0.25 is 0.5 here.",
        ),
    ] = 0.0,
    uem: Annotated[
        Path | None, typer.Option(help="Score only the regions in this UEM file or folder.")
    ] = None,
    skip_overlap: Annotated[
        bool,
        typer.Option(
            "--skip-overlap", metavar=NO_VALUE, help="Leave the reference's overlap unscored."
        ),
    ] = False,
) -> None:
    """Print the error rates and the speaker counts, per recording and in total."""
    from speakrs_py import scoring

    scores = scoring.score(reference, hypothesis, collar, uem, skip_overlap)
    rows: list[tuple[str, ...]] = [
        (
            "recording",
            "DER",
            "missed",
            "false alarm",
            "confusion",
            "speech",
            "JER",
            "speakers",
            "found",
        )
    ]
    for name, one in [*scores.items(), ("TOTAL", scoring.total(scores.values()))]:
        shares = (one.der, *map(one.share, (one.missed, one.false_alarm, one.confusion)))
        more = f"{one.speech:.1f} s", f"{one.jer:.2%}", str(one.speakers), str(one.speakers_found)
        rows.append((printable(name), *(f"{share:.2%}" for share in shares), *more))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        typer.echo(line.encode(errors="surrogateescape"))  # UTF-8, whatever the locale
