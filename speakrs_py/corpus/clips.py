"""One run of `speakrs-py clips`: the WAV files of a recording, and their manifest lines."""

import io
import json
import logging
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from filelock import FileLock

from speakrs_py._base.storage import write_atomically
from speakrs_py.audio import Channel, Track, open_audio
from speakrs_py.audio.windows import SAMPLE_RATE
from speakrs_py.batch import fingerprints
from speakrs_py.batch.destination import spare_inputs
from speakrs_py.batch.record import STATE
from speakrs_py.corpus.cutting import PER_MS, ClipLimits, Snippet, snippets
from speakrs_py.corpus.written import Written
from speakrs_py.errors import OutputError
from speakrs_py.output.text import one_line
from speakrs_py.result import Diarization

logger = logging.getLogger(__name__)

MANIFEST = "metadata.jsonl"  # the name that `datasets` looks for

# `datasets` takes a path with one of these for a split, and then loads no other file.
_SPLIT_WORD = re.compile(r"(?<![a-zA-Z])(train|test|dev|val|eval)")


def write_clips(
    saved: Path,
    audio: Path,
    output: Path,
    limits: ClipLimits,
    *,
    channel: Channel = "mix",
    track: Track = None,
    overwrite: bool = False,
) -> None:
    """They take the place of any earlier clips of this recording."""
    result = Diarization.load(saved)
    with open_audio(audio, channel=channel, track=track) as recording:
        identity = f"{result.name} {fingerprints.of_audio(audio).content} {channel} {track}"
        mark = fingerprints.of_text(identity)[:12]
        folder = output / f"{_safe(result.name)}-{mark}"
        (output / STATE).mkdir(parents=True, exist_ok=True)
        with Written(folder) as written, TemporaryDirectory(dir=output / STATE) as staging:
            lines, kept_s = {}, 0.0
            for snippet in snippets(result, recording, limits):
                # No two start together, so no two share a name.
                name = f"{snippet.start_ms:08}-{_safe(snippet.speaker)}.wav"
                Path(staging, name).write_bytes(written.add(_wav(snippet.samples)))
                lines[name] = written.add(_line(snippet, audio.name, folder.name, name))
                kept_s += len(snippet.samples) / SAMPLE_RATE

            with FileLock(output / STATE / "manifest.lock"):
                manifest = output / MANIFEST
                earlier = _lines_with(mark, manifest)
                stale = {
                    path
                    for path in folder.glob("*.wav")
                    if path.name not in lines and written.may_replace(path)
                }
                paths = [folder / name for name in lines]
                spare_inputs([saved, audio], [manifest, *paths, *stale])
                if not overwrite:
                    _spare_edits(written, manifest, earlier, paths)
                folder.mkdir(exist_ok=True)
                for path in paths:
                    Path(staging, path.name).replace(path)
                _replace_lines(manifest, earlier, list(lines.values()))
                for path in stale:
                    path.unlink()
    spoken_s = sum(result.talk_time.values())
    logger.log(
        logging.INFO if lines else logging.WARNING,
        "%s: %d clips, with %.1f s of the %.1f s of speech",
        *(result.name, len(lines), kept_s, spoken_s),
    )


def _safe(name: str) -> str:
    """Part of a file's name, which no loader takes for hidden or for a split."""
    plain = re.sub(r"[\W_]+", "_", name)[:40].strip("_") or "unnamed"
    return _SPLIT_WORD.sub(lambda word: word[0].title(), plain)


def _wav(samples: np.ndarray) -> bytes:
    whole = np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
    soundfile.write(file := io.BytesIO(), whole, SAMPLE_RATE, format="WAV")
    return file.getvalue()


def _line(snippet: Snippet, recording: str, folder: str, name: str) -> bytes:
    """In ASCII, since NeMo reads a manifest in the machine's own encoding.

    No field is ever null: `datasets` takes each one's type from the first lines.
    """
    speaker, length_ms = snippet.speaker, len(snippet.samples) // PER_MS
    fields = {
        "audio_filepath": f"{folder}/{name}",
        "file_name": f"{folder}/{name}",
        "duration": length_ms / 1000,
        "text": snippet.text,
        "speaker": speaker,
        # One recording's SPEAKER_00 is not another's.
        "label": f"{folder}/{speaker}" if re.fullmatch(r"SPEAKER_\d+", speaker) else speaker,
        "recording": one_line(recording),
        "start": snippet.start_ms / 1000,
        "end": (snippet.start_ms + length_ms) / 1000,
    }
    return json.dumps(fields).encode()


def _lines_with(mark: str, manifest: Path) -> set[bytes]:
    with manifest.open("a+b") as file:
        file.seek(0)
        wanted = mark.encode()
        return {line.strip() for line in file if wanted in line}


def _spare_edits(written: Written, manifest: Path, lines: set[bytes], paths: list[Path]) -> None:
    if any(line not in written for line in lines):
        raise OutputError(
            f"{manifest} has lines for this recording that are edited, or not ours. "
            "Choose another folder, or pass --overwrite"
        )
    for path in paths:
        written.check(path)


def _replace_lines(manifest: Path, earlier: set[bytes], lines: list[bytes]) -> None:
    """A new recording only adds to the file, so a large corpus is not written again for each."""
    added = b"".join(line + b"\n" for line in lines)
    if earlier:
        others = (
            line for line in manifest.read_bytes().splitlines() if line.strip() not in earlier
        )
        write_atomically(manifest, b"".join(line + b"\n" for line in others) + added)
        return
    with manifest.open("a+b") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        file.write(added if file.read(1) in b"\n" else b"\n" + added)
