"""Names across recordings: a folder of enrolled voices, and matching speakers to them."""

import json
import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace as changed
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakrs_py._base.storage import write_atomically
from speakrs_py.errors import UsageError, VoiceError
from speakrs_py.models import voice_threshold
from speakrs_py.output import rttm
from speakrs_py.output.text import one_line
from speakrs_py.result import Diarization

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SUFFIX = ".voice.json"

MARGIN = 0.05  # by which the best name must beat the next
HALF_REACH = 1.2  # how much further from a voice than the threshold allows half a speaker may be
# On a telephone line everyone sounds alike. So a match must lead the typical stranger, up to a
# cosine that strangers seldom reach even there. A threshold near that cosine is left as it is.
LEAD, BEYOND_THE_LINE, LOW_THRESHOLD = 0.35, 0.72, 0.65
MIN_SPEECH_S = 1.5
MIN_SHARE = 0.75  # of a recording's speech, for its main speaker to be the one meant


class Voice(NamedTuple):
    """One recording of one person. Each is a file, so enrolling never rewrites another."""

    name: str
    model: str
    digest: str
    embedding: np.ndarray
    path: Path


class Voices:
    """The voices in `folder`. `threshold` takes the place of the model's measured one."""

    def __init__(self, folder: str | os.PathLike[str], threshold: float | None = None) -> None:
        if threshold is not None and not 0 < threshold <= 1:
            raise UsageError(f"a voice threshold is a cosine above 0 and up to 1, not {threshold}")
        self.folder = Path(folder)
        self.threshold = threshold
        self._voices = self._load()

    @property
    def names(self) -> list[str]:
        return sorted({voice.name for voice in self._voices})

    @property
    def fingerprint(self) -> str:
        """Changes whenever the names given could."""
        voices = [(v.name, v.digest, v.embedding.tolist()) for v in self._voices]
        return sha256(json.dumps([self.threshold, voices]).encode()).hexdigest()

    def check(self, speaker_digest: str) -> float:
        """The threshold for this model. Raises whatever would keep `name` from working."""
        if not self._voices:
            raise VoiceError(f"{self.folder}: no voices here. Add one with `speakrs-py enroll`")
        self._check_model(self._voices, speaker_digest)
        digest = max(speaker_digest, *(voice.digest for voice in self._voices), key=len)
        threshold = self.threshold or voice_threshold(self._voices[0].model, digest)
        if threshold is None:
            raise VoiceError(
                f"no voice threshold has been measured for {self._voices[0].model}, and a guess "
                "could name strangers. Give one with --voice-threshold (see docs/guide/voices.md)"
            )
        return threshold

    def name(self, result: Diarization) -> Diarization:
        """A copy in which each enrolled speaker has their name, with its similarity.

        When in doubt, nobody has it.
        """
        threshold = self.check(result.speaker_digest)
        if not result.speakers:
            return result
        names, scores = self.names, self.similarities(result)
        whole = np.ones(scores.shape, bool)
        if result.halves is not None:  # two people in one speaker leave a half unlike the voice
            for half in result.halves.swapaxes(0, 1):
                near = 1 - self._cosines(half) <= HALF_REACH * (1 - threshold)
                whole &= near | ~half.any(axis=1, keepdims=True)
        closest = np.where(whole, scores, -1).argmax(axis=0)
        adapts = self.threshold is None and threshold < LOW_THRESHOLD
        matches, similarities = {}, {}
        for row, speaker in enumerate(result.speakers):
            best = scores[row].argmax()
            rival = np.delete(scores[row], best).max(initial=-1)
            strangers = np.append(np.delete(scores[row], best), np.delete(scores[:, best], row))
            strangers = strangers[strangers != 0]  # those with no embedding
            crowd = float(np.median(strangers)) if adapts and len(strangers) else -1
            least = max(threshold, rival + MARGIN, min(crowd + LEAD, BEYOND_THE_LINE))
            sure = scores[row, best] >= least
            # A saved result may have this name already, and renaming would merge the two.
            free = names[best] == speaker or names[best] not in result.speakers
            if sure and free and whole[row, best] and closest[best] == row:
                matches[speaker] = names[best]
                similarities[names[best]] = min(float(scores[row, best]), 1.0)
        named = result.rename(matches)
        return changed(named, similarities={**named.similarities, **similarities})

    def similarities(self, result: Diarization) -> np.ndarray:
        """[speakers, names]: each speaker's cosine to the nearest recording of each name."""
        self._check_model(self._voices, result.speaker_digest)
        return self._cosines(_embeddings(result))

    def _cosines(self, embeddings: np.ndarray) -> np.ndarray:
        columns = {name: column for column, name in enumerate(self.names)}
        speakers = _unit(embeddings)
        scores = np.full((len(speakers), len(columns)), -1.0)
        for voice in self._voices:
            if len(voice.embedding) != speakers.shape[1]:
                raise VoiceError(f"{voice.path}: damaged: the embedding has the wrong size")
            column = scores[:, columns[voice.name]]
            np.fmax(column, speakers @ _unit(voice.embedding), out=column)
        return scores

    def enroll(
        self, name: str, *results: Diarization, speaker: str | None = None, replace: bool = False
    ) -> list[Path]:
        """Stores the voice in each of `results` under `name`, beside any that it has.

        `speaker` picks one voice from a recording of several, unless one has the name already.
        `replace` removes the name's earlier recordings.
        """
        name = checked_name(name)
        if not results:
            raise UsageError(f"no recording of {name} to enroll")
        self._voices = self._load()
        for other in self.names:
            if other != name and rttm.field(other).casefold() == rttm.field(name).casefold():
                raise VoiceError(f"{name} is too like the enrolled {other}: use that, or another")
        outgoing = [voice.path for voice in self._voices if replace and voice.name == name]
        staying = [voice for voice in self._voices if voice.path not in outgoing]
        for result in results:
            self._check_model(staying, result.speaker_digest)
        for result in results[1:]:
            if not _same_model(result.speaker_digest, results[0].speaker_digest):
                raise VoiceError(f"{result.name} and {results[0].name} have other speaker models")
        chosen = [(result, _speaker_to_enroll(result, speaker, name)) for result in results]
        files = dict(self._file(name, *choice) for choice in chosen)
        try:
            for path, data in files.items():
                write_atomically(path, data)
            for path in set(outgoing) - files.keys():
                path.unlink(missing_ok=True)
        except OSError as error:
            raise VoiceError(f"{self.folder}: cannot store a voice: {error.strerror}") from error
        self._voices = self._load()
        for result, label in chosen:
            logger.info("Enrolled %s from %s: %s", name, result.name, _whose(result, label))
        return list(files)

    def _file(self, name: str, result: Diarization, speaker: str) -> tuple[Path, bytes]:
        record = {
            "format_version": FORMAT_VERSION,
            "name": name,
            "model": {"name": result.models.get("embedding", ""), "digest": result.speaker_digest},
            "speech_s": round(result.talk_time[speaker], 3),
            "embedding": result.embeddings[result.speakers.index(speaker)].tolist(),
        }
        data = (json.dumps(record) + "\n").encode()
        stem = re.sub(r"\W+", "_", name)[:40]
        return self.folder / f"{stem}-{sha256(data).hexdigest()[:12]}{SUFFIX}", data

    def _load(self) -> list[Voice]:
        # macOS leaves hidden "._" companions on shared drives.
        return [_read(path) for path in sorted(self.folder.glob(f"[!.]*{SUFFIX}"))]

    @staticmethod
    def _check_model(voices: Sequence[Voice], speaker_digest: str) -> None:
        if not speaker_digest:
            raise VoiceError("this result does not say which speaker model made it")
        for voice in voices:
            if not _same_model(voice.digest, speaker_digest):
                raise VoiceError(
                    f"{voice.path}: {voice.name} was enrolled with another speaker model, "
                    f"{voice.model}. Use that model, or enroll again into a new folder"
                )


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(one_line(name).split()))
    if not name or re.fullmatch(r"SPEAKER[_ ]\d+", name):
        raise UsageError(f"{name!r} cannot be a name: it is empty, or what strangers are called")
    return name


