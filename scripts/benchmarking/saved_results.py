"""Writes the inputs of documents.py: one long result with its recording, and many short results.

usage: python -m benchmarking.saved_results FOLDER SECONDS RECORDINGS SEED
"""

import sys
from pathlib import Path

import numpy as np
import soundfile

from speakrs_py._base.storage import shipped
from speakrs_py.models.manifest import RESNET
from speakrs_py.models.resnet import EMBEDDING_SIZE
from speakrs_py.output import render
from speakrs_py.result import Diarization, Turn
from speakrs_py.transcripts import Utterance, Word

SPEAKERS = ["SPEAKER_00", "SPEAKER_01", "SPEAKER_02"]
SHORT_S = 30


def write_result(path: Path, seconds: int, voices: np.ndarray, rng: np.random.Generator) -> None:
    """Turns of about 7 s, some overlapped and some too long for a clip, at 150 words a minute."""
    turns, lines, start = [], [], 0.0
    while start + 1 < seconds:
        end = min(start + 2 + rng.exponential(5), seconds)
        speaker = SPEAKERS[len(turns) % len(SPEAKERS)]
        turns.append(Turn(start, end, speaker, rng.uniform(0.4, 1)))
        words = [Word(at, at + 0.3, " word") for at in np.arange(start, end, 0.4).tolist()]
        lines.append(Utterance.of(speaker, words))
        start = end + rng.uniform(-0.5, 1)
    models = {"embedding": f"{RESNET}@0"}
    result = Diarization(
        turns, turns, SPEAKERS, voices, seconds, path.stem, models, "0", transcript=lines
    )
    path.write_text(render(result, "json", embeddings=True))


def main(folder: Path, seconds: int, recordings: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    (folder / "results").mkdir(parents=True)
    sample, rate = soundfile.read(shipped("examples/sample.wav"), dtype="int16")
    with soundfile.SoundFile(folder / "long.wav", "w", rate, 1) as file:
        for start in range(0, seconds * rate, len(sample)):
            file.write(sample[: seconds * rate - start])

    # One host is in every recording, with a regular and with a guest who never returns.
    host, *regulars = rng.normal(size=(2 + recordings // 10, EMBEDDING_SIZE))

    def voices() -> np.ndarray:
        people = [host, regulars[rng.integers(len(regulars))], rng.normal(size=EMBEDDING_SIZE)]
        return rng.normal(people, rng.uniform(0.2, 0.5)).astype(np.float32)

    write_result(folder / "long.json", seconds, voices(), rng)
    for number in range(recordings):
        write_result(folder / "results" / f"{number}.json", SHORT_S, voices(), rng)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
