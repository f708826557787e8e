"""Where results go, and where they never do."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import AS_PROCESS, contents, diarize

from speakrs_py.batch import folder

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")

WORDS = '[{"start": 0, "end": 1, "text": "Hello there"}]'


@pytest.mark.parametrize(
    "arguments",
    [
        "talk.wav --transcript talk.json --format json -o .",
        "talk.wav --transcript talk.json --format txt --format json -o .",
        "talk.wav --transcript talk.json -o in/../talk.json",
        "talk.wav --transcript linked.json -o talk.json",
        "talk.rttm -o .",
        "in talk.rttm --format csv --format rttm -o .",
        "talk.wav in/other.rttm -o in",
    ],
)
def test_no_input_is_ever_written_to(arguments, clip, models):
    clip("talk.wav"), clip("talk.rttm"), clip("in/a.wav"), clip("in/talk.rttm")
    os.link("in/talk.rttm", "in/other.rttm")
    Path("talk.json").write_text(WORDS)
    os.link("talk.json", "linked.json")
    before = contents(Path(), hidden=True)
    outcome = diarize(*arguments.split(), "--overwrite", *models)
    assert outcome.exit_code == 2 and "is an input of this run" in outcome.stderr
    assert contents(Path(), hidden=True) == before


@posix_only
@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("- -o a.rttm --overwrite <a.rttm", 2, "a.rttm is an input"),
        ("a.rttm >>a.rttm", 2, "standard output is an input"),
        ("a.rttm >&-", 1, "standard output is closed"),
    ],
)
def test_a_shell_s_redirections_get_one_line(arguments, status, message, clip):
    before = clip("a.rttm").read_bytes()
    shell = ["sh", "-c", f'"$@" {arguments}', "sh", *AS_PROCESS]
    ran = subprocess.run(shell, capture_output=True, text=True)
    [line] = ran.stderr.splitlines()
    assert ran.returncode == status and message in line
    assert Path("a.rttm").read_bytes() == before


@pytest.mark.parametrize(
    "output, written, opening",
    [
        ("new/call.srt", "new/call.srt", "1\n00:"),
        ("Call.VTT", "Call.VTT", "WEBVTT"),
        ("there.srt", "there.srt/a.rttm", "SPEAKER"),
        ("new.srt/", "new.srt/a.rttm", "SPEAKER"),
        ("results.v2", "results.v2/a.rttm", "SPEAKER"),
    ],
)
def test_a_format_s_suffix_names_a_file_unless_it_is_a_folder(
    output, written, opening, clip, models
):
    Path("there.srt").mkdir()
    arguments = [clip("a.wav"), "-o", output, *models]
    assert diarize(*arguments).exit_code == 0
    assert Path(written).read_text().startswith(opening)
    Path(written).write_text("corrected")
    assert "has been edited" in diarize(*arguments).stderr
    assert Path(written).read_text() == "corrected"


def test_a_subfolder_on_another_file_system_is_written(clip, models, monkeypatch):
    rename = Path.replace

    def within_a_file_system(source, target):
        if ("mounted" in source.parts) != ("mounted" in Path(target).parts):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", within_a_file_system)
    clip("in/mounted/a.wav")
    assert diarize("in", "-o", "out", *models).exit_code == 0
    assert Path("out/mounted/a.rttm").read_text().startswith("SPEAKER a ")
    assert diarize("in", "-o", "out", *models).stderr == "1 already done\n"


@posix_only
@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("cause", ["ENOLCK", "ENOSYS", "EAGAIN"])
def test_a_file_system_that_never_grants_a_lock_is_written(cause, clip, models, monkeypatch):
    def refuse(*_):
        raise OSError(getattr(errno, cause), cause)

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(folder, "_LOCK_WAIT_S", 0.01)
    assert diarize(clip("a.wav"), "-o", "out", *models).exit_code == 0
    assert Path("out/a.rttm").read_text().startswith("SPEAKER a ")


@posix_only
def test_a_pipe_in_a_result_s_place_is_not_read(clip, models):
    Path("out").mkdir()
    os.mkfifo("out/a.rttm")
    assert "did not write" in diarize(clip("a.wav"), "-o", "out", *models).stderr
