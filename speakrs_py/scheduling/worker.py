"""A card in a process of its own, since a CUDA fault spoils a context until its process ends."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from speakrs_py.errors import DeviceFaultError
from speakrs_py.geometry import WINDOW_SAMPLES
from speakrs_py.remote import Remote
from speakrs_py.scheduling.card import Card, Outputs, Runner
from speakrs_py.windows import Batch, Stretch


def open_in_worker(open_card: Callable[[], Card]) -> Card:
    """`open_card` must pickle."""
    worker = Remote()

    def ask(function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return worker.ask(function, *arguments)
        except ChildProcessError as error:
            raise DeviceFaultError(f"the worker died: {error}") from None

    try:
        ask(open_card)
        name, batch_windows = ask(_describe)
        # A card that fails on silence is broken, and no recording should take the blame.
        ask(_analyze, Batch((Stretch(np.zeros(WINDOW_SAMPLES, np.float32)),)))
    except BaseException:
        worker.close()
        raise
    runner = Runner(partial(ask, _analyze), batch_windows)
    return Card(name, [runner], worker.close, partial(open_in_worker, open_card))


def _describe(card: Card) -> tuple[str, int]:
    return card.name, card.runners[0].batch_windows


def _analyze(card: Card, batch: Batch) -> Outputs:
    return card.runners[0].analyze(batch)
