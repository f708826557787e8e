"""A long recording's threads change nothing, stay few, and end with its pass."""

import contextlib
import itertools
import threading

import numpy as np
import pytest
from support.recordings import RATE, decoded, encoded, saved

from speakrs_py._base import threads
from speakrs_py.audio import decoder, open_audio, spare_cores
from speakrs_py.errors import AudioError


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """Small blocks on eight cores. Holds every thread that was started."""
    monkeypatch.setattr(decoder, "_BLOCK_SAMPLES", 2**14)
    monkeypatch.setattr(threads, "cores", lambda: 8)
    started, start = [], threads.start

    def noting(*arguments):
        started.append(thread := start(*arguments))
        return thread

    monkeypatch.setattr(threads, "start", noting)
    yield started
    assert not alive(started)


def alive(started):
    return [thread for thread in started if thread.is_alive()]


@pytest.fixture(scope="module")
def flac(speech):
    return saved(np.stack([speech, speech[::-1]], 1), "FLAC", rate=48_000)


def under_way(audio):
    pieces = audio.pieces()
    assert len(list(itertools.islice(pieces, 20))) == 20
    return pieces


@pytest.mark.parametrize("scale", [1, 0.01], ids=["one pass", "quiet, so two passes"])
@pytest.mark.parametrize("format, codec", [("wav", "pcm_s24le"), ("flac", "flac"), ("ipod", "aac")])
def test_threads_do_not_change_the_samples(format, codec, scale, speech, started, monkeypatch):
    data = encoded(speech * scale, format, codec, 32_000)
    samples = decoded(data)
    assert started
    started.clear()
    monkeypatch.setattr(threads, "cores", lambda: 1)
    np.testing.assert_array_equal(samples, decoded(data))
    assert not started


def test_a_short_recording_starts_no_thread(speech, started):
    decoded(saved(speech[: 2 * RATE], "FLAC", rate=48_000))
    assert not started


def test_recordings_that_fill_the_cores_start_no_threads(flac, started):
    with contextlib.ExitStack() as stack:
        passes = [stack.enter_context(open_audio(saved(np.ones(RATE)))).pieces() for _ in range(7)]
        assert all(len(next(pieces)) for pieces in passes)
        decoded(flac)
    assert not started


def test_closing_the_recording_ends_its_threads(flac, started):
    with open_audio(flac) as audio:
        pieces = under_way(audio)
        assert alive(started)
    assert not alive(started)
    assert not list(pieces)


def test_dropping_a_pass_ends_its_threads(flac, started):
    with open_audio(flac) as audio:
        under_way(audio)
        assert started and not alive(started)


def test_a_new_pass_ends_the_one_before(flac, started):
    with open_audio(flac) as audio:
        _earlier = under_way(audio)
        pieces = audio.pieces()
        assert not alive(started)
        np.testing.assert_array_equal(np.concatenate(list(pieces)), decoded(flac))


def test_an_error_on_a_thread_reaches_the_caller_and_ends_the_others(flac, started, monkeypatch):
    with open_audio(flac) as audio:
        monkeypatch.setattr(decoder, "MAX_S", 6)
        with pytest.raises(AudioError, match="limit") as _held_with_its_frames:
            list(audio.pieces())
        assert started and not alive(started)


def test_a_thread_stays_only_a_few_blocks_ahead():
    most = spare_cores._FIRST_BLOCKS + spare_cores._AHEAD_BLOCKS + 2
    made, too_far = itertools.count(1), threading.Event()

    def endless():
        while True:
            if next(made) > most:
                too_far.set()
            yield np.zeros(1)

    with contextlib.closing(spare_cores.ahead(endless())) as blocks:
        list(itertools.islice(blocks, spare_cores._FIRST_BLOCKS + 1))
        assert not too_far.wait(0.1)
