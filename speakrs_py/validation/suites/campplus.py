"""CAM++'s cases."""

from functools import partial
from typing import Any

import numpy as np

from speakrs_py.audio.windows import Batch
from speakrs_py.cuda.clips import LEAST_FP16_FRAMES
from speakrs_py.models.backend import Clips
from speakrs_py.models.campplus import BODY, HEAD
from speakrs_py.models.filterbank import FBANK_FRAMES, window_frames
from speakrs_py.models.speaker import MIN_CLIP_FRAMES
from speakrs_py.validation.suites.base import Finish, Suite

# The shortest that runs in FP16, an odd one whose second context has one frame, and the usual one.
_LENGTHS = (LEAST_FP16_FRAMES, 201, 200)


class CampplusSuite(Suite):
    boundaries = (HEAD, BODY)
    full_windows = 128

    def source(self, boundary: str, name: str, batch: Batch, given: np.ndarray) -> tuple[Any, ...]:
        values = (
            self._reference.run("fbank", batch.samples()[None])[0] if boundary == HEAD else given
        )
        return values, _clips(name, batch)

    def compute(self, boundary: str, *inputs: Any) -> np.ndarray:
        values, clips = inputs
        values = clips.stacked_features(values) if boundary == HEAD else values
        return self._reference.run_clips(boundary, values, clips.lengths)

    def finish(self, boundary: str, name: str, batch: Batch) -> Finish | None:
        lengths = _clips(name, batch).lengths
        return (
            partial(self._reference.run_clips, BODY, frames=lengths) if boundary == HEAD else None
        )


def _clips(name: str, batch: Batch) -> Clips:
    """From the ends of the windows in turn. A full batch has one of 2 s for each."""
    special = {"full": [200] * batch.windows, "ragged": [FBANK_FRAMES, 397, 11, MIN_CLIP_FRAMES]}
    lengths = np.array(special.get(name, _LENGTHS))
    first, valid = window_frames(batch, np.arange(len(lengths)) % batch.windows)
    frames = [np.arange(end - n, end) for end, n in zip(first + valid, lengths, strict=True)]
    return Clips(np.concatenate(frames), lengths, first, valid)
