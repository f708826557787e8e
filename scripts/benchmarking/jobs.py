"""Measurements that each get a process, and report in JSON."""

import json
import sys
import time
import timeit
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile
import soxr
from replay import long_analysis

from speakrs_py import Analysis, Pipeline
from speakrs_py._base.storage import shipped
from speakrs_py.audio import open_audio
from speakrs_py.audio.windows import SAMPLE_RATE, WINDOW_S, Batch, Stretch, fits, stretches
from speakrs_py.models.backend import Backend
from speakrs_py.models.resnet import EMBEDDING_SIZE
from speakrs_py.models.segmentation import FRAMES, LOCAL_SPEAKERS
from speakrs_py.output import FORMATS, render
from speakrs_py.scheduling.devices import open_engines
from speakrs_py.scheduling.settings import Settings
from speakrs_py.speakers.community.method import Community1

WINDOW = np.dtype(
    [
        ("segmentation", np.uint8, (FRAMES, LOCAL_SPEAKERS)),
        ("embeddings", np.float32, (LOCAL_SPEAKERS, EMBEDDING_SIZE)),
    ]
)


def write_replay(golden: str, seconds: int, seed: int, path: str) -> None:
    analysis = long_analysis(Path(golden), seconds, seed=seed)
    windows = np.empty(len(analysis.segmentation), WINDOW)
    windows["segmentation"], windows["embeddings"] = analysis.segmentation, analysis.embeddings
    windows.tofile(path)


def command(arguments: list[str], replay: str) -> None:
    from speakrs_py.cli.diarize import app

    with _replaying(replay):
        app(arguments)


def call(settings: dict, audio: str, replay: str | None) -> float:
    with _replaying(replay) as rewind, _warm_pipeline(settings) as pipeline:
        rewind()
        return _best(partial(pipeline, audio), of=1)


def stages(settings: dict, audio: str, replay: str | None) -> dict[str, float]:
    times: dict[str, float] = defaultdict(float)

    def timed(stage: str, work: Callable, *arguments: object) -> object:
        start = time.perf_counter()
        result = work(*arguments)
        times[stage] += time.perf_counter() - start
        return result

    with _replaying(replay) as rewind, _warm_pipeline(settings) as pipeline:
        analyzer = Community1(pipeline.models.speaker, settings["mode"]).hear_windows
        backend = open_engines(pipeline.models, Settings(**settings))[0].backends[0]
        timed_backend = SimpleNamespace(
            segment=partial(timed, "Segmentation", backend.segment),
            embed_spans=partial(timed, "Embeddings", backend.embed_spans),
        )
        analyzer(backend, Batch((Stretch(_warm_up_audio()),)))
        rewind()
        outputs = []
        with open_audio(audio) as recording:
            batches = _batches(stretches(recording.pieces()), backend.batch_windows)
            while batch := timed("Decoding", next, batches, None):
                outputs.append(analyzer(timed_backend, batch))
        segmentation, embeddings = map(np.concatenate, zip(*outputs, strict=True))
        analysis = Analysis(segmentation, embeddings, soundfile.info(audio).duration)
        timed("RTTM", timed("Clustering", pipeline.assign, analysis).rttm)
    return times


def decoding(audio: str, folder: str) -> dict[str, tuple[float, float]]:
    """The time by the clock, and the CPU time of all threads."""
    forms = {
        "WAV, 16 kHz mono": ("wav", "pcm_s16le", SAMPLE_RATE, "mono"),
        "WAV, 48 kHz stereo": ("wav", "pcm_s16le", 48_000, "stereo"),
        "FLAC, 16 kHz mono": ("flac", "flac", SAMPLE_RATE, "mono"),
        "MP3, 44.1 kHz stereo": ("mp3", "libmp3lame", 44_100, "stereo"),
        "AAC in M4A, 44.1 kHz stereo": ("m4a", "aac", 44_100, "stereo"),
        "Opus, 48 kHz mono": ("ogg", "libopus", 48_000, "mono"),
    }

    def decode(path: Path) -> tuple[float, float]:
        start, cpu_start = time.perf_counter(), time.process_time()
        with open_audio(path) as recording:
            deque(stretches(recording.pieces()), maxlen=0)
        return time.perf_counter() - start, time.process_time() - cpu_start

    times = {}
    for name, (suffix, *form) in forms.items():
        _encode(audio, path := Path(folder, f"decoding.{suffix}"), *form)
        times[name] = min(decode(path) for _ in range(3))
    return times


