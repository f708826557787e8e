"""Hard recordings through the real networks."""

import numpy as np
import pytest
import soundfile
from support.der import der
from support.recordings import LEVELS, LOSSY, RATE, RESAMPLED, Pipe, saved

from speakrs_py import Pipeline


@pytest.fixture(scope="module")
def pipeline(standin, campplus):
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def sample(sample_wav):
    return soundfile.read(sample_wav, dtype="float32")[0]


@pytest.fixture(scope="module")
def clean(pipeline, sample_wav):
    return pipeline(sample_wav)


def clicked(x):
    quiet = x * 10 ** (-50 / 20)
    quiet[1600:1760] += 0.5 * np.hanning(160) * np.sin(np.arange(160))
    return saved(quiet, subtype="FLOAT")


def faded(x):
    return saved(np.concatenate([x[: 18 * RATE], x[18 * RATE :] / 100]), subtype="FLOAT")


FORMS = RESAMPLED | LOSSY | LEVELS
FORMS |= {
    "quiet with a click": clicked,
    "quiet at the end": faded,
}


# Each limit is the figure in docs/reference/audio.md, and about half a point for other processors.
@pytest.mark.parametrize(
    "form, most",
    [
        ("44100 Hz", 0.007),
        ("40 dB quieter", 0.005),
        ("quiet with a click", 0.005),
        ("quiet at the end", 0.013),
        ("mu-law", 0.009),
        ("m4a", 0.007),
    ],
)
def test_another_form_gives_the_clean_file_s_turns(form, most, pipeline, sample, clean):
    result = pipeline(Pipe(FORMS[form](sample)))
    assert len(result.speakers) == len(clean.speakers) == 2
    assert der(clean.turns, result.turns) <= most
    assert result.duration == pytest.approx(30, abs=0.05)


@pytest.fixture(scope="module")
def call(sample, clean):
    """One party on each channel."""
    channels = np.zeros((len(sample), 2), np.float32)
    for start, end, speaker in clean.exclusive_turns:
        span = slice(round(start * RATE), round(end * RATE))
        channels[span, clean.speakers.index(speaker)] = sample[span]
    return channels


CALLS = {
    "as it is": lambda sides: sides,
    "the left 28 dB down": lambda sides: sides * [0.04, 1],
    "bleeding": lambda sides: sides + 0.1 * np.roll(sides[:, ::-1], 64, axis=0),
}


@pytest.mark.parametrize(
    "form, channel, most",
    [
        ("as it is", "mix", 0.02),
        ("the left 28 dB down", "mix", 0.05),
        ("as it is", "split", 0.03),
        ("bleeding", "split", 0.03),
    ],
)
def test_both_parties_of_a_call_are_found_once(form, channel, most, pipeline, call, clean):
    result = pipeline(saved(CALLS[form](call), subtype="FLOAT"), channel=channel)
    assert len(result.speakers) == 2
    assert der(clean.exclusive_turns, result.exclusive_turns) <= most


@pytest.mark.parametrize("gains", [(1, 0.1), (0.03, 1)])
def test_a_quiet_reader_keeps_all_their_turns(gains, pipeline, shared):
    sides = np.zeros((6, 6 * RATE, 2))
    for side, reader in enumerate((2609, 367)):
        voice = soundfile.read(shared / f"speech/voices/ls{reader}.ogg", 15 * RATE, RATE)[0]
        sides[side::2, : 5 * RATE, side] = voice.reshape(3, -1) * 0.07 * gains[side] / voice.std()
    sides += 1e-4 * np.random.default_rng(0).standard_normal(sides.shape)
    talk_s = pipeline(saved(sides.reshape(-1, 2))).talk_time
    assert len(talk_s) == 2
    assert min(talk_s.values()) >= 11


NOISE = np.random.default_rng(0).standard_normal(11 * RATE)


@pytest.mark.parametrize(
    "samples",
    [NOISE[:0], NOISE * 0, NOISE / 10, NOISE / 2**15, np.sin(np.arange(RATE * 11) / 50) / 9],
    ids=["no samples", "digital silence", "steady noise", "dither", "hum"],
)
def test_no_speech_gives_no_turns(samples, pipeline):
    result = pipeline(saved(samples))
    assert (result.turns, result.duration) == ([], len(samples) / RATE)


@pytest.mark.parametrize("length", [1, RATE // 10, 2 * RATE, 10 * RATE, 10 * RATE + 1])
def test_no_turn_passes_the_end_of_a_short_clip(length, pipeline, sample):
    result = pipeline(saved(sample[12 * RATE :][:length]))
    assert result.turns or length < RATE
    assert all(0 <= start < end <= length / RATE for start, end, _ in result.turns)


def test_two_seconds_in_a_long_silence_are_one_speaker(pipeline, sample):
    result = pipeline(saved(np.pad(sample[23 * RATE : 25 * RATE], (35 * RATE, 5 * RATE))))
    assert len(result.speakers) == 1
    assert np.isfinite(result.embeddings).all() and result.embeddings.any()
    assert der([(35, 37, "her")], result.turns) < 0.2


def test_a_clip_of_four_seconds_matches_its_voice_in_the_whole_recording(pipeline, sample, clean):
    [clip] = pipeline(saved(sample[23 * RATE : 27 * RATE])).embeddings
    cosines = (
        clean.embeddings @ clip / np.linalg.norm(clean.embeddings, axis=1) / np.linalg.norm(clip)
    )
    [speaker] = [turn.speaker for turn in clean.turns if turn.start < 25 < turn.end]
    assert clean.speakers[cosines.argmax()] == speaker
    assert cosines.max() > 0.8
