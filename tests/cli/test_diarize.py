"""The command's arguments, standard output and exit status."""

import csv
import itertools
import json
import os
import pkgutil
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from support.command import AS_PROCESS, contents, diarize

from speakrs_py import Pipeline
from speakrs_py.cli.common import size_in_bytes

NO_MODELS = ["--models", "no such folder"]


def test_help_and_version_import_nothing_heavy():
    script = """
import sys
from speakrs_py.cli import diarize, main
for app, option in (diarize.app, "--help"), (diarize.app, "--version"), (main.app, "--help"):
    app([option], standalone_mode=False)
sys.exit(" ".join({"numpy", "scipy", "onnx", "onnxruntime", "av"} & sys.modules.keys()) or 0)
"""
    ran = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert re.search(rb"(?s)Speakers.*speakrs-py \d+\.\d+.*enroll", ran.stdout)


def test_the_command_prints_what_the_library_returns_and_nothing_else(clip, models, standin):
    outcome = diarize(clip("a.wav"), *models)
    with Pipeline.from_pretrained(standin, "tiny.onnx", "cpu") as pipeline:
        expected = pipeline("a.wav").rttm()
    assert expected
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (0, expected, "")


def test_standard_input_gives_the_file_s_result(clip, models):
    path = clip("audio.wav")
    assert (
        diarize("-", *models, input=path.read_bytes()).stdout == diarize(path, *models).stdout != ""
    )


