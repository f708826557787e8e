"""JSON results, read back."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.results import result_of

from speakrs_py import Diarization
from speakrs_py.errors import TranscriptError, UsageError
from speakrs_py.output import FORMATS, render

NO_VERSION = Path(__file__).with_name("no_version")  # written before the format had a version
RESULT = result_of(
    [(0.5, 2, "Ann", 0.9), (1.5, 9, "Bo", 0.25), (9, 10, "Bo")],
    exclusive=[(0.5, 2, "Ann", 0.9), (2, 9, "Bo", 0.25), (9, 10, "Bo")],
    embeddings=[[0.1, -0.7], [0, 0]],
    name="call",
    models={"embedding": "voices.onnx@12ab"},
    speaker_digest="12ab" * 16,
    similarities={"Ann": 0.75},
)
TRANSCRIPT = [
    {"start": 0.5, "end": 1.5, "text": "Hello, “Bo”."},
    {"start": 3, "end": 5, "text": "你好。我在芝加哥 OK 吗"},
    {"start": 5, "end": 9, "text": "and on " * 30},
]


@pytest.fixture
def load(tmp_path):
    def load(document, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document, indent=2)
        (tmp_path / "saved.json").write_bytes(text.encode(encoding))
        return Diarization.load(tmp_path / "saved.json")

    return load


def document():
    return json.loads(render(RESULT, "json", transcript=TRANSCRIPT, embeddings=True))


@pytest.mark.parametrize("format", FORMATS)
def test_a_loaded_result_gives_every_format_as_the_first_run_would(format, load):
    more = {} if format == "rttm" else {"transcript": TRANSCRIPT}
    more["embeddings"] = format in ("json", "html")
    assert render(load(document()), format) == render(RESULT, format, **more)


def test_a_document_with_no_version_opens_whole():
    result = Diarization.load(NO_VERSION / "sample.json")
    old = json.loads((NO_VERSION / "sample.json").read_bytes())
    new = json.loads(render(result, "json"))
    assert new.pop("talk_time") == pytest.approx(old.pop("talk_time"), abs=0.005)
    assert new == {**old, "format_version": 1, "speaker_digest": "33d7ee5db1aa"}
    assert render(result, "txt") == (NO_VERSION / "sample.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_document_opens_as_a_text_editor_saved_it(encoding, load):
    assert json.loads(render(load(document(), encoding), "json")) == document()


def test_text_corrected_by_hand_reaches_every_format(load):
    corrected = document()
    corrected["transcript"][0]["text"] = "Hello, dear Beau."
    for format in ("txt", "srt", "csv"):
        assert "Hello, dear Beau." in render(load(corrected), format)


def test_embeddings_are_written_only_where_they_were_read_or_asked_for(load):
    assert "embeddings" not in json.loads(render(load(document()), "json", embeddings=False))
    without = load(render(RESULT, "json"))
    assert "embeddings" not in json.loads(render(without.rename({"Bo": "Ann"}).tidy(1), "json"))
    with pytest.raises(UsageError, match="saved without embeddings"):
        render(without, "json", embeddings=True)


def test_a_recording_with_no_speech_reads_back(load):
    written = render(result_of([]), "json", transcript=TRANSCRIPT, embeddings=True)
    assert render(load(written), "json") == written


def test_tidy_keeps_a_speaker_who_has_words(load):
    said = replace(RESULT, transcript=RESULT.label(TRANSCRIPT))
    assert load(render(said.tidy(min_duration=2), "json")).speakers == ["Ann", "Bo"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "result format 2, but this release reads 1. Upgrade"),
        ({"speakers": ["Ann"]}, "turns: item 2: speaker: 'Bo' is not in speakers"),
        ({"speakers": ["Ann", "Bo", "Bo"]}, "stands twice"),
        ({"duration": 1e308}, "duration: expected a number"),
        ({"duration": float("nan")}, "duration: expected a number"),
        ({"turns": [{"start": 2, "end": 1, "speaker": "Bo"}]}, "ends before it starts"),
        ({"turns": [{"start": 2, "speaker": "Bo"}]}, "turns: item 1: end is missing"),
        ({"embeddings": {"Ann": [1], "Bo": [1, 2]}}, "embeddings: they differ in size"),
        ({"embeddings": {"Ann": [1]}}, "embeddings: Bo is missing"),
        ({"file": "\ud800"}, "file: .* surrogates"),
    ],
)
def test_damage_is_named(change, message, load):
    with pytest.raises(TranscriptError, match=rf"saved\.json: .*{message}"):
        load(document() | change)


def test_other_files_are_refused(load, tmp_path):
    whole = render(RESULT, "json")
    for text in ("", whole[:-9], whole * 2, RESULT.rttm(), "[" * 100_000):
        with pytest.raises(TranscriptError, match="not the JSON of one result"):
            load(text)
    for other in (TRANSCRIPT, {"segments": TRANSCRIPT}, {"format_version": 1, "name": "Ann"}):
        with pytest.raises(TranscriptError, match="not a result"):
            load(other)
    with pytest.raises(TranscriptError, match="No such file"):
        Diarization.load(tmp_path / "absent.json")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([None, True, -1, 3, 10**400, "", "x", [], [[]], {}, {"a": 1}]))
def test_any_one_wrong_value_is_refused_or_harmless(tmp_path_factory, data, value):
    holder = damaged = document()
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        key = data.draw(st.sampled_from(keys))
        if not (isinstance(holder[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        holder = holder[key]
    holder[key] = value
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(damaged))
    try:
        result = Diarization.load(path)
    except TranscriptError:
        return
    assert all(isinstance(render(result, format), str) for format in FORMATS)
