"""However a recording is saved, its samples come out, on time."""

import itertools
import logging

import numpy as np
import pytest
import soxr
from support.recordings import (
    EXACT,
    LOSSY,
    RATE,
    RESAMPLED,
    VARIABLE_BIT_RATE,
    decoded,
    encoded,
    saved,
    snr_db,
    with_sizes,
)

from speakrs_py.audio import decoder, open_audio

FORMS = EXACT | RESAMPLED | LOSSY


@pytest.fixture(autouse=True)
def nothing_on_standard_error(capfd):
    yield
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", EXACT)
def test_a_lossless_form_gives_the_same_samples(form, speech, caplog):
    np.testing.assert_array_equal(decoded(EXACT[form](speech)), speech)
    assert not caplog.records


@pytest.mark.parametrize("form", RESAMPLED)
def test_any_rate_comes_back_to_16_khz(form, speech):
    samples = decoded(RESAMPLED[form](speech))
    assert len(samples) == len(speech)
    assert snr_db(speech, samples) > 50


@pytest.mark.parametrize("form", LOSSY)
def test_a_lossy_form_keeps_its_timing_and_length(form, speech, caplog):
    samples = decoded(LOSSY[form](speech))
    assert 0 <= len(samples) - len(speech) < 0.1 * RATE
    assert snr_db(speech, samples) > 12 > snr_db(speech, samples[8:])
    assert not caplog.records


@pytest.mark.parametrize(
    "name", ["a.WAV", "a.mp3", "a.raw", "a.txt", "a", "a b é.c.wav", "a:b?.wav"]
)
@pytest.mark.parametrize("form", ["24-bit", "flac"])
def test_the_contents_decide_and_not_the_extension(name, form, speech, tmp_path):
    (tmp_path / name).write_bytes(EXACT[form](speech))
    np.testing.assert_array_equal(decoded(str(tmp_path / name)), speech)


@pytest.mark.parametrize("form", ["44100 Hz", "ima adpcm", "gsm", "mp3", "opus", "right inverted"])
def test_samples_do_not_depend_on_where_pieces_are_cut(form, speech, monkeypatch):
    data = FORMS[form](speech)
    whole = decoded(data)
    monkeypatch.setattr(decoder, "_BLOCK_SAMPLES", 70_001)
    np.testing.assert_array_equal(decoded(data), whole)


def test_the_padding_of_adpcm_is_left_out(speech):
    assert len(decoded(LOSSY["ms adpcm"](speech))) == len(speech)


def test_resampling_in_pieces_equals_resampling_at_once(speech):
    fast = soxr.resample(np.tile(speech, 3), RATE, 44_100)
    np.testing.assert_array_equal(decoded((fast, 44_100)), soxr.resample(fast, 44_100, RATE))


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_pieces_are_bounded(format, speech):
    with open_audio(saved(np.tile(speech, 12), format)) as audio:
        pieces = list(audio.pieces())
    assert sum(map(len, pieces)) == 12 * len(speech) == audio.expected_s * RATE
    assert all(len(p) <= 33 * RATE and p.dtype == np.float32 and p.ndim == 1 for p in pieces)


