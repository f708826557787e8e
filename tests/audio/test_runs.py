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


def stereo(x):
    return np.stack([x, x[::-1]], 1)


FORMS = {
    "flac": lambda x: saved(x, "FLAC"),
    "flac 24-bit stereo": lambda x: saved(stereo(x), "FLAC", "PCM_24", 44_100),
    "mp3": lambda x: encoded(stereo(x), "mp3", "libmp3lame", 44_100),
    "mp3 vbr": lambda x: encoded(x, "mp3", "libmp3lame", 32_000, options=VARIABLE_BIT_RATE),
    "mp3 at 8 kbit/s": lambda x: encoded(
        stereo(x), "mp3", "libmp3lame", 24_000, options={"b": "8000"}
    ),
    "flac of 8 channels": lambda x: saved(np.tile(stereo(x), 4), "FLAC"),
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


def assert_as_with_no_runs(data, caplog):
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
    np.testing.assert_array_equal(samples, expected, strict=True)
    assert messages == expected_messages


@pytest.mark.parametrize("form", FORMS)
def test_runs_give_the_samples_of_one_decoder(form, file, accepted):
    np.testing.assert_array_equal(ours(file(form)), by_pyav(file(form)), strict=True)
    assert len(accepted) >= 5 and all(accepted[:-1])  # the last may have too much padding


@pytest.mark.parametrize("form", ["flac", "mp3"])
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


@pytest.mark.parametrize(
    "format, codec, options",
    [("ipod", "aac", {"aac_coder": "fast"}), ("ogg", "libopus", {"compression_level": "1"})],
)
def test_codecs_that_never_forget_keep_to_one_decoder(format, codec, options, long, accepted):
    data = encoded(long, format, codec, options=options)
    np.testing.assert_array_equal(ours(data), by_pyav(data))
    assert not accepted


def test_a_short_file_keeps_to_one_decoder(speech, accepted):
    decoded(saved(speech[: 8 * RATE], "FLAC"))
    assert not accepted


def test_a_lead_in_that_is_too_short_is_found_out(file, accepted, monkeypatch):
    monkeypatch.setitem(runs._LEAD_IN, ("mp3", "mp3float"), 2)
    np.testing.assert_array_equal(ours(file("mp3")), by_pyav(file("mp3")), strict=True)
    assert not accepted[-1]


@pytest.mark.parametrize("form", ["flac", "mp3"])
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
    assert_as_with_no_runs(bytes(data), caplog)
    assert any(accepted)


@pytest.mark.parametrize(
    "first, second",
    [
        ("mp3", "mp3"),
        ("mp3", "mp3 vbr"),
        ("flac", "flac 24-bit stereo"),
    ],
)
def test_files_joined_end_to_end_give_the_same_samples(first, second, file, accepted, caplog):
    assert_as_with_no_runs(file(first) + file(second), caplog)
    assert any(accepted)
