"""`speakrs-py render`"""

import json
from pathlib import Path

import pytest
from support.command import contents, diarize
from support.results import result_of
from typer.testing import CliRunner

from speakrs_py import output
from speakrs_py.cli.main import app

RESULT = result_of([(0, 2, "A"), (3, 5, "B"), (6, 8, "C=D")], name="talk")
WORDS = [{"start": at, "end": at + 2, "text": f"Line {at}."} for at in (0, 3, 6)]


def render(arguments):
    return CliRunner().invoke(app, ["render", *arguments.split()], catch_exceptions=False)


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("talk.json").write_text(output.render(RESULT, "json", transcript=WORDS, embeddings=True))


def test_speakers_are_renamed_and_merged_with_their_words():
    assert render("talk.json --rename A=Ann --rename B=Ann --rename C=D=Zoë").stdout == (
        "[00:00:00.000 - 00:00:05.000] Ann: Line 0. Line 3.\n\n"
        "[00:00:06.000 - 00:00:08.000] Zoë: Line 6.\n"
    )


def test_formats_go_to_a_file_or_a_folder_and_json_comes_back_whole():
    render("talk.json -o named.srt")
    assert Path("named.srt").read_text() == output.render(RESULT, "srt", transcript=WORDS)
    render("talk.json -o out --format json --format rttm")
    assert json.loads(Path("out/talk.json").read_text()) == json.loads(
        Path("talk.json").read_text()
    )
    assert Path("out/talk.rttm").read_text() == RESULT.rttm()


def test_a_page_links_to_the_recording():
    Path("my-talk.wav").touch()
    render("talk.json -o out/page.html --recording my-talk.wav")
    assert "../my-talk.wav" in Path("out/page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("talk.json -o talk.json --rename A=Ann --overwrite", 2, "is an input"),
        ("talk.json -o . --format txt --format json --overwrite", 2, "is an input"),
        ("talk.json --rename Ann", 2, "OLD=NEW"),
        ("talk.json --rename Z=Ann", 2, "no speaker Z"),
        ("talk.json --rename A=Ann --rename A=Bo", 2, "two names"),
        ("talk.json --format txt --format srt", 2, "one format"),
        ("gone.json", 1, "gone.json: No such file"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(arguments, status, message):
    before = contents(Path())
    outcome = render(arguments)
    [line] = outcome.stderr.splitlines()
    assert outcome.exit_code == status and message in line
    assert contents(Path()) == before


def test_only_a_file_that_nobody_has_edited_is_replaced_unasked(clip, models):
    arguments = [clip("in/deep/a.wav").parts[0], "-o", "out", "--format", "txt", *models]
    diarize(*arguments)
    text = Path("out/deep/a.txt")
    for name in "Ann", "Anna":
        assert render(f"talk.json --rename A={name} -o {text}").exit_code == 0
        diarize(*arguments)
        assert f"{name}: " in text.read_text()
    text.write_text("corrected")
    assert "--overwrite" in render(f"talk.json -o {text}").stderr
    assert text.read_text() == "corrected"
    assert render(f"talk.json -o {text} --overwrite").exit_code == 0
