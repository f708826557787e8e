import gc
import itertools
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from support.fake_cards import (
    PATIENCE_S,
    RATE,
    Gate,
    as_bytes,
    card,
    fake_pipeline,
    hear,
    networks,
    talk,
    voices_in,
)

from speakrs_py import Cancelled, Diarization
from speakrs_py._base.interrupts import stop_if_abandoned
from speakrs_py.audio.windows import Stretch
from speakrs_py.errors import AudioError, SpeakrsError, UsageError
from speakrs_py.scheduling.dispatcher import Dispatcher
from speakrs_py.scheduling.job import Job

LONG = talk(*[(1, 31), (2, 17), (0, 5), (3, 23)] * 4)  # five stretches
SHORT = talk((1, 2))


def assorted(count, seed=0):
    random = np.random.default_rng(seed)
    lengths_s = random.choice([0.5, 3, 6, 45], (count, 2), p=[0.3, 0.3, 0.3, 0.1])
    return [(talk((1 + n % 7, a), (8, b)), RATE) for n, (a, b) in enumerate(lengths_s)]


@pytest.mark.parametrize("batch_windows", [64, 200])
def test_a_long_recording_split_among_cards_comes_back_in_order(batch_windows):
    cards = [card(name=f"cuda:{n}", backends=2, batch_windows=batch_windows) for n in range(2)]
    with fake_pipeline(*cards) as pipeline:
        analysis = pipeline.analyze(LONG, sample_rate=RATE)
    segmentation, embeddings = hear(LONG, range(304 - 9))
    np.testing.assert_array_equal(analysis.segmentation, segmentation)
    np.testing.assert_array_equal(analysis.embeddings, embeddings)
    assert analysis.duration == 304


def test_two_cards_work_on_one_recording_at_once():
    both = threading.Barrier(2, timeout=PATIENCE_S)

    def together(batch):
        both.wait()
        return networks(batch)

    with fake_pipeline(card(together, "cuda:0"), card(together, "cuda:1")) as pipeline:
        assert pipeline(talk((1, 60), (2, 60)), sample_rate=RATE).speakers == [
            "SPEAKER_00",
            "SPEAKER_01",
        ]


@pytest.mark.parametrize("ordered", [True, False])
def test_map_gives_each_source_the_bytes_that_it_gets_alone(ordered):
    sources = assorted(40)
    with fake_pipeline() as one, fake_pipeline(card(backends=3, batch_windows=150)) as many:
        alone = {id(source): as_bytes(one(source)) for source in sources}
        mapped = [(id(s), as_bytes(result)) for s, result in many.map(sources, ordered=ordered)]
    assert (mapped if ordered else sorted(mapped)) == (list if ordered else sorted)(alone.items())


def test_unordered_results_do_not_wait_for_a_slow_one():
    gate = Gate()
    slow, quick = (talk((5, 70)), RATE), (talk((1, 5)), RATE)
    backends = card(lambda batch: (gate if 5 in voices_in(batch) else networks)(batch), backends=2)

    def sources():
        yield slow
        gate.wait_for_a_batch()  # or the two might share one
        yield quick

    with fake_pipeline(backends) as pipeline:
        results = pipeline.map(sources(), ordered=False)
        assert next(results)[0] is quick
        gate.open.set()
        assert next(results)[0] is slow


def test_short_recordings_are_packed_into_full_batches():
    gate = Gate()

    def sources():
        yield SHORT
        gate.wait_for_a_batch()
        yield from [SHORT] * 26  # the last is pulled when all but two of the others are queued
        gate.open.set()

    with fake_pipeline(card(gate)) as pipeline:
        assert len(list(pipeline.map(sources(), sample_rate=RATE))) == 27
    assert max(batch.windows for batch in gate.batches) >= 18


def test_a_bad_source_costs_only_itself_and_is_named(tmp_path):
    def buggy(batch):
        if 4 in voices_in(batch):
            raise IndexError("a bug")
        return networks(batch)

    soundfile.write(tmp_path / "four.wav", talk((4, 3)), RATE)
    sources = [(SHORT, RATE), tmp_path / "missing.wav", tmp_path / "four.wav", SHORT, (SHORT, RATE)]
    with fake_pipeline(card(buggy)) as pipeline:
        outcomes = [outcome for _, outcome in pipeline.map(sources)]
        with pytest.raises(IndexError):
            pipeline(tmp_path / "four.wav")
    kinds = [Diarization, AudioError, SpeakrsError, UsageError, Diarization]
    assert list(map(type, outcomes)) == kinds
    assert str(outcomes[1]).count("missing.wav") == 1
    assert str(outcomes[2]) == f"{tmp_path / 'four.wav'}: unexpected IndexError: a bug"


def test_a_recording_that_goes_bad_late_is_an_error_and_not_half_a_result():
    spoiled = LONG.copy()
    spoiled[-RATE] = np.nan
    with fake_pipeline() as pipeline:
        (_, bad), (_, good) = pipeline.map([spoiled, LONG], sample_rate=RATE)
    assert isinstance(bad, AudioError)
    assert len(good.speakers) == 3


def test_map_takes_a_bounded_amount_from_an_endless_iterable():
    pulled = itertools.count()
    with fake_pipeline() as pipeline:
        results = pipeline.map((SHORT for _ in pulled), sample_rate=RATE)
        assert len(list(itertools.islice(results, 100))) == 100
    assert next(pulled) <= 100 + 64


def test_work_under_way_is_handed_over_before_the_iterable_s_error():
    def sources():
        yield from [SHORT, SHORT]
        raise PermissionError

    results = []
    with fake_pipeline() as pipeline, pytest.raises(PermissionError):
        results.extend(pipeline.map(sources(), sample_rate=RATE))
    assert len(results) == 2


