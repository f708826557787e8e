import numpy as np
import onnx
import pytest

from speakrs_py.audio.windows import Batch, Stretch
from speakrs_py.errors import ModelError
from speakrs_py.models import Models
from speakrs_py.models.filterbank import Filterbank
from speakrs_py.models.graph import Graph
from speakrs_py.models.other import OnnxModel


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


def test_a_custom_model_sees_only_its_segments_frames(standin, tmp_path):
    fbank = np.random.default_rng(0).normal(5, 1, (998, 80)).astype(np.float32)

    class Backend:
        filterbank = staticmethod(lambda batch: fbank)

    path = write_model(tmp_path / "mean.onnx", ("B", "T", 80), "ReduceMean", axes=[1], keepdims=0)
    batch = Batch((Stretch(np.zeros(80_000, np.float32)),))
    embeddings = Models.load(standin, path).speaker.embed_segments(
        Backend(), batch, np.array([100, 300]), np.array([150, 20])
    )
    features = fbank - fbank[:498].mean(axis=0)
    expected = [features[100:250].mean(axis=0), features[300:320].mean(axis=0)]
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)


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
