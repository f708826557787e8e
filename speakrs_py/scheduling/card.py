"""A device, as the dispatcher sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakrs_py.windows import Batch

# Segmentation [windows, 589, 3] and embeddings [windows, 3, size].
Outputs = tuple[np.ndarray, np.ndarray]


class Runner(NamedTuple):
    """A lane with the analyzer that drives it."""

    analyze: Callable[[Batch], Outputs]
    batch_windows: int


@dataclass(frozen=True, eq=False)
class Card:
    """A GPU, or the CPU. After a fault, `restart` opens it in a new process, with one runner."""

    name: str
    runners: Sequence[Runner]
    close: Callable[[], None] = lambda: None
    restart: Callable[[], "Card"] | None = None


class Engines(NamedTuple):
    """The cards of one pipeline, and what their windows have in common."""

    step_s: int
    embedding_size: int
    cards: Sequence[Card]
