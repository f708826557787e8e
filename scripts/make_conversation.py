#!/usr/bin/env python3
"""Assemble a conversation of any length from real voices, with its exact RTTM.

Turns are excerpts of read speech with pauses, short replies and some overlap. Each gets
its own gain and the mix gets noise, so no two windows of a long file are identical.
Voices repeat after about a minute each: this is for timing, memory and regressions,
and is easier than a real meeting. The options below --voices make it harder.

usage: make_conversation.py OUT.wav --minutes 60 --speakers 6 --seed 1 [--voices DIR]
           [--pace 3] [--pitch 2] [--reverb 0.4] [--noise 15] [--telephone]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr

RATE = 16_000
HOP = 320  # 20 ms
VOICES = Path(__file__).resolve().parents[2] / "shared" / "speech" / "voices"


def without_pauses(samples: np.ndarray) -> np.ndarray:
    """Drop silence more than 100 ms from speech, so a whole turn counts as speech."""
    frames = samples[: len(samples) // HOP * HOP].reshape(-1, HOP)
    level = frames.std(axis=1)
    loud = level > 0.08 * np.percentile(level, 90)
    return frames[np.convolve(loud, np.ones(11), "same") > 0].ravel()


def shifted(voice: np.ndarray, semitones: float) -> np.ndarray:
    return soxr.resample(voice, RATE * 2 ** (semitones / 12), RATE)


def in_a_room(voice: np.ndarray, reverb_s: float, rng: np.random.RandomState) -> np.ndarray:
    """With an echo as loud as itself, which dies away by 60 dB in `reverb_s`."""
    echo = rng.randn(int(reverb_s * RATE))
    echo *= np.logspace(0, -3, len(echo))
    size = len(voice) + len(echo)
    spectrum = np.fft.rfft(voice, size) * np.fft.rfft(echo / np.linalg.norm(echo), size)
    return voice + np.fft.irfft(spectrum, size)[: len(voice)].astype(np.float32)


def by_telephone(samples: np.ndarray) -> np.ndarray:
    """From 300 to 3,400 Hz, at half the rate."""
    spectrum = np.fft.rfft(samples)
    spectrum *= np.interp(
        np.fft.rfftfreq(len(samples), 1 / RATE), [200, 300, 3400, 3700], [0, 1, 1, 0]
    )
    return np.fft.irfft(spectrum, len(samples))[::2]


def turns(
    voices: list[np.ndarray], total: int, rng: np.random.RandomState, pace: float = 1
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (speaker, first sample, audio); earlier speakers get more of the floor."""
    share = 1 / np.arange(1, len(voices) + 1)
    start, speaker = RATE // 2, -1
    for count in range(total):
        odds = share * (np.arange(len(voices)) != speaker) + 1e-9
        speaker = count if count < len(voices) else rng.choice(len(voices), p=odds / odds.sum())
        short = count >= len(voices) and rng.rand() < 0.25
        seconds = (rng.uniform(1, 2) if short else rng.uniform(4, 12)) / pace
        voice = voices[speaker]
        length = min(int(seconds * RATE), len(voice) - 1, total - start)
        if length < RATE / pace:
            return
        offset = rng.randint(len(voice) - length)
        yield speaker, start, voice[offset : offset + length] * rng.uniform(0.6, 1.2)
        start += length + int(rng.uniform(-0.45, 1.0) * RATE / pace**0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--speakers", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--voices", type=Path, default=VOICES, help="one audio file per voice")
    parser.add_argument("--pace", type=float, default=1, help="how many times shorter turns are")
    parser.add_argument("--pitch", type=float, help="shift each voice by up to so many semitones")
    parser.add_argument("--reverb", type=float, help="reverberation time, in seconds")
    parser.add_argument("--noise", type=float, help="how many dB below the speech")
    parser.add_argument("--telephone", action="store_true", help="its band, in 8 kHz mu-law")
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
    if args.pitch:
        voices = [shifted(voice, rng.uniform(-args.pitch, args.pitch)) for voice in voices]
    if args.reverb:
        voices = [in_a_room(voice, args.reverb, rng) for voice in voices]
    voices = [0.05 * voice / voice.std() for voice in voices]

    mix = np.zeros(int(args.minutes * 60 * RATE), np.float32)
    with args.out.with_suffix(".rttm").open("w") as rttm:
        for speaker, start, audio in turns(voices, len(mix), rng, args.pace):
            mix[start : start + len(audio)] += audio
            rttm.write(
                f"SPEAKER {args.out.stem} 1 {start / RATE:.3f} {len(audio) / RATE:.3f} "
                f"<NA> <NA> {paths[speaker].stem} <NA> <NA>\n"
            )
    noise = 0.001 if args.noise is None else 0.05 * 10 ** (-args.noise / 20)
    rate, coding = (RATE // 2, "ULAW") if args.telephone else (RATE, "PCM_16")
    with sf.SoundFile(args.out, "w", rate, 1, coding) as out:
        for start in range(0, len(mix), 60 * RATE):
            block = mix[start : start + 60 * RATE]
            block = block + rng.normal(0, noise, len(block))
            out.write(np.clip(by_telephone(block) if args.telephone else block, -1, 1))


if __name__ == "__main__":
    main()
