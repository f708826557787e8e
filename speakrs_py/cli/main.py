"""The `speakrs-py` command."""

from speakrs_py.cli.clips import clips
from speakrs_py.cli.common import Version, new_app, reporting
from speakrs_py.cli.enroll import enroll
from speakrs_py.cli.info import info
from speakrs_py.cli.link import link
from speakrs_py.cli.models import models
from speakrs_py.cli.render import render
from speakrs_py.cli.score import score
from speakrs_py.cli.serve import serve
from speakrs_py.cli.tune import tune
from speakrs_py.cli.validate import validate

app = new_app()


@app.callback(no_args_is_help=True)
def main(version: Version = False) -> None:
    """Tools around the diarize command."""


for command in (
    render,
    enroll,
    link,
    clips,
    score,
    serve,
    models,
    info,
    validate,
    tune,
):
    app.command()(reporting(command))
