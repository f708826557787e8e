"""Segmentation on the CPU, in two rounds of tasks: the convolutions, then the LSTM."""

from functools import partial

import numpy as np

from speakrs_py._base.integers import ceil_div
from speakrs_py._base.parallel import in_parallel, workers
from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.cpu import lstm, sincnet
from speakrs_py.models.quantization import gate, speech
from speakrs_py.models.runtime import Sessions
from speakrs_py.models.segmentation import Segmentation

_FLOAT_WINDOWS = 12  # the most in one LSTM call: as many rows as a matrix product takes at once
_INT8_WINDOWS = 4
# The share of a frame's probability that moves, on average. See docs/reference/precision.md.
MAX_INT8_ERROR = 0.015


def scores(sessions: Sessions, network: Segmentation, batch: Batch, int8: bool) -> np.ndarray:
    """Log-probabilities, [windows, 589, 7]"""
    features = sincnet.features(sessions, network, batch)
    if int8:  # a call's windows affect each other, so their own stretch decides who shares one
        calls = [
            stretch[first : first + _INT8_WINDOWS]
            for stretch in batch.by_stretch(features)
            for first in range(0, len(stretch), _INT8_WINDOWS)
        ]
    else:
        even_shares = workers() * ceil_div(batch.windows, workers() * _FLOAT_WINDOWS)
        calls = np.array_split(features, min(even_shares, batch.windows))
    run = partial(sessions.run, network, lstm.in_8_bits if int8 else lstm.in_floats)
    return np.concatenate(in_parallel(run, calls))


def admits_int8(network: Segmentation) -> bool:
    measure = partial(int8_error, network)
    return gate.matches(network.file_name, network.digest, True, measure, MAX_INT8_ERROR)


def int8_error(network: Segmentation) -> float:
    sessions, batch = Sessions(threads=1), Batch((Stretch(speech.samples(speech.CHECK), 2),))
    exact, rough = (np.exp(scores(sessions, network, batch, int8)) for int8 in (False, True))
    return float(np.abs(rough - exact).sum(axis=2).mean() / 2)
