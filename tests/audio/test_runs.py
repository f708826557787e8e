"""Runs of packets, decoded side by side, give what one decoder gives."""

import functools
import gc
import io

import av
import numpy as np
import pytest
from support.recordings import RATE, VARIABLE_BIT_RATE, decoded, encoded, saved

from speakrs_py import threads
from speakrs_py.audio import runs
from speakrs_py.audio.ffmpeg import FfmpegDecoder
from speakrs_py.errors import AudioError

ROUNDING = 2**-16  # half a step of 16 bits


def stereo(x):
    return np.stack([x, x[::-1]], 1)


def opus(x, format, bit_rate, video_s=0, keep=None, **options):
    options |= {"b": str(bit_rate), "compression_level": "1"}
    return encoded(x, format, "libopus", 48_000, options=options, video_s=video_s, keep=keep)


FORMS = {
    "flac": lambda x: saved(x, "FLAC"),
    "flac 24-bit stereo": lambda x: saved(stereo(x), "FLAC", "PCM_24", 44_100),
    "mp3": lambda x: encoded(stereo(x), "mp3", "libmp3lame", 44_100),
    "mp3 vbr": lambda x: encoded(x, "mp3", "libmp3lame", 32_000, options=VARIABLE_BIT_RATE),
    "mp3 at 8 kbit/s": lambda x: encoded(
        stereo(x), "mp3", "libmp3lame", 24_000, options={"b": "8000"}
    ),
    "vorbis": lambda x: saved(stereo(x), "OGG", rate=44_100),
    "opus": lambda x: opus(stereo(x), "ogg", 96_000),
    "opus for speech": lambda x: opus(x, "ogg", 10_000, application="voip"),
    "opus in video": lambda x: opus(x, "matroska", 24_000, video_s=24, application="voip"),
}


@pytest.fixture(scope="module")
def long(speech):
    return np.concatenate([speech, np.zeros(3 * RATE, np.float32), speech[: 9 * RATE + 77]])


@pytest.fixture(scope="module")
def file(long):
    return functools.cache(lambda form: FORMS[form](long))


@pytest.fixture(autouse=True)
def accepted(monkeypatch, capfd):
    """Short runs on eight cores. Holds, for each run that was tried, whether it was used."""
    monkeypatch.setattr(runs, "_RUN_S", 3)
    monkeypatch.setattr(threads, "cores", lambda: 8)
    verdicts, frames_after = [], runs._Job.frames_after

    def noting(job, last):
        frames = frames_after(job, last)
        verdicts.append(bool(frames))
        return frames

    monkeypatch.setattr(runs._Job, "frames_after", noting)
    yield verdicts
    assert capfd.readouterr().err == ""


def ours(data):
    decoder = FfmpegDecoder(io.BytesIO(data), ignore_length=False)
    return np.concatenate(list(decoder.blocks()))


def by_pyav(data):
    with av.open(io.BytesIO(data)) as container:
        to_floats = av.AudioResampler("fltp").resample
        frames = [floats for frame in container.decode(audio=0) for floats in to_floats(frame)]
    return np.concatenate([frame.to_ndarray() for frame in frames], axis=1).T


def assert_same(samples, expected, form):
    np.testing.assert_allclose(samples, expected, 0, ROUNDING if "opus" in form else 0, strict=True)


def assert_as_with_no_runs(data, form, caplog):
    def outcome():
        caplog.clear()
        try:
            return decoded(data), caplog.messages
        except AudioError as error:
            return np.empty(0), str(error)

    samples, messages = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "_LEAD_IN", {})
        expected, expected_messages = outcome()
    assert_same(samples, expected, form)
    assert messages == expected_messages


@pytest.mark.parametrize("form", FORMS)
def test_runs_give_the_samples_of_one_decoder(form, file, accepted):
    assert_same(ours(file(form)), by_pyav(file(form)), form)
    assert len(accepted) >= 5 and all(accepted[:-1])  # the last may have too much padding


@pytest.mark.parametrize("form", ["flac", "mp3", "opus in video"])
def test_samples_do_not_depend_on_the_number_of_cores(form, file, monkeypatch):
    expected = decoded(file(form))
    for cores in ([1], [2], [3], [64], [8] * 9 + [1]):  # the last loses its cores on the way
        monkeypatch.setattr(threads, "cores", functools.partial(next, iter(cores), cores[-1]))
        np.testing.assert_array_equal(decoded(file(form)), expected)


def test_a_run_s_buffers_do_not_wait_for_the_garbage_collector(file, accepted):
    data = file("mp3")
    gc.collect()
    gc.disable()
    try:
        decoded(data)
        assert any(accepted)
        assert not [graph for graph in gc.get_objects() if type(graph) is av.filter.Graph]
    finally:
        gc.enable()


def test_aac_keeps_to_one_decoder(long, accepted):
    data = encoded(long, "ipod", "aac", options={"aac_coder": "fast"})
    np.testing.assert_array_equal(ours(data), by_pyav(data))
    assert not accepted


def test_a_short_file_keeps_to_one_decoder(speech, accepted):
    decoded(saved(speech[: 8 * RATE], "FLAC"))
    assert not accepted


@pytest.mark.parametrize("form, key", [("mp3", ("mp3", "mp3float")), ("opus", ("ogg", "opus"))])
def test_a_lead_in_that_is_too_short_is_found_out(form, key, file, accepted, monkeypatch):
    monkeypatch.setitem(runs._LEAD_IN, key, 2)
    assert_same(ours(file(form)), by_pyav(file(form)), form)
    assert not accepted[-1]


@pytest.mark.parametrize("form", ["flac", "mp3", "vorbis", "opus", "opus in video"])
@pytest.mark.parametrize("harm", ["cut off", "zeros", "noise", "a hole", "a bit"])
def test_damage_gives_the_same_samples_and_warnings(form, harm, file, accepted, caplog):
    data = bytearray(file(form))
    random = np.random.default_rng(len(form + harm))
    at = int(len(data) * random.uniform(0.8, 0.95))
    if harm == "cut off":
        del data[at:]
    elif harm == "a bit":
        data[at] ^= 16
    else:
        data[at : at + 2000] = {"zeros": bytes(2000), "noise": random.bytes(2000)}.get(harm, b"")
    assert_as_with_no_runs(bytes(data), form, caplog)
    assert any(accepted)


@pytest.mark.parametrize(
    "first, second",
    [
        ("mp3", "mp3"),
        ("mp3", "mp3 vbr"),
        ("vorbis", "vorbis"),
        ("opus", "opus"),
        ("opus for speech", "opus"),
        ("flac", "flac 24-bit stereo"),
    ],
)
def test_files_joined_end_to_end_give_the_same_samples(first, second, file, accepted, caplog):
    assert_as_with_no_runs(file(first) + file(second), first, caplog)
    assert any(accepted)


def test_a_pause_inside_a_run_keeps_its_place(long, accepted, caplog):
    data = opus(long, "webm", 24_000, keep=lambda seconds: not 18 < seconds < 18.5)
    assert_as_with_no_runs(data, "opus", caplog)
    assert any(accepted) and "0.5 s of sound is missing" in caplog.text
