import numpy as np
import pytest
import soundfile
import soxr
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


def hiss(seconds, level=1e-4, seed=0):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32)


@pytest.mark.parametrize("rate", [RATE, 48_000])
@pytest.mark.parametrize("times", [1, 6], ids=["for 12 s", "for 72 s"])
@pytest.mark.parametrize("before, after", [(0, 1), (1, 0), (3, 3)])
def test_a_quiet_part_is_raised_and_the_rest_is_left(before, after, times, rate, speech):
    gains = [1] * before + [1 / 128] * times + [1] * after
    samples = soxr.resample(np.concatenate([speech * gain for gain in gains]), RATE, rate)
    parts = decoded((samples, rate)).reshape(len(gains), -1)[:, RATE:-RATE]
    for part, gain in zip(parts, gains, strict=True):
        assert 0.5 < part.std() / speech.std() < 3
        assert gain < 1 or snr_db(speech[RATE:-RATE], part) > 50


NO_SPEECH = {
    "hiss": lambda: hiss(70),
    "rustling": lambda: hiss(70) * np.tile(np.repeat(np.float32([1, 9]), RATE // 2), 70),
    "hum": lambda: np.sin(np.arange(70 * RATE, dtype=np.float32) / 21) / 500,
}


@pytest.mark.parametrize("pause", NO_SPEECH)
def test_a_long_pause_in_an_ordinary_recording_is_not_raised(pause, speech):
    samples = np.concatenate([NO_SPEECH[pause](), speech] * 2)
    np.testing.assert_array_equal(decoded((samples, RATE)), samples)


def test_every_recording_of_the_corpus_that_is_loud_enough_passes_untouched(shared):
    paths = [path for path in shared.glob("corpus/*.flac") if path.stem != "ami_trn02"]
    assert len(paths) > 15
    for path in paths:
        np.testing.assert_array_equal(decoded(path), soundfile.read(path, dtype="float32")[0])


BANGS = {
    "a click": (0.5 * np.hanning(160) * np.sin(np.arange(160)), [0.1]),
    "one sample": (np.ones(1), [5.3]),
    "clicks": (hiss(0.005, 0.3), np.arange(0.5, 12, 1.5)),
    "a door": (hiss(0.5, 0.3) * np.linspace(1, 0, RATE // 2), [2]),
    "a beep": (0.3 * np.sin(np.arange(RATE) / 3), [5]),
}


@pytest.mark.parametrize("bang", BANGS)
def test_a_loud_moment_neither_hides_that_speech_is_quiet_nor_gets_louder(bang, speech):
    sound, starts_s = BANGS[bang]
    samples, near = speech / 316, np.zeros(len(speech), bool)
    for start in (np.array(starts_s) * RATE).astype(int):
        samples[start : start + len(sound)] += sound
        near[max(0, start - RATE // 4) : start + len(sound) + RATE // 4] = True
    result = decoded((samples, RATE))
    assert_usual(result[~near], speech[~near])
    assert abs(result).max() < 2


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
