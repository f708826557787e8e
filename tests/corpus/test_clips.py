"""`speakrs-py clips`"""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.command import contents
from support.results import result_of
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.output import render
from speakrs_py.result import Turn, united
from speakrs_py.transcripts import Utterance, Word

NOISE = np.random.default_rng(0).integers(-8000, 8000, 60 * 16_000, np.int16)
TURNS = [(1, 4, "A"), (5, 8, "B")]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(turns, samples=NOISE, stem="talk", said=None, **fields):
    """`said` has a speaker and (start, end, text) for each word."""
    result = result_of(turns, **{"duration": len(samples) / 16_000, "name": stem, **fields})
    if said:
        result = replace(result, transcript=[Utterance.of(s, [Word(*w)]) for s, *w in said])
    Path(f"{stem}.json").write_text(render(result, "json"), "utf-8")
    soundfile.write(f"{stem}.wav", samples, 16_000)


def clips(options="", stem="talk"):
    arguments = f"clips {stem}.json {stem}.wav -o out {options}".split()
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def rows(*fields):
    found = [json.loads(line) for line in Path("out/metadata.jsonl").read_bytes().splitlines()]
    return [tuple(row[field] for field in fields) for row in found] if fields else found


def test_a_clip_holds_the_samples_of_one_speaker_alone():
    save([(1, 6, "Zoë"), (3, 3.5, "B", 0.1), (5.5, 9, "SPEAKER_00", 0.9), (10, 10.9, "B")])
    assert clips().exit_code == 0
    assert rows("start", "end", "duration", "speaker", "text") == [
        (1, 3, 2, "Zoë", ""),
        (3.5, 5.5, 2, "Zoë", ""),
        (6, 9, 3, "SPEAKER_00", ""),
    ]
    assert Path("out/metadata.jsonl").read_bytes().isascii()
    for row in rows():
        assert row["file_name"] == row["audio_filepath"] and "offset" not in row
        samples, rate = soundfile.read(Path("out", row["file_name"]), dtype="int16")
        assert np.array_equal(samples, NOISE[int(row["start"] * rate) : int(row["end"] * rate)])


def test_unsure_turns_go_and_unrated_ones_stay():
    save([(1, 3, "A", 0.49), (4, 6, "A", 0.5), (7, 9, "A")])
    clips()
    assert rows("start") == [(4,), (7,)]
    clips("--min-confidence 1")
    assert rows("start") == [(7,)]


