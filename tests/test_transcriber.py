"""--transcribe, with the real Whisper tiny."""

import io
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import faster_whisper
import numpy as np
import pytest
import soundfile
from support.command import clip, contents, diarize, models  # noqa: F401

from speakrs_py import Pipeline
from speakrs_py.transcriber import Transcriber

RATE = 16_000


@pytest.fixture
def run(models, whisper, clip):  # noqa: F811
    options = ["--transcribe", "--whisper", whisper, *models]
    clip("in/a.wav", 12.4, 2)
    return lambda arguments, **more: diarize(*options, *arguments.split(), **more)


@pytest.fixture(scope="module")
def transcriber(standin, campplus, whisper):
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        yield Transcriber(pipeline, whisper)


def test_a_piped_m4a_becomes_subtitles_with_both_speakers(run, sample_audio, campplus):
    with av.open(m4a := io.BytesIO(), "w", "ipod") as container:
        stream = container.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(sample_audio[None], "flt", "mono")
        frame.rate = RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    srt = run(f"- --format srt --speaker-model {campplus}", input=m4a.getvalue()).stdout
    diane, sheila = (
        re.search(rf"(?m)^(\w+): .*{w}", srt)[1] for w in ("were there", "much difference")
    )
    assert {diane, sheila} == {"SPEAKER_00", "SPEAKER_01"}


def test_a_folder_gets_each_format_and_is_redone_only_for_another_whisper(run):
    soundfile.write("in/silence.wav", np.zeros(RATE), RATE)
    Path("in/text.wav").write_text("Minutes")
    arguments = "in -o out --format txt --format rttm"
    assert run(arguments).stderr.startswith("error: in/text.wav: ")
    results = contents(Path("out"))
    assert b"Jersey" in results["a.txt"] and results["a.rttm"].startswith(b"SPEAKER a ")
    assert results["silence.txt"] == b""
    assert "2 already done" in run(arguments).stderr
    assert "already done" not in run(f"{arguments} --language en-US").stderr
    assert "no such folder" in run(f"{arguments} --language en-US --whisper in/gone").stderr


def test_no_word_goes_to_a_speaker_whom_tidying_drops(run):
    saved = json.loads(run("in --format json --min-duration 9").stdout)
    assert {line["speaker"] for line in saved["transcript"]} == {"UNKNOWN"}


def test_words_keep_their_times_across_a_long_silence(transcriber, sample_audio):
    first, second = (sample_audio[round(at * RATE) :][:30_400] for at in (12.4, 22.1))
    audio = np.concatenate([np.zeros(40 * RATE), first, np.zeros(50 * RATE), second])
    steps = []
    result = transcriber((audio, RATE), language="en", progress=steps.append)
    words = [word for line in result.transcript for word in line.words]
    assert all(39.5 < w.start <= w.end < 42.4 or 91.4 < w.start <= w.end < 93.9 for w in words)
    assert [round(word.end) for word in words if re.search("Jersey|difference", word.text)] == [
        42,
        94,
    ]
    done = [step.done_s for step in steps]
    assert done == sorted(done) and done[-1] == result.duration


@pytest.mark.parametrize("sign", [{"tokens": range(224)}, {"compression_ratio": 9}])
def test_whisper_tries_shorter_excerpts_where_it_loses_its_way(
    sign, transcriber, sample_audio, monkeypatch
):
    def transcribe(_, samples, language, **options):
        lost = len(samples) > 6 * RATE
        word = SimpleNamespace(start=0.5, end=1, word=" lost" if lost else " found")
        fields = {"tokens": [], "compression_ratio": 1} | (sign if lost else {})
        return [SimpleNamespace(words=[word], **fields)], None

    monkeypatch.setattr(faster_whisper.BatchedInferencePipeline, "transcribe", transcribe)
    result = transcriber((sample_audio[11 * RATE : 19 * RATE], RATE), language="en")
    assert " ".join(line.text for line in result.transcript) == "found found"


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("--language english", 2, "no language 'english'"),
        ("--format rttm", 2, "cannot hold a transcript"),
        ("--transcript a.srt", 2, "--transcript"),
        ("--ray local", 2, "--ray"),
        ("--whisper smal", 1, "no such folder.* small, "),
        ("--whisper in", 1, "needs model.bin"),
    ],
)
def test_a_refusal_is_one_line(arguments, status, message, run):
    outcome = run(f"in {arguments}")
    assert outcome.exit_code == status
    assert re.fullmatch(f"error: .*{message}.*\n", outcome.stderr)


def test_without_the_extra_the_error_gives_the_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    assert re.fullmatch(r"error: .*pip install .*\[transcribe\].*\n", run("in").stderr)


def test_whisper_is_fetched_once_with_no_telemetry_or_token(run, whisper, monkeypatch):
    from huggingface_hub import constants

    requests = []

    def snapshot_download(repository, *, local_files_only, token=None, **_):
        if not local_files_only:
            requests.append((repository, token, constants.HF_HUB_DISABLE_TELEMETRY))
        if not requests:
            raise FileNotFoundError
        return whisper

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    for _ in range(2):
        assert "Jersey" in run("in --whisper tiny --language en").stdout
    assert requests == [("Systran/faster-whisper-tiny", False, True)]
