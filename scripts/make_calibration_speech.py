#!/usr/bin/env python3
"""Write speech/*.ogg, on which 8-bit networks are calibrated and then checked.

The two files share no reader. Each is a row of clips of one length.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import soxr
from make_conversation import VOICES

from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.models.quantization.speech import CALIBRATION, CHECK, CLIP_SAMPLES


def clips(voice: np.ndarray, rng: np.random.RandomState) -> list[np.ndarray]:
    """Clean, on a telephone line, and ending in digital silence, which widens features."""
    clean, call, gated = (voice * 0.05 / voice.std())[: 3 * CLIP_SAMPLES].reshape(3, -1)
    call = call + rng.normal(0, rng.uniform(0.001, 0.01), len(call))
    call = soxr.resample(soxr.resample(call, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)
    gated[int(rng.uniform(0.4, 0.9) * CLIP_SAMPLES) :] = 0
    return [clean, call, gated]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voices", type=Path, default=VOICES, help="one 16 kHz file per reader")
    voices = [soundfile.read(path)[0] for path in sorted(parser.parse_args().voices.iterdir())]
    rng = np.random.RandomState(8)
    for path, readers in ((CALIBRATION, voices[::2]), (CHECK, voices[1::2])):
        samples = np.concatenate([clip for voice in readers for clip in clips(voice, rng)])
        soundfile.write(path, samples, SAMPLE_RATE)


if __name__ == "__main__":
    main()
