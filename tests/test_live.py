"""Streams, on the real segmentation and CAM++."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from support.command import AS_PROCESS, diarize
from support.der import der, read_rttm
from support.fake_cards import PATIENCE_S, Gate
from support.recordings import saved, with_sizes

from speakrs_py import Pipeline, Voices
from speakrs_py.cpu.backend import CpuBackend
from speakrs_py.errors import AudioError, UsageError
from speakrs_py.speakers.live import tracking
from speakrs_py.speakers.live.hearing import Beat, first_frame
from speakrs_py.speakers.segments.cutting import Segments

RATE = 16_000


@pytest.fixture(scope="module")
def pipeline(standin, campplus):
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        yield pipeline


def follow(stream, samples, cuts=()):
    turns = [turn for piece in np.split(samples, cuts) for turn in stream.feed(piece)]
    return [(*turn, turn.confidence) for turn in turns + stream.finish()]


def test_a_stream_gives_both_speakers_of_the_sample(pipeline, sample_audio, sample_wav):
    turns = [turn[:3] for turn in follow(pipeline.live(), sample_audio)]
    assert {speaker for *_, speaker in turns} == {"SPEAKER_00", "SPEAKER_01"}
    assert der(read_rttm(sample_wav.with_suffix(".rttm")), turns) < 0.15


@pytest.mark.parametrize(("rate", "delay_s"), [(RATE, 2), (8000, 0.5), (44_100, 1)])
def test_pieces_of_any_size_give_the_same_turns_within_the_delay(
    pipeline, sample_audio, rate, delay_s
):
    samples = soxr.resample(sample_audio[12 * RATE : 18 * RATE + 77], RATE, rate)
    stream, turns, size = pipeline.live(rate, delay_s), [], rate // 50 + 1
    for start in range(0, len(samples), size):
        before_s, new = stream.final_s, stream.feed(samples[start : start + size])
        assert stream.final_s >= min(start + size, len(samples)) / rate - delay_s - 1
        assert all(before_s <= turn.start < turn.end <= stream.final_s for turn in new)
        turns += new
    turns = [(*turn, turn.confidence) for turn in turns + stream.finish()]
    assert turns[0][0] < 0.2 and 5.8 < turns[-1][1] <= len(samples) / rate + 1e-4
    assert turns == follow(pipeline.live(rate, delay_s), samples, [0, 1, 1, 3 * rate + 5])


def test_a_quiet_stream_and_one_of_integers_give_the_same_speech(pipeline, sample_audio):
    samples = sample_audio[22 * RATE : 26 * RATE]
    loud = [turn[:3] for turn in follow(pipeline.live(), samples)]
    for other in samples / 100, (samples * 2**15).astype(np.int16):
        assert der(loud, [turn[:3] for turn in follow(pipeline.live(), other)]) < 0.01


@pytest.mark.parametrize("length", [0, 1, 3 * RATE])
def test_silence_has_no_turns(pipeline, length):
    assert follow(pipeline.live(), np.zeros(length)) == []


def test_an_enrolled_voice_is_named(pipeline, sample_audio, tmp_path):
    voices = Voices(tmp_path)
    voices.enroll("Sheila", pipeline((sample_audio[22 * RATE : 27 * RATE], RATE)))
    turns = follow(pipeline.live(voices=voices), sample_audio[10 * RATE : 22 * RATE])
    speaker_at = {at: [s for start, end, s, _ in turns if start < at <= end] for at in (2, 7, 10)}
    assert speaker_at == {2: ["SPEAKER_00"], 7: ["Sheila"], 10: ["SPEAKER_00"]}


def test_streams_share_a_batch(pipeline, sample_audio, monkeypatch):
    batches, segment, dispatcher = [], CpuBackend.segment, pipeline._scheduler._dispatcher
    queued, all_queued, queue = [], threading.Event(), dispatcher._queue

    def count(ticket):
        queued.append(queue(ticket))
        if len(queued) == 4:
            all_queued.set()

    def held_until_all_wait(backend, batch):
        assert all_queued.wait(PATIENCE_S)
        batches.append(batch.windows)
        return segment(backend, batch)

    monkeypatch.setattr(dispatcher, "_queue", count)
    monkeypatch.setattr(CpuBackend, "segment", held_until_all_wait)
    second = sample_audio[12 * RATE : 13 * RATE]
    callers = [threading.Thread(target=pipeline.live().feed, args=[second]) for _ in range(4)]
    for action in "start", "join":
        for caller in callers:
            getattr(caller, action)()
    assert sum(batches) == 4 and len(batches) <= 3  # two backends, then one batch for the rest


def test_a_stream_does_not_wait_for_an_archive_s_batch(pipeline, sample_audio, monkeypatch):
    gate, segment = Gate(then=lambda batch: None), CpuBackend.segment

    def held_unless_urgent(backend, batch):
        return (not batch.urgent and gate(batch)) or segment(backend, batch)

    monkeypatch.setattr(CpuBackend, "segment", held_unless_urgent)
    speech = sample_audio[12 * RATE : 14 * RATE]
    with ThreadPoolExecutor() as pool:
        archive = pool.submit(pipeline, (speech, RATE), urgent=False)
        gate.wait_for_a_batch()
        assert follow(pipeline.live(), speech) and not archive.done()
        gate.open.set()
    assert archive.result().turns


def test_labels_last_and_memory_stays_flat_with_many_speakers(monkeypatch):
    """Twelve voices take turns of 6 s, and each is away for longer than the recent time."""
    monkeypatch.setattr(tracking, "RECENT_S", 10)
    monkeypatch.setattr(tracking, "KEPT_SEGMENTS", 4)
    rng, tracker, labels, held = np.random.default_rng(0), tracking.Tracker(64, None), {}, []
    frames = list(map(first_frame, range(9, 9 + 4 * 72 + 1)))
    for number, (start, end) in enumerate(pairwise(frames)):
        voice = number // 6 % 12
        embedding = np.eye(1, 64, voice, np.float32) + rng.normal(0, 0.05, (1, 64))
        segments, silent = Segments(*np.array([[start], [end], [1]])), np.zeros((589, 3), np.uint8)
        decision = tracker.decide(Beat(number, silent, segments, embedding, end, end))
        if number % 6 >= 2:  # a new voice needs a little speech to be told apart
            labels.setdefault(voice, set()).add(int(decision.ranking.speaker[0, 0]))
        held.append(len(decision.clusters))
    assert labels == {voice: {voice} for voice in range(12)}
    assert max(held[-72:]) <= max(held[-144:-72]) < len(held) / 3


def test_bad_input_is_refused_and_the_stream_goes_on(pipeline):
    for options in {"delay_s": 0.4}, {"delay_s": float("nan")}, {"sample_rate": 10}:
        with pytest.raises(UsageError):
            pipeline.live(**options)
    stream = pipeline.live()
    stream.feed(np.zeros(8000))
    with pytest.raises(AudioError, match=r"at 0\.500 s is NaN"):
        stream.feed([np.nan])
    for piece in b"\0\0", np.zeros((100, 2)):
        with pytest.raises(UsageError, match="mono samples"):
            stream.feed(piece)
    assert stream.finish() == []
    with pytest.raises(UsageError, match="finished"):
        stream.feed(np.zeros(1))


def test_the_command_prints_turns_before_its_input_ends(standin, campplus, sample_wav):
    samples = soundfile.read(sample_wav, start=22 * RATE, frames=4 * RATE)[0]
    data = with_sizes(saved(np.stack([samples, samples], 1), rate=48_000), 2**32 - 1)
    command = [*AS_PROCESS, "-", "--live", "--delay", "0.5", "--format", "json"]
    command += ["--device", "cpu", "--models", standin, "--speaker-model", campplus]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        (patience := threading.Timer(2 * PATIENCE_S, process.kill)).start()
        process.stdin.write(data[: len(data) // 3])
        process.stdin.flush()
        first = json.loads(process.stdout.readline())
        rest, errors = process.communicate(data[len(data) // 3 :])
        patience.cancel()
    assert (process.returncode, errors, first["speaker"]) == (0, b"", "SPEAKER_00")
    assert json.loads(rest.splitlines()[-1])["end"] == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(
    "options",
    [
        "--live -o out",
        "--live --num-speakers 2",
        "--live --format srt",
        "--live --delay 0",
        "--delay 1",
    ],
)
def test_options_that_a_stream_cannot_have_are_bad_usage(options):
    result = diarize("-", "--models", "nowhere", *options.split())
    assert result.exit_code == 2 and result.stderr.startswith("error: ")
