"""Paths, streams and arrays, and what is refused."""

import gzip
import io
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import EXACT, LOSSY, RATE, Pipe, decoded, encoded, saved, snr_db

from speakrs_py.audio import decoder, ffmpeg, open_audio
from speakrs_py.errors import AudioError, UsageError

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


@pytest.mark.parametrize("form", ["size 0", "piped wav", "flac", "alac"])
def test_a_stream_that_cannot_seek_gives_the_file_s_samples(form, speech):
    np.testing.assert_array_equal(decoded(Pipe(EXACT[form](speech))), speech)


def test_a_dash_is_standard_input(speech, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Pipe(saved(speech)))))
    np.testing.assert_array_equal(decoded("-"), speech)


@posix_only
def test_a_named_pipe_is_read(speech, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[saved(speech)])
    writer.start()
    np.testing.assert_array_equal(decoded(pipe), speech)
    writer.join()


def test_a_file_object_is_read_from_its_start_and_left_open(speech):
    file = io.BytesIO()
    file.write(saved(speech))
    np.testing.assert_array_equal(decoded(file), speech)
    assert not file.closed


def test_a_format_with_no_header_is_known_by_the_name_of_a_file_object_too(speech, tmp_path):
    (path := tmp_path / "call.g722").write_bytes(encoded(speech, "g722", "g722"))
    with path.open("rb") as file:
        assert len(decoded(file)) == len(decoded(path)) == len(speech)


def test_a_wrapper_s_bytes_are_read_and_not_its_descriptor_s(speech, tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(saved(speech), 1))
    with gzip.open(path) as file:
        np.testing.assert_array_equal(decoded(file), speech)


def test_a_stream_that_breaks_is_an_error_and_not_a_shorter_recording(speech):
    with pytest.raises(AudioError, match=r"audio: .*ended before"):
        decoded(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(saved(speech), 1)[:-999])))


def test_the_name_is_the_stem_where_there_is_one(speech, tmp_path):
    (path := tmp_path / "réunion 1.v2.wav").write_bytes(saved(speech))
    with path.open("rb") as file:
        for source, name in [(path, path.stem), (file, path.stem), ((speech, RATE), "audio")]:
            with open_audio(source) as audio:
                assert (audio.name, audio.expected_s, audio.channels) == (name, 12, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_a_name_that_is_not_utf_8_opens_and_prints(format, speech, tmp_path):
    (path := tmp_path / os.fsdecode(b"caf\xe9.wav")).write_bytes(saved(speech, format))
    with open_audio(path) as audio:
        assert audio.name == "caf\ufffd"


class Tensor:
    """As torch's: one that needs a gradient or is on a GPU does not convert."""

    def __init__(self, array, steps=("detach", "cpu")):
        self.array, self.steps, self.dtype = array, steps, f"torch.{array.dtype}"

    def detach(self):
        return Tensor(self.array, tuple(step for step in self.steps if step != "detach"))

    def cpu(self):
        return Tensor(self.array, tuple(step for step in self.steps if step != "cpu"))

    def __array__(self, dtype=None, copy=None):
        if self.steps:
            raise RuntimeError(f"call {self.steps[0]} first")
        return self.array


ARRAYS = {
    "float32": lambda x: x.copy(),
    "float64": lambda x: x.astype(np.float64),
    "int16": lambda x: (x * 2**15).astype(np.int16),
    "big-endian int16": lambda x: (x * 2**15).astype(">i2"),
    "int32": lambda x: (x * 2**31).astype(np.int32),
    "16 bits in int64": lambda x: (x * 2**15).astype(np.int64),
    "channels first": lambda x: np.stack([x, -x]),
    "channels last": lambda x: np.stack([x, x], 1),
    "a batch of one": lambda x: x[None, None],
    "strided": lambda x: np.repeat(x, 2)[::2],
    "read-only": lambda x: x,
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_an_array_gives_its_samples_and_is_left_unchanged(kind, speech):
    array = ARRAYS[kind](speech)
    before = array.copy()
    np.testing.assert_array_equal(decoded(array, sample_rate=RATE), speech)
    np.testing.assert_array_equal(array, before)


def test_a_quiet_array_with_an_offset_is_left_unchanged(speech):
    array = speech / 128 + 0.5
    before = array.copy()
    assert decoded((array, RATE)).std() > 0.01
    np.testing.assert_array_equal(array, before)


def test_a_tensor_a_list_and_a_rate_of_another_type_are_taken(speech):
    for source in [(Tensor(speech[None]), RATE), (speech.tolist(), 16e3), (speech, np.int32(RATE))]:
        np.testing.assert_array_equal(decoded(source), speech)


@pytest.mark.parametrize("dtype, middle", [(np.uint8, 128), (np.uint16, 2**15)])
def test_unsigned_samples_are_centred(dtype, middle, speech):
    samples = decoded(((speech * 2 * middle + middle).round().astype(dtype), RATE))
    assert 0.01 < samples.std() < 0.3
    assert snr_db(speech, samples * speech.std() / samples.std()) > 15


@pytest.mark.parametrize(
    "source, rate, cause",
    [
        (np.zeros(99), None, "needs its rate"),
        (np.zeros(99), 0, "number of hertz"),
        (np.zeros(99), float("nan"), "number of hertz"),
        ((np.zeros(99), 8_000), 16_000, "comes with 8000"),
        ((16_000, np.zeros(99)), None, "number of hertz"),
        (np.zeros((2, 2, 99)), RATE, "shape"),
        (np.zeros((998, 80)), RATE, "shape"),
        (np.zeros(99, complex), RATE, "integers or floats"),
        (None, None, "must be a path"),
        (io.StringIO("RIFF"), None, "binary mode"),
    ],
)
def test_bad_usage_names_its_cause(source, rate, cause):
    with pytest.raises(UsageError, match=cause):
        open_audio(source, rate)


def test_a_rate_in_kilohertz_is_refused():
    with pytest.raises(AudioError, match="the rate is 44 Hz"):
        open_audio(np.zeros(99), 44.1)


NOT_RECORDINGS = {
    "empty": (lambda: b"", "the file is empty"),
    "text": (lambda: b"Minutes of the meeting\n" * 200, "recording"),
    "random": (lambda: np.random.default_rng(0).bytes(50_000), "recording|decoded"),
    "half a header": (lambda: saved(np.zeros(99))[:20], "too damaged"),
    "silent film": (lambda: encoded(None, "mp4", None, video_s=2), "no audio stream"),
    "m4a without index": (lambda: LOSSY["m4a"](np.zeros(9 * RATE))[:999], "too damaged"),
}


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".txt", ".flac"])
@pytest.mark.parametrize("kind", NOT_RECORDINGS)
def test_what_is_no_recording_gives_one_line_with_its_name_and_cause(kind, suffix, tmp_path, capfd):
    make, cause = NOT_RECORDINGS[kind]
    (path := tmp_path / f"call{suffix}").write_bytes(make())
    with pytest.raises(AudioError, match=rf"^[^\n]*call\{suffix}: [^\n]*({cause})[^\n]*$"):
        open_audio(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["missing.wav", "", "nul\0.wav"])
