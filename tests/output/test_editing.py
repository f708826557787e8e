"""Correcting a result in a real browser."""

import json
import random
from dataclasses import replace
from itertools import pairwise

import pytest
from support.page import click_row, highlighted, status
from support.results import long_result, result_of
from typer.testing import CliRunner

from speakrs_py import Diarization
from speakrs_py.cli.main import app
from speakrs_py.output import render

TURNS = [(0, 4, "A", 0.9), (3, 6, "B", 0.4), (6, 8, "C", 0.8), (10, 12, "A", 0.3)]
TURNS += [(13, 15, "A", 0.7), (20, 30, "C", 0.9)]
UNSAID = result_of(
    TURNS,
    exclusive=[TURNS[0], (4, 6, "B", 0.4), *TURNS[2:]],
    embeddings=[[1, 0], [0, 1], [0, 6]],
    name="call",
    speaker_digest="ab" * 32,
    similarities={"A": 0.8},
    writes_embeddings=True,
)
SAID = [
    (0, 3, "Good morning."),
    (4.2, 5.8, "Hello <b> & --> {you}."),
    (6.2, 7.9, "你好。我在这里"),
    (10, 15, "One two three four"),
    (20.2, 24, "Shall we?"),
    (25, 29.8, "and so on " * 20),
]
RESULT = replace(
    UNSAID, transcript=UNSAID.label([{"start": a, "end": b, "text": text} for a, b, text in SAID])
)
BRIEF_TURNS = [(0, 0.2, "A"), (0.2, 0.25, "B"), (0.3, 0.5, "B"), (0.5, 0.7, "A"), (0.7, 0.9, "C")]
BRIEF = result_of(
    [*BRIEF_TURNS, (1, 4, "A"), (4.8, 5, "B")],
    embeddings=UNSAID.embeddings,
    name="call",
    similarities={"A": 0.8},
)


def rename(page, old, new):
    page.locator("button.name").get_by_text(old, exact=True).click()
    page.keyboard.insert_text(new)
    page.keyboard.press("Enter")


def saved(page, format="json"):
    with page.expect_download() as download:
        page.click(f"#save-{format}")
    assert download.value.suggested_filename == f"call.{format}"
    return download.value.path()


def lines(result):
    return [(line.speaker, line.text) for line in result.transcript]


def test_a_rename_a_merge_and_a_moved_turn_reach_render(visit):
    page = visit(render(RESULT, "html"))
    rename(page, "A", "Ann")
    page.locator("button.name").get_by_text("B").click()
    page.locator("#merge").get_by_text("C").click()
    click_row(page, 0, 14 / 30)
    page.locator("#give").get_by_text("C").click()

    path = saved(page)
    rendered = CliRunner().invoke(app, ["render", str(path), "--format", "rttm"])
    result = Diarization.load(path)
    assert rendered.stdout.replace(" <NA>", "").splitlines() == [
        "SPEAKER call 1 0.000 4.000 Ann",
        "SPEAKER call 1 3.000 5.000 C",
        "SPEAKER call 1 10.000 2.000 Ann",
        "SPEAKER call 1 13.000 2.000 C",
        "SPEAKER call 1 20.000 10.000 C",
    ]
    assert result.exclusive_turns == [(0, 4, "Ann"), (4, 8, "C"), *result.turns[2:]]
    assert lines(result)[3:5] == [("Ann", "One two"), ("C", "three four")]
    assert page.locator(".line .name").all_text_contents() == [who for who, _ in lines(result)]
    assert result.speaker_digest == RESULT.speaker_digest

    def spoken(text):
        return [line for line in text.splitlines() if "-->" not in line[:18]]

    assert spoken(saved(page, "srt").read_text("utf-8")) == spoken(render(result, "srt"))


@pytest.mark.parametrize("result", [RESULT, UNSAID, BRIEF], ids=["words", "no words", "brief"])
def test_the_page_renames_merges_and_writes_as_python_does(result, visit):
    page = visit(render(result, "html"))
    names = {"A": "__proto__", "B": "<i>{x}</i> &amp; $&", "C": "<i>{x}</i> &amp; $&"}
    for old, new in names.items():
        rename(page, old, new)
    expected = result.rename(names)
    for format in ("txt", "srt", "vtt"):
        assert saved(page, format).read_bytes().decode() == render(expected, format)
    document = json.loads(render(expected, "json"))
    assert json.loads(saved(page).read_bytes()) == {**document, "similarities": {}}
    assert page.locator("i").count() == 0


