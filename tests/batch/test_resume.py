"""Running the command again on an output folder."""

import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from support.command import contents, diarize, write_tiny_speaker_model

from speakrs_py import Pipeline
from speakrs_py.batch.options import Options, Presentation, Request
from speakrs_py.scheduling.settings import Settings
from speakrs_py.scoring.files import read_rttm
from speakrs_py.voices import Voices

OUT = Path("out")
RESULT = OUT / "a.rttm"


@pytest.fixture
def run(models, clip):
    clip("in/a.wav")
    return lambda *more, inputs="in", **keywords: diarize(
        inputs, "-o", OUT, *models, *more, **keywords
    )


def assert_skipped(outcome):
    assert (outcome.exit_code, outcome.stderr) == (0, "1 already done\n")


def assert_done(outcome):
    assert (outcome.exit_code, outcome.stdout) == (0, "")
    assert "already done" not in outcome.stderr


def assert_refused(outcome, cause):
    assert outcome.exit_code == 1
    [line] = outcome.stderr.splitlines()
    assert "a.rttm" in line and cause in line and "--overwrite" in line


def test_a_second_run_loads_no_model_and_touches_nothing(run, monkeypatch):
    assert_done(run())
    written = RESULT.stat()
    monkeypatch.delattr(Pipeline, "from_pretrained")
    assert_skipped(run())
    assert_skipped(run("--overwrite", "--device", "auto", "--max-gpu-memory", "2GB"))
    assert (RESULT.stat().st_ino, RESULT.stat().st_mtime_ns) == (
        written.st_ino,
        written.st_mtime_ns,
    )


def test_only_what_is_new_changed_or_deleted_is_done(run, clip):
    for name in "bc":
        clip(f"in/{name}.wav")
    run()
    before = contents(OUT)
    clip("in/b.wav", 6, 2)
    clip("in/d.wav")
    (OUT / "c.rttm").unlink()
    assert run().stderr == "3 diarized, 1 already done\n"
    after = contents(OUT)
    assert [name for name in sorted(after) if after[name] != before.get(name)] == [
        "b.rttm",
        "d.rttm",
    ]


def test_moving_both_folders_redoes_nothing(run, models):
    run()
    shutil.copytree("in", "moved/in")
    shutil.move("out", "moved/out")
    assert_skipped(diarize("moved/in", "-o", "moved/out", *models))


def test_a_page_is_written_again_when_its_link_to_the_recording_breaks(run):
    run("--format", "html")
    shutil.move("in", "moved")
    assert_done(run("--format", "html", inputs="moved"))
    assert "../moved/a.wav" in (OUT / "a.html").read_text("utf-8")


def test_changed_options_redo_the_file(run):
    run()
    assert RESULT.read_text()
    assert_done(run("--min-duration", 9))
    assert not RESULT.read_text()


def test_each_option_that_decides_a_result_changes_the_fingerprint():
    choices = {
        Settings: {
            "mode": "fast",
            "method": "segments",
            "threshold": 0.5,
            "precision": "fp32",
            "speaker_model": "some/model",
        },
        Request: {
            "num_speakers": 2,
            "min_speakers": 2,
            "max_speakers": 2,
            "channel": 0,
            "track": 0,
        },
        Presentation: {"exclusive": True, "embeddings": True, "min_gap": 1, "min_duration": 1},
    }
    parts = {Settings: Settings(), Request: Request(), Presentation: Presentation()}
    prints = [Options(*parts.values()).fingerprints()]
    for kind, values in choices.items():
        for name, value in values.items():
            prints.append(Options(*(parts | {kind: kind(**{name: value})}).values()).fingerprints())
    assert len(set(map(str, prints))) == len(prints)


def test_a_model_counts_by_its_contents(run, standin):
    run()
    shutil.copy("tiny.onnx", "same.onnx")
    assert_skipped(run("--speaker-model", "same.onnx"))
    write_tiny_speaker_model(Path("same.onnx"), "Relu")
    assert_done(run("--speaker-model", "same.onnx"))

    def fingerprints(folder):
        return Options(Settings(folder), Request(), Presentation()).fingerprints()

    shutil.copytree(standin, "models")
    assert fingerprints("models") == fingerprints(standin)
    np.save("models/plda_mu.npy", np.zeros(128))
    assert fingerprints("models") != fingerprints(standin)


def test_a_changed_transcript_redoes_the_file(run):
    for word in "Hello", "Goodbye":
        Path("a.srt").write_text(f"1\n00:00:00,500 --> 00:00:01,500\n{word}\n")
        assert_done(run("--transcript", "a.srt"))
        assert word in (OUT / "a.txt").read_text("utf-8")
    assert_skipped(run("--transcript", "a.srt"))


def test_changed_voices_redo_the_file(run, clip, standin):
    with Pipeline.from_pretrained(standin, "tiny.onnx", "cpu") as pipeline:
        voice = pipeline(clip("in/a.wav", 22, 4))
    for name in "Alice", "Alicia":
        shutil.rmtree("voices", ignore_errors=True)
        Voices("voices").enroll(name, voice)
        assert_done(run("--voices", "voices", "--voice-threshold", 0.9))
        assert f" {name} " in RESULT.read_text()
    assert_skipped(run("--voices", "voices", "--voice-threshold", 0.9))


