"""One run of `speakrs-py link`: a folder of results, written again with a label for each person."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakrs_py._base.storage import write_atomically
from speakrs_py.batch import fingerprints
from speakrs_py.batch.destination import spare_inputs
from speakrs_py.batch.inputs import Input, search
from speakrs_py.corpus.people import find_people, link_threshold
from speakrs_py.corpus.written import Written
from speakrs_py.errors import SpeakrsError, TranscriptError, UsageError, VoiceError
from speakrs_py.models import voice_threshold
from speakrs_py.output import render
from speakrs_py.result import Diarization
from speakrs_py.voices import MIN_SPEECH_S

logger = logging.getLogger(__name__)

_NO_NAME = re.compile(r"SPEAKER_\d+|PERSON_[0-9a-f]{8}")


class _Heard(NamedTuple):
    """What linking needs of a result. A speaker who says too little has a zero embedding."""

    path: Path
    speakers: list[str]
    talk_s: np.ndarray
    embeddings: np.ndarray
    model: str
    digest: str
    seed: str  # of the labels of people who are first heard here


def link_results(results: Path, output: Path, threshold: float | None, overwrite: bool) -> int:
    """Returns how many files were left out as unreadable."""
    if threshold is not None and not 0 < threshold <= 1:
        raise UsageError(f"a voice threshold is a cosine above 0 and up to 1, not {threshold}")
    if results.resolve() == output.resolve():
        raise UsageError(f"{output} holds the inputs of this run: choose another folder for -o")
    found = list(_read_all(results, output))
    heard = [item for item in found if isinstance(item, _Heard)]
    for error in found:
        if isinstance(error, SpeakrsError):
            logger.error("%s", error)
    if not heard:
        raise TranscriptError(f"{results}: no results to link")
    paths = [output / item.path.relative_to(results) for item in heard]
    spare_inputs((item.path for item in heard), paths)

    spoken = [item for item in heard if item.speakers]
    labels = _labels(spoken, threshold) if spoken else []
    given = iter(labels)
    names = [{speaker: next(given) for speaker in item.speakers} for item in heard]

    # Results are read again and not held, since 10,000 with their words would not fit.
    def linked(index: int) -> bytes:
        return render(Diarization.load(heard[index].path).rename(names[index]), "json").encode()

    with Written(output) as written:
        for index, path in enumerate(paths):
            if not overwrite and not written.may_replace(path):
                written.add(linked(index))
                written.check(path)
        for index, path in enumerate(paths):
            write_atomically(path, written.add(linked(index)))
    appearances = Counter(labels).values()
    logger.info(
        "Recordings: %d. People: %d, of whom %d in more than one",
        *(len(heard), len(appearances), sum(times > 1 for times in appearances)),
    )
    return len(found) - len(heard)


def _read_all(results: Path, output: Path) -> Iterator[_Heard | SpeakrsError]:
    # What an earlier run wrote below `results` is no input.
    root, output = results.resolve(), output.resolve()
    for item in search(results, {".json"}, "a result"):
        if not isinstance(item, Input):
            yield item
        elif root not in output.parents or output not in (root / item.place).parents:
            try:
                yield _read(Path(item.source))
            except TranscriptError as error:
                yield error


def _read(path: Path) -> _Heard:
    result = Diarization.load(path)
    if result.speakers and not result.embeddings.size:
        raise VoiceError(
            f"{path} was saved without embeddings. Make it again with `diarize --embeddings`"
        )
    talk_s = np.array(list(result.talk_time.values()))
    return _Heard(
        path,
        result.speakers,
        talk_s,
        result.embeddings * (talk_s >= MIN_SPEECH_S)[:, None],
        result.models.get("embedding", "an unknown model"),
        result.speaker_digest,
        fingerprints.of_bytes(result.embeddings.tobytes() + result.name.encode()),
    )


def _labels(heard: Sequence[_Heard], threshold: float | None) -> list[str]:
    """For each speaker of each result, in a row.

    A label comes from its person's first voice and not from a counter, so no other run gives it to
    someone else.
    """
    model = _one_model(heard)
    if threshold is None and (measured := voice_threshold(model.model, model.digest)):
        threshold = link_threshold(measured, (item.embeddings for item in heard))
    if threshold is None:
        raise VoiceError(
            f"no voice threshold has been measured for {model.model}, and a guess could link "
            "strangers. Give one with --voice-threshold (see docs/guide/voices.md)"
        )
    logger.info("Linking from a cosine of %.2f", threshold)
    recordings = [index for index, item in enumerate(heard) for _ in item.speakers]
    names = [None if _NO_NAME.fullmatch(s) else s for item in heard for s in item.speakers]
    embeddings = np.concatenate([item.embeddings for item in heard])
    talk_s = np.concatenate([item.talk_s for item in heard])
    people = find_people(embeddings, talk_s, recordings, names, threshold).tolist()

    labels = {person: name for person, name in zip(people, names, strict=True) if name}
    taken: set[str] = set()
    seeds = (f"{item.seed} {row}" for item in heard for row in range(len(item.speakers)))
    for person, seed in zip(people, seeds, strict=True):
        if person not in labels:
            options = (f"PERSON_{fingerprints.of_text(f'{seed} {n}')[:8]}" for n in count())
            labels[person] = next(label for label in options if label not in taken)
            taken.add(labels[person])
    return [labels[person] for person in people]


def _one_model(heard: Sequence[_Heard]) -> _Heard:
    """The result that says most of it: one with no format version has only a digest's start."""
    fullest = max(heard, key=lambda item: len(item.digest))
    size = fullest.embeddings.shape[1]
    for item in heard:
        if not fullest.digest.startswith(item.digest) or item.embeddings.shape[1] != size:
            raise VoiceError(
                f"{fullest.path} and {item.path} come from different speaker models, "
                f"{fullest.model} and {item.model}. Diarize all with one model"
            )
        if fullest.digest and not item.digest:
            raise VoiceError(f"{item.path} does not say which speaker model made it")
    return fullest
