"""Real voices, cut so that enrolment and conversations share no audio."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile as sf
from support.der import read_rttm

from speakrs_py.audio.windows import WINDOW_S
from speakrs_py.models.segmentation import FRAME_STEP_S

RATE = 16_000
KEPT_BACK_S = 24  # from the start of each voice, for enrolment
SCRIPT = Path(__file__).parents[2] / "scripts" / "make_conversation.py"


def split_voices(shared, folder):
    """Returns the audio kept back, by voice, and writes the rest to `folder`."""
    folder.mkdir(exist_ok=True)
    kept_back = {}
    for path in sorted((shared / "speech" / "voices").iterdir()):
        samples, _ = sf.read(path, dtype="float32")
        kept_back[path.stem], rest = np.split(samples, [KEPT_BACK_S * RATE])
        sf.write(folder / f"{path.stem}.wav", rest, RATE)
    return kept_back


def conversation(voices_folder, wav, minutes, speakers, seed):
    """Writes `wav`, and returns its true turns."""
    options = f"--minutes {minutes} --speakers {speakers} --seed {seed}".split()
    subprocess.run([sys.executable, SCRIPT, wav, "--voices", voices_folder, *options], check=True)
    return read_rttm(wav.with_suffix(".rttm"))


def shared_seconds(reference, turns):
    """How long each (true speaker, found speaker) talk at once."""
    seconds = Counter()
    for start, end, who in reference:
        for turn in turns:
            seconds[who, turn.speaker] += max(0, min(end, turn.end) - max(start, turn.start))
    return seconds


def naming(voices, conversations):
    """Counts of speakers and seconds of speech, over (true turns, result) pairs."""
    tally = Counter()
    for reference, result in conversations:
        named = voices.name(result)
        seconds = shared_seconds(reference, named.turns)
        people = sorted({turn.speaker for turn in reference})
        for speaker in named.speakers:
            who = max(people, key=lambda who: seconds[who, speaker])
            kind = "enrolled" if who in voices.names else "strangers"
            verdict = "named" if speaker == who else "misnamed"
            tally[f"{kind} {verdict if speaker in voices.names else 'unnamed'}"] += 1
        for start, end, who in reference:
            tally["enrolled s" if who in voices.names else "strangers s"] += end - start
        tally["enrolled named s"] += sum(seconds[name, name] for name in voices.names)
        for (who, speaker), time in shared_seconds(reference, named.exclusive_turns).items():
            if who not in voices.names and speaker in voices.names:
                tally["strangers under a name s"] += time
    return Counter({kind: round(count) for kind, count in tally.items()})


def golden_trials(shared):
    """The ResNet34's cosines for the same and for another speaker of one recording.

    A window with one voice, for 3 s or more, plays the enrolment. It meets the other speakers'
    centroids, and the mean of its own speaker's windows that share no audio with it.
    pyannote's clusters say who is who.
    """
    same, other = [], []
    for path in sorted((shared / "golden").glob("community1_*.npz")):
        golden = np.load(path)
        talk_s = golden["segmentation"].sum(axis=1) * FRAME_STEP_S
        solo = ((talk_s > 0).sum(axis=1) == 1)[:, None] & (talk_s >= 3)
        windows, local = np.nonzero(solo)
        embeddings = golden["embeddings"][windows, local]
        speakers = golden["hard_clusters"][windows, local]
        cosines = unit(embeddings) @ unit(golden["centroids"]).T
        other += cosines[speakers[:, None] != np.arange(cosines.shape[1])].tolist()
        peers = (speakers[:, None] == speakers) & (abs(windows[:, None] - windows) >= WINDOW_S)
        same += (
            (unit(embeddings) * unit(peers @ embeddings)).sum(axis=1)[peers.any(axis=1)].tolist()
        )
    return np.array(same), np.array(other)


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
