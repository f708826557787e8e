import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.old_campplus import DIGEST, write_old_campplus

from speakrs_py.models import Models, voice_threshold
from speakrs_py.models import campplus as module
from speakrs_py.models.campplus import Campplus, whole
from speakrs_py.models.filterbank import Filterbank
from speakrs_py.models.other import OnnxModel
from speakrs_py.models.runtime import Sessions


@pytest.fixture(scope="module")
def exported(shared):
    return shared / "models" / "campplus_3dspeaker.onnx"


def test_the_built_model_and_our_graph_both_give_the_answers_of_3d_speakers_export(
    standin, campplus, exported, shared
):
    built, theirs = (Models.load(standin, path).speaker for path in (campplus, exported))
    assert built.features == theirs.features == Filterbank("povey", scale=1)
    assert built.fingerprint == theirs.fingerprint
    # Whole contexts, since ONNX Runtime before 1.29 gets the export wrong on others.
    x = np.load(shared / "golden" / "standin_sample.npz")["fbank_window10"][:400]
    expected = OnnxModel(exported)(x)
    assert expected.min() < 0
    np.testing.assert_allclose(OnnxModel(campplus)(x), expected, atol=1e-4)
    np.testing.assert_allclose(Sessions(1).run(theirs, whole, x[None])[0], expected, atol=1e-4)


def test_the_last_releases_file_keeps_its_features_its_relu_and_its_threshold(
    standin, campplus, shared, tmp_path
):
    assert voice_threshold("campplus.onnx@33d7ee5db1aa", DIGEST) == 0.68
    model = Models.load(standin, write_old_campplus(campplus, tmp_path)).speaker
    assert model.features == Filterbank("hamming", scale=32768)
    assert module.VOICE_THRESHOLDS[model.fingerprint] == 0.68
    golden = np.load(shared / "golden" / "standin_sample.npz")
    (embedding,) = Sessions(1).run(model, whole, golden["fbank_window10"][None])
    np.testing.assert_allclose(embedding, golden["campplus_window10"], atol=1e-4)


def test_another_export_has_the_threshold_by_its_name_alone_and_starts_without_onnx(
    standin, campplus, tmp_path
):
    model, path = onnx.load(campplus), tmp_path / "sherpa.onnx"
    model.graph.input[0].name = model.graph.node[0].input[0] = "x"
    onnx.helper.set_model_props(model, {"normalize_samples": "1"})
    onnx.save(model, path)
    speaker, built = (Models.load(standin, file).speaker for file in (path, campplus))
    code = f"""
import sys, pathlib
from speakrs_py.models import campplus
assert campplus.recognize(pathlib.Path({str(path)!r})).size == 192
assert not {{"onnx", "onnxruntime"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    thresholds = {voice_threshold(model.name, model.digest[:12]) for model in (speaker, built)}
    assert thresholds == {module.VOICE_THRESHOLDS[built.fingerprint]}
    assert voice_threshold("sherpa.onnx@" + speaker.digest[:12], speaker.digest) is None


def other_dilation(nodes):
    node = [n for n in nodes if any(a.name == "dilations" and a.ints == [2] for a in n.attribute)][
        -1
    ]
    for attribute in node.attribute:
        attribute.ints[:] = [3] * len(attribute.ints)


def other_activation(nodes):
    next(node for node in nodes if node.op_type == "Sigmoid").op_type = "HardSigmoid"


def padding_counts(nodes):
    for node in nodes:
        if node.op_type == "AveragePool":
            node.attribute.append(onnx.helper.make_attribute("count_include_pad", 1))


@pytest.mark.parametrize("change", [other_dilation, other_activation, padding_counts])
def test_a_look_alike_runs_as_it_is(standin, campplus, tmp_path, change):
    assert isinstance(Models.load(standin, campplus).speaker, Campplus)
    model = onnx.load(campplus)
    change(model.graph.node)
    onnx.save(model, tmp_path / "other.onnx")
    speaker = Models.load(standin, tmp_path / "other.onnx").speaker
    assert isinstance(speaker, OnnxModel)
    assert (speaker.size, speaker.features.window) == (192, "povey")
