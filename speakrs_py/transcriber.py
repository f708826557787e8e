"""Who said what, from the audio alone: a pipeline finds the speech, and Whisper writes it down."""

import logging
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from speakrs_py._base import threads
from speakrs_py._base.extras import require
from speakrs_py.audio import Source
from speakrs_py.errors import Cancelled, ModelError, SpeakrsError, UsageError
from speakrs_py.models import hub
from speakrs_py.pipeline import Pipeline
from speakrs_py.result import Diarization
from speakrs_py.scheduling.call import OnProgress, check_many, named
from speakrs_py.scheduling.job import Progress
from speakrs_py.transcripts import Word
from speakrs_py.transcripts.speech import Excerpt, Tape

DEFAULT_WHISPER = "small"  # far fewer mistakes than tiny, yet ahead of real time on one core

_LONGEST_S = 29.9  # Whisper hears under 30 s at a time
_SHORTEST_CUT_S = 6
_MOST_TOKENS = 220  # it stops writing soon after these, whatever is left to say
_LOOPING = 2.4  # text that compresses so well is Whisper repeating itself
_DIARIZING_SHARE = 0.2  # of the progress
_REPORT_EVERY_S = 0.25

logger = logging.getLogger(__name__)


class Transcriber:
    """`whisper` is a size, a hub id or a folder. Make one and keep it; threads may share it."""

    def __init__(self, pipeline: Pipeline, whisper: str | os.PathLike[str] | None = None) -> None:
        require("transcribe", "faster_whisper")
        self._pipeline = pipeline
        self._model = _load(_locate(whisper or DEFAULT_WHISPER), pipeline.devices[0])
        # An excerpt cannot be interrupted, so callers wait beside Whisper, where they can cancel.
        self._whispering = ThreadPoolExecutor(1)

    def __call__(
        self,
        source: Source,
        *,
        language: str | None = None,
        progress: OnProgress | None = None,
        **options: Any,
    ) -> Diarization:
        """The pipeline's result for `source` and `options`, with its `transcript`.

        Without `language`, the first speech decides it.
        """
        language = self._checked(language)

        def report(share: float, total_s: float | None) -> None:
            if progress:
                progress(Progress(source, share * (total_s or 0), total_s))

        def diarizing(step: Progress) -> None:
            report(_DIARIZING_SHARE * step.done_s / (step.total_s or 1), step.total_s)

        words: list[Word] = []
        with tempfile.TemporaryFile() as file:
            tape = Tape(file)
            result = self._pipeline(source, **options, progress=diarizing, tap=tape.record)
            share = _DIARIZING_SHARE
            for excerpt in tape.excerpts(result.turns, _LONGEST_S):
                writing = self._whispering.submit(self._written, excerpt, language)
                try:
                    while not wait([writing], _REPORT_EVERY_S).done:
                        report(share, result.duration)
                finally:
                    writing.cancel()
                language, more = writing.result()
                words += more
                heard = excerpt.times(excerpt.length_s, excerpt.length_s)[1] / result.duration
                share = _DIARIZING_SHARE + (1 - _DIARIZING_SHARE) * heard
                report(share, result.duration)
        report(1, result.duration)
        text = "".join(word.text for word in words)
        return replace(result, transcript=result.label([{"text": text, "words": words}]))

    def map(
        self, sources: Iterable[Source], *, language: str | None = None, **options: Any
    ) -> Generator[tuple[Source, Diarization | SpeakrsError]]:
        """Yields each source with its result or its error, one at a time."""
        check_many(sources)
        self._checked(language)
        for source in sources:
            outcome: Diarization | SpeakrsError
            try:
                outcome = self(source, language=language, **options)
            except Cancelled:
                raise
            except Exception as error:
                outcome = named(error, source)
            yield source, outcome

    def _checked(self, language: str | None) -> str | None:
        """Whisper's code for the like of "de" or "pt-BR"."""
        known = self._model.supported_languages
        if not language:
            return known[0] if len(known) == 1 else None
        code = language.lower().replace("_", "-").partition("-")[0]
        if code not in known:
            raise UsageError(f"this Whisper has no language {language!r}: it has {' '.join(known)}")
        return code

    def _written(self, excerpt: Excerpt, language: str | None) -> tuple[str, list[Word]]:
        language = language or self._model.detect_language(excerpt.samples.ravel())[0]
        return language, list(self._words(excerpt, language))

    def _words(self, excerpt: Excerpt, language: str, **options: Any) -> Iterator[Word]:
        """Where Whisper loses its way it tries again, but never at random: runs must repeat."""
        from faster_whisper import BatchedInferencePipeline

        segments, _ = BatchedInferencePipeline(self._model).transcribe(
            excerpt.samples.ravel(), language, vad_filter=False, word_timestamps=True, **options
        )
        segments = list(segments)
        lost = any(len(s.tokens) > _MOST_TOKENS or s.compression_ratio > _LOOPING for s in segments)
        if lost and excerpt.length_s > _SHORTEST_CUT_S:
            for half in excerpt.cut(0.3, 0.7):
                yield from self._words(half, language)
        elif lost and not options:
            yield from self._words(excerpt, language, no_repeat_ngram_size=3)
        else:
            for word in (word for segment in segments for word in segment.words):
                yield Word(*excerpt.times(word.start, word.end), word.word)


