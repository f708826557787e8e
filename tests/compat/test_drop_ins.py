import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile as sf
from pyannote.core import Annotation, Segment
from support.der import der, read_rttm
from support.results import result_of

import speakrs_py
from speakrs_py.compat import pyannote as drop_in
from speakrs_py.compat.pyannote import Pipeline, ProgressHook
from speakrs_py.compat.whisperx import DiarizationPipeline, assign_word_speakers
from speakrs_py.errors import ModelError, NoDeviceError, SpeakrsError, UsageError

COMMUNITY_1 = "pyannote/speaker-diarization-community-1"
VERSION_3_1 = "pyannote/speaker-diarization-3.1"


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
        if device in call.absent:
            raise NoDeviceError("no GPU")
        call.devices.append(device)
        call.options = options
        return call

    call.devices, call.absent, call.result = [], [], result_of([])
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
    start, end, _ = turns_of(turns)[0]
    first = {"start": round(start, 3), "end": round(end, 3), "speaker": "SPEAKER_00"}
    assert output.serialize()["diarization"][0] == first
    rttm = io.StringIO()
    turns.write_rttm(rttm)
    assert rttm.getvalue().startswith(f"SPEAKER sample 1 {start:.3f} {end - start:.3f} ")


def test_a_waveform_gives_what_its_file_does_and_the_hook_sees_it_through(
    pipeline, exchange, tmp_path
):
    calls = []

    def hook(step_name, step_artifact, file=None, total=None, completed=None):
        calls.append((step_name, completed / total, file["uri"]))

    output = pipeline({"waveform": exchange[None], "sample_rate": 16_000, "uri": "a"}, hook=hook)
    assert output.speaker_diarization.uri == "a"
    for step in ("segmentation", "embeddings"):
        shares = [share for name, share, uri in calls if (name, uri) == (step, "a")]
        assert (shares[0], shares[-1]) == (0, 1)
        assert shares == sorted(shares)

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


@pytest.mark.parametrize(
    ("given", "passed"),
    [((None, 2, 4), (None, 2, 4)), ((3, 4, 2), (3, None, None)), ((0, 0, 0), (None, None, None))],
)
def test_the_counts_mean_what_they_do_to_pyannote(given, passed, models, native):
    DiarizationPipeline(**models)("a.wav", *given)
    count, options = native.arguments
    assert (count, options["min_speakers"], options["max_speakers"]) == passed


@pytest.mark.parametrize("channel", [None, "downmix"])
def test_a_mapping_brings_its_arguments_and_gains_a_uri(channel, models, native):
    file = {"audio": "in/my call.wav", "channel": channel, "pipeline_kwargs": {"num_speakers": 3}}
    native.result = result_of([(0, 1, "A")])
    output = Pipeline.from_pretrained(**models)(file, preload=True)
    count, options = native.arguments
    assert (count, options["channel"], file["uri"]) == (3, "mix", "my_call")
    assert output.speaker_diarization.to_rttm().startswith("SPEAKER my_call 1 0.000 1.000 ")


def test_a_list_gives_each_file_with_its_output(models, native):
    pairs = Pipeline.from_pretrained(**models)(["a.wav", io.BytesIO()])
    uris = [(file["uri"], output.speaker_diarization.uri) for file, output in pairs]
    assert uris == [("a", "a"), ("stream", "stream")]


def test_pyannote_3_1s_readme_example(models, sample_wav, monkeypatch, caplog):
    for name, value in {**models, "device": "cpu"}.items():
        monkeypatch.setenv(f"SPEAKRS_PY_{name.upper()}", str(value))
    drop_in._say_whose_turns.cache_clear()
    pipeline = Pipeline.from_pretrained(VERSION_3_1, use_auth_token="hf_unused")
    pipeline.to(Device("cuda"))
    diarization = pipeline(str(sample_wav))
    turns = [
        (t.start, t.end, speaker) for t, _, speaker in diarization.itertracks(yield_label=True)
    ]
    assert der(read_rttm(sample_wav.with_suffix(".rttm")), turns) < 0.06
    Pipeline.from_pretrained(VERSION_3_1)
    assert caplog.text.count("the turns are community-1's") == 1


