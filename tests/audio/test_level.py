import numpy as np
import pytest
from support.recordings import LEVELS, RATE, decoded, saved, snr_db


def assert_usual(samples, speech):
    gain = samples.std() / speech.std()
    assert 0.5 < gain < 3
    assert snr_db(speech, samples / gain) > 40


@pytest.mark.parametrize("form", LEVELS)
def test_odd_levels_and_offsets_come_back_to_the_usual(form, speech):
    assert_usual(decoded(LEVELS[form](speech)), speech)


@pytest.mark.parametrize("scale", [1e-3, 1e-2, 32767, 2**23, 2**31, 1e30])
def test_a_long_silence_first_does_not_hide_the_level(scale, speech):
    late = np.concatenate([np.zeros(70 * RATE), speech]) * scale
    samples = decoded((late, RATE))
    assert not samples[: 70 * RATE].any()
    assert 0.01 < samples[70 * RATE :].std() < 0.3


def test_a_quiet_start_is_not_amplified_when_the_rest_is_loud(speech):
    samples = np.concatenate([np.tile(speech, 4) / 128, speech])
    np.testing.assert_array_equal(decoded((samples, RATE)), samples)


def test_an_offset_is_removed_before_resampling_can_ring_on_it(speech):
    assert snr_db(speech, decoded(saved(speech + 0.4, rate=44_100))) > 40


def test_one_absurd_sample_does_not_silence_the_rest(speech):
    samples = speech.copy()
    samples[100] = 1e30
    result = decoded((samples, RATE))
    np.testing.assert_array_equal(result[101:], speech[101:])
    assert abs(result[100]) <= 2


@pytest.mark.parametrize("value", [0, 0.25])
def test_a_constant_is_silence(value):
    samples = decoded((np.full(40 * RATE, value), RATE))
    assert len(samples) == 40 * RATE
    assert not samples.any()
