"""`speakrs-py tune`"""

from contextlib import closing
from typing import Annotated

import typer

from speakrs_py.cli.common import Models, SpeakerModel, logger
from speakrs_py.cli.validate import AsJson, Boundary, OneCard, Timeout, open_harness, print_results


def tune(
    boundary: Boundary = None,
    batch: Annotated[
        int | None,
        typer.Option(
            min=1, max=128, metavar="N", help="Windows to time. Default: a backend's batch."
        ),
    ] = None,
    as_json: AsJson = False,
    timeout: Timeout = None,
    models: Models = None,
    speaker_model: SpeakerModel = None,
    device: OneCard = "cuda",
) -> None:
    """Time every kernel on the GPU, and keep the fastest that match ONNX."""
    from speakrs_py.validation import tuning
    from speakrs_py.validation.selection import Selector

    with open_harness(device, models, speaker_model, boundary, timeout) as harness:
        print_results(harness, tuning.tune(harness, boundary, batch or 0), as_json)
    with closing(Selector(harness.card, harness.models)) as selector:
        for choice in selector.choices("auto"):
            if boundary in (None, choice.boundary):
                logger.info("%s will run on %s.", choice.boundary, choice.label)
            if choice.boundary == boundary:
                break
