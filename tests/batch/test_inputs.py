import os
import sys
from pathlib import Path

import pytest

from speakrs_py.batch.inputs import find_inputs
from speakrs_py.errors import UsageError


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return make


def places(*arguments):
    inputs, errors = find_inputs(arguments)
    return [item.place for item in inputs], list(map(str, errors))


def test_a_folder_keeps_its_layout_and_a_file_only_its_stem(files):
    files("in/z.WAV", "in/a/b.2024.mp4", "in/a/a.flac", "other/c.d.bin")
    assert places("in", "other/c.d.bin", "-") == (["z", "a/a", "a/b.2024", "c.d", "audio"], [])


def test_hidden_files_and_other_kinds_of_file_are_passed_over(files):
    files("in/a.wav", "in/._a.wav", "in/.trash/b.wav", "in/a.rttm", "in/notes.txt")
    assert places("in") == (["a"], [])


def test_a_path_named_twice_counts_once(files, tmp_path):
    files("in/a.wav")
    assert places("in", "in/a.wav", "./in/", str(tmp_path / "in/a.wav")) == (["a"], [])


def test_a_missing_path_and_a_folder_with_no_recordings_are_errors(files):
    files("in/notes.txt", "a.wav")
    found, errors = places("in", "gone.wav", "a.wav", "x" * 999)
    assert found == ["a"]
    assert [error.split(":")[0] for error in errors] == ["in", "gone.wav", "x" * 999]


def test_an_empty_argument_does_not_mean_this_folder(files):
    files("a.wav")
    with pytest.raises(UsageError, match="empty"):
        find_inputs([""])


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_links_are_followed_but_not_round_a_loop(files):
    files("in/real/a.wav", "elsewhere/b.wav")
    links = {"in/linked": "../elsewhere", "in/real/loop": "..", "in/broken.wav": "gone.wav"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert places("in") == (["linked/b", "real/a"], ["in/broken.wav: No such file or directory"])


@pytest.mark.skipif(sys.platform == "win32", reason="has no named pipes in folders")
def test_a_pipe_or_a_device_is_read_only_when_it_is_named(files):
    files("in/a.wav")
    os.mkfifo("in/pipe.wav")
    Path("in/null.wav").symlink_to(os.devnull)
    assert places("in") == (["a"], [])
    assert places("in/pipe.wav") == (["pipe"], [])
