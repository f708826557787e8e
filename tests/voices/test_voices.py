"""Matching and storing, with made-up embeddings."""

import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.results import result_of
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.errors import UsageError, VoiceError
from speakrs_py.output import render
from speakrs_py.voices import Voices

MODEL = {"models": {"embedding": "toy.onnx@1"}, "speaker_digest": "1"}
OTHER_MODEL = {"models": {"embedding": "other.onnx@2"}, "speaker_digest": "2"}


def heard(*degrees, seconds=5, model=MODEL):
    """A speaker for each angle. The threshold of these tests is 45 degrees."""
    turns = [(i * seconds, (i + 1) * seconds, f"SPEAKER_{i:02}") for i in range(len(degrees))]
    embeddings = [[3 * math.cos(a), 3 * math.sin(a)] for a in map(math.radians, degrees)]
    return result_of(turns, embeddings=embeddings, **model)


@pytest.fixture
def voices(tmp_path):
    voices = Voices(tmp_path / "voices", threshold=math.cos(math.radians(45)))
    voices.enroll("Alice", heard(0))
    return voices


def test_the_enrolled_are_named_and_strangers_keep_their_numbers(voices):
    voices.enroll("Bob", heard(180))
    named = voices.name(heard(46, 170, -44))
    assert named.speakers == ["SPEAKER_00", "Bob", "Alice"]
    assert [turn.speaker for turn in named.turns + named.exclusive_turns] == named.speakers * 2
    assert named.similarities == pytest.approx({"Bob": 0.985, "Alice": 0.719}, abs=0.001)


def test_a_speaker_who_is_two_people_takes_neither_name_nor_keeps_it_from_another(voices):
    halves = np.stack([heard(0, 70).embeddings, heard(35, 45).embeddings])
    assert voices.name(heard(35, 40)).speakers == ["Alice", "SPEAKER_01"]
    assert voices.name(replace(heard(35, 40), halves=halves)).speakers == ["SPEAKER_00", "Alice"]


def test_where_everyone_sounds_alike_a_match_must_be_closer(voices, monkeypatch):
    monkeypatch.setattr("speakrs_py.voices.voice_threshold", lambda *model: 0.52)
    measured = Voices(voices.folder)
    assert measured.name(heard(53, -85)).speakers[0] == "Alice"  # cosines of 0.6 and 0.09
    assert measured.name(heard(53, -66)).speakers[0] == "SPEAKER_00"  # 0.6 and 0.4
    assert measured.name(heard(42, -60)).speakers[0] == "Alice"  # 0.74 and 0.5
    assert Voices(voices.folder, 0.52).name(heard(53, -66)).speakers[0] == "Alice"


def test_a_name_given_by_hand_is_not_merged_with_a_match(voices):
    assert voices.name(heard(0, 90).rename({"SPEAKER_01": "Alice"})).speakers[0] == "SPEAKER_00"


def test_the_command_enrolls_from_a_saved_result_and_says_whom(voices, tmp_path):
    def enroll(result, *arguments, embeddings=True):
        (saved := tmp_path / "talk.json").write_text(render(result, "json", embeddings=embeddings))
        options = [str(saved), "--voices", str(voices.folder)]
        return CliRunner().invoke(app, ["enroll", *arguments, *options])

    run = enroll(heard(0, 180), "Bob", "--speaker", "SPEAKER_01")
    assert "SPEAKER_01, who speaks at 5.0-10.0 s" in run.stderr
    assert enroll(heard(90, 0).rename({"SPEAKER_00": "Cy"}), "Cy").exit_code == 0
    assert Voices(voices.folder, 0.7).name(heard(180, 90)).speakers == ["Bob", "Cy"]
    run = enroll(heard(270), "Di", embeddings=False)
    assert (run.exit_code, "--embeddings" in run.stderr) == (1, True)
    assert enroll(heard(270), "Di", "--num-speakers", "2").exit_code == 2


def test_a_result_with_only_the_start_of_its_digest_is_of_the_same_model(tmp_path):
    voices = Voices(tmp_path, 0.7)
    voices.enroll("Alice", heard(0, model=MODEL | {"speaker_digest": "12"}))
    assert voices.name(heard(0, model=MODEL | {"speaker_digest": "1234"})).speakers == ["Alice"]


def test_a_name_goes_to_one_speaker_the_closest(voices):
    assert voices.name(heard(30, 10, 10)).speakers == ["SPEAKER_00", "Alice", "SPEAKER_02"]


def test_a_speaker_whose_name_is_taken_does_not_get_the_second_best(voices):
    voices.enroll("Bob", heard(60))
    assert voices.name(heard(0, 20)).speakers == ["Alice", "SPEAKER_01"]


def test_a_speaker_between_two_names_gets_neither(voices):
    voices.enroll("Alicia", heard(20))
    assert voices.name(heard(8)).speakers == ["SPEAKER_00"]


