"""Real speech, from the recordings to a corpus."""

import json
from collections import Counter
from pathlib import Path

from support.command import diarize
from support.voice_trials import conversation, shared_seconds
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.result import Turn


def test_each_reader_has_one_label_in_the_manifest(
    shared, standin, campplus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    voices = shared / "speech" / "voices"
    truths = {f"{n}.wav": conversation(voices, Path(f"{n}.wav"), 0.6, 4, n) for n in range(3)}
    models = "--device", "cpu", "--models", standin, "--speaker-model", campplus
    diarize(*truths, "-o", "results", "--embeddings", *models)
    commands = [f"clips linked/{n}.json {n}.wav -o corpus" for n in range(3)]
    for command in ["link results -o linked", *commands]:
        assert CliRunner().invoke(app, command.split()).exit_code == 0

    seconds = Counter()
    for row in map(json.loads, Path("corpus/metadata.jsonl").read_text().splitlines()):
        clip = Turn(row["start"], row["end"], row["label"])
        seconds += shared_seconds(truths[row["recording"]], [clip])
    readers = {reader for reader, _ in seconds}
    assert len(readers) < sum(len({t.speaker for t in truth}) for truth in truths.values())
    main = dict(seconds.most_common(len(readers)))
    assert len({reader for reader, _ in main}) == len({label for _, label in main}) == len(readers)
    assert sum(main.values()) > 0.95 * seconds.total()