@pytest.mark.parametrize("seed", range(12))
def test_clips_cover_all_lone_speech_that_fits_the_limits(seed):
    rng = np.random.default_rng(seed)
    shortest = int(rng.integers(0, 3000))
    longest = max(500, shortest + int(rng.choice([0, 700, 5000])))
    spans = [(at, min(at + rng.integers(25_000), 60_000)) for at in rng.integers(59_000, size=6)]
    turns = united(Turn(a / 1000, b / 1000, "ABC"[n % 3]) for n, (a, b) in enumerate(spans))
    save(turns)
    clips(f"--min-duration {shortest / 1000} --max-duration {longest / 1000}")

    talking, kept = np.zeros((2, 3, 60_000), int)
    for table, listed in ((talking, turns), (kept, rows("start", "end", "speaker"))):
        for start, end, speaker in listed:
            table["ABC".index(speaker), round(start * 1000) : round(end * 1000)] += 1
    alone = talking * (talking.sum(axis=0) == 1)
    assert (kept <= alone).all()
    assert all(shortest <= round(seconds * 1000) <= longest for (seconds,) in rows("duration"))
    runs = np.diff(np.diff(alone, prepend=0, append=0).nonzero()[1].reshape(-1, 2)).ravel()
    assert kept.sum() == sum(min(run, run // max(shortest, 1) * longest) for run in runs)


def test_a_long_turn_is_cut_where_it_is_quiet_but_not_inside_a_word():
    samples = NOISE.copy()
    samples[12 * 16_000 :][:3200] //= 100
    samples[17 * 16_000 :][:3200] //= 4
    save([(0, 30, "A")], samples)
    clips()
    assert rows("end") == [(pytest.approx(12.1, abs=0.06),), (30,)]
    save([(0, 30, "A")], samples, said=[("A", 11.8, 12.4, " stop"), ("A", 18, 19, " then")])
    clips()
    assert rows("end", "text") == [(pytest.approx(17.1, abs=0.06), "stop"), (30, "then")]


def test_text_is_what_the_speaker_says_in_the_clip():
    said = [("A", 0.2, 1.1, " Early"), ("A", 2, 3, " words."), ("A", 4.2, 4.8, " Overlapped")]
    said += [("B", 5, 6, "你"), ("B", 6, 7, "好"), ("B", 20, 21, " Stray")]
    save([(1, 5, "A"), (4, 8, "B")], said=said)
    clips()
    assert rows("text") == [("Early words.",), ("你好",)]


@pytest.mark.parametrize("duration", [58, 62])
def test_a_recording_of_another_length_is_refused(duration):
    save(TURNS, duration=duration)
    run = clips()
    assert run.exit_code == 1 and "lasts 60.0 s" in run.stderr and f"{duration}.0 s" in run.stderr
    assert contents(Path("out"), hidden=True) == {}


def test_any_names_give_plain_distinct_files():
    names = ["a/b", "a:b", "A B", "..", "CON", "長" * 300, "test", "my-dev2"]
    save([(2 * n, 2 * n + 1, name) for n, name in enumerate(names)], name="../train set")
    clips()
    assert rows("label") == [(name,) for name in names]
    paths = {path for (path,) in rows("file_name")}
    assert len(paths) == len(names) and paths == contents(Path("out")).keys() - {"metadata.jsonl"}
    for path in paths:
        assert re.fullmatch(r"Train_set-\w+/\d+-\w+\.wav", path) and not re.search("test|dev", path)


def test_recordings_share_a_folder_and_a_rerun_replaces_only_its_own():
    save([(1, 4, "SPEAKER_00")], NOISE[::-1], stem="other", name="talk")
    clips(stem="other")
    first = rows()
    with Path("out/metadata.jsonl").open("a") as file:
        file.write('{"file_name": "mine.wav", "label": "me"}')
    save([(1, 4, "SPEAKER_00"), (5, 8, "B")])
    clips()
    assert len(set(rows("label"))) == 4
    save([(2, 4, "Ann")])
    clips()
    assert rows()[:1] == first and rows("label")[1:] == [("me",), ("Ann",)]
    assert len(list(Path("out").rglob("*.wav"))) == 2


@pytest.mark.parametrize("edited", ["metadata.jsonl", "*-A.wav"])
def test_an_edit_is_kept_unless_told_otherwise(edited):
    save(TURNS)
    clips()
    ours, [path] = contents(Path("out")), Path("out").rglob(edited)
    path.write_bytes(path.read_bytes().replace(b'""', b'"Hello"').replace(b"RIFF", b"RIFX"))
    theirs = contents(Path("out"))
    run = clips()
    assert run.exit_code == 1 and "--overwrite" in run.stderr and contents(Path("out")) == theirs
    assert clips("--overwrite").exit_code == 0 and contents(Path("out")) == ours != theirs


def test_the_result_is_never_taken_for_the_manifest():
    save(TURNS)
    Path("out").mkdir()
    shutil.copy("talk.json", "out/metadata.jsonl")
    run = CliRunner().invoke(app, ["clips", "out/metadata.jsonl", "talk.wav", "-o", "out"])
    assert run.exit_code == 2 and "is an input" in run.stderr


@pytest.mark.parametrize(
    "option", ["--min-duration 30", "--max-duration nan", "--min-confidence 50"]
)
def test_limits_that_cannot_hold_are_refused(option):
    run = clips(option)
    assert run.exit_code == 2 and option.split()[0] in run.stderr
