"""3D-Speaker's CAM++ in ONNX, from `feature` [B, T, 80] to `embedding` [B, 192], without torch."""

import collections
import hashlib
import io
import pickle
import zipfile

import numpy as np

from speakrs_py.models.graph import Graph

SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, dilation
SEGMENT_FRAMES = 100


def campplus_onnx(checkpoint: bytes) -> bytes:
    if hashlib.sha256(checkpoint).hexdigest() != SHA256:
        raise ValueError("this is not the CAM++ checkpoint that the tests were measured with")
    network = _CamPlusPlus(_Checkpoint(checkpoint).load())
    return network.g.serialize(network.embeddings(), "embedding")


class _Checkpoint(pickle.Unpickler):
    """Reads torch's file of contiguous tensors, and constructs nothing but arrays."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        super().__init__(self._archive.open("archive/data.pkl"))

    def find_class(self, module: str, name: str) -> object:
        return {
            "OrderedDict": collections.OrderedDict,
            "FloatStorage": np.float32,
            "LongStorage": np.int64,
            "_rebuild_tensor_v2": lambda flat, offset, shape, *_: np.resize(flat[offset:], shape),
        }[name]

    def persistent_load(self, storage: tuple) -> np.ndarray:
        _, dtype, key, *_ = storage
        return np.frombuffer(self._archive.read(f"archive/data/{key}"), dtype)


class _CamPlusPlus:
    def __init__(self, tensors: dict[str, np.ndarray]) -> None:
        self.g = Graph()
        self._tensors = tensors

    def embeddings(self) -> str:
        g = self.g
        x = self._head(g("Transpose", g.input("feature", "B", "T", 80), perm=[0, 2, 1]))
        x = self._conv(x, "xvector.tdnn.linear", strides=[2])
        x = self._activate(x, "xvector.tdnn.nonlinear.batchnorm")
        frames = g("Squeeze", g("Shape", x, start=2))
        segments = g("Div", g("Range", np.int64(0), frames, np.int64(1)), np.int64(SEGMENT_FRAMES))
        for block, (layers, dilation) in enumerate(DENSE_BLOCKS, 1):
            for layer in range(1, layers + 1):
                name = f"xvector.block{block}.tdnnd{layer}"
                x = g("Concat", x, self._dense_layer(x, name, dilation, segments), axis=1)
            x = self._activate(x, f"xvector.transit{block}.nonlinear.batchnorm")
            x = self._conv(x, f"xvector.transit{block}.linear")
        x = self._activate(x, "xvector.out_nonlinear.batchnorm")

        mean = g("ReduceMean", x, axes=[2])
        freedom = g("Sub", g("Cast", frames, to=1), np.float32(1))
        std = g("Sqrt", g("Div", g("ReduceSumSquare", g("Sub", x, mean), axes=[2]), freedom))
        x = self._conv(g("Concat", mean, std, axis=1), "xvector.dense.linear")
        return g("Squeeze", self._norm(x, "xvector.dense.nonlinear.batchnorm"), [2])

    def _head(self, x: str) -> str:
        """[B, 80, T] -> [B, 320, T]"""
        g = self.g
        x = self._activate(self._conv(g("Unsqueeze", x, [1]), "head.conv1"), "head.bn1")
        for block in ("head.layer1.0", "head.layer1.1", "head.layer2.0", "head.layer2.1"):
            halves = block.endswith("0")
            y = self._conv(x, f"{block}.conv1", strides=[2 if halves else 1, 1])
            y = self._conv(self._activate(y, f"{block}.bn1"), f"{block}.conv2")
            if halves:
                x = self._conv(x, f"{block}.shortcut.0", strides=[2, 1])
                x = self._norm(x, f"{block}.shortcut.1")
            x = g("Relu", g("Add", self._norm(y, f"{block}.bn2"), x))
        x = self._activate(self._conv(x, "head.conv2", strides=[2, 1]), "head.bn2")
        return g("Reshape", x, [0, 320, -1])

    def _dense_layer(self, x: str, name: str, dilation: int, segments: str) -> str:
        """A convolution, gated by the means of the whole clip and of each frame's segment."""
        g = self.g
        x = self._conv(self._activate(x, f"{name}.nonlinear1.batchnorm"), f"{name}.linear1")
        x = self._activate(x, f"{name}.nonlinear2.batchnorm")
        size = [SEGMENT_FRAMES]
        # Padding that counts for nothing gives a short last segment its own mean.
        local = g("AveragePool", x, kernel_shape=size, strides=size, pads=[0, SEGMENT_FRAMES - 1])
        context = g("Add", local, g("ReduceMean", x, axes=[2]))
        gate = g("Relu", self._conv(context, f"{name}.cam_layer.linear1"))
        gate = g("Sigmoid", self._conv(gate, f"{name}.cam_layer.linear2"))
        x = self._conv(x, f"{name}.cam_layer.linear_local", dilation)
        return g("Mul", x, g("Gather", gate, segments, axis=2))

    def _conv(self, x: str, name: str, dilation: int = 1, **attributes: object) -> str:
        weight = self._tensors[f"{name}.weight"]
        bias = [self._tensors[key] for key in [f"{name}.bias"] if key in self._tensors]
        pads = [size // 2 * dilation for size in weight.shape[2:]]
        dilations = [dilation] * len(pads)
        return self.g("Conv", x, weight, *bias, pads=pads * 2, dilations=dilations, **attributes)

    def _norm(self, x: str, name: str) -> str:
        mean, variance = (self._tensors[f"{name}.running_{part}"] for part in ("mean", "var"))
        scale = self._tensors.get(f"{name}.weight", np.ones_like(mean))
        shift = self._tensors.get(f"{name}.bias", np.zeros_like(mean))
        return self.g("BatchNormalization", x, scale, shift, mean, variance)

    def _activate(self, x: str, norm: str) -> str:
        return self.g("Relu", self._norm(x, norm))
