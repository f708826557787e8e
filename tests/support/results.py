"""Results made from turns, with no audio."""

import numpy as np

from speakrs_py.result import Diarization, Turn


def result_of(turns, exclusive=None, embeddings=None, duration=None, **fields):
    """Each turn is (start, end, speaker). Without `exclusive`, they must not overlap."""
    turns = [Turn(*turn) for turn in turns]
    speakers = list(dict.fromkeys(turn.speaker for turn in turns))
    return Diarization(
        turns,
        turns if exclusive is None else [Turn(*turn) for turn in exclusive],
        speakers,
        np.eye(len(speakers), 8) if embeddings is None else np.array(embeddings, np.float32),
        duration or max((turn.end for turn in turns), default=0.0),
        **fields,
    )


def long_result(hours, speakers=8):
    """A turn every three seconds or so, and a Whisper transcript of 2.5 words a second."""
    rng = np.random.default_rng(0)
    turns, segments, start = [], [], 0.0
    while (end := start + rng.uniform(0.4, 5)) < hours * 3600:
        chair = int(start // 2400)  # the floor moves on every 40 minutes
        turns.append((start, end, f"SPEAKER_{(chair + rng.geometric(0.5)) % speakers:02}"))
        words = [
            {"word": f" word{len(turns)}.{index}", "start": at, "end": min(at + 0.3, end)}
            for index, at in enumerate(np.arange(start, end, 0.36).tolist())
        ]
        text = "".join(word["word"] for word in words)
        segments.append({"start": start, "end": end, "text": text, "words": words})
        start = end + rng.uniform(0.05, 0.6)
    return result_of(turns, duration=hours * 3600.0, name="hearing"), {"segments": segments}
