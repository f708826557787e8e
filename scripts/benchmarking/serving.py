"""The server's tables, with the CAM++ that make_test_models.py writes beside the models."""

import json
import subprocess
import sys
import threading
import time
import wave
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarking.bench import DIARIZE, Bench, run
from benchmarking.cells import time_cell
from benchmarking.served import Served, form, served

CLIENTS, UPLOADS, STREAMS = 16, 200, 4
RATE = 16_000
MAP = """import sys, time
from speakrs_py import Pipeline
from speakrs_py.output import render
pipeline, paths = Pipeline.from_pretrained(*sys.argv[1:4]), sys.argv[4:]
list(pipeline.map(paths[:16]))
start = time.perf_counter()
for _, result in pipeline.map(paths):
    render(result, "json")
print(time.perf_counter() - start)"""


def server_soak(bench: Bench) -> Iterator[tuple]:
    """Uploads of 6 s from 16 clients, a tenth bad and a tenth dropped, beside 4 live streams."""
    yield "Measure", "Result"
    clips = _clips(bench, 20, 6)
    lines = run(DIARIZE, *clips, "--format=json", *_options(bench)).output.splitlines(keepends=True)
    (bad := bench.folder / "bad.wav").write_bytes(clips[0].read_bytes()[44:1000])
    samples = _samples(bench)

    def upload(number: int) -> str:
        clip = number * 7 % len(clips)
        if number % 10 == 3:
            return f"Bad uploads with status {server.diarize(bad).status}"
        if number % 10 == 8:  # half while they arrive, and half while they are worked on
            with server.begin(form(file=clips[clip]), share=1 if number % 20 == 8 else 0.5):
                time.sleep(0.05)
            return "Dropped uploads"
        status, body = server.diarize(clips[clip])
        same = body == lines[clip].encode()
        return (
            f"Good uploads with status {status} and {'the' if same else 'NOT the'} command's bytes"
        )

    def load(uploads: int) -> tuple[Counter, list[float]]:
        done = threading.Event()
        with ThreadPoolExecutor(CLIENTS + STREAMS) as clients:
            streams = [clients.submit(_stream, server, samples, done) for _ in range(STREAMS)]
            try:
                outcomes = Counter(clients.map(upload, range(uploads)))
            finally:
                done.set()
        time.sleep(3)
        return outcomes, sorted(wait for stream in streams for wait in stream.result())

    with _served(bench) as server:
        load(2 * CLIENTS)
        before = _held(server)
        outcomes, waits = load(max(20, UPLOADS // bench.shrink))
        yield from sorted(outcomes.items())
        yield "Errors in the server's log", server.log.read_text().lower().count("error")
        spread = f"{waits[len(waits) // 2]:.2f} s median, {waits[-1]:.2f} s at most"
        yield "From a live turn's start to its message (the delay allows 3 s)", spread
        for name, after in _held(server).items():
            yield f"{name}, after a warm-up and at the end", f"{before[name]}, {after}"


def server_throughput(bench: Bench) -> Iterator[tuple]:
    """Uploads of 20 s from 16 clients on the same machine, beside `pipeline.map`."""
    yield "Way", "Files", "Time", "Against `map`"
    clips = _clips(bench, max(CLIENTS, 48 // bench.shrink), 20)
    map_s = run(sys.executable, "-c", MAP, *_models(bench), *clips).report
    yield "`pipeline.map`", len(clips), time_cell(map_s), ""
    with _served(bench) as server, ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(server.diarize, clips[:CLIENTS]))
        start = time.perf_counter()
        statuses = {reply.status for reply in clients.map(server.diarize, clips)}
        server_s = time.perf_counter() - start
    if statuses != {200}:
        raise RuntimeError(f"the server answered with {statuses}")
    yield "The server", len(clips), time_cell(server_s), f"{map_s / server_s:.2f}"


def _stream(server: Served, samples: bytes, done: threading.Event) -> list[float]:
    """Speaks in real time, from the first word until `done`. Gives the wait for each turn."""
    waits, step, sent = [], 2 * RATE // 10, 0
    with server.live() as socket:
        start = time.perf_counter()
        while not (done.is_set() and waits):
            try:
                turn = socket.recv(max(0, start + (sent + step) / (2 * RATE) - time.perf_counter()))
                waits.append(time.perf_counter() - start - json.loads(turn)["start"])
            except TimeoutError:
                socket.send(samples[(at := sent % (len(samples) - step)) : at + step])
                sent += step
        socket.send("end")
        list(socket)
    return waits


def _held(server: Served) -> dict[str, int]:
    pid = str(server.process.pid)
    if sys.platform == "linux":
        files = len(list(Path("/proc", pid, "fd").iterdir()))
        kilobytes = Path("/proc", pid, "status").read_text().partition("VmRSS:")[2].split()[0]
    else:
        files = subprocess.check_output(["lsof", "-p", pid]).count(b"\n")
        kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", pid])
    return {"Memory in MB": int(kilobytes) * 1024 // 10**6, "Open files": files}


def _models(bench: Bench) -> tuple[Path, Path, str]:
    return bench.models, bench.models.parent / "campplus.onnx", bench.device


def _options(bench: Bench) -> list[str]:
    names = "models", "speaker-model", "device"
    return [f"--{name}={value}" for name, value in zip(names, _models(bench), strict=True)]


def _served(bench: Bench) -> AbstractContextManager[Served]:
    return served(*_options(bench))


def _samples(bench: Bench) -> bytes:
    with wave.open(str(bench.audio(600))) as file:
        return file.readframes(file.getnframes())


def _clips(bench: Bench, count: int, length_s: int) -> list[Path]:
    samples, size = _samples(bench), 2 * RATE * length_s
    paths = [bench.folder / f"upload_{length_s}_{number}.wav" for number in range(count)]
    for number, path in enumerate(paths):
        start = max(0, len(samples) - size) // (2 * count) * 2 * number
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples[start : start + size])
    return paths
