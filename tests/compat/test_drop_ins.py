import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
from pyannote.core import Annotation, Segment
from support.der import der, read_rttm
from support.results import result_of

import speakrs_py
from speakrs_py.compat.pyannote import Pipeline, ProgressHook
from speakrs_py.compat.whisperx import DiarizationPipeline
from speakrs_py.errors import ModelError, SpeakrsError, UsageError

COMMUNITY_1 = "pyannote/speaker-diarization-community-1"


class Device:
    """Prints as a torch.device does."""

    def __init__(self, name):
        self.name = name

    def __str__(self):
        return self.name


@pytest.fixture(scope="module")
def models(standin, campplus):
    return {"models": standin, "speaker_model": campplus}


@pytest.fixture(scope="module")
def pipeline(models):
    return Pipeline.from_pretrained(COMMUNITY_1, token="hf_unused", **models).to(Device("cpu"))


@pytest.fixture(scope="module")
def exchange(sample_wav):
    """Seven seconds in which the two people take turns."""
    return sf.read(sample_wav, dtype="float32", start=176_000, stop=288_000)[0]


@pytest.fixture
def native(monkeypatch):
    """Replaces our pipeline with one that records its devices and arguments."""

    def call(source, *counts, progress, **options):
        call.arguments = (*counts, options)
        return call.result

    def from_pretrained(*models, device, **options):
        call.devices.append(device)
        return call

    call.devices, call.result = [], result_of([])
    monkeypatch.setattr(speakrs_py.Pipeline, "from_pretrained", from_pretrained)
    return call


def turns_of(annotation):
    return [(turn.start, turn.end, speaker) for turn, speaker in annotation]


def test_pyannotes_readme_example(pipeline, sample_wav, capsys):
    with ProgressHook() as hook:
        output = pipeline(str(sample_wav), hook=hook)
    assert "embeddings" in capsys.readouterr().out

    turns, exclusive = output.speaker_diarization, output.exclusive_speaker_diarization
    assert type(turns) is type(exclusive) is Annotation
    assert der(read_rttm(sample_wav.with_suffix(".rttm")), turns_of(turns)) < 0.06
    assert turns.get_overlap() and not exclusive.get_overlap()
    assert output.speaker_embeddings.shape == (2, 192)
    first = {"start": 6.73, "end": 6.747, "speaker": "SPEAKER_00"}
    assert output.serialize()["diarization"][0] == first
    rttm = io.StringIO()
    turns.write_rttm(rttm)
    assert rttm.getvalue().startswith("SPEAKER sample 1 6.730 0.017 ")


def test_a_waveform_gives_what_its_file_does_and_the_hook_sees_it_through(
    pipeline, exchange, tmp_path
):
    calls = []

    def hook(step_name, step_artifact, file=None, total=None, completed=None):
        calls.append((step_name, completed == total))

    output = pipeline({"waveform": exchange[None], "sample_rate": 16_000, "uri": "a"}, hook=hook)
    assert output.speaker_diarization.uri == "a"
    assert (calls[0], calls[-2]) == (("segmentation", True), ("embeddings", True))

    sf.write(tmp_path / "b.wav", np.stack([exchange[::-1], exchange], axis=1), 16_000, "FLOAT")
    from_file = pipeline({"audio": tmp_path / "b.wav", "channel": 1})
    assert turns_of(from_file.speaker_diarization) == turns_of(output.speaker_diarization) != []


@pytest.mark.parametrize("file", [{"waveform": np.zeros((1, 16_000))}, {"path": "a.wav"}])
def test_an_incomplete_mapping_is_refused(file, pipeline):
    with pytest.raises(UsageError, match=r"sample.rate"):
        pipeline(file)


def test_embeddings_follow_the_annotations_labels_past_100_speakers(models, native):
    turns = [(i, i + 1, f"SPEAKER_{i:02}") for i in range(130)]
    native.result = result_of(turns, embeddings=np.arange(130)[:, None])
    _, embeddings = DiarizationPipeline(**models)("a.wav", return_embeddings=True)
    assert embeddings == {speaker: [start] for start, _, speaker in turns}


def test_the_counts_reach_the_pipeline(models, native):
    DiarizationPipeline(**models)("a.wav", 3, min_speakers=2, max_speakers=4)
    count, options = native.arguments
    assert (count, options["min_speakers"], options["max_speakers"]) == (3, 2, 4)


@pytest.mark.parametrize(
    ("asked", "opened"), [(None, "auto"), ("cuda:1", "cuda:1"), ("mps", "cpu")]
)
def test_only_the_device_asked_for_is_opened_and_only_once(asked, opened, models, native):
    pipeline = Pipeline.from_pretrained(COMMUNITY_1, **models)
    if asked:
        pipeline.to(Device(asked))
    pipeline("a.wav")
    pipeline("b.wav")
    assert native.devices == [opened]


@pytest.mark.parametrize("load", [Pipeline.from_pretrained, DiarizationPipeline])
def test_another_checkpoint_is_refused_by_name(load):
    with pytest.raises(ModelError, match=r"speaker-diarization-3\.1 is not implemented"):
        load("pyannote/speaker-diarization-3.1")


def test_whisperxs_readme_example(models, exchange):
    percentages = []
    diarize_model = DiarizationPipeline(token="hf_unused", device="cpu", **models)
    table, embeddings = diarize_model(
        exchange, return_embeddings=True, progress_callback=percentages.append
    )
    assert list(table.columns) == ["segment", "label", "speaker", "start", "end"]
    assert list(table.segment) == list(map(Segment, table.start, table.end))
    speaker_at = [set(table.speaker[(table.start < at) & (at < table.end)]) for at in (2, 5)]
    assert speaker_at == [{"SPEAKER_00"}, {"SPEAKER_01"}]
    assert {name: len(e) for name, e in embeddings.items()} == dict.fromkeys(table.speaker, 192)
    assert percentages == sorted(percentages)
    assert percentages[-1] == 100


def test_silence_gives_an_empty_table_with_its_columns(models, native):
    assert DiarizationPipeline(**models)("a.wav").shape == (0, 5)


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(SpeakrsError, match=r"\[whisperx\]"):
        DiarizationPipeline()


def test_the_drop_ins_import_without_torch_or_their_extras():
    blocked = "import sys; sys.modules.update(torch=None, pandas=None, pyannote=None)"
    subprocess.run(
        [sys.executable, "-c", f"{blocked}; import speakrs_py.compat.whisperx"], check=True
    )
