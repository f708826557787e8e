"""Who is let in, the limits, and how a request or the server ends."""

import base64
import json
import socket
import subprocess
import sys
import time
from http.client import HTTPResponse

import numpy as np
import pytest
import soundfile
from support.command import write_tiny_speaker_model
from support.scripts import script
from typer.testing import CliRunner
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from speakrs_py.cli.main import app

form, served = (getattr(script("benchmarking.served"), name) for name in ("form", "served"))

KEY = "open sesame"
LIMITS = "--max-upload=1MB --max-duration=60 --max-requests=1 --max-streams=1 --idle-timeout=1"
# No Whisper. A recording named "held" waits in the pipeline for as long as the file HOLD is there.
PRELUDE = """
import pathlib, sys, time
sys.modules["faster_whisper"] = None
import speakrs_py.pipeline as module
def opening(source, open_audio=module.open_audio, **options):
    while source.name == "held.wav" and HOLD.exists():
        HOLD.write_text("waiting")
        time.sleep(0.02)
    return open_audio(source, **options)
module.open_audio = opening
"""


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return tmp_path_factory.mktemp("guards") / "hold"


@pytest.fixture(scope="module")
def start(standin, hold):
    tiny = write_tiny_speaker_model(hold.with_name("tiny.onnx"))
    options = "--device=cpu", "--models", standin, "--speaker-model", tiny, "--threshold=0.5"
    prelude = f"{PRELUDE}HOLD = pathlib.Path({str(hold)!r})"
    return lambda *more: served(*options, *more, key=KEY, prelude=prelude)


@pytest.fixture(scope="module")
def strict(start):
    with start(*LIMITS.split()) as server:
        yield server


