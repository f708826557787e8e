import io

import numpy as np
import pytest

from speakrs_py.result import Turn
from speakrs_py.transcripts.speech import Tape

RATE = 16_000


def tape_of(*signals):
    tape = Tape(io.BytesIO())
    for signal in signals:
        passed = tape.record(np.array_split(signal, 7))
        assert np.array_equal(np.concatenate(list(passed)), signal)
    return tape


def noise(seconds):
    return np.random.default_rng(0).uniform(-1, 1, seconds * RATE).astype(np.float32)


def test_an_excerpt_holds_the_turns_of_all_channels_with_their_margins():
    signal = noise(60)
    turns = [Turn(0.1, 2, "A"), Turn(1, 3, "B"), Turn(58, 60, "A")]
    [excerpt] = tape_of(signal / 4, signal / 4).excerpts(turns, 30)
    expected = np.concatenate([signal[: round(3.3 * RATE)], signal[round(57.7 * RATE) :]]) / 2
    np.testing.assert_allclose(excerpt.samples.ravel(), expected, atol=1e-3)


@pytest.mark.parametrize(
    "span, expected",
    [
        ((0.3, 1), (10, 10.7)),
        ((1.9, 2.4), (50, 50.5)),
        ((1.5, 2), (49.7, 50.1)),  # reaches back across the missing pause
        ((1, 1.7), (10.7, 11.3)),
        ((3, 9), (51.1, 51.3)),
    ],
)
def test_times_go_back_to_the_recording_s(span, expected):
    [excerpt] = tape_of(noise(60)).excerpts([Turn(10, 11, "A"), Turn(50, 51, "A")], 30)
    assert excerpt.times(*span) == pytest.approx(expected)


def test_long_speech_is_cut_in_its_pauses_and_none_is_lost():
    signal = noise(70)
    for pause_s in 5, 22, 47:
        signal[pause_s * RATE :][: RATE * 3 // 10] /= 100
    excerpts = list(tape_of(signal).excerpts([Turn(0, 70, "A")], 30))
    assert [excerpt.times(0, 0)[0] for excerpt in excerpts] == [0, 22.14, 47.14]
    assert sum(excerpt.length_s for excerpt in excerpts) == pytest.approx(70)
