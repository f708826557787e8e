"""Kills, Ctrl-C, a full disk and a second run leave whole files, and the next run finishes."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.command import AS_PROCESS, contents, diarize

from speakrs_py.batch import folder

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


@pytest.fixture
def undisturbed(clip, models):
    """Every file of a run on 18 good recordings and 2 bad ones, the hidden ones included."""
    for number in range(18):
        clip(f"in/{number % 3}/{number}.wav", 7 + number, 1)
    Path("in/0/empty.wav").touch()
    Path("in/2/text.wav").write_text("no sound")
    outcome = diarize("in", "-o", "undisturbed", *models)
    assert (outcome.exit_code, len(outcome.stderr.splitlines())) == (1, 2)
    assert len(contents(Path("undisturbed"))) == 18
    return contents(Path("undisturbed"), hidden=True)


@contextlib.contextmanager
def start(*options):
    command = [*AS_PROCESS, "in", "-o", "out", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()


def wait_for_results(count, process):
    while len(list(Path("out").glob("?/*.rttm"))) < count:
        assert process.poll() is None
        time.sleep(0.001)


@posix_only
def test_runs_that_are_killed_add_up_to_an_undisturbed_one(undisturbed, models):
    for count, signal_number, status in [
        (1, signal.SIGKILL, -9),
        (5, signal.SIGINT, 130),
        (9, signal.SIGKILL, -9),
    ]:
        # A run can finish in the moment before the signal lands: this input keeps it waiting.
        os.mkfifo(pipe := Path(f"pipe{count}"))
        with start(pipe, *models) as process:
            wait_for_results(count, process)
            process.send_signal(signal_number)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == status
        assert contents(Path("out")).items() <= undisturbed.items()
    diarize("in", "-o", "out", *models)
    assert contents(Path("out"), hidden=True) == undisturbed


def test_two_runs_at_once_with_different_options_leave_only_files_that_are_ours(
    undisturbed, models
):
    with start(*models) as one, start(*models, "--min-duration", 9) as other:
        for process in one, other:
            assert process.stderr.read().count("error") == 2
    assert diarize("in", "-o", "out", *models).stderr.count("error") == 2
    assert contents(Path("out")) == contents(Path("undisturbed"))


def fail_at_write(monkeypatch, number, error):
    write, calls = folder.write_atomically, iter(range(999))

    def failing(*arguments):
        if next(calls) == number:
            raise error
        write(*arguments)

    monkeypatch.setattr(folder, "write_atomically", failing)


@pytest.mark.parametrize("number", [0, 1], ids=["before the record", "before the result"])
@pytest.mark.parametrize("then", [[], ["--min-duration", 9]], ids=["old options", "new options"])
def test_a_run_that_stops_while_replacing_a_result_can_go_either_way(
    number, then, clip, models, monkeypatch
):
    arguments = [clip("a.wav"), "-o", "out", *models]
    diarize(*arguments)
    old = Path("out/a.rttm").read_bytes()
    fail_at_write(monkeypatch, number, KeyboardInterrupt())
    assert diarize(*arguments, "--min-duration", 9).exit_code == 130
    assert Path("out/a.rttm").read_bytes() == old != b""
    assert diarize(*arguments, *then).exit_code == 0
    assert Path("out/a.rttm").read_bytes() == (b"" if then else old)


def test_a_result_whose_record_was_not_yet_in_place_is_done(clip, models, monkeypatch):
    arguments = [clip("a.wav"), "-o", "out", *models]
    with monkeypatch.context() as patch:
        patch.setattr(folder.OutputFolder, "_promote_record", lambda *_: None)
        diarize(*arguments)
    assert diarize(*arguments).stderr == "1 already done\n"


def test_a_full_disk_ends_the_run_with_one_line_and_no_partial_file(clip, models, monkeypatch):
    arguments = [*(clip(f"{name}.wav") for name in "abc"), "-o", "out", *models]
    fsync, calls = os.fsync, iter(range(99))

    def fills_up(descriptor):
        if next(calls) >= 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fills_up)
        outcome = diarize(*arguments)
    [line] = outcome.stderr.splitlines()
    assert outcome.exit_code == 1 and "No space left" in line
    assert len(contents(Path("out"))) == 1
    assert not list(Path("out").rglob("*.partial"))
    assert diarize(*arguments).stderr == "2 diarized, 1 already done\n"


def test_what_a_killed_run_left_half_written_is_cleared(clip, models):
    (left := Path("out/.speakrs-py/staging/.1.partial")).parent.mkdir(parents=True)
    left.write_text("SPEAK")
    diarize(clip("a.wav"), "-o", "out", *models)
    assert not left.exists()
