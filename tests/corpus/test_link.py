"""`speakrs-py link`"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from support.command import contents
from support.results import result_of
from typer.testing import CliRunner

from speakrs_py.cli.main import app
from speakrs_py.corpus.people import find_people
from speakrs_py.models.manifest import RESNET
from speakrs_py.output import render

ANN, BO, CY, DI = np.eye(4)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, *voices, names=(), seconds=5, model=RESNET, digest="a" * 64, embeddings=True):
    names = [*names, *(f"SPEAKER_{n:02}" for n in range(len(names), len(voices)))]
    turns = [(10 * n, 10 * n + seconds, speaker, 0.75) for n, speaker in enumerate(names)]
    models = {"embedding": f"{model}@{digest[:12]}"}
    result = result_of(turns, None, voices, name=name, models=models, speaker_digest=digest)
    words = [{"start": start, "end": end, "text": "Hello."} for start, end, *_ in turns]
    path = Path("in", f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(result, "json", embeddings=embeddings, transcript=words or None))


def link(arguments="in -o out"):
    return CliRunner().invoke(app, ["link", *arguments.split()], catch_exceptions=False)


def labels(folder="out"):
    return [json.loads(data)["speakers"] for _, data in sorted(contents(Path(folder)).items())]


def pattern(folder="out"):
    """Each recording's labels: names as they are, and the others numbered by first appearance."""
    numbers = {}
    return [
        [numbers.setdefault(s, len(numbers)) if s.startswith("PERSON_") else s for s in speakers]
        for speakers in labels(folder)
    ]


def same_groups(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def test_only_the_labels_change_and_each_person_has_one():
    save("a", ANN, BO)
    save("b/a", 3 * BO + DI, CY)
    save("c", CY, ANN, DI)
    save("silent")
    before = contents(Path("in"))
    assert link().exit_code == 0
    assert pattern() == [[0, 1], [1, 2], [2, 0, 3], []]
    assert contents(Path("in")) == before and contents(Path("out"), True).keys() == before.keys()
    restored = Path("out/a.json").read_text()
    for number, label in enumerate(labels()[0]):
        restored = restored.replace(label, f"SPEAKER_{number:02}")
    assert restored.encode() == before["a.json"]


def test_names_are_kept_and_reach_other_recordings():
    save("a", ANN, BO, names=["Ann", "Bo"])
    save("b", ANN, CY)
    save("c", BO, names=["Robert"])
    save("d", DI, ANN, names=["Ann"])
    link()
    assert pattern() == [["Ann", "Bo"], [0, 1], ["Robert"], ["Ann", 0]]
    Path("in/d.json").unlink()
    link("in -o again")
    assert pattern("again") == [["Ann", "Bo"], ["Ann", 0], ["Robert"]]


def test_a_voice_split_in_two_stays_two_and_spoils_no_other_link():
    save("a", ANN + 0.5 * BO, ANN)
    for name in "bcd":
        save(name, ANN)
    link()
    assert pattern() == [[0, 1], [1], [1], [1]]


def test_the_parts_of_a_split_voice_do_not_divide_its_other_recordings():
    ann, *moods = np.eye(5)
    first, second, third, fourth = (ann + 0.5 * mood for mood in moods)
    voices = np.array([first, second, first, second, third, fourth], np.float32)
    people = find_people(voices, np.array([5, 9, 5, 5, 5, 5]), [0, 0, 1, 2, 3, 4], [None] * 6, 0.7)
    assert same_groups(people, [0, 1, 1, 1, 1, 1])


def test_two_alike_people_who_meet_once_stay_two():
    twin = ANN + 0.7 * BO
    save("a", ANN, twin)
    for name, voice in zip("bcdefg", [ANN, twin] * 3, strict=True):
        save(name, voice)
    link()
    assert pattern() == [[0, 1], *[[0], [1]] * 3]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((ANN + 0.3 * BO, ANN + 0.4 * CY), (ANN,), [[0, 1], [2]]),
        ((ANN, BO), (ANN + 0.98 * BO,), [[0, 1], [2]]),
        ((ANN,), (ANN + 1.05 * BO,), [[0], [1]]),
        ((0 * ANN,), (0 * ANN,), [[0], [1]]),
    ],
    ids=["like two who met", "a mix of two", "below the threshold", "no embedding"],
)
def test_a_speaker_in_doubt_is_not_linked(first, second, expected):
    save("a", *first)
    save("b", *second)
    link()
    assert pattern() == expected


