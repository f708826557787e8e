"""WhisperX's `DiarizationPipeline` and `assign_word_speakers`."""

import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from speakrs_py._base.extras import require
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.compat.parameters import COMMUNITY_1
from speakrs_py.compat.pyannote import Pipeline


class DiarizationPipeline:
    def __init__(
        self,
        model_name: str | None = None,
        token: str | bool | None = None,
        device: object = None,
        cache_dir: str | os.PathLike[str] | None = None,
        *,
        use_auth_token: str | bool | None = None,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
    ) -> None:
        require("whisperx", "pandas", "pyannote.core")
        self.model = Pipeline.from_pretrained(
            model_name or COMMUNITY_1,
            cache_dir=cache_dir,
            models=models,
            speaker_model=speaker_model,
        ).to(device)
        self.model.legacy = False

    def __call__(
        self,
        audio: Any,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        return_embeddings: bool = False,
        progress_callback: Callable[[float], object] | None = None,
    ) -> Any:
        """`audio` is a path or 16 kHz samples. `progress_callback` takes a percentage.

        Returns a DataFrame of turns, and with `return_embeddings` each speaker's embedding too.
        """
        import pandas as pd

        def hook(step: str, artifact: None, *, file: object, total: int, completed: int) -> None:
            if progress_callback and step == "embeddings":
                progress_callback(99 * completed / total)

        if hasattr(audio, "shape"):
            audio = {"waveform": audio, "sample_rate": SAMPLE_RATE}
        output = self.model(audio, num_speakers, min_speakers, max_speakers, hook)
        if progress_callback:
            progress_callback(100.0)

        annotation = output.speaker_diarization
        table = pd.DataFrame(
            [(*row, row[0].start, row[0].end) for row in annotation.itertracks(yield_label=True)],
            columns=["segment", "label", "speaker", "start", "end"],
        )
        if not return_embeddings:
            return table
        return table, dict(
            zip(annotation.labels(), output.speaker_embeddings.tolist(), strict=True)
        )


def assign_word_speakers(
    diarize_df: Any,
    transcript_result: dict[str, Any],
    speaker_embeddings: dict[str, list[float]] | None = None,
    fill_nearest: bool = False,
) -> dict[str, Any]:
    """Gives each segment and timed word the "speaker" who talks longest during it, in place.

    Where nobody talks it gets none, or with `fill_nearest` that of the nearest turn, by middles.
    """
    segments = transcript_result.get("segments")
    if not segments or diarize_df is None or diarize_df.empty:
        return transcript_result
    table = diarize_df.sort_values("start", kind="stable")
    starts, ends, speakers = table.start.to_numpy(), table.end.to_numpy(), table.speaker.tolist()
    reaches, middles = np.maximum.accumulate(ends), (starts + ends) / 2

    def assign(said: dict[str, Any], start: float, end: float) -> None:
        talk: dict[str, float] = defaultdict(float)
        for turn in range(reaches.searchsorted(start, "right"), starts.searchsorted(end)):
            if (seconds := min(ends[turn], end) - max(starts[turn], start)) > 0:
                talk[speakers[turn]] += seconds
        if talk:
            said["speaker"] = max(talk, key=talk.__getitem__)
        elif fill_nearest:
            said["speaker"] = speakers[abs(middles - (start + end) / 2).argmin()]

    for segment in segments:
        assign(segment, segment.get("start", 0), segment.get("end", 0))
        for word in segment.get("words", ()):
            if "start" in word:
                assign(word, word["start"], word.get("end", word["start"]))
    if speaker_embeddings is not None:
        transcript_result["speaker_embeddings"] = speaker_embeddings
    return transcript_result