def test_silence_and_a_speaker_heard_only_in_overlap_get_no_name(voices):
    assert voices.name(heard()).speakers == []
    assert voices.name(result_of([(0, 1, "S")], embeddings=[[0, 0]], **MODEL)).speakers == ["S"]


def test_enrolling_again_adds_a_recording_unless_it_replaces_them(voices):
    fingerprint = voices.fingerprint
    voices.enroll("Alice", heard(0))
    assert voices.fingerprint == fingerprint
    voices.enroll("Alice", heard(120))
    assert voices.fingerprint != fingerprint
    assert [voices.name(heard(angle)).speakers for angle in (0, 120)] == [["Alice"]] * 2
    voices.enroll("Alice", heard(120), replace=True)
    assert [voices.name(heard(angle)).speakers for angle in (0, 120)] == [["SPEAKER_00"], ["Alice"]]


@pytest.mark.parametrize("name", ["../../up", "CON", "Zoë O'Neil", "李", "=1+1", ".a", "é" * 300])
def test_any_name_is_stored_inside_the_folder_and_comes_back(name, voices):
    [path] = voices.enroll(name, heard(180))
    assert path.parent == voices.folder
    reopened = pickle.loads(pickle.dumps(Voices(voices.folder, 0.7)))
    assert reopened.name(heard(180)).speakers == [name]


@pytest.mark.parametrize("name", ["", " \n", "SPEAKER_01"])
def test_a_name_cannot_be_empty_or_a_strangers(name, voices):
    with pytest.raises(UsageError, match="cannot be a name"):
        voices.enroll(name, heard(90))


def test_names_that_an_output_would_confuse_are_refused(voices):
    voices.enroll("Ann Lee", heard(180))
    for name in ("Ann_Lee", "alice"):
        with pytest.raises(VoiceError, match="too like"):
            voices.enroll(name, heard(90))


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        (heard(), {}, "no speech"),
        (heard(90, seconds=1), {}, r"1\.0 s of speech"),
        (heard(90, 180), {}, "several voices .*SPEAKER_01, who speaks at 5.0-10.0 s.*--speaker"),
        (heard(90), {"speaker": "SPEAKER_07"}, "no speaker SPEAKER_07"),
        (heard(90, model={}), {}, "does not say which speaker model"),
    ],
)
def test_a_refused_recording_changes_nothing(result, options, message, voices):
    before = set(voices.folder.iterdir())
    with pytest.raises(VoiceError, match=message):
        voices.enroll("Alice", heard(5), result, replace=True, **options)
    assert set(voices.folder.iterdir()) == before


def test_one_speaker_of_a_meeting_can_be_enrolled(voices):
    voices.enroll("Bob", heard(0, 180), speaker="SPEAKER_01")
    assert voices.name(heard(180)).speakers == ["Bob"]


def test_a_full_disk_keeps_the_old_voice(voices, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = set(voices.folder.iterdir())
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(VoiceError, match="No space left"):
        voices.enroll("Alice", heard(90), replace=True)
    assert set(voices.folder.iterdir()) == before


def test_voices_are_refused_with_another_model(voices):
    message = "Alice was enrolled with another speaker model, toy.onnx@1"
    with pytest.raises(VoiceError, match=message):
        voices.name(heard(0, model=OTHER_MODEL))
    with pytest.raises(VoiceError, match=message):
        voices.enroll("Bob", heard(90, model=OTHER_MODEL))


def test_a_model_with_no_measured_threshold_does_not_guess(voices):
    with pytest.raises(VoiceError, match=r"toy\.onnx@1.*--voice-threshold"):
        Voices(voices.folder).name(heard(0))


@pytest.mark.parametrize("threshold", [0, 70, math.nan])
def test_a_threshold_must_be_a_cosine(threshold, tmp_path):
    with pytest.raises(UsageError, match="cosine"):
        Voices(tmp_path, threshold)


def test_a_mistyped_folder_is_an_error_not_a_meeting_of_strangers(tmp_path):
    with pytest.raises(VoiceError, match="vioces: no voices"):
        Voices(tmp_path / "vioces").name(heard(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "voice format 2.*Upgrade"),
        ({"embedding": [math.nan, 1]}, "damaged"),
        ({"embedding": [1, 0, 0]}, "damaged"),
        ({"name": 7}, "damaged"),
        ({"model": None}, "damaged"),
        (b'{"format_version": 1, "na', "damaged"),
        (pickle.dumps({"name": "Alice"}), "damaged"),
    ],
)
def test_an_unusable_file_is_named(change, message, voices):
    [path] = voices.folder.iterdir()
    if isinstance(change, dict):
        change = json.dumps(json.loads(path.read_bytes()) | change).encode()
    path.write_bytes(change)
    with pytest.raises(VoiceError, match=f"{path.name}: {message}"):
        Voices(voices.folder, 0.7).name(heard(0))


def test_other_files_in_the_folder_are_left_alone(voices):
    for name in ("notes.json", "alice.wav", "._Alice.voice.json"):
        (voices.folder / name).write_bytes(b"\0")
    assert Voices(voices.folder).names == ["Alice"]
