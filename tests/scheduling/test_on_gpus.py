"""Whole pipelines on the kernels. A window costs seconds on the simulator, so there are few."""

import subprocess
import sys
import threading

import pytest
import soundfile
from support.fake_cards import as_bytes
from support.forks import in_a_fork
from support.gpu import GPUSIM

from speakrs_py import Pipeline
from speakrs_py.errors import DeviceError
from speakrs_py.speakers.community.method import Community1

ONE_BACKEND_BYTES = 400 * 2**20


@pytest.fixture(scope="module")
def clips(tmp_path_factory, sample_wav):
    paths = [tmp_path_factory.mktemp("clips") / f"{name}.wav" for name in "ab"]
    for path, start in zip(paths, (128_000, 240_000), strict=True):
        soundfile.write(path, *soundfile.read(sample_wav, start=start, frames=32_000))
    return paths


@pytest.mark.gpu("sm80,sm80", fail_launch="1:40")
def test_two_like_cards_of_which_one_fails_midway_give_one_card_s_bytes(
    standin, clips, caplog, monkeypatch
):
    with Pipeline.from_pretrained(standin, device="cuda:0") as pipeline:
        expected = [as_bytes(result) for _, result in pipeline.map(clips)]

    begun, analyze = threading.Semaphore(0), Community1.hear_windows
    monkeypatch.setattr(Community1, "hear_windows", lambda *a: begun.release() or analyze(*a))

    def one_for_each_card():
        for clip in clips:
            yield clip
            assert begun.acquire(timeout=60)

    with Pipeline.from_pretrained(
        standin, device="cuda:all", max_gpu_memory=ONE_BACKEND_BYTES
    ) as two:
        assert [as_bytes(result) for _, result in two.map(one_for_each_card())] == expected
    assert caplog.text.count("cuda:1 faulted") == 2  # in this process, and then in its worker


@pytest.mark.gpu(simulated=True)
def test_the_only_card_carries_on_in_a_worker_after_a_fault(standin, clips, tmp_path, device):
    with Pipeline.from_pretrained(standin, device="cuda") as pipeline:
        expected = as_bytes(pipeline(clips[0]))
        free_bytes = device.free_bytes
        assert as_bytes(pipeline(clips[0])) == expected
        assert device.free_bytes == free_bytes
    program = """if True:
        import sys, speakrs_py
        result = speakrs_py.Pipeline.from_pretrained(sys.argv[1], device="cuda")(sys.argv[2])
        sys.stdout.buffer.write(result.rttm().encode() + result.embeddings.tobytes())
    """
    faulty = [sys.executable, GPUSIM, "--fail-launch=5", f"--once={tmp_path / 'failed'}"]
    done = subprocess.run(
        [*faulty, sys.executable, "-c", program, standin, clips[0]],
        capture_output=True,
        timeout=300,
    )
    assert done.stderr.count(b"cuda:0 faulted") == 1
    assert (done.returncode, done.stdout) == (0, expected)


@pytest.mark.gpu
def test_after_a_fork_an_old_pipeline_and_a_new_one_both_say_to_use_spawn(standin, clips):
    with Pipeline.from_pretrained(standin, device="cuda") as pipeline:
        old = in_a_fork(lambda: pipeline(clips[0]))
        new = in_a_fork(lambda: Pipeline.from_pretrained(standin, device="cuda"))
    for error in (old, new):
        assert isinstance(error, DeviceError)
        assert '"spawn"' in str(error)
