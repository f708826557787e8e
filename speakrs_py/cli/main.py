"""The `speakrs-py` command."""

from speakrs_py.cli.common import Version, new_app, reporting

app = new_app()


@app.callback(no_args_is_help=True)
def main(version: Version = False) -> None:
    """Tools around the diarize command."""


COMMANDS: list = []

for command in COMMANDS:
    app.command()(reporting(command))
