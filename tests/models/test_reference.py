import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from speakrs_py.models.filterbank import mel_filters
from speakrs_py.models.manifest import SEGMENTATION
from speakrs_py.models.runtime import open_session


def test_the_segmentation_boundaries_add_up_to_the_hubs_model(reference, standin, sample_audio):
    x = windows = sample_audio.reshape(3, 160_000)
    shapes = {"sincnet": (5325, 80), "segconv": (589, 60), "lstm": (589, 256), "dense": (589, 7)}
    for boundary, shape in shapes.items():
        x = reference.run(boundary, x)
        assert x.shape == (3, *shape)
    original = open_session(standin / SEGMENTATION, threads=1)
    assert_allclose(x, original.run(None, {"input_values": windows[:, None]})[0], atol=1e-4)


def test_the_filterbank_is_pyannotes(reference, sample_audio, shared):
    (fbank,) = reference.run("fbank", sample_audio[None, 160_000:320_000])
    golden = np.load(shared / "golden" / "standin_sample.npz")["fbank_window10"]
    assert_allclose(fbank - fbank.mean(axis=0), golden, atol=1e-3)


@pytest.mark.parametrize("length", [400, 559, 560, 5000])
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.01, 0.5), (0, 0)])
def test_the_filterbank_follows_kaldis_steps(reference, sample_audio, length, gain, offset):
    samples = sample_audio[200_000:][: 2 * length].reshape(2, -1) * gain + offset
    frames = sliding_window_view(samples * 32768.0, 400, axis=1)[:, ::160].astype(np.float64)
    frames -= frames.mean(axis=2, keepdims=True)
    frames -= 0.97 * np.concatenate([frames[..., :1], frames[..., :-1]], axis=2)
    energies = np.abs(np.fft.rfft(frames * np.hamming(400), 512)) ** 2 @ mel_filters().T
    expected = np.log(np.maximum(energies, 2.0**-23))
    assert_allclose(reference.run("fbank", samples), expected, atol=1e-4)


def test_the_trunk_is_a_resnet34(reference, models):
    def conv(x, layer, stride=1):
        """x is [time, mel, channel]."""
        size = layer.weight.shape[-1]
        padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)])
        patches = sliding_window_view(padded, (size, size), axis=(0, 1))[::stride, ::stride]
        return np.tensordot(patches, layer.weight, [(2, 4, 3), (1, 2, 3)]) + layer.bias

    features = np.random.default_rng(0).normal(size=(19, 80))
    x = conv(features[..., None], models.speaker.weights.stem).clip(0)
    for first, second, shortcut in models.speaker.weights.blocks:
        inner = conv(x, first, 2 if shortcut else 1).clip(0)
        x = (conv(inner, second) + (conv(x, shortcut, 2) if shortcut else x)).clip(0)
    assert x.shape == (3, 10, 256)
    assert_allclose(reference.run("resnet", features[None])[0], x, atol=1e-4)


def test_pooling_gives_the_statistics_of_the_masked_frames(reference, models):
    trunk = np.random.default_rng(0).random((1, 125, 10, 256))
    masks = np.zeros((1, 3, 125))
    masks[0, 0, 7:90:2] = masks[0, 1, 5] = 1  # many frames, one and none
    features = trunk[0].transpose(0, 2, 1).reshape(125, 2560)
    many, none = features[7:90:2], np.zeros(2560)
    statistics = [(many.mean(axis=0), many.std(axis=0, ddof=1)), (features[5], none), (none, none)]
    head = models.speaker.weights.head
    expected = np.reshape(statistics, (3, -1)) @ head.weight.T + head.bias
    assert_allclose(reference.run("pool", trunk, masks)[0], expected, atol=1e-4)
