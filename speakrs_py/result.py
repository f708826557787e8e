"""Who spoke when."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Turn(NamedTuple):
    start: float  # seconds
    end: float
    speaker: str


@dataclass(frozen=True, eq=False)
class Diarization:
    """Turns are sorted by start. `embeddings` is [speakers, size], in the order of `speakers`."""

    turns: list[Turn]
    exclusive_turns: list[Turn]
    speakers: list[str]
    embeddings: np.ndarray
    duration: float
    name: str = "audio"
