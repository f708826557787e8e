import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.results import long_result, result_of

RESULT = result_of([(1, 4, "A"), (8, 12, "B"), (12, 15, "A")])


def timed(*words, **segment):
    """One segment, of words given as (text, start, end)."""
    return [{"words": [{"word": w, "start": s, "end": e} for w, s, e in words], **segment}]


def said(transcript, result=RESULT):
    return [(utterance.speaker, utterance.text) for utterance in result.label(transcript)]


@pytest.mark.parametrize(
    ("start", "end", "speaker"),
    [
        (2, 3, "A"),
        (11.2, 12.5, "B"),  # mostly
        (11.8, 12.5, "A"),
        (0, 0.5, "A"),  # before every turn
        (5, 5.5, "A"),  # in a gap
        (5.5, 7, "B"),
        (9, 9, "B"),  # no length
        (12, 12, "A"),
        (7, 7, "B"),
        (9, 2, "B"),  # ends before it starts
        (9, None, "B"),
        (None, 9, "B"),
        (99, 100, "A"),  # after the recording
    ],
)
def test_a_word_takes_the_speaker_who_talks_most_in_it_or_nearest(start, end, speaker):
    assert said(timed(("word", start, end))) == [(speaker, "word")]


@pytest.mark.parametrize("unknown", [None, float("nan")])
def test_words_with_no_times_go_with_their_neighbours(unknown):
    transcript = [
        *timed(("In", 1, 2), ("2014", unknown, unknown), start=1, end=4),
        *timed(("£13", unknown, unknown), ("or", 9, 10), ("7", unknown, unknown), ("no", 11, 12)),
    ]
    transcript[1]["start"] = 8
    assert said(transcript) == [("A", "In 2014"), ("B", "£13 or 7 no")]


def test_a_segment_with_no_times_at_all_starts_when_its_first_timed_word_does():
    transcript = [*timed(("Go", 1, 2), ("on", 2, 3)), *timed(("7", None, None), ("days", 11, 12))]
    assert said(transcript) == [("A", "Go on"), ("B", "7 days")]


def test_an_interruption_splits_a_sentence():
    transcript = timed(("I", 10, 11), ("was", 11, 12), ("what", 12, 12.3))
    assert said(transcript) == [("B", "I was"), ("A", "what")]


def test_a_last_word_that_spills_over_the_hand_over_stays_with_its_sentence():
    transcript = timed(("Not", 10, 11), ("now", 11, 11.9), ("though.", 11.9, 12.4), ("Oh.", 13, 14))
    assert said(transcript) == [("B", "Not now though."), ("A", "Oh.")]


def test_a_first_word_spoken_over_someone_stays_with_its_sentence():
    result = result_of([(0, 5, "A"), (4.5, 9, "B")], exclusive=[(0, 5, "A"), (5, 9, "B")])
    transcript = timed(("Done.", 3, 4), ("And", 4.5, 4.9), ("I'm", 5, 6), ("next.", 6, 7))
    assert said(transcript, result) == [("A", "Done."), ("B", "And I'm next.")]


def test_a_cue_with_two_speakers_is_split_at_the_sentence_nearest_the_change():
    cue = [{"start": 9, "end": 14, "text": "Is that all of it? Yes, that is everything."}]
    assert said(cue) == [("B", "Is that all of it?"), ("A", "Yes, that is everything.")]


def test_a_cue_without_punctuation_is_split_by_time():
    cue = [{"start": 9, "end": 15, "text": "one two six ten red tan"}]
    assert said(cue) == [("B", "one two six"), ("A", "ten red tan")]


def test_a_cue_that_runs_a_little_late_is_not_split():
    cue = [{"start": 9, "end": 12.6, "text": "and so that is all of it"}]
    assert said(cue) == [("B", "and so that is all of it")]


def test_words_are_kept_when_no_speech_was_found():
    assert said(timed(("Thanks", 0, 1), ("all", 1, 2)), result_of([])) == [
        ("UNKNOWN", "Thanks all")
    ]


def test_a_transcript_far_longer_than_the_recording_draws_a_warning(caplog):
    said(timed(("padded", 29, 30)))
    assert caplog.messages == []
    said(timed(("milliseconds", 9000, 9400)))
    assert "lasts 15 s, but the transcript goes on to 9400 s" in caplog.text


def test_an_hour_is_labelled_turn_by_turn_and_the_transcript_is_untouched():
    result, transcript = long_result(hours=1)
    before = copy.deepcopy(transcript)
    pairs = zip(result.turns, transcript["segments"], strict=True)
    assert said(transcript, result) == [(turn.speaker, s["text"].strip()) for turn, s in pairs]
    assert transcript == before


TIMES = st.none() | st.floats(-1, 20)
WORDS = st.tuples(st.sampled_from(["a", "a.", "ab", "b,", "é", "<&", "-"]), TIMES, TIMES)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(WORDS, max_size=6), max_size=4), st.sampled_from(["", " "]))
def test_every_word_is_kept_in_order_with_a_speaker_whatever_its_times(segments, space):
    transcript = [
        timed(*((space + w, s, e) for w, s, e in words), text="", start=3 * index)[0]
        for index, words in enumerate(segments)
    ]
    utterances = RESULT.label(transcript)
    expected = [word for words in segments for word, _, _ in words]
    assert " ".join(utterance.text for utterance in utterances).split() == expected
    assert all(u.speaker in ("A", "B") and 0 <= u.start <= u.end for u in utterances)
