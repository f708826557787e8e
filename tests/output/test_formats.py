import csv
import io
import json
from pathlib import Path
from urllib.parse import unquote, urljoin

import av
import pytest
from pyannote.database.util import load_rttm
from support.results import result_of

from speakrs_py.errors import UsageError
from speakrs_py.output import FORMATS, audio_link, render

RESULT = result_of(
    [(0.5, 2.0, "Ann"), (1.5, 3725.0004, "Bo")],
    exclusive=[(0.5, 2.0, "Ann"), (2.0, 3725.0004, "Bo")],
    embeddings=[[1, 0.5], [0, 2]],
    duration=3800,
    name="call",
    models={"embedding": "voices.onnx@12ab"},
)
WORDS = [
    {"word": " Hello.", "start": 0.5, "end": 1.0},
    {"word": " Hi", "start": 2.5, "end": 3.0},
    {"word": " there.", "start": 3.0, "end": 3.5},
]
TRANSCRIPT = {"segments": [{"start": 0.5, "end": 3.5, "text": " Hello. Hi there.", "words": WORDS}]}
HOSTILE = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "<script>", "<i>a</i>", "a --> b", "{\\an8}&lt;"]


def saying(text, speaker="Ann", name="call"):
    """The arguments of `render` for one speaker who says `text`."""
    transcript = [{"start": 0, "end": 1, "text": text}]
    return {"result": result_of([(0, 1, speaker)], name=name), "transcript": transcript}


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        (
            "rttm",
            "SPEAKER call 1 0.500 1.500 <NA> <NA> Ann <NA> <NA>\n"
            "SPEAKER call 1 1.500 3723.500 <NA> <NA> Bo <NA> <NA>\n",
        ),
        ("csv", "file,start,end,speaker\ncall,0.500,2.000,Ann\ncall,1.500,3725.000,Bo\n"),
        ("txt", "[00:00:00.500 - 00:00:02.000] Ann\n[00:00:01.500 - 01:02:05.000] Bo\n"),
        (
            "srt",
            "1\n00:00:00,500 --> 00:00:02,000\nAnn\n\n2\n00:00:01,500 --> 01:02:05,000\nBo\n\n",
        ),
        (
            "vtt",
            "WEBVTT\n\n00:00:00.500 --> 00:00:02.000\n<v Ann>Ann\n\n"
            "00:00:01.500 --> 01:02:05.000\n<v Bo>Bo\n\n",
        ),
    ],
)
def test_turns_in_each_format(format, expected):
    assert render(RESULT, format) == expected


@pytest.mark.parametrize(
    ("format", "last_lines"),
    [
        ("csv", "speaker,text\ncall,0.500,1.000,Ann,Hello.\ncall,2.500,3.500,Bo,Hi there.\n"),
        ("txt", "] Ann: Hello.\n\n[00:00:02.500 - 00:00:03.500] Bo: Hi there.\n"),
        ("srt", "Ann: Hello.\n\n2\n00:00:02,500 --> 00:00:03,500\nBo: Hi there.\n\n"),
        ("vtt", "<v Ann>Ann: Hello.\n\n00:00:02.500 --> 00:00:03.500\n<v Bo>Bo: Hi there.\n\n"),
    ],
)
def test_a_transcript_in_each_format(format, last_lines):
    assert render(RESULT, format, transcript=TRANSCRIPT).endswith(last_lines)


def test_json_holds_the_whole_result_and_more_on_request():
    plain = json.loads(render(RESULT, "json"))
    ann = {"start": 0.5, "end": 2.0, "speaker": "Ann"}
    assert plain == {
        "format_version": 1,
        "file": "call",
        "duration": 3800,
        "models": {"embedding": "voices.onnx@12ab"},
        "speaker_digest": "",
        "speakers": ["Ann", "Bo"],
        "talk_time": {"Ann": 1.5, "Bo": 3723.5},
        "turns": [ann, {"start": 1.5, "end": 3725, "speaker": "Bo"}],
        "exclusive_turns": [ann, {"start": 2, "end": 3725, "speaker": "Bo"}],
    }
    full = json.loads(render(RESULT, "json", embeddings=True, transcript=TRANSCRIPT))
    assert full["embeddings"] == {"Ann": [1, 0.5], "Bo": [0, 2]}
    words = [{"start": 0.5, "end": 1, "word": "Hello."}]
    assert full["transcript"][0] == {**ann, "end": 1, "text": "Hello.", "words": words}