def _same_model(digest: str, other: str) -> bool:
    """A result that was saved with no format version has only the start of its digest."""
    return digest.startswith(other) or other.startswith(digest)


def _embeddings(result: Diarization) -> np.ndarray:
    if not result.embeddings.shape[1]:
        raise VoiceError(
            f"{result.name}: this result was saved without embeddings. Use the recording itself, "
            "or save it again with `diarize --format json --embeddings`"
        )
    return result.embeddings


def _whose(result: Diarization, speaker: str) -> str:
    """A label alone says little, since it changes with the speaker count."""
    turns = [turn for turn in result.turns if turn.speaker == speaker]
    longest = sorted(sorted(turns, key=lambda turn: turn.start - turn.end)[:3])
    times = ", ".join(f"{turn.start:.1f}-{turn.end:.1f} s" for turn in longest)
    more = f" and {len(turns) - len(longest)} more" if len(turns) > len(longest) else ""
    return f"{speaker}, who speaks at {times}{more}"


def _speaker_to_enroll(result: Diarization, speaker: str | None, name: str) -> str:
    talk_time = result.talk_time
    if not talk_time:
        raise VoiceError(f"{result.name}: no speech found, so there is no voice to enroll")
    talkers = sorted(talk_time, key=talk_time.__getitem__, reverse=True)
    heard = "; ".join([_whose(result, label) for label in talkers[:5]] + talkers[5:])
    if speaker is None and name in talk_time:
        speaker = name
    elif speaker is None:
        speaker = talkers[0]
        if talk_time[speaker] < MIN_SHARE * sum(talk_time.values()):
            raise VoiceError(
                f"{result.name}: several voices ({heard}). "
                "Choose one with --speaker, or use a recording of one person"
            )
    elif speaker not in talk_time:
        raise VoiceError(f"{result.name}: no speaker {speaker}; it has {heard}")
    if not _has_direction(_embeddings(result)[result.speakers.index(speaker)]):
        raise VoiceError(f"{result.name}: {speaker} has no embedding. Choose another recording")
    if talk_time[speaker] < MIN_SPEECH_S:
        raise VoiceError(
            f"{result.name}: {talk_time[speaker]:.1f} s of speech; "
            f"enrolling needs {MIN_SPEECH_S} s of one person speaking alone"
        )
    return speaker


def _read(path: Path) -> Voice:
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] != FORMAT_VERSION:
            raise VoiceError(
                f"{path}: voice format {record['format_version']}, but this release reads "
                f"{FORMAT_VERSION}. Upgrade speakrs-py"
            )
        embedding = np.array(record["embedding"], np.float64)
        if embedding.ndim != 1 or not _has_direction(embedding):
            raise ValueError("no embedding")
        model = record["model"]
        if not (isinstance(model["digest"], str) and model["digest"]):
            raise ValueError("no digest")
        return Voice(checked_name(record["name"]), model["name"], model["digest"], embedding, path)
    except OSError as error:
        raise VoiceError(f"{path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise VoiceError(f"{path}: damaged, or not a voice. Delete it and enroll again") from error


def _has_direction(embedding: np.ndarray) -> bool:
    return bool(np.isfinite(embedding).all() and embedding.any())


def _unit(embeddings: np.ndarray) -> np.ndarray:
    """A speaker heard only in overlap has a zero embedding, which stays zero."""
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-12)
