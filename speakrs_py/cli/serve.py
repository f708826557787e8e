"""The `serve` command."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from speakrs_py._base.extras import require
from speakrs_py.cli import common
from speakrs_py.cli.diarize import Voices, VoiceThreshold

if TYPE_CHECKING:
    from speakrs_py.scheduling.settings import Settings

_address = partial(common.option, "Address")
_limits = partial(common.option, "Limits")

Host = Annotated[
    str, _address("Any but loopback needs a key in SPEAKRS_PY_API_KEY.", "--host", metavar="HOST")
]
Port = Annotated[int, _address("0 takes a free one.", metavar="N", min=0, max=65535)]
MaxUpload = Annotated[
    int, _limits("The largest request.", metavar="SIZE", parser=common.size_in_bytes)
]
MaxDuration = Annotated[int, _limits("The longest recording.", metavar="SECONDS", min=1)]
MaxRequests = Annotated[int, _limits("Uploads that run or wait at once.", metavar="N", min=1)]
MaxStreams = Annotated[int, _limits("Live streams at once.", metavar="N", min=0)]
IdleTimeout = Annotated[int, _limits("For a client that sends nothing.", metavar="SECONDS", min=1)]


@common.with_model_options
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    whisper: common.Whisper = None,
    voices: Voices = None,
    voice_threshold: VoiceThreshold = None,
    max_upload: MaxUpload = "1GB",  # type: ignore[assignment]
    max_duration: MaxDuration = 4 * 3600,
    max_requests: MaxRequests = 32,
    max_streams: MaxStreams = 32,
    idle_timeout: IdleTimeout = 60,
    *,
    settings: "Settings",
) -> None:
    """Answer uploads, OpenAI's client and live streams over the network."""
    require("serve", "fastapi", "fastapi_offline", "python_multipart", "uvicorn", "websockets")
    from speakrs_py.server.limits import Limits
    from speakrs_py.server.running import run

    limits = Limits(max_upload, max_duration, max_requests, max_streams, idle_timeout)
    run(host, port, settings, limits, whisper, voices, voice_threshold)