@pytest.mark.parametrize(
    "form",
    [
        "24-bit",
        "rf64",
        "w64",
        "aiff",
        "au",
        "sphere",
        "flac",
        "ogg",
        "opus",
        "mp3 vbr",
        "webm",
        "mkv with longer video",
    ],
)
def test_a_file_cut_off_gives_what_is_there_and_one_warning(form, speech, caplog, tmp_path):
    data = FORMS[form](speech)
    (path := tmp_path / "call.bin").write_bytes(data[: len(data) * 2 // 3])
    samples = decoded(path)
    assert 5 * RATE < len(samples) < 9 * RATE
    assert snr_db(speech, samples) > 12
    [(_, level, message)] = caplog.record_tuples
    assert level == logging.WARNING
    assert "call.bin" in message and "cut off" in message


def test_an_mp4_with_its_index_first_survives_being_cut_off(speech, caplog):
    fragments = {"movflags": "empty_moov", "frag_duration": "1000000"}
    data = encoded(speech, "mp4", "aac", muxer=fragments)
    assert 5 * RATE < len(decoded(data[: len(data) * 2 // 3])) < 9 * RATE
    assert "cut off" in caplog.text


def test_what_follows_damage_keeps_its_place_in_time(speech, caplog):
    data = bytearray(saved(speech, "FLAC"))
    data[60_000:70_000] = bytes(10_000)
    samples = decoded(bytes(data))
    np.testing.assert_array_equal(samples[8 * RATE :], speech[8 * RATE :])
    assert "s of sound is missing" in caplog.text


def test_a_pause_in_the_timestamps_becomes_silence(speech):
    data = encoded(speech, "matroska", "flac", keep=lambda seconds: not 3 < seconds < 6)
    samples = decoded(data)
    assert abs(len(samples) - len(speech)) <= RATE // 1000  # Matroska counts milliseconds
    assert not samples[4 * RATE : 5 * RATE].any()
    np.testing.assert_array_equal(samples[-RATE:], speech[-RATE:])


def test_sound_that_starts_after_the_picture_keeps_the_picture_s_clock(speech):
    samples = decoded(encoded(speech, "matroska", "flac", video_s=12, keep=lambda s: s > 2))
    assert abs(len(samples) - len(speech)) <= RATE // 1000
    assert not samples[: 2 * RATE].any()


@pytest.mark.parametrize(
    "format, codec, second_rate, second_channels",
    [("ogg", "libopus", 48_000, 1), ("mp3", "libmp3lame", 32_000, 2), ("adts", "aac", 48_000, 2)],
)
def test_files_joined_end_to_end_are_read_to_the_end(
    format, codec, second_rate, second_channels, speech
):
    second = np.tile(speech[:, None], second_channels)
    data = encoded(speech, format, codec, 48_000) + encoded(second, format, codec, second_rate)
    samples = decoded(data)
    assert len(samples) == pytest.approx(2 * len(speech), abs=0.3 * RATE)
    assert samples[-len(speech) :].std() == pytest.approx(speech.std(), rel=0.1)


OGGS = {
    "opus": lambda x: encoded(x, "ogg", "libopus", 48_000),
    "opus stereo": lambda x: encoded(np.stack([x, x], 1), "ogg", "libopus", 48_000),
    "vorbis": lambda x: saved(x, "OGG", rate=44_100),
    "vorbis stereo": lambda x: saved(np.stack([x, x], 1), "OGG", rate=44_100),
    "vorbis 32 kHz": lambda x: saved(x, "OGG", rate=32_000),
    "flac": lambda x: encoded(x, "ogg", "flac"),
}


@pytest.mark.parametrize("first, second", list(itertools.permutations(OGGS, 2)))
def test_unlike_oggs_joined_end_to_end_keep_every_link(first, second, speech, caplog):
    part = speech[RATE : 3 * RATE]
    one, other = OGGS[first](part), OGGS[second](part)
    samples = decoded(one + other + one + other)
    assert len(samples) == pytest.approx(4 * len(part), abs=0.05 * RATE)
    for link in np.array_split(samples, 4):
        assert link.std() == pytest.approx(part.std(), rel=0.1)
    assert not caplog.records


def test_an_ogg_whose_last_link_is_only_a_header_gives_the_rest(speech, caplog):
    data = OGGS["opus"](speech)
    np.testing.assert_array_equal(decoded(data + OGGS["vorbis"](speech)[:80]), decoded(data))
    assert "cut off" in caplog.text


def test_an_mp3_whose_length_can_only_be_guessed_is_not_called_cut_off(speech, caplog):
    samples = np.concatenate([np.zeros(5 * RATE, np.float32), speech])
    data = encoded(samples, "mp3", "libmp3lame", options=VARIABLE_BIT_RATE, piped=True)
    with open_audio(data) as audio:
        assert audio.expected_s > 30
        assert sum(map(len, audio.pieces())) == pytest.approx(len(samples), abs=0.2 * RATE)
    assert not caplog.records


def test_a_piped_wav_of_more_than_4_gb_is_read_past_its_header_s_size(speech, tmp_path):
    with (path := tmp_path / "long.wav").open("wb") as file:
        file.write(with_sizes(saved(speech), 0xFFFFFFFF))
        file.truncate(40 * 3600 * RATE * 2)
    with open_audio(path) as audio:
        assert audio.expected_s == pytest.approx(40 * 3600, abs=1)


@pytest.mark.parametrize("format", ["WAV", "W64", "AIFF"])
def test_a_header_alone_gives_no_samples(format):
    assert len(decoded(saved(np.zeros(0), format))) == 0


@pytest.mark.parametrize("form", [("flac", "flac"), ("ipod", "aac"), ("mp3", "libmp3lame")])
def test_tags_that_are_not_utf_8_change_nothing(form, speech):
    data = encoded(speech, *form)
    assert b"Lavf" in data  # the encoder's tag
    np.testing.assert_array_equal(decoded(data.replace(b"Lavf", b"\xe9t\xe9 ", 1)), decoded(data))