def test_a_line_given_to_someone_new_takes_its_time_with_it(visit):
    page = visit(render(RESULT, "html"))
    page.get_by_text("Shall we?").click()
    page.get_by_text("Someone new").click()
    page.keyboard.type("Di 2n")
    page.keyboard.press("Enter")
    assert highlighted(page) == ["Shall we?"]

    result = Diarization.load(saved(page))
    assert result.turns[-2:] == result.exclusive_turns[-2:] == [(20, 24, "Di 2n"), (24, 30, "C")]
    assert [turn.confidence for turn in result.turns[-2:]] == [1, 0.9]
    assert [who for who, _ in lines(result)[-2:]] == ["Di 2n", "C"]
    assert result.embeddings.tolist() == [[1, 0], [0, 1], [0, 6], [0, 0]]


def test_no_run_of_edits_loses_a_word_or_a_moment(visit):
    result, transcript = long_result(hours=0.02, speakers=4)
    result = replace(result, name="call", transcript=result.label(transcript))
    page = visit(render(result, "html"))
    keys = ["ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown", "ArrowUp", *"1234", "Control+z"]
    for key in random.Random(0).choices(keys, k=80):
        page.keyboard.press(key)
    edited = Diarization.load(saved(page))

    assert lines(edited) != lines(result)
    assert [text for _, text in lines(edited)] == [text for _, text in lines(result)]
    assert edited.turns == edited.exclusive_turns
    assert all(a.end <= b.start for a, b in pairwise(edited.turns))
    assert sum(edited.talk_time.values()) == pytest.approx(sum(result.talk_time.values()), abs=0.02)
    assert lines(replace(edited, transcript=edited.label(transcript))) == lines(edited)


def test_undo_and_redo_go_through_every_edit(visit):
    page = visit(render(RESULT, "html"))
    click_row(page, 1, 5 / 30)
    page.keyboard.press("1")
    assert page.locator("button.name").all_text_contents() == ["A", "C"]
    rename(page, "C", "Cy")
    edited = saved(page).read_bytes()

    page.click("#undo")
    page.keyboard.press("Control+z")
    assert page.locator("#undo").is_disabled()
    assert page.locator(".line .name").all_text_contents() == [who for who, _ in lines(RESULT)]
    assert json.loads(saved(page).read_bytes()) == json.loads(render(RESULT, "json"))
    page.click("#redo")
    page.keyboard.press("Control+Shift+Z")
    assert saved(page).read_bytes() == edited


def test_a_key_goes_round_the_doubtful_turns_until_each_is_decided(visit):
    page = visit(render(RESULT, "html"))
    marked = (
        "c => [2, 11].map(t => c.getContext('2d').getImageData(c.width * t / 30, 2, 1, 1).data[3])"
    )
    page.wait_for_function(
        f"c => ({marked})(c)[1]", arg=page.locator("canvas").first.element_handle()
    )
    assert page.locator("canvas").first.evaluate(marked) == [0, 255]
    assert page.locator(".doubtful .name").all_text_contents() == ["B", "A"]
    for turn in (
        "B, 0:03 to 0:06 · confidence 0.40",
        "A, 0:10 to 0:12 · confidence 0.30",
        "B, 0:03",
    ):
        page.keyboard.press("n")
        assert turn in status(page)
    for key in "2n3":  # confirms one, and gives the other away
        page.keyboard.press(key)
    assert page.locator("#next-doubt").is_disabled()
    turns = Diarization.load(saved(page)).turns
    assert [(turns[at].speaker, turns[at].confidence) for at in (1, 3)] == [("B", 1), ("C", 1)]


def test_leaving_asks_first_only_while_edits_are_unsaved(visit):
    page = visit(render(RESULT, "html"))
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    rename(page, "A", "Ann")
    saved(page)
    page.reload()
    assert asked == []
    rename(page, "A", "Ann")
    page.reload()
    assert asked == ["beforeunload"]
