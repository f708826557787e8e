import numpy as np
import onnx
import pytest

from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.errors import ModelError
from speakrs_py.models import Models
from speakrs_py.models.filterbank import Filterbank
from speakrs_py.models.graph import Graph
from speakrs_py.models.other import OnnxModel
from speakrs_py.speakers.community.method import Community1


def write_model(path, shape, operator, **attributes):
    g = Graph()
    path.write_bytes(g.serialize(g(operator, g.input("x", *shape), **attributes)))
    return path


@pytest.mark.parametrize(
    ("name", "metadata", "window", "scale"),
    [
        ("feats", {}, "hamming", 32768),
        ("feature", {}, "povey", 1),
        ("x", {"normalize_samples": "0"}, "hamming", 32768),
        ("x", {"normalize_samples": "1"}, "povey", 1),
    ],
)
def test_each_family_gets_its_own_features(tmp_path, name, metadata, window, scale):
    g = Graph()
    model = onnx.load_from_string(g.serialize(g("ReduceMean", g.input(name, "B", "T", 80))))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "model.onnx")
    assert OnnxModel(tmp_path / "model.onnx").features == Filterbank(window, scale)


def test_a_custom_model_sees_only_its_speakers_frames(standin, tmp_path):
    classes = np.zeros((1, 589), np.uint8)
    classes[0, 100:200], classes[0, 200:250], classes[0, 300:305] = 1, 4, 3
    fbank = np.random.default_rng(0).normal(5, 1, (998, 80)).astype(np.float32)

    class Backend:
        segment = staticmethod(lambda batch: classes)
        filterbank = staticmethod(lambda batch: fbank)

    model = write_model(tmp_path / "mean.onnx", ("B", "T", 80), "ReduceMean", axes=[1], keepdims=0)
    analyzer = Community1(Models.load(standin, model).speaker, "exact").hear_windows
    _, (embeddings,) = analyzer(Backend(), Batch((Stretch(np.zeros(80_000, np.float32)),)))
    features, resized = fbank - fbank[:498].mean(axis=0), classes[0, np.arange(998) * 589 // 998]
    assert embeddings.shape == (3, 80)
    np.testing.assert_allclose(embeddings[0], features[resized == 1].mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(embeddings[1], features[resized == 4].mean(axis=0), atol=1e-5)
    assert np.isnan(embeddings[2]).all()  # fewer than 10 frames


@pytest.mark.parametrize(
    "shape", [("B", "T", 80), ("B", 200, 80), ("B", "T", 64), ("B", "T"), None]
)
def test_a_model_of_another_kind_is_refused_in_one_line(tmp_path, shape):
    path = tmp_path / "other.onnx"
    path.write_text("not a model")
    if shape:
        write_model(path, shape, "Relu")
    with pytest.raises(ModelError, match=r"\A.*other\.onnx: not usable as --speaker-model.*\Z"):
        _ = OnnxModel(path).size
