"""WhisperX's `DiarizationPipeline`."""

import os
from collections.abc import Callable
from typing import Any

from speakrs_py._base.extras import require
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.compat.pyannote import CHECKPOINT, Pipeline


class DiarizationPipeline:
    def __init__(
        self,
        model_name: str | None = None,
        token: str | bool | None = None,
        device: object = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        *,
        use_auth_token: str | bool | None = None,
        models: str | os.PathLike[str] | None = None,
        speaker_model: str | os.PathLike[str] | None = None,
    ) -> None:
        require("whisperx", "pandas", "pyannote.core")
        self.model = Pipeline.from_pretrained(
            model_name or CHECKPOINT,
            cache_dir=cache_dir,
            models=models,
            speaker_model=speaker_model,
        ).to(device or "auto")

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
