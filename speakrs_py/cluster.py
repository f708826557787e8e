"""Many machines, on Ray Data, which does the scheduling and the retries.

Only paths and results travel, so every node must see the recordings at the same paths.
"""

import logging
import os
import pickle
import socket
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from unittest.mock import patch
from urllib.parse import urlsplit

from speakrs_py._base.integers import ceil_div
from speakrs_py.audio import Channel, Track, check_channel, check_track
from speakrs_py.errors import NoDeviceError, SpeakrsError, UsageError
from speakrs_py.pipeline import Pipeline
from speakrs_py.result import Diarization
from speakrs_py.scheduling.call import check_many
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers import SpeakerCount

File = TypeVar("File", bound=str | os.PathLike[str])
Outcome = Diarization | SpeakrsError

# A dataset is made of this many files at a time, and each starts its actors anew.
_FILES_PER_ROUND = 100_000
# A task's results arrive together. On a GPU it needs enough files to keep the card busy.
_FILES_PER_TASK = {"cuda": 64, "cpu": 4}
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}


class Diarizer:
    """A callable class for `Dataset.map_batches`: one pipeline in each actor.

    It reads paths from `column`, and adds `rttm`, `speakers` (how many), `duration` and `error`.
    Other keywords go to `Pipeline.from_pretrained`.
    """

    def __init__(
        self,
        column: str = "path",
        *,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        channel: Channel = "mix",
        track: Track = None,
        **pipeline_options: Any,
    ) -> None:
        self._column = column
        self._sound: dict[str, Any] = {"channel": channel, "track": track}
        self._count = SpeakerCount(num_speakers, min_speakers, max_speakers)
        self._pipeline = Pipeline.from_pretrained(**pipeline_options)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        rows = [
            ("", 0, 0.0, str(outcome))
            if isinstance(outcome, SpeakrsError)
            else (outcome.rttm(), len(outcome.speakers), outcome.duration, "")
            for outcome in self.outcomes(batch)
        ]
        names = ("rttm", "speakers", "duration", "error")
        return {**batch, **{name: [row[at] for row in rows] for at, name in enumerate(names)}}

    def outcomes(self, batch: Mapping[str, Any]) -> list[Outcome]:
        """Each row's whole result or its error, for a subclass that wants other columns."""
        paths = map(os.fsdecode, batch[self._column])
        outcomes = self._pipeline.map(paths, **vars(self._count), **self._sound)
        return [outcome for _, outcome in outcomes]


