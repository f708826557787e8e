"""Each route of a real server, through the client that its users have."""

import base64
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
import soxr
from openai.types.audio import TranscriptionDiarized
from support.command import diarize
from support.scripts import script
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from speakrs_py import Pipeline

form = script("benchmarking.served").form


@pytest.fixture
def transcribe(server):
    with openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="unused") as client:
        yield lambda file, **more: client.audio.transcriptions.create(
            model="gpt-4o-transcribe-diarize", file=file, **more
        )


def data_url(samples, rate=16_000, **more):
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV", **more)
    return "data:audio/wav;base64," + base64.b64encode(file.getvalue()).decode()


def test_an_upload_gets_the_commands_bytes(server, options, speech, tmp_path):
    (words := tmp_path / "words.srt").write_text("1\n00:00:00,200 --> 00:00:03,000\nÇa va bien\n")
    flags = ["--num-speakers=2", "--min-gap=0.5", "--exclusive", "--channel=0", "--embeddings"]
    chosen = {"num_speakers": 2, "min_gap": 0.5, "exclusive": True, "channel": 0}
    formats = "json", "csv", "srt", "vtt", "txt", "html", "rttm"
    flags += [f"--format={format}" for format in formats]
    diarize(speech, *options, *flags, "--transcript", words, "-o", speech.parent)
    for format in formats:
        extras = {} if format == "rttm" else {"transcript": words}
        reply = server.diarize(
            speech, format=format, embeddings=format in ("json", "html"), **chosen, **extras
        )
        assert reply == (200, speech.with_suffix(f".{format}").read_bytes())


def test_json_is_the_default_and_options_may_be_in_the_address(server, speech):
    assert json.loads(server.diarize(speech, track="", language="").body)["turns"]
    assert server.ask("/v1/diarize?format=rttm", form(file=speech)).body.startswith(b"SPEAKER my_")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format": "pdf"}, "unknown format 'pdf'"),
        ({"num_speakers": "two"}, "num_speakers: .*integer"),
        ({"min_speakers": 3, "max_speakers": 2}, "is above max_speakers"),
        ({"channel": 1}, "my call.wav: there is no channel 1"),
        ({"channel": "left"}, "must be mix, split or a number"),
        ({"language": "en"}, "needs transcribe"),
        ({"transcribe": True, "language": "xx"}, "no language 'xx'"),
        ({"speaker_model": "other.onnx"}, "speaker_model: Extra"),
        ({"transcript": "words.srt"}, "transcript: Expected UploadFile"),
    ],
)
def test_a_wrong_option_is_refused_with_its_cause(server, speech, fields, cause):
    status, body = server.diarize(speech, **fields)
    assert status == 400 and re.search(cause, json.loads(body)["error"]["message"])


def test_a_path_is_never_opened(server, speech):
    assert server.diarize(str(speech)).status == 400
    named = form(file=speech).replace(speech.read_bytes(), b"")
    status, body = server.ask("/v1/diarize", named.replace(b"my call.wav", bytes(speech)))
    assert status == 400 and b"the file is empty" in body


def test_a_bad_file_costs_no_other_request(server, speech, tmp_path):
    (bad := tmp_path / "notes.wav").write_text("These are notes.")
    with ThreadPoolExecutor(4) as clients:
        replies = list(clients.map(server.diarize, [speech, bad] * 2))
    assert [reply.status for reply in replies] == [200, 400] * 2
    assert replies[0] == replies[2] and b"notes.wav: not a recording" in replies[1].body
    assert b'"transcript: ' in server.diarize(speech, transcript=bad).body
    assert server.ask("/v1/diarize", b"no form").status == 400


def test_the_openapi_page_loads_nothing_from_elsewhere(server):
    schema = json.loads(server.ask("/openapi.json").body)
    assert set(schema["paths"]) == {"/health", "/v1/diarize", "/v1/audio/transcriptions"}
    assert "multipart/form-data" in schema["paths"]["/v1/diarize"]["post"]["requestBody"]["content"]
    links = re.findall(r'(?:src|href)="(.*?)"', server.ask("/docs").body.decode())
    assert links and all(link[0] == "/" and server.ask(link).status == 200 for link in links)


