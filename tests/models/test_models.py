import hashlib
import pickle
import re
import shutil

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from speakrs_py._base.cache import derived
from speakrs_py.errors import ModelError
from speakrs_py.models import Models
from speakrs_py.models.manifest import RESNET, SEGMENTATION


@pytest.fixture
def folder(standin, tmp_path):
    return shutil.copytree(standin, tmp_path / "models")


def read_all(folder):
    models = Models.load(folder)
    return models.segmentation.weights, models.speaker.weights, models.speaker.plda


def test_models_pickle_as_paths(standin):
    models = Models.load(standin)
    stem = models.speaker.weights.stem.weight
    assert len(pickle.dumps(models)) < 4000
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(models)).speaker.weights.stem.weight, stem
    )


def test_identity_follows_the_weights_and_not_their_place(standin, folder):
    original = Models.load(standin)
    assert Models.load(folder).names == original.names
    expected = hashlib.sha256((standin / RESNET).read_bytes()).hexdigest()
    assert Models.load(folder).speaker.digest == expected


def test_segmentation_weights_are_found_whatever_their_names_and_order(standin, folder):
    model = onnx.load(standin / SEGMENTATION)
    renamed = {tensor.name: f"t{n}" for n, tensor in enumerate(model.graph.initializer)}
    branches = [a.g for node in model.graph.node for a in node.attribute]
    for node in (node for graph in [model.graph, *branches] for node in graph.node):
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for tensor in model.graph.initializer:
        tensor.name = renamed[tensor.name]
    model.graph.initializer.reverse()
    onnx.save(model, folder / SEGMENTATION)
    np.testing.assert_equal(vars(read_all(folder)[0]), vars(read_all(standin)[0]))


def test_a_custom_speaker_model_needs_only_the_segmentation(standin, campplus, tmp_path):
    shutil.copy(standin / SEGMENTATION, tmp_path)
    assert Models.load(tmp_path, campplus).names["embedding"].startswith("campplus.onnx@")
    with pytest.raises(ModelError, match=f"has no {RESNET}, plda_lda.npy"):
        Models.load(tmp_path)
    with pytest.raises(ModelError, match="nowhere is not a folder"):
        Models.load(tmp_path / "nowhere")


@pytest.mark.parametrize("name", [SEGMENTATION, RESNET, "plda_tr.npy"])
@pytest.mark.parametrize("damage", ["empty", "cut", "pointer"])
def test_a_damaged_file_is_named_in_one_line(folder, name, damage):
    data = (folder / name).read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"
    (folder / name).write_bytes({"empty": b"", "cut": data[:-999], "pointer": pointer}[damage])
    with pytest.raises(ModelError, match=rf"\A.*{re.escape(name)}.*--models\Z"):
        read_all(folder)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "no tensor resnet.seg_1.bias"),
        (np.zeros(192, np.float32), r"is \[192\] and should be \[256\]"),
        (np.full(256, np.nan, np.float32), "not finite"),
    ],
)
def test_a_wrong_tensor_is_named_and_an_extra_one_is_ignored(folder, value, cause):
    tensors = load_file(folder / RESNET) | {"extra": np.zeros(1), "resnet.seg_1.bias": value}
    save_file({name: t for name, t in tensors.items() if t is not None}, folder / RESNET)
    with pytest.raises(ModelError, match=cause):
        read_all(folder)


@pytest.mark.parametrize("damaged", [b"", b"\0" * 4, b"\0" * 9, b"1234first"])
def test_a_damaged_cache_entry_is_built_again(tmp_path, monkeypatch, damaged):
    monkeypatch.setenv("SPEAKRS_PY_CACHE", str(tmp_path))
    assert derived("key", lambda: b"first") == derived("key", lambda: b"second") == b"first"
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(damaged)
    assert derived("key", lambda: b"third") == b"third"


def test_a_cache_that_cannot_be_written_is_no_error(standin, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPEAKRS_PY_CACHE", str(tmp_path / "file"))
    assert Models.load(standin).segmentation.weights.sinc.shape == (80, 251)
