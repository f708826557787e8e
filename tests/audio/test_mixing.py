import numpy as np
import pytest
from support.recordings import RATE, decoded, saved, snr_db

from speakrs_py.audio import open_audio
from speakrs_py.errors import AudioError, UsageError


@pytest.fixture
def call(speech):
    """One party on each channel, in turn."""
    parties = np.zeros((len(speech), 2), np.float32)
    parties[: 7 * RATE, 0], parties[7 * RATE :, 1] = speech[: 7 * RATE], speech[7 * RATE :]
    return parties


def test_both_parties_of_a_call_are_in_the_mix(call, speech):
    np.testing.assert_array_equal(decoded(saved(call)), speech / 2)


def test_a_party_who_joins_late_is_heard_with_no_jump_in_level(call, speech):
    late = np.concatenate([np.tile(call[: 7 * RATE], (8, 1)), call])
    np.testing.assert_array_equal(decoded(saved(late))[-len(speech) :], speech)


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_each_channel_can_be_read_in_turn(call, format):
    with open_audio(saved(call, format), channel="split") as audio:
        channels = [np.concatenate(list(audio.pieces(c))) for c in range(audio.channels)]
    np.testing.assert_array_equal(np.stack(channels, 1), call)


def test_a_channel_is_chosen_by_its_number_from_0(call):
    np.testing.assert_array_equal(decoded(saved(call), channel=1), call[:, 1])
    with pytest.raises(AudioError, match="no channel 2: it has 2"):
        open_audio(saved(call), channel=2)


@pytest.mark.parametrize("channel", [-1, "left", 0.5, None])
def test_a_channel_that_no_file_has_is_bad_usage(channel):
    with pytest.raises(UsageError, match="mix, split or a number"):
        open_audio("missing.wav", channel=channel)


def test_an_inverted_channel_of_another_level_with_noise_does_not_cancel(speech):
    noise = np.random.default_rng(0).normal(0.1, 0.002, len(speech))
    assert snr_db(0.9 * speech, decoded((np.stack([speech, noise - 0.8 * speech]), RATE))) > 20


def test_an_inversion_that_starts_late_does_not_cancel(speech):
    left = np.tile(speech, 6)
    right = np.concatenate([left[: 30 * RATE], -left[30 * RATE :]])
    np.testing.assert_array_equal(decoded((np.stack([left, right]), RATE))[-len(speech) :], speech)


def test_unrelated_channels_are_averaged(speech):
    pair = np.stack([speech, speech[::-1]])
    np.testing.assert_array_equal(decoded((pair, RATE)), pair.mean(0))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("as_file", [False, True])
def test_the_first_sample_that_is_not_finite_is_located(bad, as_file):
    samples = np.zeros((50 * RATE, 2))
    samples[[round(41.25 * RATE), 45 * RATE], 1] = bad
    with pytest.raises(AudioError, match=r"at 41\.250 s is NaN or infinite"):
        decoded(saved(samples, subtype="DOUBLE") if as_file else (samples, RATE))