def test_a_missing_path_or_a_folder_is_named(name, tmp_path):
    with pytest.raises(AudioError, match=tmp_path.name):
        open_audio(tmp_path / name)


@pytest.mark.parametrize(
    "name, text",
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        (
            "list.m3u8",
            "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\nother.mp3\n#EXT-X-ENDLIST\n",
        ),
    ],
)
def test_a_playlist_does_not_open_the_files_that_it_names(name, text, speech, tmp_path):
    (tmp_path / "other.mp3").write_bytes(LOSSY["mp3 vbr"](speech))
    (tmp_path / name).write_text(text)
    with pytest.raises(AudioError, match="recording"):
        decoded(tmp_path / name)


def test_more_than_48_hours_is_refused_on_opening(tmp_path):
    with (path := tmp_path / "week.wav").open("wb") as file:
        file.write(EXACT["size 0"](np.zeros(99)))
        file.truncate(49 * 3600 * RATE * 2)
    for source in path, (np.broadcast_to(np.int16(0), 48 * 3600 * RATE + 1), RATE):
        with pytest.raises(AudioError, match="limit of 48 hours"):
            open_audio(source)


def test_the_limit_holds_where_the_header_gives_no_length(speech, monkeypatch):
    monkeypatch.setattr(decoder, "MAX_S", 10)
    with pytest.raises(AudioError, match="limit"):
        open_audio(LOSSY["piped webm"](speech))


def test_a_length_guessed_from_the_bit_rate_is_checked_before_a_refusal(speech, monkeypatch):
    data = encoded(np.concatenate([np.zeros(20 * RATE), speech]), "adts", "aac")
    with open_audio(data) as audio:
        assert audio.expected_s > 100
    for module in ffmpeg, decoder:
        monkeypatch.setattr(module, "MAX_S", 60)
    assert len(decoded(data)) == pytest.approx(32 * RATE, rel=0.01)
    with pytest.raises(AudioError, match="limit"):
        open_audio(data * 2)


@pytest.mark.skipif(sys.platform != "linux", reason="counts in /proc")
def test_no_descriptor_stays_open(speech):
    files = [saved(speech), saved(speech, "OGG"), b"RIFF and no more", b"text"]
    before = len(list(Path("/proc/self/fd").iterdir()))
    for data in files:
        try:
            with open_audio(data) as audio:
                next(audio.pieces())
        except AudioError:
            assert len(data) < 99
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


@pytest.fixture(scope="module")
def short_files(speech):
    forms = ["float", "w64", "aiff", "flac", "ima adpcm", "ogg", "mp3", "m4a", "webm"]
    return [(EXACT | LOSSY)[form](speech[RATE : 2 * RATE]) for form in forms]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_a_damaged_file_gives_finite_samples_or_an_audio_error(short_files, data):
    file = bytearray(short_files[data.draw(st.integers(0, len(short_files) - 1))])
    places = st.integers(0, 120) | st.integers(0, len(file) - 1)
    for place in data.draw(st.lists(places, min_size=1, max_size=4)):
        file[place] = data.draw(st.integers(0, 255))
    try:
        samples = decoded(bytes(file))
    except AudioError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite(samples).all()