@pytest.mark.parametrize(
    "options",
    [
        "--min-speakers 3 --max-speakers 2",
        "--num-speakers 0",
        "--max-speakers -1",
        "--num-speakers two",
        "--format pdf",
        "--format csv --embeddings",
        "--format rttm --transcript a.srt",
        "--device gpu",
        "--mode quick",
        "--method best",
        "--threshold 7",
        "--channel left",
        "--channel -1",
        "--min-gap -1",
        "--min-duration nan",
        "--max-gpu-memory 4",
        "--voice-threshold 0.5",
        "b.wav --transcript a.srt",
        "b.wav --format html",
        "- --ray local",
        "--track first",
        "--whisper tiny",
        "--format txt --format srt",
        "--format txt --format pdf -o out",
        "--format txt -o a.srt",
        "b.wav -o both.rttm",
    ],
)
def test_bad_usage_exits_2_before_any_model_loads(options, clip):
    Path("a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    clip("b.wav")
    outcome = diarize(clip("a.wav"), *options.split(), *NO_MODELS)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "no such folder" not in outcome.stderr


@pytest.mark.parametrize("other", ["b/call.wav", "a/call.mp3"])
@pytest.mark.parametrize("output", [[], ["-o", "out"]])
def test_two_recordings_with_one_result_are_refused_before_any_work(other, output, clip):
    outcome = diarize(clip("a/call.wav"), clip(other), *output, *NO_MODELS)
    assert outcome.exit_code == 2
    assert str(Path("a/call.wav")) in outcome.stderr and str(Path(other)) in outcome.stderr
    assert not Path("out").exists()


def test_recordings_whose_names_would_collide_get_distinct_ones(clip, models):
    for name in "a b", "a_b", "a_b-2", "mon/call", "tue/call", "tue/other":
        clip(f"in/{name}.wav")
    names = dict.fromkeys(re.findall(r"(?m)^SPEAKER (\S+)", diarize("in", *models).stdout))
    assert list(names) == ["a_b", "a_b-2", "a_b-3", "mon/call", "tue/call", "other"]


def test_a_folder_keeps_recordings_of_one_name_apart(clip, models):
    clip("in/a/call.wav"), clip("in/b/call.wav", 6, 2), clip("x/call.v2.wav")
    assert diarize("in", "x/call.v2.wav", "-o", "out", *models).exit_code == 0
    results = contents(Path("out"))
    assert sorted(results) == ["a/call.rttm", "b/call.rttm", "call.v2.rttm"]
    assert results["a/call.rttm"] != results["b/call.rttm"]


@pytest.mark.usefixtures("clip")
@pytest.mark.parametrize("data", [None, b"", b"Minutes"])
def test_an_input_that_is_no_recording_does_not_wait_for_a_model(data):
    if data is not None:
        Path("call.wav").write_bytes(data)
    outcome = diarize("call.wav", *NO_MODELS)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert re.fullmatch(r"error: call\.wav: .+\n", outcome.stderr)


def test_a_model_that_cannot_be_had_is_one_line(clip):
    outcome = diarize(clip("a.wav"), clip("b.wav"), *NO_MODELS)
    assert outcome.exit_code == 1
    assert re.fullmatch(r"error: .*no such folder.*\n", outcome.stderr)


def test_bad_inputs_cost_only_themselves(clip, models):
    Path("text.wav").write_text("Minutes")
    soundfile.write("nan.wav", [0, float("nan")], 16_000, "FLOAT")
    outcome = diarize("gone.wav", clip("b.wav"), "text.wav", "nan.wav", clip("a.wav"), *models)
    assert outcome.exit_code == 1
    assert list(dict.fromkeys(re.findall(r"(?m)^SPEAKER (\w+)", outcome.stdout))) == ["b", "a"]
    assert re.findall(r"(?m)^error: (\w+)\.wav: ", outcome.stderr) == ["gone", "text", "nan"]


@pytest.mark.parametrize("step", ["batch.run.open_audio", "batch.options.render"])
def test_an_unexpected_exception_costs_only_its_file(step, clip, models, monkeypatch):
    real, calls = pkgutil.resolve_name(f"speakrs_py.{step}"), itertools.count()

    def fails_once(*arguments, **keywords):
        return real(*arguments, **keywords) if next(calls) else {}["surprise"]

    monkeypatch.setattr(f"speakrs_py.{step}", fails_once)
    outcome = diarize(clip("a.wav"), clip("b.wav"), *models)
    assert outcome.stderr == "error: a.wav: unexpected KeyError: 'surprise'\n"
    assert outcome.exit_code == 1 and outcome.stdout.startswith("SPEAKER b ")


def test_several_recordings_make_one_csv_or_json_lines(clip, models):
    inputs = [clip("=1+1.wav"), clip("b.wav")]
    rows = csv.DictReader(diarize(*inputs, "--format", "csv", *models).stdout.splitlines())
    assert {row["file"] for row in rows} == {"'=1+1", "b"}
    documents = map(json.loads, diarize(*inputs, "--embeddings", *models).stdout.splitlines())
    sizes = [(d["file"], len(d["embeddings"]["SPEAKER_00"])) for d in documents]
    assert sizes == [("=1+1", 80), ("b", 80)]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
def test_any_file_name_gives_ten_fields_and_one_line_errors(clip, models):
    names = [
        "réunion d'équipe.wav",
        "two\nlines\t.wav",
        "no\xa0break.wav",
        os.fsdecode(b"caf\xe9.wav"),
    ]
    for name in names:
        clip("in/clip.wav").rename(Path("in", name))
    Path("in/bad\n\x1b[2J.wav").touch()
    outcome = diarize("in", *models)
    assert {len(line.split()) for line in outcome.stdout.splitlines()} == {10}
    assert len({line.split()[1] for line in outcome.stdout.splitlines()}) == len(names)
    assert outcome.stderr == "error: in/bad  [2J.wav: the file is empty\n"
    diarize("in", "-o", "out", "--format", "html", *models)
    assert sorted(contents(Path("out"))) == sorted(name.replace("wav", "html") for name in names)


def test_an_output_folder_that_is_a_file_is_one_line(clip):
    outcome = diarize(clip("a.wav"), "-o", "a.wav", *NO_MODELS)
    assert outcome.exit_code == 1
    assert re.fullmatch(r"error: a\.wav: cannot write results here: .+\n", outcome.stderr)


@pytest.mark.parametrize(
    "text, size", [("4GB", 2**32), ("1.5 GiB", 3 * 2**29), ("800m", 800 << 20)]
)
def test_sizes_of_memory(text, size):
    assert size_in_bytes(text) == size


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_and_a_table_while_the_result_stays_clean(clip, models):
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*AS_PROCESS, clip("[bold]a.wav", 22, 4), *models],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    ) as process:
        shown = b""
        while process.poll() is None or select.select([screen], [], [], 0)[0]:
            if select.select([screen], [], [], 0.05)[0]:
                shown += os.read(screen, 2**16)
        result = process.stdout.read().decode()
    os.close(screen), os.close(terminal)
    assert re.search(r"(?s)0%.*\[bold\]a: 0:04 of audio.*SPEAKER_00 +0:04", shown.decode())
    assert result == diarize("[bold]a.wav", *models).stdout
