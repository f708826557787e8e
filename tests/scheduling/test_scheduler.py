"""A pipeline's life: closing, collection, exit and forks."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import soundfile
from support.fake_cards import PATIENCE_S, RATE, Gate, as_bytes, card, fake_pipeline, talk
from support.forks import in_a_fork

from speakrs_py import Pipeline
from speakrs_py.errors import DeviceError, UsageError

SHORT = talk((1, 2)), RATE

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="fork is the default only on Linux")


def test_closing_frees_the_cards_and_the_threads_and_refuses_more_work():
    before, closes = set(threading.enumerate()), []
    with fake_pipeline(card(backends=2, close=lambda: closes.append(1))) as pipeline:
        analysis = pipeline.analyze(SHORT)
    assert closes == [1]
    assert not [t for t in set(threading.enumerate()) - before if t.name == "speakrs-backend"]
    pipeline.close()
    assert closes == [1]
    with pytest.raises(UsageError, match="closed"):
        pipeline(SHORT)
    assert pipeline.assign(analysis).speakers == ["SPEAKER_00"]


def test_closing_ends_a_call_on_another_thread():
    gate = Gate()
    pipeline = fake_pipeline(card(gate))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(pipeline, (talk((1, 400)), RATE))
        gate.wait_for_a_batch()
        pipeline._scheduler._dispatcher.stop()
        gate.open.set()
        with pytest.raises(UsageError, match="closed"):
            call.result(PATIENCE_S)


@pytest.mark.parametrize("files", [2, 3, 9])
def test_a_forgotten_pipeline_frees_its_cards_without_the_cycle_collector(files):
    closed = threading.Event()
    gc.disable()
    try:
        results = fake_pipeline(card(close=closed.set)).map([SHORT] * files)
        next(results)
        assert not closed.is_set()
        del results
        assert closed.wait(PATIENCE_S)
    finally:
        gc.enable()


def test_a_program_exits_cleanly_with_work_under_way_and_a_pipe_that_never_ends():
    program = """if True:
        import itertools, os
        from support.fake_cards import *
        pipeline = fake_pipeline(card(close=lambda: print("closed")))
        silent_pipe = open(os.pipe()[0], "rb", buffering=0)
        sources = itertools.chain([silent_pipe], itertools.repeat((talk((1, 200)), 22_050)))
        results = pipeline.map(sources, ordered=False)
        next(results)
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "closed", "")


@pytest.mark.parametrize(
    "start", ["next(results)", "threading.Thread(target=list, args=[results], daemon=True).start()"]
)
def test_a_program_exits_in_silence_while_a_slow_decoder_holds_a_resampler(start):
    program = f"""if True:
        import time
        from support.fake_cards import *
        from speakrs_py.audio.arrays import ArrayDecoder
        begun, blocks = threading.Event(), ArrayDecoder.blocks
        def slow(decoder):
            yield from blocks(decoder)
            while decoder.rate != RATE:
                begun.set()
                time.sleep(0.01)
                yield talk((1, 0.001))[:, None]
        ArrayDecoder.blocks = slow
        pipeline = fake_pipeline()
        results = pipeline.map([(talk((1, 2)), 22_050), (talk((1, 2)), RATE)], ordered=False)
        {start}
        assert begun.wait(PATIENCE_S)
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")


@needs_fork
def test_a_fork_after_cuda_started_says_to_use_spawn():
    with fake_pipeline(card(name="cuda:0")) as pipeline:
        error = in_a_fork(lambda: pipeline(SHORT))
        assert isinstance(error, DeviceError)
        assert '"spawn"' in str(error)
        assert in_a_fork(pipeline.close) is None
        assert pipeline(SHORT).duration == 2


@needs_fork
@pytest.mark.parametrize("custom", [False, True])
def test_a_pipeline_on_the_cpu_works_after_a_fork(standin, sample_wav, custom, request):
    clip = soundfile.read(sample_wav, start=8 * RATE, frames=2 * RATE)
    speaker_model = request.getfixturevalue("campplus") if custom else None
    with Pipeline.from_pretrained(standin, speaker_model, device="cpu") as pipeline:
        expected = as_bytes(pipeline(clip))
        assert in_a_fork(lambda: as_bytes(pipeline(clip))) == expected