def test_openais_client_gets_both_speakers_and_the_known_ones_name(
    transcribe, sample_wav, sample_audio
):
    # Over a megabyte, at which form fields are cut off by default.
    sheila = soxr.resample(sample_audio[22 * 16_000 : 27 * 16_000], 16_000, 48_000)
    answer = transcribe(
        sample_wav,
        response_format="diarized_json",
        chunking_strategy={"type": "server_vad", "threshold": 0.5},
        known_speaker_names=["A"],
        known_speaker_references=[data_url(sheila, 48_000, subtype="FLOAT")],
    )
    answer = TranscriptionDiarized.model_validate(answer.to_dict())
    diane, sheila = (
        next(segment.speaker for segment in answer.segments if words in segment.text)
        for words in ("were there", "much difference")
    )
    assert (diane, sheila) == ("B", "A")
    assert answer.text == " ".join(segment.text for segment in answer.segments)
    assert answer.duration == answer.usage.seconds == 30


def test_each_response_format_has_the_same_words(transcribe, speech):
    text = transcribe(speech, language="en", chunking_strategy="auto").text
    assert "New Jersey" in text
    assert transcribe(speech, language="en", response_format="text") == f"{text}\n"
    vtt = transcribe(speech, language="en", response_format="vtt")
    assert vtt.startswith("WEBVTT") and " ".join(re.findall(r">[AB]: (.*)", vtt)) == text
    events = list(transcribe(speech, language="en", response_format="diarized_json", stream=True))
    *_, delta, segment, done = events
    assert (segment.type, segment.id) == ("transcript.text.segment", delta.segment_id)
    assert (done.type, done.text) == ("transcript.text.done", text)
    assert "".join(event.delta for event in events[:-1:2]) == text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"response_format": "verbose_json"}, "response_format: .*diarized_json"),
        ({"prompt": "A call."}, "prompt is not supported"),
        ({"known_speaker_names": ["Ann"]}, "a name for each"),
        ({"known_speaker_references": ["ann.wav"]}, r"references\[0\] must be a data URL"),
        ({"known_speaker_references": [data_url(np.zeros(32_000))]}, "no speech found"),
    ],
)
def test_openais_client_raises_the_cause(transcribe, speech, fields, cause):
    if "known_speaker_references" in fields:
        fields = {**fields, "known_speaker_names": ["Ann"]}
    with pytest.raises(openai.BadRequestError) as caught:
        transcribe(speech, **fields)
    assert caught.value.type == "invalid_request_error"
    assert re.search(cause, caught.value.body["message"])


def test_a_websocket_gets_both_speakers_as_python_does(server, standin, campplus, sample_wav):
    samples = soundfile.read(sample_wav, dtype="int16")[0]
    with server.live() as socket:
        for start in range(0, samples.nbytes, 30_001):  # every other one cuts a sample in two
            socket.send(samples.tobytes()[start : start + 30_001])
        early = socket.recv()
        socket.send("end")
        turns = [(t["start"], t["end"], t["speaker"]) for t in map(json.loads, [early, *socket])]
        assert socket.close_code == 1000
    diane, sheila = ({who for start, end, who in turns if start <= s < end} for s in (12, 25))
    assert diane and sheila and not diane & sheila
    with Pipeline.from_pretrained(standin, campplus, "cpu") as pipeline:
        stream = pipeline.live()
        expected = stream.feed(samples) + stream.finish()
    assert turns == [(round(start, 3), round(end, 3), who) for start, end, who in expected]


def test_a_stream_has_its_own_rate(server, speech):
    with server.live("?sample_rate=8000&delay=0.5") as socket:
        socket.send(soxr.resample(soundfile.read(speech, dtype="int16")[0], 16_000, 8000).tobytes())
        socket.send("end")
        assert 3.5 < max(json.loads(turn)["end"] for turn in socket) <= 4


def test_a_wrong_stream_is_refused_with_its_cause(server):
    for query in "?sample_rate=5", "?sample_rate=fast", "?delay=0", "?rate=8000":
        with pytest.raises(InvalidStatus) as caught, server.live(query):
            pass
        assert caught.value.response.status_code == 400
        assert query[1:].partition("=")[0] in caught.value.response.body.decode()
    with server.live() as socket, pytest.raises(ConnectionClosedError, match=r"1003.*binary"):
        socket.send("stop")
        socket.recv()