@pytest.fixture
def holding(hold, speech):
    """Sends an upload, and returns its socket once the pipeline has it."""

    def send(server):
        hold.write_text("")
        connection = server.begin(form(file=speech).replace(b"my call.wav", b"held.wav"))
        until(hold.read_text)
        return connection

    yield send
    hold.unlink(missing_ok=True)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def status_on(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status


def handshake(server, **more):
    try:
        with server.live(**more) as stream:
            stream.send("end")
            assert not list(stream)
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def test_another_address_needs_a_key_before_any_model_loads(monkeypatch):
    monkeypatch.setenv("SPEAKRS_PY_API_KEY", " ")
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it took the address"))
    run = CliRunner().invoke(app, ["serve", "--host", "0.0.0.0", "--models", "nowhere"])
    assert run.exit_code == 2 and "SPEAKRS_PY_API_KEY" in run.stderr


def test_a_port_in_use_is_one_line(strict):
    run = CliRunner().invoke(app, ["serve", f"--port={strict.port}", "--models", "nowhere"])
    assert run.exit_code == 1 and run.stderr.startswith("error: cannot listen on 127.0.0.1")


def test_without_the_extra_help_works_and_the_error_gives_the_command():
    program = """import sys
sys.modules.update(dict.fromkeys(["fastapi", "starlette", "uvicorn", "websockets"]))
from speakrs_py.cli.main import app
app(["--help"], standalone_mode=False)
app(["serve"])"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "live streams" in run.stdout and 'pip install ".[serve]"' in run.stderr


@pytest.mark.parametrize("offered", ["", "Bearer", "Bearer open", "Bearer é", "Basic !", KEY])
def test_the_key_is_needed_everywhere_but_health(strict, offered):
    assert strict.ask("/health", Authorization=offered).status == 200
    for path in "/docs", "/openapi.json", "/health/", "/nothing":
        assert strict.ask(path, Authorization=offered).status == 401
    for path in "/v1/diarize", "/v1/audio/transcriptions":
        status, body = strict.ask(path, b"", Authorization=offered)
        assert (status, json.loads(body)["error"]["code"]) == (401, "invalid_api_key")
    assert handshake(strict, additional_headers={"Authorization": offered}) == 401


def test_the_key_opens_every_route_under_any_name(strict, speech):
    assert strict.ask("/v1/diarize", form(file=speech), Host="speech.example").status == 200
    password = base64.b64encode(f"anyone:{KEY}".encode()).decode()
    assert strict.ask("/docs", Authorization=f"Basic {password}").status == 200
    assert handshake(strict) == 101


def test_a_page_of_another_origin_cannot_use_it(server, strict, speech):
    for each in server, strict:
        for origin in "https://site.example", "null", "http://127.0.0.1:1":
            assert each.ask("/v1/diarize", form(file=speech), Origin=origin).status == 403
            assert handshake(each, origin=origin) == 403
        assert handshake(each, origin=f"http://127.0.0.1:{each.port}") == 101


def test_with_no_key_a_sites_name_for_loopback_is_refused(server):
    for host in f"site.example:{server.port}", "localhost.site.example", "[":
        assert server.ask("/docs", Host=host, Origin=f"http://{host}").status == 403
    for host in f"localhost:{server.port}", "[::1]:80":
        assert server.ask("/docs", Host=host, Origin=f"http://{host}").status == 200


def test_a_large_upload_is_refused_before_it_has_arrived(strict):
    body = form(file="").replace(b'"file"', b'"file"; filename="a"')[:-24] + bytes(2**20)
    with strict.begin(body, share=0) as connection:
        assert status_on(connection) == 413
    status, answer = strict.ask("/v1/diarize", iter([body]))  # chunked, so of no stated size
    assert status == 413 and b"limit of 1 MB" in answer


@pytest.mark.parametrize("stated", [True, False])
def test_a_small_file_of_a_long_recording_is_refused(strict, tmp_path, stated):
    soundfile.write(path := tmp_path / "long.flac", np.zeros(600 * 8000, np.int16), 8000)
    if not stated:  # as an encoder leaves it that writes to a pipe
        path.write_bytes(path.read_bytes()[:22] + bytes(4) + path.read_bytes()[26:])
    status, body = strict.diarize(path)
    assert status == 413 and b"long.flac: longer than the limit of 60 s" in body


def test_without_whisper_only_words_are_refused(strict, speech):
    status, body = strict.ask("/v1/audio/transcriptions", form(file=speech))
    assert status == 501 and b".[transcribe]" in body


def test_a_full_server_refuses_until_a_client_leaves_and_its_work_is_cancelled(
    strict, speech, holding
):
    with holding(strict):
        assert strict.diarize(speech).status == 429
        assert strict.ask("/health").status == 200
    until(lambda: strict.diarize(speech).status == 200)


def test_a_stream_past_the_limit_is_refused(strict):
    with strict.live():
        assert handshake(strict) == 429
    until(lambda: handshake(strict) == 101)


def test_idle_clients_are_dropped_but_not_one_that_waits(strict, speech, holding, hold):
    with (
        socket.create_connection(("127.0.0.1", strict.port), 60) as silent,
        strict.live() as stream,
    ):
        silent.sendall(b"GET /hea")
        stream.send(soundfile.read(speech, 32_000, dtype="int16")[0].tobytes())
        with strict.begin(form(file=speech), share=0.5) as stalled:
            assert status_on(stalled) == 408
        with holding(strict) as waiting:
            assert json.loads(stream.recv())["speaker"] == "SPEAKER_00"
            with pytest.raises(ConnectionClosedError, match=r"1008.*idle for 1 s"):
                list(stream)
            assert silent.recv(1) == b""
            time.sleep(2.2)
            hold.unlink()
            assert status_on(waiting) == 200


def test_sigterm_lets_a_running_request_finish_and_gives_a_stream_its_last_turns(
    start, holding, hold, speech
):
    with start() as server, holding(server) as waiting, server.live() as stream:
        stream.send(soundfile.read(speech, dtype="int16")[0].tobytes())
        turns = [stream.recv()]
        server.process.terminate()
        with pytest.raises(ConnectionClosedError, match="1012"):
            turns += stream
        assert json.loads(turns[-1])["end"] > 3.5
        hold.unlink()
        assert status_on(waiting) == 200
        assert server.process.wait() == 0
        assert server.log.read_text().count("\n") == 1
