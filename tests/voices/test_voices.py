"""Matching and storing, with made-up embeddings."""

import json
import math
import pickle

import pytest
from support.results import result_of

from speakrs_py.errors import UsageError, VoiceError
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
        (heard(90, 180), {}, "several voices .*SPEAKER_01 5 s.*--speaker"),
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
