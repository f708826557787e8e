"""Files that hold more than one run of sound: joined, tagged, with pauses, or with tracks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import EXACT, LOSSY, RATE, decoded, encoded, muxed, saved, snr_db

from speakrs_py.audio import decoder, ffmpeg, open_audio, spans
from speakrs_py.errors import AudioError, UsageError

FORMS = EXACT | LOSSY
FORMS |= {
    "wav": saved,
    "m4a": lambda x: encoded(x, "ipod", "aac"),
    "mka": lambda x: encoded(x, "matroska", "flac"),
    "flac in ogg": lambda x: encoded(x, "ogg", "flac"),
    "tagged mp3": lambda x: encoded(x, "mp3", "libmp3lame"),
    "piped mp3": lambda x: encoded(x, "mp3", "libmp3lame", piped=True) + b"TAG".ljust(128),
    "piped 24-bit": lambda x: encoded(x, "wav", "pcm_s24le", piped=True),
    "avi": lambda x: encoded(x, "avi", "pcm_s16le"),
    "wavpack": lambda x: encoded(x, "wv", "wavpack"),
    "aac": lambda x: encoded(x, "adts", "aac"),
    "transport stream": lambda x: encoded(x, "mpegts", "aac"),
}
KINDS = [
    *("wav", "size 0", "piped 24-bit", "rf64", "w64", "aiff", "au", "caf", "sphere", "ima adpcm"),
    *("flac", "ogg", "flac in ogg", "mp3 vbr", "tagged mp3", "piped mp3", "aac", "m4a", "mka"),
    *("piped webm", "avi", "transport stream", "wavpack"),
]


def id3(body):
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


TAGS = {
    "a title": id3(b"TIT2\0\0\0\5\0\0\0call".ljust(64, b"\0")),
    "a picture and a sound": id3(np.random.default_rng(0).bytes(99_999) + saved(np.zeros(99))),
    "two": id3(bytes(9)) * 2,
}


@pytest.fixture
def words(speech):
    return speech[4 * RATE : 6 * RATE]


@pytest.mark.parametrize("kind", [k for k in KINDS if k not in ("aac", "transport stream")])
def test_files_joined_end_to_end_give_each_one_s_samples(kind, words, caplog):
    files = [FORMS[kind](words), FORMS[kind](words[::-1].copy()[:-960])]
    expected = np.concatenate([decoded(file) for file in files])
    with open_audio(b"".join(files)) as audio:
        samples = np.concatenate(list(audio.pieces()))
        assert audio.expected_s == pytest.approx(4, abs=0.3)
    assert len(samples) == len(expected)
    assert snr_db(expected, samples) > (40 if kind == "piped webm" else 200)  # resampled
    assert not caplog.records


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_unlike_formats_can_be_joined(kind, words, caplog):
    files = [saved(words), FORMS[kind](words), saved(np.stack([words, words], 1), rate=44_100)]
    samples, expected = decoded(b"".join(files)), np.concatenate([decoded(file) for file in files])
    assert len(samples) == pytest.approx(len(expected), abs=2)
    assert snr_db(expected, samples) > 15
    assert not caplog.records


def test_a_joined_file_that_cannot_be_read_costs_only_itself(words, caplog):
    samples = decoded(saved(words) + FORMS["m4a"](words)[:999] + saved(words))
    np.testing.assert_array_equal(samples, np.tile(words, 2))
    assert "leaving out 999 bytes" in caplog.text


def test_an_mp3_s_header_inside_another_container_starts_no_file(words, caplog):
    data = bytearray(encoded(words, "matroska", "libmp3lame"))
    first = data.index(b"\xff\xf3")
    data[first + 4 : first + 17] = bytes(9) + b"Info"
    with open_audio(bytes(data)) as audio:
        assert sum(map(len, audio.pieces())) == pytest.approx(len(words), abs=99)
    assert not caplog.records


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(-70, 70))
def test_a_header_is_found_wherever_the_search_is_cut(offset):
    samples = np.full(RATE // 8, 1 / 1024, np.float32)
    samples[::2] = 0
    piped = EXACT["size 0"](samples).ljust(spans._SEARCH_BYTES + offset, b"\0")
    assert len(decoded(piped + saved(samples))) == (len(piped) - 44) // 2 + len(samples)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tag_before_the_header_or_after_the_end_changes_nothing(kind, words, caplog):
    expected = decoded(data := FORMS[kind](words))
    for tag in TAGS.values():
        np.testing.assert_array_equal(decoded(tag + data), expected)
        np.testing.assert_array_equal(decoded(data + tag), expected)
    assert not caplog.records


@pytest.mark.parametrize("kind", ["wav", "aiff", "flac", "ogg", "m4a", "mka", "mp3 vbr"])
@pytest.mark.parametrize("front", [b"APETAGEX\xd0\7".ljust(99, b"\0"), id3(bytes(9)) + bytes(7)])
def test_a_tag_of_another_kind_or_of_a_wrong_size_changes_nothing(kind, front, words, caplog):
    data = FORMS[kind](words)
    np.testing.assert_array_equal(decoded(front + data), decoded(data))
    assert not caplog.records


def shortened_sphere(samples, coding):
    """Shorten at its plainest: each sample as a Rice code, with no prediction."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + (f"{value % 2**bits:0{bits}b}" if bits else "")

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    wav = saved(samples)
    kind = 5 if coding == "pcm" else 7
    bits = "".join(map(number, [kind, 1, 256, 0, 0, 0]))
    bits += rice(9, 2) + rice(44, 5) + "".join(rice(byte, 8) for byte in wav[:44])
    for block in np.frombuffer(wav[44:], "<i2").reshape(-1, 256).tolist():
        bits += rice(0, 2) + rice(9, 3) + "".join(rice(max(2 * v, -2 * v - 1), 10) for v in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    coding += ",embedded-shorten-v2.00"
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i {RATE}\nsample_n_bytes -i 2\n"
        f"sample_count -i {len(samples)}\nsample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")