def _locate(whisper: str | os.PathLike[str]) -> Path:
    """A folder that holds the model. One in the hub's cache costs no request."""
    from faster_whisper import available_models, download_model

    folder = Path(whisper).expanduser()
    if not folder.is_dir():
        # A mistyped path is not sent to the hub.
        hub_id = isinstance(whisper, str) and whisper.count("/") == 1 and not folder.parent.exists()
        if not hub_id and whisper not in available_models():
            raise ModelError(
                f"{whisper}: no such folder. --whisper takes a folder, a hub id or one of "
                + ", ".join(available_models())
            )
        with suppress(OSError, ValueError):
            if _is_whole(folder := Path(download_model(whisper, local_files_only=True))):
                return folder
        logger.info("Fetching Whisper (%s), this once", whisper)
        try:
            with hub.without_telemetry():
                folder = Path(download_model(whisper, use_auth_token=False))
        except Exception as error:  # the errors of several HTTP libraries
            raise ModelError(
                f"Whisper ({whisper}) cannot be fetched ({hub.root_cause(error)}). Try again, or "
                "pass a folder as --whisper: see docs/guide/transcripts.md"
            ) from error
    if not _is_whole(folder):
        raise ModelError(
            f"{whisper}: not a model for faster-whisper, which needs model.bin and tokenizer.json. "
            "Pass a size, such as --whisper small, or see docs/guide/transcripts.md"
        )
    return folder


def _is_whole(folder: Path) -> bool:
    """With no tokenizer, faster-whisper would fetch one unasked."""
    files = ("model.bin", "config.json", "tokenizer.json", "vocabulary.*")
    return all(any(folder.glob(pattern)) for pattern in files)


def _load(folder: Path, device: str) -> Any:
    """On the pipeline's first card, if CTranslate2 finds the CUDA libraries that we do without."""
    from faster_whisper import WhisperModel

    if device != "cpu":
        try:
            card = int(device.removeprefix("cuda:"))
            model = WhisperModel(str(folder), "cuda", card, compute_type="auto")
            # The libraries load on first use.
            list(model.transcribe(np.zeros(1600, np.float32), "en", max_new_tokens=1)[0])
            return model
        except (RuntimeError, ValueError) as error:
            logger.warning("Whisper runs on the CPU, since it cannot use %s: %s", device, error)
    try:
        return WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=threads.cores())
    except Exception as error:  # the tokenizer's library raises a bare Exception
        raise ModelError(f"{folder}: Whisper cannot be loaded: {error}") from error
