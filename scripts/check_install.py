#!/usr/bin/env python3
"""Diarize the sample in four formats with the `diarize` of another environment.

Each must give both speakers, and nothing on standard error.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av

SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "sample.wav"
CODECS = {"wav": "pcm_s16le", "m4a": "aac", "mp3": "libmp3lame", "flac": "flac"}


def encode(path: Path, codec: str) -> None:
    with av.open(SAMPLE) as source, av.open(path, "w") as target:
        stream = target.add_stream(codec, rate=16_000, layout="mono")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path)
    parser.add_argument("speaker_model", type=Path)
    args = parser.parse_args()

    command = [args.environment.absolute() / "bin" / "diarize"]
    command += ["--speaker-model", args.speaker_model.absolute()]
    with tempfile.TemporaryDirectory() as folder:
        # Empty caches, so that the download and the graphs are made by that environment too.
        empty = os.environ | {"HF_HOME": folder, "SPEAKRS_PY_CACHE": folder, "PYTHONPATH": ""}
        for suffix, codec in CODECS.items():
            encode(path := Path(folder, f"sample.{suffix}"), codec)
            done = subprocess.run([*command, path], env=empty, capture_output=True, text=True)
            speakers = {line.split()[7] for line in done.stdout.splitlines()}
            if done.returncode or done.stderr or len(speakers) != 2:
                sys.exit(f"{suffix}: status {done.returncode}, speakers {speakers}\n{done.stderr}")
            print(f"{suffix}: two speakers, and nothing on standard error")


if __name__ == "__main__":
    main()
