import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from speakrs_py.models import Models
from speakrs_py.models.graph import Graph
from speakrs_py.models.quantization import gate
from speakrs_py.models.quantization.calibration import quantize, survey_graph
from speakrs_py.models.quantization.integers import FEATURE_LIMIT, FEATURE_STEP
from speakrs_py.models.quantization.networks import Int8Resnet
from speakrs_py.models.resnet import ResnetBlock, ResnetWeights, trunk
from speakrs_py.models.runtime import Sessions, open_session
from speakrs_py.models.tensors import Affine


@pytest.fixture(scope="module")
def network(built_models):
    return Int8Resnet(Models.load(built_models / "standin-int8").speaker)


def plain_trunk(stack, features):
    """The arithmetic as the docstrings of `integers` state it, with sums in float64."""

    def sums(x, layer, stride=1):
        side = layer.weight.shape[-1]
        padded = np.pad(x, [(0, 0), (side // 2,) * 2, (side // 2,) * 2]).astype(float)
        taps = sliding_window_view(padded, (side, side), (1, 2))[:, ::stride, ::stride]
        return np.tensordot(layer.weight, taps, [(1, 2, 3), (0, 3, 4)]) + layer.bias[:, None, None]

    def conv(x, layer, least, stride=1):
        scaled = sums(x, layer, stride).astype(np.float32) * layer.multiplier[:, None, None]
        return np.rint(scaled).clip(least, least + 255).astype(float)

    x = (np.rint(features.T / FEATURE_STEP) * FEATURE_STEP).clip(-FEATURE_LIMIT, FEATURE_LIMIT)
    x = np.rint(sums(x[None], stack.stem)).clip(0, 255)
    for first, second, shortcut, gains in stack.blocks:
        y = conv(conv(x, first, 0, 2 if shortcut else 1), second, -128)
        x = conv(x, shortcut, -128, 2) if shortcut else x
        x = np.rint(gains[0] * y + gains[1] * x).clip(0, 255)
    return x.astype(np.float32).T * stack.scale


@pytest.mark.parametrize("spread", [4, 30])  # the second saturates
def test_the_graph_gives_the_bytes_of_plain_integer_arithmetic(network, spread):
    features = np.random.default_rng(0).normal(0, spread, (1, 43, 80)).astype(np.float32)
    expected = plain_trunk(network.weights.stack, features[0])
    assert len(np.unique(expected)) > 50
    assert_array_equal(Sessions(1).run(network, network.portable, features)[0], expected)


def test_dead_channels_keep_their_bias_and_overflow_nothing():
    """A folded batch norm leaves a trained network with channels that have next to no weights."""
    rng = np.random.default_rng(0)

    def layer(into, side=3):
        weight = rng.normal(0, 0.1, (32, into, side, side)).astype(np.float32)
        weight[:4] *= np.float32([0, 0, 1e-12, 1e-30])[:, None, None, None]
        return Affine(weight, np.float32([0, 2, 1, -1] * 8))

    def run(write):
        g = Graph()
        return open_session(g.serialize(write(g)), 1).run(None, {"features": features})[0]

    weights = ResnetWeights(layer(1), (ResnetBlock(layer(32), layer(32), layer(32, 1)),), None)
    features = rng.normal(0, 3, (1, 20, 80)).astype(np.float32)
    stack = quantize(weights, run(lambda g: survey_graph(g, weights, (2, 2))))
    expected = run(lambda g: trunk(g, weights))[0]
    assert_allclose(plain_trunk(stack, features[0]), expected, atol=0.02 * expected.max())


def test_a_model_that_matches_is_admitted_and_not_tried_again(network, monkeypatch, caplog):
    assert gate.admitted(network.model, native=True)
    monkeypatch.delattr(Sessions, "run")
    assert gate.admitted(network.model, native=True)
    assert not caplog.text


def test_another_processor_is_tried_for_itself(network, monkeypatch, caplog):
    monkeypatch.setattr(gate, "_processor", lambda: "one that saturates")
    monkeypatch.setattr(gate, "embedding_error", lambda *_: 0.5)
    assert not gate.admitted(network.model, native=True)
    assert "falls back" in caplog.text and "50.0%" in caplog.text
