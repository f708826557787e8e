"""pyannote's hooks: calling one, and the one that shows progress."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import rich.progress

import speakrs_py

Hook = Callable[..., object]


@contextmanager
def reporting(hook: Hook | None, file: Mapping) -> Iterator[Callable[[speakrs_py.Progress], None]]:
    """Tells `hook` of pyannote's steps, each from `completed=0` to its total.

    Both networks run in one pass over the audio, which is reported as the embeddings.
    """

    def report(step: str, completed: int, total: int = 1) -> None:
        if hook:
            hook(step, None, file=file, total=total, completed=completed)

    def progress(now: speakrs_py.Progress) -> None:
        if now.total_s and 0 < now.done_s < now.total_s:
            report("embeddings", max(1, int(now.done_s * 1000 / now.total_s)), 1000)

    for step in ("segmentation", "speaker_counting"):
        report(step, 0)
        report(step, 1)
    report("embeddings", 0, 1000)
    yield progress
    report("embeddings", 1000, 1000)
    report("discrete_diarization", 0)
    report("discrete_diarization", 1)


class ProgressHook:
    """A bar for each step, as pyannote's hook of this name shows."""

    def __init__(self, transient: bool = False, hidden: bool = False) -> None:
        self._bars = rich.progress.Progress(transient=transient, disable=hidden)
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def __call__(
        self, step: str, artifact: object, file: object = None, total: int = 1, completed: int = 1
    ) -> None:
        if step not in self._tasks:
            self._tasks[step] = self._bars.add_task(step)
        self._bars.update(self._tasks[step], total=total, completed=completed)
