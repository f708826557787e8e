"""Real speech through real speaker models."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from support.der import read_rttm
from support.old_campplus import write_old_campplus
from support.voice_trials import (
    RATE,
    conversation,
    golden_trials,
    naming,
    shared_seconds,
    split_voices,
)
from typer.testing import CliRunner

from speakrs_py import Analysis, Pipeline
from speakrs_py.cli.main import app
from speakrs_py.models.resnet import VOICE_THRESHOLD
from speakrs_py.scoring import score_turns
from speakrs_py.voices import Voices


@pytest.fixture(scope="module")
def pipeline(standin, campplus):
    with Pipeline.from_pretrained(standin, campplus, device="cpu") as pipeline:
        yield pipeline


@pytest.fixture(scope="module")
def call(pipeline, sample_wav):
    return pipeline(sample_wav)


def assert_names_only(person, name, named, sample_wav):
    seconds = shared_seconds(read_rttm(sample_wav.with_suffix(".rttm")), named.turns)
    assert seconds[person, name] > 0.9 * named.talk_time[name]
    assert [speaker.startswith("SPEAKER_") for speaker in named.speakers].count(True) == 1


@pytest.fixture(scope="module")
def old_call(standin, campplus, sample_wav, tmp_path_factory):
    rectified = write_old_campplus(campplus, tmp_path_factory.mktemp("old"))
    with Pipeline.from_pretrained(standin, rectified, "cpu") as old:
        return old(sample_wav)


@pytest.mark.parametrize(("person", "name"), [("speaker90", "Diane"), ("speaker91", "Sheila")])
def test_a_voice_stored_in_format_1_still_names_its_person_only(
    old_call, sample_wav, tmp_path, person, name
):
    """Users keep these files: never write the fixtures again.

    They are from community-1's embeddings of 10.8 to 14.2 s and of 22 to 26 s of the call.
    """
    (voice,) = (Path(__file__).parent / "format_1").glob(f"{name}-*")
    shutil.copy(voice, tmp_path)
    assert_names_only(person, name, Voices(tmp_path).name(old_call), sample_wav)


def test_the_command_enrolls_from_four_seconds(call, standin, campplus, sample_wav, tmp_path):
    clip, folder = tmp_path / "sheila.flac", tmp_path / "voices"
    sf.write(clip, sf.read(sample_wav, start=22 * RATE, stop=26 * RATE)[0], RATE)
    options = ["--voices", folder, "--models", standin, "--speaker-model", campplus]
    run = CliRunner().invoke(app, ["enroll", "Sheila", *map(str, [clip, *options])])
    assert (run.exit_code, run.stdout) == (0, "")
    assert_names_only("speaker91", "Sheila", Voices(folder).name(call), sample_wav)


def test_the_command_takes_speaker_counts(standin, campplus, sample_wav, tmp_path):
    options = ["--voices", tmp_path, "--models", standin, "--speaker-model", campplus]
    options += ["--num-speakers", 1, "--speaker", "SPEAKER_01"]
    run = CliRunner().invoke(app, ["enroll", "Sheila", *map(str, [sample_wav, *options])])
    assert run.exit_code == 1
    assert "no speaker SPEAKER_01; it has SPEAKER_00, who speaks at" in run.stderr


@pytest.fixture(scope="module")
def meeting(pipeline, shared, tmp_path_factory):
    """Its true turns, its Analysis, and the voices of every other reader."""
    folder = tmp_path_factory.mktemp("meeting")
    kept_back, wav = split_voices(shared, folder / "rest"), folder / "meeting.wav"
    turns = conversation(folder / "rest", wav, minutes=2.5, speakers=6, seed=7)
    voices = Voices(folder / "voices")
    for who in list(kept_back)[1::2]:
        voices.enroll(who, pipeline(kept_back[who][: 5 * RATE], 1, sample_rate=RATE))
    return turns, pipeline.analyze(wav), voices


def test_five_enrolled_voices_are_named_and_no_stranger_is(pipeline, meeting):
    turns, analysis, voices = meeting
    tally = naming(voices, [(turns, pipeline.assign(analysis))])
    assert tally["enrolled named s"] >= 0.9 * tally["enrolled s"] > 0
    assert tally["strangers unnamed"] > 0
    assert tally["strangers misnamed"] == tally["enrolled misnamed"] == 0
    assert tally["strangers under a name s"] <= 0.03 * tally["strangers s"]


def test_people_who_are_merged_take_nobodys_name(pipeline, meeting):
    turns, analysis, voices = meeting
    merged = [pipeline.assign(analysis, speakers) for speakers in (2, 3, 4, 5)]
    guarded = naming(voices, [(turns, result) for result in merged])
    unguarded = naming(voices, [(turns, replace(result, halves=None)) for result in merged])
    wrong = "strangers under a name s"
    assert guarded[wrong] <= 0.03 * guarded["strangers s"] < unguarded[wrong]


def test_a_right_count_parts_readers_who_were_all_merged(standin, campplus, meeting, caplog):
    turns, analysis, _ = meeting
    with Pipeline.from_pretrained(standin, campplus, "cpu", threshold=-1) as merging:
        assert len(merging.assign(analysis).speakers) <= 2  # one more may speak in overlap
        score = score_turns(turns, merging.assign(analysis, 6).turns)
    assert score.share(score.confusion) < 0.03
    assert not caplog.records


def test_the_resnet_threshold_parts_the_goldens_speakers(shared):
    same, other = golden_trials(shared)
    assert np.mean(same >= VOICE_THRESHOLD) > 0.95
    assert np.mean(other >= VOICE_THRESHOLD) < 0.002


def test_two_resnet_speakers_as_one_take_no_name(shared, standin, tmp_path):
    golden = np.load(shared / "golden" / "community1_three_speakers_16min.npz")
    analysis = Analysis(golden["segmentation"], golden["embeddings"], duration=978)
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        apart, merged = pipeline.assign(analysis), pipeline.assign(analysis, 1)
    voices = Voices(tmp_path)
    voices.enroll("Host", apart, speaker=max(apart.speakers, key=apart.talk_time.get))
    assert voices.similarities(merged).max() > VOICE_THRESHOLD
    assert voices.name(merged).speakers == ["SPEAKER_00"]


def test_a_resnet_voice_from_one_half_of_a_recording_is_found_in_the_other(
    shared, standin, tmp_path
):
    golden = np.load(shared / "golden" / "community1_three_speakers_16min.npz")
    whole = Analysis(golden["segmentation"], golden["embeddings"], duration=978)
    first, second = (
        replace(whole, segmentation=whole.segmentation[w], embeddings=whole.embeddings[w])
        for w in (slice(0, 480), slice(490, None))
    )
    with Pipeline.from_pretrained(standin, device="cpu") as pipeline:
        first, second = pipeline.assign(first), pipeline.assign(second)

    def person(result, speaker):
        centroids = golden["centroids"] / np.linalg.norm(golden["centroids"], axis=1)[:, None]
        return (centroids @ result.embeddings[result.speakers.index(speaker)]).argmax()

    host = max(first.speakers, key=first.talk_time.get)
    voices = Voices(tmp_path)
    voices.enroll("Host", first, speaker=host)
    named = voices.name(second)
    assert len(named.speakers) > 1
    assert person(named, "Host") == person(first, host)
