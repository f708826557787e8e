import copy
import json
import pickle
from dataclasses import replace
from itertools import pairwise

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.results import long_result, result_of

from speakrs_py.errors import UsageError
from speakrs_py.output import render
from speakrs_py.result import Turn


def test_a_turn_with_a_confidence_is_still_its_three_fields():
    turn = Turn(1.0, 2.5, "A", 0.75)
    start, end, speaker = turn
    assert (start, end, speaker) == turn == Turn(1.0, 2.5, "A") == (turn[0], turn[1], turn[-1])
    assert {turn: "found"}[1.0, 2.5, "A"] == "found"
    assert sorted([turn, Turn(1.0, 2.5, "A"), Turn(0, 9, "B", 1)])[0].speaker == "B"
    assert turn._asdict() == {"start": 1.0, "end": 2.5, "speaker": "A"}
    assert pandas.DataFrame([turn]).to_dict("records") == [turn._asdict()]
    match turn:
        case Turn(1.0, _, "A", confidence=0.75):
            pass
        case _:
            pytest.fail("the pattern does not match")


def test_copies_of_a_turn_keep_its_confidence():
    turn = Turn(1.0, 2.5, "A", confidence=0.75)
    for other in (pickle.loads(pickle.dumps(turn)), copy.deepcopy(turn), turn._replace(end=2.5)):
        assert repr(other) == "Turn(start=1.0, end=2.5, speaker='A', confidence=0.75)"
    assert turn._replace(confidence=None).confidence is None


def test_confidence_survives_rename_and_tidy_into_the_json():
    result = result_of([(0, 3, "A", 1.0), (3.25, 4.25, "A", 0.2), (5, 6, "B", 0.0), (7, 8, "B")])
    document = json.loads(render(result.rename({"A": "Ann"}).tidy(min_gap=0.5), "json"))
    for turns in (document["turns"], document["exclusive_turns"]):
        assert [turn.get("confidence") for turn in turns] == [0.8, 0, None]


def test_a_similarity_belongs_to_the_name_and_goes_with_it():
    turns = [(0, 1, "Ann"), (1, 2, "Bo"), (2, 2.1, "Cy")]
    result = result_of(turns, similarities={"Ann": 0.8, "Bo": 0.7, "Cy": 0.6})
    changed = result.rename({"Bo": "Di"}).tidy(min_duration=0.5)
    assert json.loads(render(changed, "json"))["similarities"] == {"Ann": 0.8}


def test_talk_time_counts_overlap_for_both():
    result = result_of([(0, 4, "A"), (3, 5, "B"), (6, 7, "A")])
    assert result.talk_time == {"A": 5, "B": 2}


def test_tidy_changes_nothing_by_default():
    turns = [(0, 1, "A"), (1, 1.017, "A"), (1.02, 2, "A")]
    assert result_of(turns).tidy().turns == turns


def test_min_gap_joins_a_speaker_across_others_except_in_exclusive_turns():
    turns = [(0, 1, "A"), (1, 1.25, "B"), (1.25, 2, "A"), (2.25, 3, "A"), (3.5, 4, "A")]
    tidy = result_of(turns).tidy(min_gap=0.5)
    assert tidy.turns == [(0, 3, "A"), (1, 1.25, "B"), (3.5, 4, "A")]
    assert tidy.exclusive_turns == [(0, 1, "A"), (1, 1.25, "B"), (1.25, 3, "A"), (3.5, 4, "A")]


def test_a_speaker_who_only_flickers_goes_with_their_embedding():
    turns = [(0, 1, "A"), (1, 1.02, "B"), (1.02, 2, "A"), (2, 3, "C")]
    tidy = result_of(turns, embeddings=[[1], [2], [3]]).tidy(0.1, 0.1)
    assert tidy.turns == tidy.exclusive_turns == [(0, 2, "A"), (2, 3, "C")]
    assert tidy.speakers == ["A", "C"]
    assert tidy.embeddings.tolist() == [[1], [3]]


def test_gaps_close_before_short_turns_go():
    stutter = result_of([(0, 0.2, "A"), (0.25, 0.45, "A"), (0.5, 0.7, "A")])
    assert stutter.tidy(0.1, 0.5).turns == [(0, 0.7, "A")]


@pytest.mark.parametrize("limits", [(-1, 0), (0, -0.1), (float("nan"), 0)])
def test_tidy_refuses_what_is_not_a_length(limits):
    with pytest.raises(UsageError, match="0 or more"):
        result_of([]).tidy(*limits)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9), st.sampled_from("ABC")), max_size=20),
    st.integers(0, 8),
    st.integers(0, 8),
)
def test_tidy_exclusive_turns_stay_apart_and_inside_the_turns(steps, min_gap, min_duration):
    turns, end = [], 0
    for pause, length, speaker in steps:
        turns.append((end + pause, end := end + pause + length, speaker))
    tidy = result_of(turns).tidy(min_gap, min_duration)
    assert all(a.end <= b.start for a, b in pairwise(tidy.exclusive_turns))
    assert all(turn.end - turn.start >= min_duration for turn in tidy.turns)
    for start, end, speaker in tidy.exclusive_turns:
        assert any(t.speaker == speaker and t.start <= start and end <= t.end for t in tidy.turns)


def test_rename_can_swap_names_and_refuses_strangers_and_blanks():
    result = result_of([(0, 1, "A"), (1, 2, "B")])
    swapped = pickle.loads(pickle.dumps(result.rename({"A": "B", "B": "A"})))
    assert swapped.turns == swapped.exclusive_turns == [(0, 1, "B"), (1, 2, "A")]
    with pytest.raises(UsageError, match="cannot be empty"):
        result.rename({"A": " "})
    with pytest.raises(UsageError, match="no speaker C"):
        result.rename({"C": "D"})


def test_speakers_given_one_name_merge():
    result = result_of(
        [(0, 3, "A", 1.0), (2, 3.5, "B", 0.4), (3.5, 4, "C"), (4, 5, "D"), (6, 7.5, "B")],
        exclusive=[(0, 3, "A"), (3, 3.5, "B"), (3.5, 4, "C"), (4, 5, "D"), (6, 7.5, "B")],
        embeddings=[[2, 0], [0, 4], [5, 5], [0, 0]],
        similarities={"A": 0.9, "C": 0.8},
    )
    said = result.label(
        [{"start": 0, "end": 2, "text": "One"}, {"start": 6, "end": 7, "text": "Two"}]
    )
    merged = replace(result, transcript=said).rename({"B": "A", "D": "A"})
    assert merged.speakers == ["A", "C"]
    assert merged.turns == [(0, 3.5, "A"), (3.5, 4, "C"), (4, 5, "A"), (6, 7.5, "A")]
    assert merged.exclusive_turns == merged.turns
    assert merged.turns[0].confidence == pytest.approx(0.8)
    assert merged.embeddings.tolist() == [[1, 2], [5, 5]]
    assert merged.similarities == {"C": 0.8}
    assert [(line.speaker, line.text) for line in merged.transcript] == [("A", "One"), ("A", "Two")]


def test_a_long_result_stays_small_in_a_notebook():
    result, _ = long_result(hours=3)
    assert len(repr(result)) < 300
    assert len(result._repr_html_()) < 80_000
