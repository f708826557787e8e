"""The routes, and their OpenAPI page."""

from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi_offline import FastAPIOffline

from speakrs_py.server import diarizing, refusals, streaming, transcribing
from speakrs_py.server.known import MOST_KNOWN
from speakrs_py.server.service import Service

_DESCRIPTION = """Who spoke when. With an API key, send `Authorization: Bearer KEY`.

**WS /v1/live** takes binary frames of 16-bit mono PCM, at 16 kHz unless `?sample_rate=`, then the
text `end`. It gives a JSON message for each turn, with `start`, `end`, `speaker` and `confidence`,
then a normal close. `?delay=` is in seconds.
"""


def new_app(service: Service) -> FastAPI:
    # FastAPI's own page runs a script from another site, which could read what is uploaded there.
    app = FastAPIOffline(
        title="speakrs-py",
        version=version("speakrs-py"),
        description=_DESCRIPTION,
        redoc_url=None,
        responses={"4XX": {"description": "The cause is in `error.message`."}},
        # Fields are held in memory, and a known speaker's recording is one.
        form_limits={"max_files": 2, "max_fields": 2 * MOST_KNOWN + 16, "max_part_size": 8 * 2**20},
    )
    app.state.service = service
    for kind in refusals.EXPECTED:
        app.add_exception_handler(kind, _refuse)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the models are loaded. It needs no key."""
        return {"status": "ok"}

    for routes in diarizing, transcribing, streaming:
        app.include_router(routes.router)
    return app


async def _refuse(_connection: object, error: Exception) -> Response:
    return refusals.refusal(error)
