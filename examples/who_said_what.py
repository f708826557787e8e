"""Transcribe a recording with Whisper, and print who said what.

pip install torch transformers
python examples/who_said_what.py examples/sample.wav --whisper openai/whisper-tiny
"""

import argparse

import numpy as np
import transformers

from speakrs_py import Pipeline
from speakrs_py.audio import open_audio
from speakrs_py.output import render

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("recording")
parser.add_argument("--whisper", default="openai/whisper-small", help="a model on the hub")
parser.add_argument("--format", default="txt", help="txt, srt, vtt, csv or json")
parser.add_argument("--models", help="as for diarize")
parser.add_argument("--speaker-model", help="as for diarize")
args = parser.parse_args()

with open_audio(args.recording) as audio:
    samples = np.concatenate(list(audio.pieces()))  # 16 kHz mono, as Whisper takes it

result = Pipeline.from_pretrained(args.models, args.speaker_model)(samples, sample_rate=16_000)

whisper = transformers.pipeline("automatic-speech-recognition", args.whisper)
transcript = whisper(samples, return_timestamps="word")

print(render(result, args.format, transcript=transcript), end="")