def test_a_shortened_sphere_is_read_or_else_names_its_coding_and_the_way_out(words):
    np.testing.assert_array_equal(decoded(shortened_sphere(words, "pcm")), words)
    with pytest.raises(AudioError, match=r"ulaw,embedded-shorten.*sph2pipe"):
        open_audio(shortened_sphere(words, "ulaw"))


TIMED = [("matroska", "pcm_s16le"), ("webm", "libopus"), ("ogg", "libopus"), ("mpegts", "aac")]


@pytest.mark.parametrize("piped", [True, False])
@pytest.mark.parametrize("form", [*TIMED, ("flv", "aac"), ("matroska", "libmp3lame")])
def test_a_long_pause_in_the_timestamps_is_kept(form, piped, words):
    samples = decoded(muxed(*form, (RATE, [(0, words), (20, words)]), piped=piped))
    assert len(samples) / RATE == pytest.approx(22, abs=0.2)
    assert not samples[4 * RATE : 19 * RATE].any()
    assert samples[-RATE:].any()


@pytest.mark.parametrize("piped", [True, False])
@pytest.mark.parametrize("form", TIMED[:3])
@pytest.mark.parametrize("starts_h", [(0, 72), range(72)], ids=["one jump", "many"])
def test_days_of_pauses_are_refused_on_opening(form, piped, starts_h, words):
    parts = [(3600 * hour, words[: 4 * RATE // len(starts_h)]) for hour in starts_h]
    with pytest.raises(AudioError, match="limit of 48 hours"):
        open_audio(muxed(*form, (RATE, parts), piped=piped))


def test_silence_that_packs_small_is_refused_before_it_is_decoded(monkeypatch):
    monkeypatch.setattr(decoder, "MAX_S", 200)
    monkeypatch.setattr(ffmpeg, "_OVERRUN_S", 10)
    silence = np.zeros(120 * RATE)
    long = saved(np.tile(silence, 2), "FLAC")
    for data in saved(silence, "FLAC") * 2, EXACT["piped flac"](np.tile(silence, 2)):
        with pytest.raises(AudioError, match="limit"):
            open_audio(data)
    understated = long[:22] + RATE.to_bytes(4, "big") + long[26:]
    with open_audio(understated) as audio, pytest.raises(AudioError, match="limit"):
        next(audio.pieces())


def test_a_new_clock_in_a_broadcast_is_no_pause_and_is_reported(words, caplog):
    samples = decoded(muxed("mpegts", "aac", (RATE, [(0, words), (5 * 3600, words)])))
    assert len(samples) < 5 * RATE
    assert "timestamps jump" in caplog.text


@pytest.fixture(params=[("matroska", "flac"), ("mov", "pcm_s16le")], ids=["mka", "mov"])
def two_tracks(request, words):
    """The second starts when the first has ended, and has another rate."""
    first, second = (RATE, [(0, words)]), (32_000, [(2, words)])
    return muxed(*request.param, first, second, piped=False)


def test_a_track_is_chosen_by_its_number_from_0(two_tracks, words, caplog):
    np.testing.assert_array_equal(decoded(two_tracks, track=0), words)
    assert snr_db(np.pad(words, (2 * RATE, 0)), decoded(two_tracks, track=1)) > 40
    assert not caplog.records
    with pytest.raises(AudioError, match="no track 2: it has 2"):
        open_audio(two_tracks, track=2)


def test_all_tracks_are_channels_side_by_side(two_tracks, words, caplog):
    assert snr_db(np.tile(words, 2) / 2, decoded(two_tracks, track="all")) > 40
    with open_audio(two_tracks, channel="split", track="all") as audio:
        first, second = (np.concatenate(list(pieces())) for pieces in audio.signals())
    assert snr_db(np.pad(words, (0, 2 * RATE)), first) > 40
    assert snr_db(np.pad(words, (2 * RATE, 0)), second) > 40
    assert not caplog.records


def test_the_warning_about_other_tracks_names_the_option(two_tracks, caplog):
    decoded(two_tracks)
    assert "2 sound tracks" in caplog.text and "--track all" in caplog.text


def test_a_wav_and_an_array_have_one_track(words):
    for source in saved(words), (words, RATE):
        for track in 0, "all":
            np.testing.assert_array_equal(decoded(source, track=track), words)
        with pytest.raises(AudioError, match="no track 1: it has 1"):
            open_audio(source, track=1)


@pytest.mark.parametrize("track", [-1, "main", 0.5])
def test_a_track_that_no_file_has_is_bad_usage(track):
    with pytest.raises(UsageError, match="all or a number"):
        open_audio("missing.wav", track=track)
