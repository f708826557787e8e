from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.results import result_of

from speakrs_py.output import render
from speakrs_py.output.subtitles import cues
from speakrs_py.transcripts import read_transcript

HOSTILE = ["=1+1", "<script>", "<i>a</i>", "a --> b", "{\\an8}&lt;", "a<br>b"]


def shown(turns, duration=60):
    return [cue[:3] for cue in cues(result_of(turns, duration=duration), None)]


@pytest.mark.parametrize(
    "turns, expected",
    [
        ([(0, 9, "A"), (2, 2.017, "B")], [(0, 9, "A"), (2, 3, "B")]),
        ([(0, 9, "A"), (2, 2.2, "B"), (2.5, 4, "B")], [(0, 9, "A"), (2, 4, "B")]),
        ([(0, 2, "A"), (2, 2.3, "B"), (2.5, 9, "A")], [(0, 2, "A"), (2, 3, "B"), (3, 9, "A")]),
        ([(0, 2, "A"), (2, 2.017, "B"), (2.017, 9, "A")], [(0, 2, "A"), (2.017, 9, "A")]),
        ([(59.7, 60, "A")], [(59, 60, "A")]),
    ],
)
def test_a_brief_turn_shows_for_a_second(turns, expected):
    assert shown(turns) == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.017, 2), st.sampled_from("ABC")), max_size=20))
def test_turns_that_never_overlap_give_readable_cues_that_never_do(lengths):
    edges = pairwise(accumulate((length for length, _ in lengths), initial=0))
    found = shown([(*edge, speaker) for edge, (_, speaker) in zip(edges, lengths, strict=True)])
    assert all(end - start > 0.999 for start, end, _ in found)
    assert all(before[1] <= cue[0] for before, cue in pairwise(found))


def test_brief_words_show_long_enough_to_be_read():
    lines = [{"start": at, "end": at, "text": "Oh, yes."} for at in (1, 1.25, 2, 5)]
    result = result_of([(0, 9, "A")])
    times = [cue[:2] for cue in cues(result, result.label(lines))]
    assert times == [(1, 1.5), (1.25, 2), (2, 3), (5, 6)]


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("text", [*HOSTILE, "a\n\n2\n00:00:05,000 --> 00:00:06,000\nb"])
def test_subtitles_read_back_as_the_same_text(format, text, tmp_path):
    lines = [{"start": 0, "end": 1, "text": text}]
    path = tmp_path / f"out.{format}"
    path.write_bytes(render(result_of([(0, 1, text)]), format, transcript=lines).encode())
    [cue] = read_transcript(path).segments
    assert [word.text.strip() for word in cue.words] == text.split()