@pytest.mark.parametrize("format", FORMATS)
def test_exclusive_gives_one_speaker_at_a_time(format):
    one_at_a_time = result_of(
        RESULT.exclusive_turns, duration=3800, name="call", models=RESULT.models
    )
    assert render(RESULT, format, exclusive=True) == render(one_at_a_time, format)


def test_a_recording_with_no_speech_gives_valid_empty_files():
    silence = result_of([])
    texts = {format: render(silence, format) for format in FORMATS}
    assert texts["rttm"] == texts["srt"] == texts["txt"] == ""
    assert texts["csv"] == "file,start,end,speaker\n"
    assert texts["vtt"] == "WEBVTT\n\n"
    assert json.loads(texts["json"])["turns"] == []
    assert "0 speakers" in silence._repr_html_()


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("réunion du lundi", "réunion_du_lundi"),
        ("9.41\u202fAM\n2", "9.41_AM_2"),
        ('"quoted', "_quoted"),
        ("caf\udce9", "caf_"),
        ("null", "null_"),
        ("NA", "NA_"),
        ("", "_"),
        ("007", "007"),
    ],
)
def test_pyannote_loads_our_rttm_whatever_the_names(name, field, tmp_path):
    path = tmp_path / "out.rttm"
    path.write_bytes(result_of([(1, 2.5, name)], name=name).rttm().encode())
    assert len(path.read_text(encoding="utf-8").split()) == 10
    [(turn, _, speaker)] = load_rttm(path)[field].itertracks(yield_label=True)
    assert (turn.start, turn.end, speaker) == (1, 2.5, field)


def test_rounding_never_makes_exclusive_turns_overlap():
    first, second = result_of([(0.0006, 1.0002, "A"), (1.0002, 2, "B")]).rttm().splitlines()
    assert first.split()[3:5] == ["0.001", "0.999"]
    assert second.split()[3] == "1.000"


@pytest.mark.parametrize("text", [*HOSTILE, 'say "a,b"\r\n=2'])
def test_no_csv_cell_is_a_formula(text):
    written = render(format="csv", **saying(text, speaker=text, name=text))
    [row] = csv.DictReader(io.StringIO(written))
    for cell in (row["file"], row["speaker"], row["text"]):
        assert cell.lstrip()[0] not in "=+-@"
        assert cell.removeprefix("'").split() == text.split()


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_ffmpeg_shows_tags_in_subtitles_as_text(format, tmp_path):
    path = tmp_path / f"out.{format}"
    path.write_bytes(render(format=format, **saying("<b>hi</b>", speaker="<script>")).encode())
    with av.open(str(path)) as container:
        [shown] = container.decode(subtitles=0)
    assert shown.ass.decode().replace("\u2060", "").endswith(",<script>: <b>hi</b>")


def test_a_long_utterance_becomes_several_cues_with_every_word():
    words = [f"word{index}" for index in range(60)]
    cues = render(format="srt", **saying(" ".join(words))).strip().split("\n\n")
    texts = [cue.splitlines()[2].removeprefix("Ann: ") for cue in cues]
    assert " ".join(texts).split() == words
    assert max(map(len, texts)) <= 120


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("xml", {}, "unknown format 'xml'"),
        ("rttm", {"transcript": TRANSCRIPT}, "cannot hold a transcript"),
        ("csv", {"embeddings": True}, "cannot hold embeddings"),
    ],
)
def test_nothing_asked_for_is_silently_left_out(format, options, message):
    with pytest.raises(UsageError, match=message):
        render(RESULT, format, **options)


def test_the_audio_link_leads_from_the_page_to_the_recording(tmp_path):
    recording, page = tmp_path / "in" / "a #1 50%?.wav", tmp_path / "out" / "deep" / "a.html"
    link = audio_link(recording, page)
    assert Path(unquote(link)) == Path("../../in", recording.name)
    assert urljoin(page.as_uri(), link) == audio_link(recording) == recording.as_uri()
