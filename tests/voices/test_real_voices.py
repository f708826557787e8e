"""Real speech through real speaker models."""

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


def test_a_voice_stored_in_format_1_still_opens_and_names(standin, campplus, sample_wav, tmp_path):
    """Users keep these files: never write the fixture again. It is 10.8 to 14.2 s of the call."""
    with Pipeline.from_pretrained(standin, write_old_campplus(campplus, tmp_path), "cpu") as old:
        named = Voices(Path(__file__).parent / "format_1").name(old(sample_wav))
    assert_names_only("speaker90", "Diane", named, sample_wav)


def test_the_command_enrolls_from_four_seconds(call, standin, campplus, sample_wav, tmp_path):
    clip, folder = tmp_path / "sheila.flac", tmp_path / "voices"
    sf.write(clip, sf.read(sample_wav, start=22 * RATE, stop=26 * RATE)[0], RATE)
    options = ["--voices", folder, "--models", standin, "--speaker-model", campplus]
    run = CliRunner().invoke(app, ["enroll", "Sheila", *map(str, [clip, *options])])
    assert (run.exit_code, run.stdout) == (0, "")
    assert_names_only("speaker91", "Sheila", Voices(folder).name(call), sample_wav)


def test_five_enrolled_voices_are_named_and_no_stranger_is(pipeline, shared, tmp_path):
    kept_back = split_voices(shared, tmp_path / "rest")
    wav = tmp_path / "meeting.wav"
    meeting = conversation(tmp_path / "rest", wav, minutes=2.5, speakers=6, seed=7), pipeline(wav)
    voices = Voices(tmp_path / "voices")
    for who in list(kept_back)[1::2]:
        voices.enroll(who, pipeline(kept_back[who][: 5 * RATE], sample_rate=RATE))
    tally = naming(voices, [meeting])
    assert tally["enrolled named s"] >= 0.9 * tally["enrolled s"] > 0
    assert tally["strangers unnamed"] > 0
    assert tally["strangers misnamed"] == tally["enrolled misnamed"] == 0


def test_the_resnet_threshold_parts_the_goldens_speakers(shared):
    same, other = golden_trials(shared)
    assert np.mean(same >= VOICE_THRESHOLD) > 0.95
    assert np.mean(other >= VOICE_THRESHOLD) < 0.002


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