def test_a_file_that_we_did_not_write_is_kept_and_the_rest_finish(run, clip):
    clip("in/b.wav")
    OUT.mkdir()
    RESULT.write_text("the reference")
    assert_refused(run(), "did not write")
    assert RESULT.read_text() == "the reference"
    assert (OUT / "b.rttm").exists()
    assert run("--overwrite").exit_code == 0
    assert RESULT.read_text().startswith("SPEAKER a ")


def test_an_edited_result_is_kept(run):
    run()
    RESULT.write_text("corrected")
    again = run()
    assert again.exit_code == 0 and "a.rttm has been edited" in again.stderr
    assert_refused(run("--exclusive"), "edited")
    assert RESULT.read_text() == "corrected"
    assert_done(run("--overwrite"))
    assert RESULT.read_text().startswith("SPEAKER a ")


def test_an_edit_that_is_restored_after_an_overwrite_is_kept(run):
    run()
    RESULT.write_text("corrected")
    run("--overwrite")
    RESULT.write_text("corrected")
    assert "a.rttm has been edited" in run().stderr
    assert_refused(run("--exclusive"), "edited")
    assert RESULT.read_text() == "corrected"


def test_each_format_is_resumed_and_protected_on_its_own(run):
    Path("a.srt").write_text("1\n00:00:00,500 --> 00:00:01,500\nHello\n")
    run()
    written = RESULT.stat().st_ino
    options = [
        "--format=rttm",
        "--format=txt",
        "--format=json",
        "--transcript=a.srt",
        "--embeddings",
    ]
    assert_done(run(*options))
    assert RESULT.stat().st_ino == written
    assert json.loads((OUT / "a.json").read_bytes()).keys() >= {"transcript", "embeddings"}
    assert_skipped(run(*options))
    (OUT / "a.json").write_text("corrected")
    (OUT / "a.txt").unlink()
    assert run(*options).exit_code == 0
    assert (OUT / "a.json").read_text() == "corrected" and "Hello" in (OUT / "a.txt").read_text()


def test_a_result_is_renamed_when_another_recording_takes_its_stem(run, clip):
    clip("in/mon/call.wav")
    run()
    clip("in/tue/call.wav")
    assert run().stderr == "2 diarized, 1 already done\n"
    assert list(read_rttm(OUT)) == ["a", "mon/call", "tue/call"]


def test_the_records_do_not_say_where_the_recordings_lie(run, tmp_path):
    run()
    assert tmp_path.name.encode() not in b"".join(contents(OUT, hidden=True).values())


def test_a_later_run_does_not_replace_another_recording_s_result(run, clip):
    run()
    before = RESULT.read_bytes()
    assert_refused(run(inputs=clip("other/a.wav", 6, 2)), "another recording")
    assert RESULT.read_bytes() == before


def test_one_stream_s_result_is_not_taken_for_another_s(run):
    data = Path("in/a.wav").read_bytes()
    assert_done(run(inputs="-", input=data))
    second = run(inputs="-", input=data)
    assert second.exit_code == 1 and "audio.rttm holds the result of another" in second.stderr


def while_diarizing(monkeypatch, action):
    finish = Presentation.finish

    def act_then_finish(self, result):
        action()
        return finish(self, result)

    monkeypatch.setattr(Presentation, "finish", act_then_finish)


def test_a_file_that_appears_during_the_work_is_kept(run, monkeypatch):
    while_diarizing(monkeypatch, lambda: RESULT.write_text("theirs"))
    assert_refused(run(), "did not write")
    assert RESULT.read_text() == "theirs"


def test_a_recording_that_grows_during_the_work_is_done_again(run, clip, monkeypatch):
    while_diarizing(monkeypatch, lambda: clip("in/a.wav", 11.5, 3))
    run()
    assert_done(run())
    assert_skipped(run())


@pytest.mark.parametrize(
    "record, cause",
    [(b"", "did not write"), (b"[1]", "did not write"), (b'{"version": 2}', "format version 2")],
)
def test_a_damaged_or_newer_record_protects_its_file(run, record, cause):
    run()
    [path] = (OUT / ".speakrs-py/records").iterdir()
    path.write_bytes(record)
    assert_refused(run(), cause)
    assert_done(run("--overwrite"))
    assert json.loads(path.read_bytes())["version"] == 1


def test_a_folder_stored_in_format_version_1_is_still_done(tmp_path):
    """The stored folder came from default options; no model is needed to skip it."""
    shutil.copytree(Path(__file__).parent / "version_1", tmp_path, dirs_exist_ok=True)
    os.utime(tmp_path / "quiet.wav", (0, 0))
    assert_skipped(diarize(tmp_path / "quiet.wav", "-o", tmp_path / "out"))


def test_a_record_of_version_1_knows_its_recording_and_does_not_vouch_for_what_it_replaced(run):
    run()
    [path] = (OUT / ".speakrs-py/records").iterdir()
    older = {"source": str(Path("in/a.wav").absolute()), "replaces": sha256(b"mine").hexdigest()}
    path.write_text(json.dumps(json.loads(path.read_text()) | older))
    assert_skipped(run())
    RESULT.write_text("mine")
    Path("in/a.wav").write_bytes(Path("in/a.wav").read_bytes()[:-2])
    assert_refused(run(), "edited")