def clustering(
    models: str, golden: str, short: int, long: int, voices: str, recording: str, seed: int
) -> list:
    """SciPy's time on the short one, then our time and speaker count on each."""
    from scipy.cluster.hierarchy import linkage

    assign = Pipeline.from_pretrained(models, device="cpu").assign
    analyses = [
        long_analysis(Path(golden), seconds, voices, recording, seed) for seconds in (short, long)
    ]
    segmentation = analyses[0].segmentation
    alone = segmentation * (segmentation.sum(axis=2, keepdims=True) == 1)
    training = analyses[0].embeddings[alone.sum(axis=1) >= 0.2 * FRAMES]
    training /= np.linalg.norm(training, axis=1, keepdims=True)
    ours = [(_best(partial(assign, a)), len(assign(a).speakers)) for a in analyses]
    return [_best(partial(linkage, training, "centroid")), *ours]


def formats(models: str, golden: str, seconds: int, seed: int) -> dict[str, float]:
    analysis = long_analysis(Path(golden), seconds, seed=seed)
    result = Pipeline.from_pretrained(models, device="cpu").assign(analysis)
    words = [
        {"word": " word", "start": n * 0.4, "end": n * 0.4 + 0.3} for n in range(seconds * 5 // 2)
    ]
    segments = [
        {
            "start": part[0]["start"],
            "end": part[-1]["end"],
            "text": " word" * len(part),
            "words": part,
        }
        for part in (words[first : first + 12] for first in range(0, len(words), 12))
    ]
    transcript = {"segments": segments}
    work = {name: partial(render, result, name) for name in FORMATS}
    work["`label`"] = partial(result.label, transcript)
    work["html with a transcript"] = partial(render, result, "html", transcript=transcript)
    return {name: _best(function) for name, function in work.items()}


def short_files(settings: dict, audio: str, windows: int, folder: str) -> dict[str, float]:
    """The short files start where the long file's windows do, so all have the same speech."""
    samples, _ = soundfile.read(audio, (windows - 1 + WINDOW_S) * SAMPLE_RATE, dtype="int16")

    def cut(start_s: int, length_s: int) -> Path:
        path = Path(folder, f"cut_{start_s}_{length_s}.wav")
        soundfile.write(
            path, samples[start_s * SAMPLE_RATE :][: length_s * SAMPLE_RATE], SAMPLE_RATE
        )
        return path

    def diarize_all(paths: list[Path]) -> None:
        for _, result in pipeline.map(paths):
            if isinstance(result, Exception):
                raise result

    inputs = {"One long file": [cut(0, len(samples) // SAMPLE_RATE)]}
    inputs |= {f"Files of {s} s": [cut(start, s) for start in range(windows)] for s in (10, 4)}
    with _warm_pipeline(settings) as pipeline:
        return {name: _best(partial(diarize_all, paths), of=1) for name, paths in inputs.items()}


@contextmanager
def _replaying(path: str | None) -> Iterator[Callable[[], object]]:
    """From here on, windows come from the file, if there is one. Yields a way to start it again."""
    if path is None:
        yield lambda: None
        return

    def read(_method: Community1, _backend: Backend, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        windows = np.fromfile(file, WINDOW, batch.windows)
        return windows["segmentation"].copy(), windows["embeddings"].copy()

    with Path(path).open("rb") as file:
        Community1.hear_windows = read
        yield partial(file.seek, 0)


def _encode(audio: str, path: Path, codec: str, rate: int, layout: str) -> None:
    import av

    if codec == "libmp3lame":  # PyAV 19's encoder fails at this rate
        samples = soxr.resample(soundfile.read(audio, dtype="float32")[0], SAMPLE_RATE, rate)
        return soundfile.write(path, np.stack([samples, samples], axis=1), rate)
    with av.open(audio) as source, av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        for frame in chain(source.decode(audio=0), [None]):
            file.mux(stream.encode(frame))


def _warm_up_audio() -> np.ndarray:
    return soundfile.read(shipped("examples/sample.wav"), dtype="float32")[0][-13 * SAMPLE_RATE :]


def _warm_pipeline(settings: dict) -> Pipeline:
    pipeline = Pipeline.from_pretrained(**settings)
    pipeline(_warm_up_audio(), sample_rate=SAMPLE_RATE).rttm()
    return pipeline


def _batches(cut: Iterator[Stretch], batch_windows: int) -> Iterator[Batch]:
    held: tuple[Stretch, ...] = ()
    for stretch in cut:
        grown = Batch((*held, stretch))
        if not fits(grown.windows, grown.seconds, batch_windows):
            yield Batch(held)
            held = ()
        held += (stretch,)
    yield Batch(held)


def _best(work: Callable[[], object], of: int = 3) -> float:
    return min(timeit.repeat(work, "import gc; gc.enable()", repeat=of, number=1))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