def test_strangers_on_one_kind_of_line_are_not_linked():
    ann, bo, cy, di, line = np.eye(5)
    save("a", ann + 1.5 * line, bo + 1.5 * line)
    save("b", cy + 2 * line, ann + 1.4 * line)
    save("c", di + 2 * line)
    link()
    assert pattern() == [[0, 1], [2, 0], [3]]


def test_a_second_of_speech_is_not_linked():
    save("a", ANN)
    save("b", ANN, seconds=1)
    link()
    assert pattern() == [[0], [1]]


def test_a_label_means_one_person_in_every_run():
    save("a", ANN)
    link()
    [[ann]] = labels()
    save("0", BO)
    save("b", ANN)
    link()
    assert labels()[1:] == [[ann], [ann]] and labels()[0] != [ann]
    link("out -o again")
    assert contents(Path("again")) == contents(Path("out"))


@pytest.mark.parametrize(
    ("odd", "message"),
    [({"digest": "b" * 64}, "different speaker models"), ({"embeddings": False}, "--embeddings")],
)
def test_results_that_cannot_be_compared_are_refused(odd, message):
    save("a", ANN)
    save("b", ANN, **odd)
    run = link()
    assert run.exit_code == 1 and "b.json" in run.stderr and message in run.stderr
    assert not Path("out").exists()


def test_a_result_with_no_version_links_with_a_new_one():
    save("a", ANN, digest="a" * 12)
    save("b", ANN)
    link()
    assert pattern() == [[0], [0]]


def test_another_model_needs_a_threshold():
    save("a", ANN, model="other.onnx")
    save("b", ANN + BO, model="other.onnx")
    assert "--voice-threshold" in link().stderr
    assert link("in -o out --voice-threshold 0").exit_code == 2
    link("in -o out --voice-threshold 0.6")
    assert pattern() == [[0], [0]]


def test_a_file_that_is_no_result_costs_only_itself():
    save("a", ANN)
    Path("in/notes.json").write_text("{}")
    run = link()
    assert run.exit_code == 1 and "notes.json: not a result" in run.stderr and pattern() == [[0]]


def test_inputs_and_edits_are_never_written_over():
    save("a", ANN)
    save("b", ANN)
    assert link("in -o in --overwrite").exit_code == 2
    assert link("in -o in/linked").exit_code == link("in -o in/linked").exit_code == 0
    assert contents(Path("in/linked")).keys() == {"a.json", "b.json"}
    shutil.rmtree("in/linked")
    Path("out").mkdir()
    Path("out/b.json").write_text("mine")
    assert "--overwrite" in link().stderr and contents(Path("out")) == {"b.json": b"mine"}
    link("in -o out --overwrite")
    assert pattern() == [[0], [0]]


def test_many_people_are_grouped_as_scipy_groups_them():
    rng = np.random.default_rng(0)
    truth = rng.zipf(1.3, 1500) % 400
    voices = rng.normal(size=(400, 64))[truth] + 0.35 * rng.normal(size=(1500, 64))
    voices[:30] = voices[0]
    people = find_people(voices.astype(np.float32), np.ones(1500), range(1500), [None] * 1500, 0.7)
    assert same_groups(people, fcluster(linkage(voices, "average", "cosine"), 0.3, "distance"))


@pytest.mark.parametrize("seed", range(10))
def test_nobody_is_twice_in_a_recording_or_has_two_names(seed):
    rng = np.random.default_rng(seed)
    voices = rng.normal(size=(12, 16))[rng.integers(12, size=300)] + rng.normal(0, 0.3, (300, 16))
    recordings = np.arange(300) // 3
    names = [f"name{rng.integers(8)}" if n % 21 == 0 else None for n in range(300)]
    people = find_people(voices.astype(np.float32), np.ones(300), recordings, names, 0.7)
    assert len(set(people)) < 250
    assert len(set(zip(people, recordings, strict=True))) == 300
    assert same_groups(people[::21], names[::21])
