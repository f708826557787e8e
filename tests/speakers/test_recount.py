from collections import Counter
from itertools import pairwise

import pytest
from support.der import der
from support.synthetic_analysis import analysis_of, conversation

from speakrs_py.speakers import SpeakerCount
from speakrs_py.speakers.community.assignment import assign
from speakrs_py.speakers.community.plda import Plda

ANY = SpeakerCount()


def assert_has(result, speakers):
    assert len(result.speakers) == len(result.embeddings) == speakers
    assert list(dict.fromkeys(turn.speaker for turn in result.turns)) == result.speakers
    assert all(one.end <= next.start for one, next in pairwise(result.exclusive_turns))
    for start, end, speaker in result.exclusive_turns:
        assert any(t.speaker == speaker and t.start <= start < end <= t.end for t in result.turns)


def seconds_of(result):
    seconds = Counter()
    for turn in result.turns:
        seconds[turn.speaker] += turn.end - turn.start
    return seconds


def assert_off_by_one_is_cheap(analysis, plda):
    found = assign(analysis, plda, ANY)
    seconds = seconds_of(found)
    for change, must_go in (-1, min(seconds.values()) / seconds.total()), (1, 0):
        result = assign(analysis, plda, SpeakerCount(len(seconds) + change))
        assert_has(result, len(seconds) + change)
        assert der(found.turns, result.turns) <= must_go + 0.05


@pytest.mark.parametrize("name", ["seven_speakers_10min", "three_speakers_16min"])
def test_a_count_off_by_one_moves_little_real_speech(golden, real_arrays, name):
    assert_off_by_one_is_cheap(golden(name), Plda(real_arrays))


@pytest.mark.parametrize("noise", [0.05, 0.5])
def test_a_count_off_by_one_moves_little_made_up_speech(plda, noise):
    assert_off_by_one_is_cheap(analysis_of(conversation(600, 3), 600, noise=noise), plda)


def test_a_count_off_by_one_moves_little_of_two_long_monologues(plda):
    assert_off_by_one_is_cheap(analysis_of([(0, 300, 0), (300, 600, 1)], 600), plda)


@pytest.mark.parametrize("name", ["sample", "dialogue_4min"])
def test_real_recordings_give_the_number_asked_for(golden, real_arrays, name):
    for speakers in range(1, 11):
        assert_has(assign(golden(name), Plda(real_arrays), SpeakerCount(speakers)), speakers)


@pytest.mark.parametrize(("seconds", "seed"), [(1800, 0), (3600, 1)])
def test_a_right_count_joins_a_split_speaker_and_keeps_the_other(
    long_analysis, golden, real_arrays, seconds, seed
):
    """In a loop, VBx can split a speaker into parts that each outweigh the other speaker."""
    plda = Plda(real_arrays)
    once = sorted(seconds_of(assign(golden("dialogue_4min"), plda, ANY)).values())
    analysis = long_analysis(seconds, "repeated", "dialogue_4min", seed)
    assert len(assign(analysis, plda, ANY).speakers) > 2
    found = sorted(seconds_of(assign(analysis, plda, SpeakerCount(2))).values())
    assert found[0] / sum(found) == pytest.approx(once[0] / sum(once), abs=0.04)


def test_the_number_asked_for_is_the_number_returned(plda):
    for seed in range(10):
        turns = conversation(70, 1 + seed % 5, seed)
        analysis = analysis_of(
            turns, 70, noise=seed / 10, jitter=40, step_s=1 + seed % 2, seed=seed
        )
        for speakers in range(1, 9):
            assert_has(assign(analysis, plda, SpeakerCount(speakers)), speakers)


def test_bounds_change_only_what_lies_outside_them(plda):
    analysis = analysis_of(conversation(120, 3), 120)
    found = assign(analysis, plda, ANY)
    assert assign(analysis, plda, SpeakerCount(None, 2, 5)).turns == found.turns
    assert assign(analysis, plda, SpeakerCount(3)).turns == found.turns
    assert_has(assign(analysis, plda, SpeakerCount(min_speakers=4)), 4)
    assert_has(assign(analysis, plda, SpeakerCount(max_speakers=2)), 2)


def test_one_speaker_has_all_the_speech_and_no_overlap(plda):
    analysis = analysis_of([(0, 20, 0), (15, 40, 1), (45, 60, 2)], 60)
    result = assign(analysis, plda, SpeakerCount(1))
    expected = [(0, 40, "SPEAKER_00"), (45, 60, "SPEAKER_00")]
    assert result.turns == result.exclusive_turns == [pytest.approx(t, abs=0.1) for t in expected]


@pytest.mark.parametrize("name", ["sample", "dialogue_4min", "three_speakers_16min"])
def test_a_right_count_parts_people_who_were_merged(golden, real_arrays, caplog, name):
    analysis, plda = golden(name), Plda(real_arrays)
    apart = assign(analysis, plda, ANY)
    assert der(apart.turns, assign(analysis, plda, ANY, threshold=-1).turns) > 0.1
    result = assign(analysis, plda, SpeakerCount(len(apart.speakers)), threshold=-1)
    assert der(apart.turns, result.turns) < 0.05
    assert not caplog.records


def test_a_count_that_no_split_supports_costs_one_short_turn_and_warns(plda, caplog):
    turns = [(0, 9, 0), (10, 19, 1), (20, 29, 0), (30, 33, 1), (34, 43, 0), (44, 53, 1)]
    result = assign(analysis_of(turns, 55), plda, SpeakerCount(3))
    assert [turn.speaker[-1] for turn in result.exclusive_turns] == list("010201")
    assert (result.turns[3].confidence, result.embeddings[2].any()) == (0, False)
    assert "the audio does not support more than 2" in caplog.text


def test_a_right_count_finds_someone_who_says_a_few_words(plda):
    turns = [(0, 30, 0), (31, 32.5, 2), (33, 50, 1), (51, 52.5, 2), (53, 70, 0)]
    analysis = analysis_of(turns, 70)
    assert len(assign(analysis, plda, ANY).speakers) == 2
    assert der(turns, assign(analysis, plda, SpeakerCount(3)).turns) < 0.01


@pytest.mark.parametrize(
    ("turns", "asked"),
    [([(1, 3, 0)], 2), ([(0, 14, 0), (15, 30, 1)], 20), ([(1, 3, 0)], 10**30)],
)
def test_asking_for_more_than_the_audio_holds_gives_what_is_there(plda, caplog, turns, asked):
    analysis = analysis_of(turns, 30)
    assert assign(analysis, plda, SpeakerCount(asked)).turns == assign(analysis, plda, ANY).turns
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert f"asked for {asked} speakers" in record.message
