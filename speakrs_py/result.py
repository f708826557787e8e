"""Who spoke when."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from speakrs_py.errors import UsageError

if TYPE_CHECKING:
    from speakrs_py.transcripts import Utterance


class _TurnFields(NamedTuple):
    start: float  # seconds
    end: float
    speaker: str


class Turn(_TurnFields):
    """The tuple (start, end, speaker). `confidence` is no part of its length, order or equality."""

    _confidence: float | None = None

    def __new__(
        cls, start: float, end: float, speaker: str, confidence: float | None = None
    ) -> Self:
        turn = tuple.__new__(cls, (start, end, speaker))
        if confidence is not None:
            turn._confidence = confidence
        return turn

    @property
    def confidence(self) -> float | None:
        """How sure the speaker is, from 0 to 1. None where nothing measured it."""
        return self._confidence

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "confidence": self.confidence, **changes})

    __replace__ = _replace

    def __repr__(self) -> str:
        fields = super().__repr__()
        return (
            fields if self.confidence is None else f"{fields[:-1]}, confidence={self.confidence})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Diarization:
    """Turns are sorted by start. `embeddings` is [speakers, size], in the order of `speakers`.

    models: the name of each model used, by its role.
    speaker_digest: identifies the model that made `embeddings`.
    similarities: for each speaker who got an enrolled voice's name, the cosine to that voice.
    """

    turns: list[Turn]
    exclusive_turns: list[Turn]
    speakers: list[str]
    embeddings: np.ndarray
    duration: float
    name: str = "audio"
    models: Mapping[str, str] = field(default_factory=dict)
    speaker_digest: str = ""
    similarities: Mapping[str, float] = field(default_factory=dict)

    @property
    def talk_time(self) -> dict[str, float]:
        """Seconds per speaker. Overlap counts for everyone who speaks in it."""
        seconds = dict.fromkeys(self.speakers, 0.0)
        for start, end, speaker in self.turns:
            seconds[speaker] += end - start
        return seconds

    def rttm(self, exclusive: bool = False) -> str:
        from speakrs_py.output import render

        return render(self, "rttm", exclusive=exclusive)

    def label(self, transcript: object) -> list["Utterance"]:
        """Who said what: the transcript's segments, split where the speaker changes.

        `transcript` is a path, or what a Whisper implementation returned.
        """
        from speakrs_py.transcripts import as_transcript, label

        return label(as_transcript(transcript), self)

    def rename(self, names: Mapping[str, str]) -> "Diarization":
        """A copy in which the speakers in `names` have their new names."""
        if unknown := names.keys() - set(self.speakers):
            raise UsageError(f"{self.name} has no speaker {min(unknown)}")
        speakers = [names.get(speaker, speaker) for speaker in self.speakers]
        if len(set(speakers)) < len(speakers):
            raise UsageError(f"{self.name}: two speakers cannot share a name")

        def renamed(turns: list[Turn]) -> list[Turn]:
            return [
                Turn(t.start, t.end, names.get(t.speaker, t.speaker), t.confidence) for t in turns
            ]

        return replace(
            self,
            turns=renamed(self.turns),
            exclusive_turns=renamed(self.exclusive_turns),
            speakers=speakers,
            similarities={s: c for s, c in self.similarities.items() if names.get(s, s) == s},
        )

    def tidy(self, min_gap: float = 0.0, min_duration: float = 0.0) -> "Diarization":
        """A copy without flickers.

        A speaker's pauses shorter than `min_gap` seconds are closed, then turns shorter than
        `min_duration` go, and with them any speaker who has no other.
        """
        if not (min_gap >= 0 and min_duration >= 0):
            raise UsageError("min_gap and min_duration must be 0 or more seconds")
        if not (min_gap or min_duration):
            return self

        def tidied(turns: list[Turn], exclusive: bool) -> list[Turn]:
            joined = _close_gaps(turns, min_gap, exclusive)
            kept = [turn for turn in joined if turn.end - turn.start >= min_duration]
            # A dropped flicker may have been all that parted two exclusive turns.
            return _close_gaps(kept, min_gap, exclusive)

        turns = tidied(self.turns, exclusive=False)
        heard = {turn.speaker for turn in turns}
        rows = [row for row, speaker in enumerate(self.speakers) if speaker in heard]
        return replace(
            self,
            turns=turns,
            exclusive_turns=tidied(self.exclusive_turns, exclusive=True),
            speakers=[self.speakers[row] for row in rows],
            embeddings=self.embeddings[rows],
            similarities={s: cosine for s, cosine in self.similarities.items() if s in heard},
        )

    def __repr__(self) -> str:
        return (
            f"<Diarization of {self.name!r}: {self.duration:.1f} s, "
            f"{len(self.turns)} turns, speakers {self.speakers}>"
        )

    def _repr_html_(self) -> str:
        from speakrs_py.output.timeline import picture

        return picture(self)


def _close_gaps(turns: list[Turn], min_gap: float, exclusive: bool) -> list[Turn]:
    """An exclusive turn never reaches across someone else's."""
    joined: list[Turn] = []
    latest: dict[str, int] = {}
    for turn in turns:
        index = latest.get(turn.speaker)
        if index is not None and turn.start - joined[index].end < min_gap:
            joined[index] = _joined(joined[index], turn)
            continue
        if exclusive:
            latest.clear()
        latest[turn.speaker] = len(joined)
        joined.append(turn)
    return joined


def _joined(first: Turn, second: Turn) -> Turn:
    """One turn that spans both. Its confidence is the mean of theirs, weighted by length."""
    rated = [(t.confidence, t.end - t.start) for t in (first, second) if t.confidence is not None]
    seconds = sum(length for _, length in rated)
    confidence = sum(c * length for c, length in rated) / seconds if seconds else None
    return Turn(first.start, max(first.end, second.end), first.speaker, confidence)
