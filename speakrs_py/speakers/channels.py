"""Diarizing each channel apart, and merging the results."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from speakrs_py.result import Diarization, Turn
from speakrs_py.speakers.analysis import Analysis
from speakrs_py.speakers.count import SpeakerCount

logger = logging.getLogger(__name__)

# A channel mostly holds one party, and clustering splits slivers off a voice that is cut by gating.
_SECOND_VOICE_S = 3

Assign = Callable[[Analysis, SpeakerCount], Diarization]


def assign_channels(
    analyses: Sequence[Analysis], assign: Assign, count: SpeakerCount
) -> Diarization:
    """No speaker is on two channels, and `count` is for all the channels together."""
    if len(analyses) == 1:
        return assign(analyses[0], count)
    results = [assign(analysis, SpeakerCount()) for analysis in analyses]
    for channel, number in enumerate(_shares(results, count)):
        if number != len(results[channel].speakers):
            results[channel] = assign(analyses[channel], SpeakerCount(number))
    merged = _merged(results)
    if count.most and len(merged.speakers) > count.most:
        logger.warning(
            "%s: asked for at most %d speakers, but %d channels hold speech",
            merged.name,
            count.most,
            len(merged.speakers),
        )
    return merged


def _shares(results: Sequence[Diarization], count: SpeakerCount) -> list[int]:
    """How many speakers each channel gets. Those who say least go first, and come back last."""
    talk_s = [sorted(result.talk_time.values(), reverse=True) for result in results]
    shares = [len(times[:1]) + sum(s >= _SECOND_VOICE_S for s in times[1:]) for times in talk_s]
    spoken = [channel for channel, share in enumerate(shares) if share]
    while count.most and sum(shares) > max(count.most, len(spoken)):
        crowded = (channel for channel in spoken if shares[channel] > 1)
        shares[min(crowded, key=lambda channel: talk_s[channel][shares[channel] - 1])] -= 1

    def claim(channel: int) -> tuple[float, float]:
        times, share = talk_s[channel], shares[channel]
        return max(times[share:], default=0), sum(times) / share

    while spoken and sum(shares) < count.fewest:
        shares[max(spoken, key=claim)] += 1
    return shares


def _merged(results: Sequence[Diarization]) -> Diarization:
    def pooled(field: str) -> list[tuple[Turn, int]]:
        pairs = ((turn, c) for c, result in enumerate(results) for turn in getattr(result, field))
        return sorted(pairs, key=lambda pair: (pair[0].start, pair[0].end))

    def named(field: str) -> list[Turn]:
        return [turn._replace(speaker=names[c, turn.speaker]) for turn, c in pooled(field)]

    def stacked(field: str) -> Any:
        rows = [(getattr(results[c], field), results[c].speakers.index(name)) for c, name in names]
        if not rows or any(table is None for table, _ in rows):
            return None if rows else getattr(results[0], field)
        return np.stack([table[row] for table, row in rows])

    voices = dict.fromkeys((channel, turn.speaker) for turn, channel in pooled("turns"))
    names = {voice: f"SPEAKER_{index:02d}" for index, voice in enumerate(voices)}
    return replace(
        results[0],
        turns=named("turns"),
        exclusive_turns=_one_at_a_time(named("exclusive_turns")),
        speakers=list(names.values()),
        embeddings=stacked("embeddings"),
        halves=stacked("halves"),
    )


def _one_at_a_time(turns: Sequence[Turn]) -> list[Turn]:
    """Whoever has the floor keeps it."""
    kept: list[Turn] = []
    for turn in turns:
        start = max(turn.start, kept[-1].end) if kept else turn.start
        if start < turn.end:
            kept.append(turn._replace(start=start))
    return kept
