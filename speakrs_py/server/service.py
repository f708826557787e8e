"""The one pipeline, and running a request's work on it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request
from starlette.requests import HTTPConnection

from speakrs_py._base.heap import release_free_pages
from speakrs_py.errors import Cancelled, ModelError, SpeakrsError
from speakrs_py.pipeline import Pipeline
from speakrs_py.result import Diarization
from speakrs_py.scheduling.call import named
from speakrs_py.scheduling.job import Progress
from speakrs_py.server.limits import Limits
from speakrs_py.transcriber import Transcriber
from speakrs_py.voices import Voices

T = TypeVar("T")


class Service:
    """A `whisper` that is named loads now, and the default one when it is first wanted."""

    def __init__(
        self,
        pipeline: Pipeline,
        limits: Limits,
        whisper: str | None,
        voices: Voices | None,
        voice_threshold: float | None,
    ) -> None:
        if voices:
            voices.check(pipeline.models.speaker.digest)
        self.pipeline, self.limits = pipeline, limits
        self.voices, self.voice_threshold = voices, voice_threshold
        self._transcriber = Transcriber(pipeline, whisper) if whisper else None
        self.stopping = False
        self._loading = threading.Lock()
        self._tidying: asyncio.TimerHandle | None = None
        # One for each, so that no stream waits for an upload's thread.
        self._threads = ThreadPoolExecutor(limits.requests + limits.streams)

    async def on_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def attend(self, request: Request, work: Callable[["Visit"], T]) -> T:
        """Runs `work` for as long as the client stays."""
        # Once the body has been read, all that can come is the news that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        try:
            return await self.on_thread(work, Visit(self, leaving.done))
        finally:
            leaving.cancel()
            # What a burst of uploads took goes back once it is over.
            if self._tidying:
                self._tidying.cancel()
            self._tidying = asyncio.get_running_loop().call_later(1, release_free_pages)

    def transcriber(self) -> Transcriber:
        with self._loading:
            try:
                self._transcriber = self._transcriber or Transcriber(self.pipeline)
            except ModelError:
                raise
            except SpeakrsError as error:  # the extra is missing
                raise HTTPException(501, str(error), {"X-Should-Retry": "false"}) from error
            return self._transcriber


@dataclass(frozen=True)
class Visit:
    """One request's use of the service."""

    service: Service
    has_left: Callable[[], bool]

    def diarize(
        self,
        file: IO[bytes],
        name: str | None,
        *,
        transcribe: bool = False,
        longest_s: float | None = None,
        **options: Any,
    ) -> Diarization:
        """`name` is the client's for the file. It labels the result, and opens nothing."""
        longest_s = longest_s or self.service.limits.duration_s
        source = SimpleNamespace(read=file.read, name=name or "audio")

        def watch(progress: Progress) -> None:
            if self.has_left():
                raise Cancelled("the client has gone")
            # The header's length comes first. Where it is missing or wrong, the samples tell.
            if max(progress.done_s, progress.total_s or 0) > longest_s:
                raise HTTPException(413, f"{source.name}: longer than the limit of {longest_s} s")

        diarizer = self.service.transcriber() if transcribe else self.service.pipeline
        try:
            return diarizer(source, **options, progress=watch, urgent=False)
        except HTTPException:
            raise
        except Exception as error:
            raise named(error, source) from None


async def _service(connection: HTTPConnection) -> Service:
    return connection.app.state.service


Serving = Annotated[Service, Depends(_service)]
