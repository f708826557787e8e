"""Speakers of a stream, as it arrives."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from speakrs_py.audio.arriving import Arriving
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.errors import UsageError
from speakrs_py.models.segmentation import FRAME_STEP_S, FRAMES, LOCAL_SPEAKERS
from speakrs_py.models.speaker import SpeakerModel
from speakrs_py.result import Diarization, Turn
from speakrs_py.speakers.live.hearing import LEAD_S, Beat, Beats, stream_frame
from speakrs_py.speakers.live.tracking import NONE, Decision, Tracker
from speakrs_py.speakers.segments.cutting import time_of
from speakrs_py.voices import Voices

SHORTEST_DELAY_S = 0.5
_LONGEST_WAIT_S = 7  # a segment must still lie within its beat's window
# A stranger is tried every second, and a little speech can match by chance. So after one second a
# name needs this share of the way from the threshold to 1, and less as the speech adds up.
_CHANCE = 0.6
_BEATS_AT_ONCE = 16  # any backend's batch holds their audio


def check_delay(delay_s: float) -> None:
    if not (isinstance(delay_s, Real) and delay_s >= SHORTEST_DELAY_S):
        raise UsageError(f"the delay must be {SHORTEST_DELAY_S} s or more, not {delay_s!r}")


class LiveStream:
    """From `pipeline.live`. One thread at a time may use it."""

    def __init__(
        self,
        hear: Callable[[Beats], list[Beat]],
        model: SpeakerModel,
        threshold: float | None,
        sample_rate: int,
        delay_s: float,
        voices: Voices | None,
    ) -> None:
        check_delay(delay_s)
        self._voice_threshold = voices.check(model.digest) if voices else 1
        self._hear, self._digest, self._voices = hear, model.digest, voices
        self._arriving = Arriving(sample_rate)
        self._wait_s = min(float(delay_s), _LONGEST_WAIT_S) - self._arriving.lag_s - FRAME_STEP_S
        self._tracker = Tracker(model.size, threshold)
        self._pieces = [np.zeros(LEAD_S * SAMPLE_RATE, np.float32)]  # from the next window's start
        self._samples = self._beats = 0
        self._final = self._settled = stream_frame(0)
        self._names: dict[int, str] = {}
        self._likely: set[tuple[int, str]] = set()  # labels and names, by the last beat
        self._finished = False

    @property
    def final_s(self) -> float:
        """Every turn before this time has been returned."""
        return self._time_s(self._final)

    def feed(self, samples: Any) -> list[Turn]:
        """Takes the next samples, and returns the turns that became final, by their start."""
        self._take(self._arriving.convert(samples))
        turns: list[Turn] = []
        while due := min(self._samples // SAMPLE_RATE - self._beats, _BEATS_AT_ONCE):
            ends_s = self._beats + 1 + np.arange(due)
            turns += self._beat([stream_frame(max(0, end_s - self._wait_s)) for end_s in ends_s])
        return turns

    def finish(self) -> list[Turn]:
        """Returns the rest of the turns, and ends the stream."""
        self._take(self._arriving.flush())
        turns = self.feed(np.empty(0))
        self._finished = True
        return turns + self._beat([stream_frame(self._samples / SAMPLE_RATE)] * bool(self._samples))

    def _take(self, samples: np.ndarray) -> None:
        if self._finished:
            raise UsageError("the stream is finished")
        self._pieces.append(samples)
        self._samples += len(samples)

    def _beat(self, finals: list[int]) -> list[Turn]:
        if not finals:
            return []
        pieces = list(filter(len, self._pieces))
        held = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        earlier = np.array(list(self._tracker.windows)[-LEAD_S:], np.uint8)
        beats = Beats(
            held[: (LEAD_S + len(finals)) * SAMPLE_RATE],
            number=self._beats,
            finals=finals,
            earlier=earlier.reshape(-1, FRAMES, LOCAL_SPEAKERS),
            settled=self._settled,
        )
        turns: list[Turn] = []
        for beat in self._hear(beats):
            if decision := self._tracker.decide(beat):
                self._name(decision)
                turns += self._turns(beat, decision)
            self._final, self._settled = beat.final, beat.settled
        self._pieces, self._beats = [held[len(finals) * SAMPLE_RATE :]], self._beats + len(finals)
        return turns

    def _turns(self, beat: Beat, decision: Decision) -> list[Turn]:
        turns: list[Turn] = []
        latest: dict[int, int] = {}
        edges = np.clip([beat.segments.start, beat.segments.end], self._final, beat.final)
        for segment, place in np.argwhere(decision.ranking.speaker != NONE).tolist():
            start, end = map(self._time_s, edges[:, segment])
            label, confidence = (field[segment, place].item() for field in decision.ranking)
            if label in latest and turns[latest[label]].end == start:
                before = turns[latest[label]]
                sure = np.average(
                    [before.confidence, confidence], 0, [start - before.start, end - start]
                )
                turns[latest[label]] = before._replace(end=end, confidence=round(float(sure), 3))
            elif start < end:
                latest[label] = len(turns)
                turns.append(Turn(start, end, self._speaker(label), round(confidence, 3)))
        return turns

    def _name(self, decision: Decision) -> None:
        """A speaker takes a voice's name once it fits twice in a row, and keeps it.

        For one beat, a newcomer's first words may lie in someone else's cluster.
        """
        speaking = set(decision.ranking.speaker.ravel().tolist()) - {NONE}
        if not self._voices or speaking <= self._names.keys():
            return
        rows = decision.labels != NONE
        labels = decision.labels[rows].tolist()
        speakers = list(map(self._speaker, labels))
        embeddings = decision.evidence.voices(decision.clusters)[rows]
        named = self._voices.name(
            Diarization([], [], speakers, embeddings, 0, speaker_digest=self._digest)
        )
        seconds = decision.evidence.sums(decision.clusters)[1][rows].clip(1)
        least = self._voice_threshold + (1 - self._voice_threshold) * _CHANCE / np.sqrt(seconds)
        before, self._likely = (
            self._likely,
            {
                (label, name)
                for label, name, needed in zip(labels, named.speakers, least, strict=True)
                if named.similarities.get(name, -1) >= needed
            },
        )
        self._names = dict(before & self._likely) | self._names

    def _speaker(self, label: int) -> str:
        return self._names.get(label) or f"SPEAKER_{label:02d}"

    def _time_s(self, frame: Any) -> float:
        return round(min(max(0.0, float(time_of(frame)) - LEAD_S), self._samples / SAMPLE_RATE), 6)
