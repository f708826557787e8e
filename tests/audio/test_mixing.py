import numpy as np
import pytest
from scipy.signal import fftconvolve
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


def floor(samples):
    return samples + 1e-5 * np.random.default_rng(0).standard_normal(samples.shape)


def split(source, **options):
    with open_audio(source, channel="split", **options) as audio:
        return np.stack([np.concatenate(list(pieces())) for pieces in audio.signals()], 1)


def spoken(samples):
    """Each party's level, away from the change of turn."""
    samples = samples[-12 * RATE :]
    return np.array([samples[: 6 * RATE].std(0), samples[8 * RATE :].std(0)])


@pytest.mark.parametrize("down_db", [20, 30])
@pytest.mark.parametrize("quiet", [0, 1])
@pytest.mark.parametrize("copies, alone_s", [(1, 0), (1, 63), (2, 0)])
def test_a_quiet_party_is_brought_to_the_level_of_the_other(copies, alone_s, quiet, down_db, call):
    loud = (call * (np.arange(2) != quiet))[call[:, 1 - quiet] != 0]
    sides = np.concatenate([np.resize(loud, (alone_s * RATE, 2)), call])
    sides[:, quiet] *= 10 ** (-down_db / 20)
    first, second = spoken(decoded(saved(floor(sides.repeat(copies, axis=1)), subtype="PCM_24")))
    assert 0.4 < first / second < 2.5


def test_a_quiet_party_is_raised_without_the_echo_on_their_line(call):
    sides = call * [1, 0.03]
    sides[:, 1] += 0.1 * np.roll(call[:, 0], 3_000)
    samples = decoded((floor(sides), RATE))
    assert snr_db(call[: 6 * RATE, 0], 2 * samples) > 18
    assert 0.4 < np.divide(*spoken(samples)) < 2.5


def reverberant(samples):
    response = np.random.default_rng(0).standard_normal(RATE // 2) * np.logspace(0, -3, RATE // 2)
    return fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


NO_VOICE = {
    "hiss": lambda x: np.random.default_rng(1).normal(0, 1e-3, len(x)),
    "rustling": lambda x: NO_VOICE["hiss"](x) * (np.arange(len(x)) % RATE < RATE // 2),
    "an echo": lambda x: 0.05 * np.roll(x, 4_000),
    "the room": lambda x: 0.05 * reverberant(x),
}


@pytest.mark.parametrize("other", NO_VOICE)
def test_a_channel_with_no_voice_of_its_own_is_not_raised(other, speech):
    sides = floor(np.stack([speech, NO_VOICE[other](speech)], 1)).astype(np.float32)
    np.testing.assert_array_equal(decoded((sides, RATE)), sides.mean(1))


BLEEDS = {
    "near": lambda x: 0.1 * np.roll(x, 64),
    "strong": lambda x: 0.45 * np.roll(x, 64),
    "inverted": lambda x: -0.1 * x,
    "late": lambda x: 0.2 * np.pad(x, (5_000, 0))[: len(x)],
    "through a room": lambda x: 0.2 * reverberant(x),
}


@pytest.mark.parametrize("bleed", BLEEDS)
@pytest.mark.parametrize("listeners", [0, 2])
def test_split_gives_speech_to_the_channel_that_hears_it_best(bleed, listeners, call):
    leaked = np.stack([BLEEDS[bleed](side) for side in call.T[::-1]], 1)
    others = np.tile(leaked.sum(1, keepdims=True), listeners)
    levels = spoken(split((floor(np.hstack([call + leaked, others])), RATE)))
    np.testing.assert_allclose(levels, np.eye(*levels.shape) * spoken(call).max(1)[:, None], 0.03)


def test_split_keeps_a_speaker_on_their_own_channel_though_it_is_turned_far_down(call):
    channels = split((floor((call + 0.1 * call[:, ::-1]) * [1, 0.04]), RATE))
    np.testing.assert_array_equal(spoken(channels) > 0, np.eye(2))


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0.7, 1), (1, 0.97), (0.2, 1), (1, 1, 1, 1)])
def test_split_keeps_the_same_sound_on_one_channel_only(gains, speech):
    copies = [gain * np.roll(np.tile(speech, 4), 9 * c) for c, gain in enumerate(gains)]
    channels = split((floor(np.stack(copies, 1)), RATE))
    [kept] = np.flatnonzero(channels.any(axis=0))
    assert abs(gains[kept]) > 0.9
    assert snr_db(copies[kept], channels[:, kept]) > 60


def test_split_keeps_two_who_talk_at_once_throughout(speech):
    sides = np.stack([speech, np.roll(speech, 5 * RATE) / 2], 1)
    np.testing.assert_array_equal(split((sides, RATE)), sides)


def test_split_keeps_someone_who_talks_over_another_on_channels_that_bleed(call):
    sides = np.stack([call[:, 0], np.roll(call[:, 1], -2 * RATE)], 1)
    channels = split((floor(sides + 0.1 * sides[:, ::-1]), RATE))
    assert (channels[abs(sides) > 0.02] != 0).mean() > 0.98
    assert not channels[: 4 * RATE, 1].any()


def test_a_channel_chosen_by_its_number_keeps_all_that_it_hears(speech):
    np.testing.assert_array_equal(decoded((np.stack([speech, speech]), RATE), channel=1), speech)
