#!/usr/bin/env python3
"""Assemble a conversation of any length from real voices, with its exact RTTM.

Turns are excerpts of read speech with pauses, short replies and some overlap. Each gets
its own gain and the mix gets noise, so no two windows of a long file are identical.
Voices repeat after about a minute each: this is for timing, memory and regressions,
and is easier than a real meeting.

usage: make_conversation.py OUT.wav --minutes 60 --speakers 6 --seed 1 [--voices DIR]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile as sf

RATE = 16_000
HOP = 320  # 20 ms
VOICES = Path(__file__).resolve().parents[2] / "shared" / "speech" / "voices"


def without_pauses(samples: np.ndarray) -> np.ndarray:
    """Drop silence more than 100 ms from speech, so a whole turn counts as speech."""
    frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    level = frames.std(axis=1)
    loud = level > 0.08 * np.percentile(level, 90)
    return frames[np.convolve(loud, np.ones(11), "same") > 0].ravel()


def turns(
    voices: list[np.ndarray], total: int, rng: np.random.RandomState
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (speaker, first sample, audio); earlier speakers get more of the floor."""
    share = 1 / np.arange(1, len(voices) + 1)
    start, speaker = RATE // 2, -1
    for count in range(total):
        odds = share * (np.arange(len(voices)) != speaker) + 1e-9
        speaker = count if count < len(voices) else rng.choice(len(voices), p=odds / odds.sum())
        short = count >= len(voices) and rng.rand() < 0.25
        seconds = rng.uniform(1, 2) if short else rng.uniform(4, 12)
        voice = voices[speaker]
        length = min(int(seconds * RATE), len(voice) - 1, total - start)
        if length < RATE:
            return
        offset = rng.randint(len(voice) - length)
        yield speaker, start, voice[offset : offset + length] * rng.uniform(0.6, 1.2)
        start += length + int(rng.uniform(-0.45, 1.0) * RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--speakers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--voices", type=Path, default=VOICES, help="one audio file per voice")
    args = parser.parse_args()

    rng = np.random.RandomState(args.seed)
    if not args.voices.is_dir():
        parser.error(
            f"{args.voices} is not a folder: pass --voices, with one 16 kHz file per voice"
        )
    paths = sorted(args.voices.iterdir())
    if not 1 <= args.speakers <= len(paths):
        parser.error(f"--speakers must be between 1 and {len(paths)}")
    paths = [paths[i] for i in rng.permutation(len(paths))[: args.speakers]]
    voices = [without_pauses(sf.read(path, dtype="float32")[0]) for path in paths]
    voices = [0.05 * voice / voice.std() for voice in voices]

    mix = np.zeros(int(args.minutes * 60 * RATE), np.float32)
    with args.out.with_suffix(".rttm").open("w") as rttm:
        for speaker, start, audio in turns(voices, len(mix), rng):
            mix[start : start + len(audio)] += audio
            rttm.write(
                f"SPEAKER {args.out.stem} 1 {start / RATE:.3f} {len(audio) / RATE:.3f} "
                f"<NA> <NA> {paths[speaker].stem} <NA> <NA>\n"
            )
    with sf.SoundFile(args.out, "w", RATE, 1, "PCM_16") as out:
        for start in range(0, len(mix), 60 * RATE):
            block = mix[start : start + 60 * RATE]
            out.write(np.clip(block + rng.normal(0, 0.001, len(block)), -1, 1))


if __name__ == "__main__":
    main()