class _Courier:
    """Sends back whole results, warnings and a failure to start, as one pickle for each task."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._log = BufferingHandler(capacity=10_000)
        logging.getLogger("speakrs_py").addHandler(self._log)
        self._diarizer: Diarizer | SpeakrsError
        try:
            self._diarizer = Diarizer(**options)
        except SpeakrsError as error:
            self._diarizer = error

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        reply: object = self._diarizer
        if isinstance(reply, Diarizer):
            reply = list(zip(batch["number"].tolist(), reply.outcomes(batch), strict=True))
        messages = [
            (record.name, record.levelno, record.getMessage()) for record in self._log.buffer
        ]
        self._log.flush()
        return {"reply": [pickle.dumps((messages, reply))]}


def map_files(
    paths: Iterable[File],
    address: str | None = None,
    *,
    ordered: bool = True,
    models: str | os.PathLike[str] | None = None,
    speaker_model: str | os.PathLike[str] | None = None,
    num_speakers: int | None = None,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    channel: Channel = "mix",
    track: Track = None,
    **settings: Any,
) -> Generator[tuple[File, Outcome]]:
    """`Pipeline.map` on a cluster: at `address`, on "local", or the one already connected.

    `settings` are the other keywords of `from_pretrained`.
    """
    check_many(paths)
    check_channel(channel)
    check_track(track)
    chosen = Settings(models, speaker_model, **settings)  # with this machine's variables
    models, speaker_model, device = chosen.models, chosen.speaker_model, chosen.device
    if device not in ("auto", "cpu", "cuda", "cuda:all"):
        raise UsageError(f"Ray chooses the cards: device must be auto, cpu or cuda, not {device}")
    if speaker_model is not None and Path(speaker_model).exists():  # or else a hub id
        speaker_model = Path(speaker_model).absolute()
    options = {
        "models": None if models is None else Path(models).absolute(),
        "speaker_model": speaker_model,
        "channel": channel,
        "track": track,
        **vars(SpeakerCount(num_speakers, min_speakers, max_speakers)),
        **settings,
        "device": device,
    }
    return _map_files(iter(paths), address, ordered, options)


def _map_files(
    paths: Iterator[File], address: str | None, ordered: bool, options: Mapping[str, Any]
) -> Generator[tuple[File, Outcome]]:
    with _connected(address) as ray:
        while files := list(islice(paths, _FILES_PER_ROUND)):
            with closing(_round(ray, files, options)) as outcomes:
                for number, outcome in _in_order(outcomes) if ordered else outcomes:
                    yield files[number], outcome


def _in_order(outcomes: Iterable[tuple[int, Outcome]]) -> Iterator[tuple[int, Outcome]]:
    early, due = {}, 0
    for number, outcome in outcomes:
        early[number] = outcome
        while due in early:
            yield due, early.pop(due)
            due += 1


def _round(
    ray: ModuleType, files: list[File], options: Mapping[str, Any]
) -> Generator[tuple[int, Outcome]]:
    """Ray gives up a task that loses its actor twice. Its files then get a task each."""
    device, actors = _pool(ray, options.get("device", "auto"))
    left = {number: os.fsencode(Path(file).absolute()) for number, file in enumerate(files)}
    told = set()
    for per_task in (min(_FILES_PER_TASK[device], ceil_div(len(files), actors)), 1):
        for messages, reply in _replies(ray, left, per_task, device, actors, options):
            for name, level, text in messages:
                if text not in told:  # every actor gives the same notices
                    told.add(text)
                    logging.getLogger(name).log(level, "%s", text)
            if isinstance(reply, SpeakrsError):
                raise reply
            for number, outcome in reply:
                del left[number]
                yield number, outcome
        if not left or per_task == 1:
            break
    for number in left:
        yield number, SpeakrsError(f"{files[number]}: it killed a Ray worker twice")


def _pool(ray: ModuleType, device: str) -> tuple[str, int]:
    """An actor for each GPU, or else for each node, since one pipeline uses all its cores."""
    gpus = int(ray.cluster_resources().get("GPU", 0))
    if gpus and device != "cpu":
        return "cuda", gpus
    if device.startswith("cuda"):
        raise NoDeviceError("the Ray cluster has no GPU")
    return "cpu", max(1, sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes()))


def _replies(
    ray: ModuleType,
    paths: Mapping[int, bytes],
    per_task: int,
    device: str,
    actors: int,
    options: Mapping[str, Any],
) -> Iterator[Any]:
    tasks = ceil_div(len(paths), per_task)
    rows = [{"number": number, "path": path} for number, path in paths.items()]
    dataset = ray.data.from_items(rows, override_num_blocks=tasks)
    dataset.context.max_errored_blocks = -1
    dataset.context.enable_progress_bars = False
    warnings.filterwarnings("ignore", "`ray_remote_args`")  # the only way to bound the retries
    dataset = dataset.map_batches(
        _Courier,
        fn_constructor_args=(options,),
        batch_size=None,
        # A task that waits in an actor's queue would take the blame for the one ahead of it.
        compute=ray.data.ActorPoolStrategy(
            size=min(actors, tasks), max_tasks_in_flight_per_actor=1
        ),
        num_cpus=1,
        num_gpus=int(device == "cuda"),
        max_task_retries=1,
    )
    try:
        for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
            yield from map(pickle.loads, batch["reply"])
    except ray.exceptions.RayError as error:
        raise SpeakrsError(f"Ray could not run the pipeline: {error}") from error


@contextmanager
def _connected(address: str | None) -> Iterator[ModuleType]:
    try:
        import ray.data
    except ImportError:
        raise UsageError('Ray is not installed: install speakrs-py with its "ray" extra') from None
    if ray.is_initialized() != (address is None):
        raise UsageError("give a Ray address, or connect with ray.init() first, but not both")
    if address is None:
        yield ray
        return
    # The session is ours, and we report what goes wrong in it.
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
    with (
        patch.dict(os.environ, {"RAY_BACKEND_LOG_LEVEL": "fatal", **os.environ, **_NO_REPORTS}),
        local_ray(**quiet) if address == "local" else _remote_ray(address, **quiet),
    ):
        yield ray


@contextmanager
def _remote_ray(address: str, **options: Any) -> Iterator[None]:
    import ray

    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:  # Ray would keep trying a mistyped address for many minutes
            socket.create_connection((url.hostname, url.port), timeout=10).close()
        ray.init(address, **options)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise SpeakrsError(f"no Ray cluster answers at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def local_ray(**options: Any) -> Iterator[None]:
    """Ray on this machine alone: it listens on loopback and contacts nothing else.

    `ray.init` has no option for either. If a new Ray drops a name patched here, it does not start.
    """
    import ray

    with (
        # On any system, this switch makes loopback the node's address. Ray reads it on import.
        patch.dict(os.environ, _NO_REPORTS, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with reports and the dashboard off, this server probes cloud metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
    ):
        try:
            # So does the search for TPUs, where it finds any.
            ray.init("local", include_dashboard=False, resources={"TPU": 0}, **options)
            yield
        finally:
            ray.shutdown()
