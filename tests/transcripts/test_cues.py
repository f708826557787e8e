"""Subtitles that repeat themselves, or that hold more than the words."""

import re

import pytest
from support.results import result_of

from speakrs_py.errors import TranscriptError
from speakrs_py.output import render
from speakrs_py.output.text import clock

RESULT = result_of([(0, 3, "A"), (3, 9, "B")])


def subtitles(format, cues):
    """Each cue is (start, end, text), or a text that takes the next second."""
    timed = [(at, at + 1, cue) if isinstance(cue, str) else cue for at, cue in enumerate(cues)]
    head, point = ("WEBVTT\n\n", ".") if format == "vtt" else ("", ",")
    return head + "".join(
        f"{number}\n{clock(start, point)} --> {clock(end, point)}\n{text}\n\n"
        for number, (start, end, text) in enumerate(timed, 1)
    )


@pytest.fixture(params=["srt", "vtt"])
def said(request, saved):
    def by_speaker(cues):
        text = render(RESULT, "txt", transcript=saved(subtitles(request.param, cues)))
        return [line.partition("] ")[2] for line in text.splitlines() if line]

    return by_speaker


def highlighted(mark):
    lines = [["so", "so", "good"], ["so", "so", "good"]]
    return [mark(words[:at], words[at], words[at + 1 :]) for words in lines for at in range(3)]


REPEATING = {
    "rolling, with word times": [
        (0, 2.99, " \nso<00:00:01.000><c> so</c><00:00:02.000><c> good</c>"),
        (2.99, 3, "so so good\n "),
        (3, 6, "so so good\nso<00:00:04.000><c> so</c><00:00:05.000><c> good</c>"),
    ],
    "rolling, converted": [
        (0, 2.99, "so so good"),
        (2.99, 3, "so so good"),
        (3, 6, "so so good\nso so good"),
        (6, 6.01, "so so good"),
    ],
    "three lines rolling": [
        (0, 2, "so so"),
        (2, 3, "so so\ngood"),
        (3, 4, "so so\ngood\nso"),
        (5, 6, "good\nso\nso good"),
    ],
    "growing": [" ".join(["so", "so", "good"][:count]) for count in (1, 2, 3)]
    + ["so so good\n" + " ".join(["so", "so", "good"][:count]) for count in (1, 2, 3)],
    "sliding": ["so", "so so", "so so good", "so good so", "good so so", "so so good"],
    "underlined": highlighted(lambda a, word, b: " ".join([*a, f"<u>{word}</u>", *b])),
    "coloured in italics": highlighted(
        lambda a, word, b: "<i>" + " ".join([*a, f'<font color="red">{word}</font>', *b]) + "</i>"
    ),
    "karaoke": highlighted(lambda a, word, b: " ".join([f"<b>{' '.join([*a, word])}</b>", *b])),
    "underlined, with pauses": [
        (0, 1, "<u>so</u> so good so so good"),
        (1, 1.5, "so so good so so good"),
        (1.5, 2, "so <u>so</u> good so so good"),
        (2, 3, "so so <u>good</u> so so good"),
        (3, 3.1, "so so good so so good"),
        (3.1, 4, "so so good <u>so</u> so good"),
        (4, 9, "so so good so <u>so good</u>"),
    ],
    "twice over": [(0, 3, "so so good")] * 2 + [(3, 6, "so so good")] * 2,
}


@pytest.mark.parametrize("kind", REPEATING)
def test_a_word_that_is_shown_several_times_is_said_once(kind, said):
    assert said(REPEATING[kind]) == ["A: so so good", "B: so so good"]


@pytest.mark.parametrize(
    "lines",
    [
        ["No.", "No.", "No."],
        ["No.", "No.", "No. I said no."],
        ["<i>No way.</i>", "No way.", "<b>No way.</b>"],
        ["I think", "I think so", "so do I"],
        ["We", "Well", "Well-being"],
    ],
)
def test_what_people_repeat_is_kept(lines, said):
    assert said(lines) == ["A: " + re.sub("</?.>", "", " ".join(lines))]


@pytest.mark.parametrize(
    "lines, text",
    [
        (["今日は\nいい天気", "iPhoneで、\n15枚"], "今日はいい天気iPhoneで、15枚"),
        (["New\nYorkへ<br>行く\u3000はい"], "New Yorkへ行く\u3000はい"),
        (["<ruby>東京<rt>とうきょう</rt></ruby>と<ruby>京<rp>(</rp><rt>きょう</ruby>"], "東京と京"),
        (["今日", "今日は", "今日は晴れ"], "今日は晴れ"),
        (["안녕\n하세요"], "안녕 하세요"),
    ],
)
def test_text_without_spaces_stays_as_written(lines, text, said):
    assert said(lines) == [f"A: {text}"]


@pytest.mark.parametrize("format", ["srt", "vtt", "json"])
def test_our_own_results_are_labelled_afresh(format, saved):
    lines = [(0, 3, "Note: hello."), (3, 6, "はい、iPhoneです。"), (6, 9, "Bye now.")]
    earlier = result_of([(0, 6, "Dr. Ann Lee"), (6, 9, "SPEAKER_01")])
    words = [{"start": start, "end": end, "text": text} for start, end, text in lines]
    again = RESULT.label(saved(render(earlier, format, transcript=words)))
    assert [(line.speaker, line.text) for line in again] == [
        (speaker, text) for speaker, (_, _, text) in zip("ABB", lines, strict=True)
    ]


@pytest.mark.parametrize("format", ["srt", "vtt", "json"])
def test_our_own_results_without_words_are_refused(format, saved):
    with pytest.raises(TranscriptError, match="no words"):
        RESULT.label(saved(render(result_of([(0, 6, "SPEAKER_00")]), format)))


def test_a_colon_makes_a_name_only_where_cues_have_names(said):
    assert said(["Rule one: go.", "Then stop."]) == ["A: Rule one: go. Then stop."]
    assert said(["Ann: Go.", "Ann: Stop.", "Bo: Yes.", "Bo: No.", "Rule one: go.", "Added."]) == [
        "A: Go. Stop. Yes.",
        "B: No. Rule one: go. Added.",
    ]