def test_only_3_1_takes_return_embeddings(models, native):
    native.result = result_of([(0, 1, "B"), (1, 2, "A")], embeddings=[[1], [2]])
    turns, embeddings = Pipeline.from_pretrained(VERSION_3_1, **models).apply(
        "a.wav", return_embeddings=True
    )
    assert (turns.labels(), embeddings.tolist()) == (["A", "B"], [[2], [1]])
    assert list(DiarizationPipeline(VERSION_3_1, **models)("a.wav").speaker) == ["B", "A"]
    with pytest.warns(UserWarning, match="not used: return_embeddings"):
        Pipeline.from_pretrained(**models)("a.wav", return_embeddings=True)


@pytest.mark.parametrize("checkpoint", [COMMUNITY_1, VERSION_3_1])
def test_instantiate_maps_the_threshold_and_the_shortest_pause(checkpoint, models, native):
    native.result = result_of([(0, 1, "A"), (1.25, 2, "A")])
    pipeline = Pipeline.from_pretrained(checkpoint, **models).to("cpu")
    pipeline.legacy, pipeline.embedding_batch_size = True, 8
    parameters = pipeline.parameters(instantiated=True)
    assert len(pipeline.instantiate(parameters)("a.wav")) == 2
    assert native.options == {"threshold": None}

    parameters["clustering"]["threshold"] = 1.0  # unit vectors at 60 degrees
    pipeline.instantiate(parameters).instantiate({"segmentation": {"min_duration_off": 0.5}})
    assert turns_of(pipeline("a.wav")) == [(0, 2, "A")]
    assert (native.options, native.devices) == ({"threshold": 0.5}, ["cpu", "cpu"])
    assert pipeline.parameters()["clustering"] == parameters["clustering"]


def test_what_has_no_meaning_here_is_refused_by_name(models):
    pipeline = Pipeline.from_pretrained(**models)
    for key, value in [("Fa", 0.1), ("min_cluster_size", 15), ("threshold", 3), ("threshold", "")]:
        with pytest.raises(UsageError, match=f"clustering.{key}"):
            pipeline.instantiate({"clustering": {"threshold": 0.7, key: value}})
    assert pipeline.parameters() == pipeline.default_parameters()
    with pytest.raises(UsageError, match="segmentation_step"):
        pipeline.segmentation_step = 0.5
    with pytest.raises(UsageError, match="hparams_file"):
        Pipeline.from_pretrained(hparams_file="tuned.yml", **models)


def test_cuda_and_device(models, native):
    pipeline = Pipeline.from_pretrained(**models).cuda(1)
    assert (pipeline.device, pipeline.device.type) == ("cuda:1", "cuda")
    assert pipeline.to(cpu := Device("cpu")).device is cpu
    native.absent = ["cuda"]
    with pytest.raises(NoDeviceError):
        pipeline.cuda()


@pytest.mark.parametrize(("fill_nearest", "in_the_gap"), [(False, None), (True, "B")])
def test_a_word_gets_whoever_talks_longest_during_it(fill_nearest, in_the_gap):
    turns = [(9, 10, "B"), (0, 4, "A"), (1, 1.5, "B"), (3.5, 6, "B")]
    table = pd.DataFrame(turns, columns=["start", "end", "speaker"])
    words = [{"start": start, "end": start + 1} for start in (1, 2, 3.75, 8)] + [{"word": "42"}]
    result = {"segments": [{"start": 0, "end": 9, "words": words}]}
    assert assign_word_speakers(table, result, {"A": [1]}, fill_nearest) is result
    assert [word.get("speaker") for word in words] == ["A", "A", "B", in_the_gap, None]
    assert (result["segments"][0]["speaker"], result["speaker_embeddings"]) == ("A", {"A": [1]})


@pytest.mark.parametrize(("asked", "opened"), [(None, None), ("cuda:1", "cuda:1"), ("mps", "cpu")])
def test_only_the_device_asked_for_is_opened_and_only_once(asked, opened, models, native):
    pipeline = Pipeline.from_pretrained(COMMUNITY_1, **models)
    if asked:
        pipeline.to(Device(asked))
    pipeline("a.wav")
    pipeline("b.wav")
    assert native.devices == [opened]


@pytest.mark.parametrize("load", [Pipeline.from_pretrained, DiarizationPipeline])
def test_another_checkpoint_is_refused_by_name(load):
    with pytest.raises(ModelError, match=r"speaker-diarization-3\.0 is not implemented"):
        load("pyannote/speaker-diarization-3.0")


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
