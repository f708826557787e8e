"""The ONNX graphs. A boundary's inputs and outputs are float32, with channels last."""

import numpy as np
from onnx import TensorProto

from speakrs_py.geometry import (
    FBANK_HOP,
    FBANK_LENGTH,
    FFT_SIZE,
    LOCAL_SPEAKERS,
    MELS,
    SINC_STRIDE,
    TRUNK_CHANNELS,
    TRUNK_ROWS,
)
from speakrs_py.networks import mel
from speakrs_py.networks.builder import Graph
from speakrs_py.weights import Affine, ResnetWeights, SegmentationWeights


def fbank(g: Graph, _: object) -> str:
    """[B, samples] -> [B, frames, 80]. In float64: a quiet bin beside a loud one needs it."""
    # Everything up to the Fourier transform is linear, so row n is the spectrum of sample n alone.
    frames = np.eye(FBANK_LENGTH) - 1 / FBANK_LENGTH
    frames -= mel.PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    spectra = np.fft.rfft(frames * mel.PCM_SCALE * mel.hamming_window(), FFT_SIZE)
    basis = np.hstack([spectra.real, spectra.imag])
    filters = np.tile(mel.mel_filters().T.astype(np.float64), (2, 1))

    samples = g("Cast", g.input("samples", "B", "samples"), to=TensorProto.DOUBLE)
    end = g("Sub", g("Squeeze", g("Shape", samples, start=1)), np.int64(FBANK_LENGTH - 1))
    starts = g("Unsqueeze", g("Range", np.int64(0), end, np.int64(FBANK_HOP)), [1])
    x = g("Gather", samples, g("Add", starts, range(FBANK_LENGTH)), axis=1)
    x = g("MatMul", x, basis)
    energies = g("Cast", g("MatMul", g("Mul", x, x), filters), to=TensorProto.FLOAT)
    return g("Log", g("Max", energies, np.float32(mel.ENERGY_FLOOR)))


def sincnet(g: Graph, weights: SegmentationWeights) -> str:
    """[B, 160000] -> [B, 5325, 80]"""
    x = g("Unsqueeze", g.input("samples", "B", "samples"), [1])
    x = _sinc(g, g("InstanceNormalization", x, *weights.wave_norm), weights)
    return _swap(g, _pool_norm(g, g("Abs", x), weights.norms[0]))


def segconv(g: Graph, weights: SegmentationWeights) -> str:
    """[B, 5325, 80] -> [B, 589, 60]"""
    return _swap(g, _segconv(g, _swap(g, g.input("x", "B", "T", 80)), weights))


def sinc(g: Graph, weights: SegmentationWeights) -> str:
    """[B, samples] -> [B, 80, T]: the convolution alone, for the CPU engine's windows to share."""
    return _sinc(g, g("Unsqueeze", g.input("samples", "B", "samples"), [1]), weights)


def after_sinc(g: Graph, weights: SegmentationWeights) -> str:
    """[B, 80, 15975] -> [B, 589, 60]: the rest of `sincnet`, then `segconv`."""
    x = _pool_norm(g, g("Abs", g.input("x", "B", 80, "T")), weights.norms[0])
    return _swap(g, _segconv(g, x, weights))


def lstm(g: Graph, weights: SegmentationWeights) -> str:
    """[B, T, 60] -> [B, T, 256]"""
    x = g("Transpose", g.input("x", "B", "T", 60), perm=[1, 0, 2])
    for layer in weights.lstm:
        x = g("LSTM", x, *layer, hidden_size=128, direction="bidirectional")
        x = g("Reshape", g("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])
    return g("Transpose", x, perm=[1, 0, 2])


def dense(g: Graph, weights: SegmentationWeights) -> str:
    """[B, T, 256] -> log-probabilities [B, T, 7]"""
    x = g.input("x", "B", "T", 256)
    for layer in weights.dense[:-1]:
        x = g("LeakyRelu", _linear(g, x, layer))
    return g("LogSoftmax", _linear(g, x, weights.dense[-1]))


def resnet(g: Graph, weights: ResnetWeights) -> str:
    """[B, frames, 80] -> [B, ceil(frames / 8), 10, 256]"""

    def conv(x: str, layer: Affine, stride: int = 1) -> str:
        return g("Conv", x, *layer, strides=[stride] * 2, pads=[layer.weight.shape[-1] // 2] * 4)

    x = g("Unsqueeze", _swap(g, g.input("features", "B", "frames", MELS)), [1])
    x = g("Relu", conv(x, weights.stem))
    for first, second, shortcut in weights.blocks:
        inner = g("Relu", conv(x, first, 2 if shortcut else 1))
        x = g("Relu", g("Add", conv(inner, second), conv(x, shortcut, 2) if shortcut else x))
    return g("Transpose", x, perm=[0, 3, 2, 1])


def pool(g: Graph, weights: ResnetWeights) -> str:
    """Trunk [B, T, 10, 256] and masks [B, 3, T] -> embeddings [B, 3, 256]"""
    epsilon = np.float32(1e-8)
    x = g("Reshape", g.input("trunk", "B", "T", TRUNK_ROWS, TRUNK_CHANNELS), [0, 0, -1])
    masks = g.input("masks", "B", LOCAL_SPEAKERS, "T")
    total = g("Add", g("ReduceSum", masks, [2]), epsilon)
    mean = g("Div", g("MatMul", masks, x), total)
    deviations = g("Sub", g("Unsqueeze", x, [1]), g("Unsqueeze", mean, [2]))
    squares = g("MatMul", g("Unsqueeze", masks, [2]), g("Mul", deviations, deviations))
    bias = g("Div", g("ReduceSum", g("Mul", masks, masks), [2]), total)
    freedom = g("Add", g("Sub", total, bias), epsilon)
    std = g("Sqrt", g("Div", g("Squeeze", squares, [2]), freedom))
    # The head's inputs run channel by channel, and ours row by row.
    head = weights.head.weight.reshape(-1, 2, TRUNK_CHANNELS, TRUNK_ROWS).transpose(1, 3, 2, 0)
    layer = Affine(head.reshape(-1, head.shape[-1]), weights.head.bias)
    return _linear(g, g("Concat", mean, std, axis=2), layer)


def _swap(g: Graph, x: str) -> str:
    return g("Transpose", x, perm=[0, 2, 1])


def _sinc(g: Graph, x: str, weights: SegmentationWeights) -> str:
    return g("Conv", x, weights.sinc[:, None], strides=[SINC_STRIDE])


def _pool_norm(g: Graph, x: str, norm: Affine) -> str:
    x = g("MaxPool", x, kernel_shape=[3], strides=[3])
    return g("LeakyRelu", g("InstanceNormalization", x, *norm))


def _segconv(g: Graph, x: str, weights: SegmentationWeights) -> str:
    for conv, norm in zip(weights.convs, weights.norms[1:], strict=True):
        x = _pool_norm(g, g("Conv", x, *conv), norm)
    return x


def _linear(g: Graph, x: str, layer: Affine) -> str:
    return g("Add", g("MatMul", x, layer.weight), layer.bias)
