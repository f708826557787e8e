#!/usr/bin/env python3
"""Print the tables on live streams: error rates by delay, streams at once, and a long stream."""

import argparse
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from tables import print_table

from speakrs_py import Pipeline, Turn
from speakrs_py.audio import open_audio
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.scoring import read_rttm, score_turns, total
from speakrs_py.speakers.live.hearing import Beat, Beats, first_frame, shifted

SHARED = Path(__file__).resolve().parents[2] / "shared"
CALL_S = 30


def samples_of(path: Path) -> np.ndarray:
    with open_audio(path) as recording:
        return np.concatenate(list(recording.pieces()))


def delays(pipeline: Pipeline, args: argparse.Namespace) -> Iterator[tuple]:
    """The corpus, live and offline."""
    yield "Delay", "DER", "Of that, confusion"
    paths = [path for path in sorted(args.corpus.iterdir()) if path.suffix != ".rttm"]

    def turns(path: Path, delay_s: float | None) -> list[Turn]:
        if delay_s is None:
            return pipeline(path).turns
        stream = pipeline.live(delay_s=delay_s)
        return stream.feed(samples_of(path)) + stream.finish()

    references = read_rttm(args.corpus)
    for delay_s in (0.5, 1, 2, 5, None):
        score = total(score_turns(references[path.stem], turns(path, delay_s)) for path in paths)
        label = f"{delay_s} s" if delay_s else "Offline"
        yield label, f"{score.der:.1%}", f"{score.share(score.confusion):.1%}"


def streams(pipeline: Pipeline, args: argparse.Namespace) -> Iterator[tuple]:
    """Streams that are fed by the clock, ten times a second, and how long their turns wait."""
    yield "Streams", "Median wait", "Longest wait", "Wait at the end"
    samples = samples_of(args.conversation)

    def call(share: float) -> list[float]:
        stream, waits = pipeline.live(), []
        own = samples[int(share * (len(samples) - CALL_S * SAMPLE_RATE)) :]
        start = time.monotonic() + share
        for tenth in range(1, 10 * CALL_S + 1):
            time.sleep(max(0, start + tenth / 10 - time.monotonic()))
            stream.feed(own[(tenth - 1) * SAMPLE_RATE // 10 : tenth * SAMPLE_RATE // 10])
            if tenth % 10 == 0:
                waits.append(time.monotonic() - start - tenth / 10)
        return waits

    for count in args.streams:
        with ThreadPoolExecutor(count) as pool:
            waits = np.array(list(pool.map(call, np.arange(count) / count)))
        yield count, *(f"{s:.2f} s" for s in (np.median(waits), waits.max(), waits[:, -1].max()))


def day(pipeline: Pipeline, args: argparse.Namespace) -> Iterator[tuple]:
    """Ten hours, with the networks' outputs for the conversation replayed in a loop, with noise."""
    yield "Hour", "CPU time, networks apart", "Peak memory", "Labels so far"
    stream, heard = pipeline.live(), []
    hear = stream._hear
    stream._hear = lambda beats: (heard.extend(new := hear(beats)), new)[1]
    stream.feed(samples_of(args.conversation))
    loop, rng = cycle(heard), np.random.default_rng(0)

    def replay(beats: Beats) -> Iterator[Beat]:
        for number, beat in enumerate(islice(loop, beats.windows), beats.number):
            later = first_frame(number) - first_frame(beat.number)
            yield beat._replace(
                number=number,
                segments=shifted(beat.segments, later),
                embeddings=beat.embeddings * rng.normal(1, 0.1, beat.embeddings.shape),
                final=beat.final + later,
                settled=beat.settled + later,
            )

    stream, second, labels = pipeline.live(), np.zeros(SAMPLE_RATE, np.float32), set()
    stream._hear = replay
    for hour in range(1, 11):
        start = time.process_time()
        labels |= {turn.speaker for _ in range(3600) for turn in stream.feed(second)}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        yield hour, f"{time.process_time() - start:.1f} s", f"{peak:,.0f} MB", len(labels)


def main() -> None:
    tables = {table.__name__: table for table in (delays, streams, day)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speaker_model", type=Path)
    parser.add_argument("conversation", type=Path, help="some minutes, from make_conversation.py")
    parser.add_argument("--corpus", type=Path, default=SHARED / "corpus")
    parser.add_argument("--streams", type=int, nargs="+", default=[30, 40, 50])
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    with Pipeline.from_pretrained(speaker_model=args.speaker_model) as pipeline:
        for name in args.only:
            print_table(tables[name].__doc__.rstrip("."), tables[name](pipeline, args))


if __name__ == "__main__":
    main()
