"""What the networks make of a recording."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that clustering needs; it holds no audio.

    segmentation: [windows, 589, 3] of 0 and 1.
    embeddings: [windows, 3, size], NaN where a local speaker has none.
    duration: of the audio, in seconds.
    step_s: from one window's start to the next.
    name: the recording's, for output.
    """

    segmentation: np.ndarray
    embeddings: np.ndarray
    duration: float
    step_s: int = 1
    name: str = "audio"