@pytest.mark.parametrize("sources", ["talk.wav", 3])
def test_map_refuses_one_recording_at_once(sources):
    with fake_pipeline() as pipeline, pytest.raises(UsageError, match="many recordings"):
        pipeline.map(sources)


def test_decoding_runs_only_a_little_ahead_of_the_backends():
    hour = np.broadcast_to(np.float32(0.2), 3600 * RATE)
    done, ahead = [0], []

    def counting(batch):
        ahead.append(job.decoded_s - done[0])
        done[0] += batch.windows
        return np.zeros((batch.windows, 589, 3), np.uint8), np.zeros((batch.windows, 3, 10))

    def catching(self, decode=Job.decode):
        nonlocal job
        job = self
        return decode(self)

    job = None
    with pytest.MonkeyPatch.context() as patch, fake_pipeline(card(counting)) as pipeline:
        patch.setattr(Job, "decode", catching)
        assert pipeline.analyze(hour, sample_rate=RATE).duration == 3600
    assert max(ahead) <= 3 * 64 + 9  # one stretch in the backend, one waiting, one held back


def test_a_single_call_goes_ahead_of_map_s_work():
    gate = Gate()
    with fake_pipeline(card(gate)) as pipeline, ThreadPoolExecutor() as pool:
        archive = pool.submit(list, pipeline.map([LONG, LONG], sample_rate=RATE))
        gate.wait_for_a_batch()

        def open_once_queued(dispatcher, ticket, submit=Dispatcher.submit):
            submit(dispatcher, ticket)
            if ticket.job.urgent:
                gate.open.set()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Dispatcher, "submit", open_once_queued)
            pipeline(talk((7, 3)), sample_rate=RATE)
        archive.result()
    assert [batch.urgent for batch in gate.batches] == [False, True] + [False] * 9
    assert voices_in(gate.batches[1]) == [7]


def test_each_thread_gets_its_own_result():
    sources = assorted(32, seed=1)
    with fake_pipeline(card(backends=2, batch_windows=128)) as pipeline:
        expected = [as_bytes(pipeline(source)) for source in sources]
        with ThreadPoolExecutor(8) as pool:
            assert list(map(as_bytes, pool.map(pipeline, sources))) == expected
    assert len(set(expected)) > 16


@pytest.mark.parametrize("channel", ["mix", "split"])
def test_progress_rises_to_the_duration_on_the_caller_s_thread(channel):
    stereo, reports, callers = np.stack([LONG, LONG]), [], set()

    def progress(report):
        reports.append(report)
        callers.add(threading.current_thread())

    with fake_pipeline(card(backends=2)) as pipeline:
        pipeline(stereo, sample_rate=RATE, channel=channel, progress=progress)
    done = [report.done_s for report in reports]
    assert done == sorted(set(done))
    assert done[-1] == 304
    assert all(report.source is stereo and report.total_s == 304 for report in reports)
    assert callers == {threading.current_thread()}


def test_raising_from_progress_stops_the_work_and_leaves_the_pipeline_usable():
    gate, interrupted = Gate(lambda batch: stop_if_abandoned() or networks(batch)), []

    def watched(batch):
        try:
            return gate(batch)
        except Cancelled:
            interrupted.append(batch)
            raise

    def cancel(_):
        gate.wait_for_a_batch()
        raise Cancelled("enough")

    with fake_pipeline(card(watched)) as pipeline:
        with pytest.raises(Cancelled, match="enough"):
            pipeline(LONG, sample_rate=RATE, progress=cancel)  # returns with the backend still held
        gate.open.set()
        assert pipeline(SHORT, sample_rate=RATE).duration == 2
    assert [batch.windows for batch in gate.batches] == [64, 1]
    assert interrupted == gate.batches[:1]


def test_nothing_is_kept_of_finished_recordings(tmp_path):
    sources = [(SHORT, RATE), tmp_path / "missing.wav", (talk((1, 6), (2, 6)), RATE)]

    def held_after(count):
        for _ in pipeline.map(itertools.islice(itertools.cycle(sources), count)):
            pass
        for thread in threading.enumerate():
            if thread.name in ("speakrs-decode", "speakrs-finish"):
                thread.join()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    def live():
        return sum(isinstance(thing, Job | Stretch) for thing in gc.get_objects())

    with fake_pipeline() as pipeline:
        tracemalloc.start()
        try:
            early = held_after(300)  # by now the libraries' caches are full
            assert held_after(300) - early < 30_000
        finally:
            tracemalloc.stop()
        endless = pipeline.map(itertools.cycle(sources))
        for _ in range(3):
            assert len(list(itertools.islice(endless, 150))) == 150
            assert live() <= 3 * 64


def test_digital_silence_reaches_no_backend_and_keeps_its_time():
    heard = []
    with fake_pipeline(card(lambda batch: heard.append(batch.windows) or networks(batch))) as fake:
        result = fake(talk((1, 5), (0, 1275), (2, 5)), sample_rate=RATE)
    assert sum(heard) <= 2 * 64
    assert [round(turn.start) for turn in result.turns] == [0, 1280]


def test_a_call_can_be_cancelled_while_one_stretch_is_in_the_networks():
    gate, reports = Gate(), []

    def cancel_at_a_repeat(report):
        if gate.batches and report[1:] in reports:
            raise Cancelled("stopped")
        reports.append(report[1:])

    with fake_pipeline(card(gate)) as pipeline:
        with pytest.raises(Cancelled):
            pipeline(talk((1, 5)), sample_rate=RATE, progress=cancel_at_a_repeat)
        gate.open.set()
