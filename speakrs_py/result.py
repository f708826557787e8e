"""Who spoke when."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import itemgetter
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
    speaker_digest: identifies the model that made `embeddings`. A document with no format version
        gives only the digest's start.
    similarities: for each speaker who got an enrolled voice's name, the cosine to that voice.
    halves: [speakers, 2, size], the embeddings of the two most unlike parts of each one's speech.
        It is never saved.
    transcript: who said what, where the result has words of its own, as a loaded one may.
    writes_embeddings: whether `render` writes them unasked, as it does where it read them.
        A result that was saved without them has embeddings of size 0.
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
    halves: np.ndarray | None = None
    transcript: list["Utterance"] | None = None
    writes_embeddings: bool = False

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Diarization":
        """Reads a result that was saved as JSON."""
        from speakrs_py.output import load

        return load(path)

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
        """A copy in which the speakers in `names` have their new names.

        Speakers who then share a name merge, and their embeddings are averaged by talk time.
        """
        if unknown := names.keys() - set(self.speakers):
            known = ", ".join(self.speakers) or "none"
            raise UsageError(f"{self.name} has no speaker {min(unknown)}; it has {known}")
        if not all(name.strip() for name in names.values()):
            raise UsageError(f"{self.name}: a speaker's name cannot be empty")
        rows_of: dict[str, list[int]] = {}
        for row, speaker in enumerate(self.speakers):
            rows_of.setdefault(names.get(speaker, speaker), []).append(row)
        merged = {name for name, rows in rows_of.items() if len(rows) > 1}

        def renamed(turns: list[Turn]) -> list[Turn]:
            turns = [
                Turn(t.start, t.end, names.get(t.speaker, t.speaker), t.confidence) for t in turns
            ]
            return united(turns, touching=merged) if merged else turns

        return replace(
            self,
            turns=renamed(self.turns),
            exclusive_turns=renamed(self.exclusive_turns),
            speakers=list(rows_of),
            embeddings=self._pooled(list(rows_of.values())) if merged else self.embeddings,
            halves=None if merged else self.halves,
            similarities={
                name: cosine
                for name, cosine in self.similarities.items()
                if names.get(name, name) == name and name not in merged
            },
            transcript=self.transcript
            and [u._replace(speaker=names.get(u.speaker, u.speaker)) for u in self.transcript],
        )

    def _pooled(self, groups: list[list[int]]) -> np.ndarray:
        """An embedding for each group of rows. A zero embedding has no weight."""
        weights = np.array(list(self.talk_time.values())) * self.embeddings.any(axis=1)
        means = [
            weights[rows] / weights[rows].sum() @ self.embeddings[rows]
            if weights[rows].any()
            else self.embeddings[rows[0]]
            for rows in groups
        ]
        return np.array(means, self.embeddings.dtype)

    def tidy(self, min_gap: float = 0.0, min_duration: float = 0.0) -> "Diarization":
        """A copy without flickers.

        A speaker's pauses shorter than `min_gap` seconds are closed, then turns shorter than
        `min_duration` go, and with them any speaker who has no other turn and no words.
        """
        if not (min_gap >= 0 and min_duration >= 0):
            raise UsageError("min_gap and min_duration must be 0 or more seconds")
        if not (min_gap or min_duration):
            return self

        def tidied(turns: list[Turn], exclusive: bool) -> list[Turn]:
            joined = _close_gaps(turns, lambda _: min_gap, exclusive)
            kept = [turn for turn in joined if turn.end - turn.start >= min_duration]
            # A dropped flicker may have been all that parted two exclusive turns.
            return _close_gaps(kept, lambda _: min_gap, exclusive)

        turns = tidied(self.turns, exclusive=False)
        heard = {turn.speaker for turn in turns} | {line.speaker for line in self.transcript or ()}
        rows = [row for row, speaker in enumerate(self.speakers) if speaker in heard]
        return replace(
            self,
            turns=turns,
            exclusive_turns=tidied(self.exclusive_turns, exclusive=True),
            speakers=[self.speakers[row] for row in rows],
            embeddings=self.embeddings[rows],
            halves=None if self.halves is None else self.halves[rows],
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


def united(turns: Iterable[Turn], touching: Container[str] = ()) -> list[Turn]:
    """Sorted by start, with a speaker's turns joined where they overlap.

    Those of the speakers in `touching` are also joined where one starts as the other ends.
    """
    ordered = sorted(turns, key=itemgetter(0))
    return _close_gaps(ordered, lambda speaker: 1e-6 if speaker in touching else 0, exclusive=False)


def _close_gaps(turns: list[Turn], min_gap: Callable[[str], float], exclusive: bool) -> list[Turn]:
    """An exclusive turn never reaches across someone else's."""
    joined: list[Turn] = []
    latest: dict[str, int] = {}
    for turn in turns:
        index = latest.get(turn.speaker)
        if index is not None and turn.start - joined[index].end < min_gap(turn.speaker):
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
