"""Finds CAM++'s weights in an ONNX file.

Exporters spell one network in many ways, so a file is not matched node by node. Its layers are
taken in order, and our graph of them must then give the file's own answers.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from speakrs_py.models.campplus import CampplusWeights, assemble, whole
from speakrs_py.models.filterbank import MELS, Filterbank, family_features
from speakrs_py.models.graph import Graph
from speakrs_py.models.runtime import open_session
from speakrs_py.models.tensors import Affine

# An operator that is not among these, such as Clip, could act only on inputs that no probe reaches.
_OPERATORS = {
    *("Conv", "BatchNormalization", "Relu", "Sigmoid", "AveragePool", "GlobalAveragePool"),
    *("Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "ReduceMean", "ReduceProd", "ReduceSumSquare"),
    *("Concat", "Expand", "Flatten", "Gather", "Identity", "Pad", "Reshape", "Slice", "Squeeze"),
    *("Transpose", "Unsqueeze"),
    *("Cast", "Constant", "ConstantOfShape", "Equal", "Range", "Shape", "Where"),  # of shapes
}
_PROBE_FRAMES = (20, 333)  # less than one context, and two of unequal length
_TOLERANCE = 1e-3


def read_export(path: Path) -> tuple[dict[str, np.ndarray], CampplusWeights, Filterbank] | None:
    """Tensors for `assemble`, what that makes of them, and its features. None for other models."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        if not {node.op_type for node in model.graph.node} <= _OPERATORS:
            return None
        layers, tensors = _layers(model.graph), {}
        for number, layer in enumerate(layers):
            shape = layer.weight.shape
            name = f"{shape}.{sum(earlier.weight.shape == shape for earlier in layers[:number])}"
            tensors[f"{name}.weight"], tensors[f"{name}.bias"] = layer
        order = [n.op_type for n in model.graph.node if n.op_type in ("Conv", "Relu")]
        weights = assemble(tensors, len(layers[-1].bias), rectified=order[-1] == "Relu")
        if not _agrees(model, weights):
            return None
    except MemoryError:
        raise
    except Exception:  # whatever is wrong with the file, running it as it is will say
        return None
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return tensors, weights, family_features(model.graph.input[0].name, metadata)


def _layers(graph: onnx.GraphProto) -> list[Affine]:
    """Convolutions and batch norms. A norm that alone reads a convolution is folded into it."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    layers: list[Affine] = []
    foldable: dict[str, int] = {}  # places in `layers`

    def arrays(node: onnx.NodeProto) -> list[np.ndarray]:
        return [numpy_helper.to_array(constants[name]) for name in node.input[1:]]

    for node in graph.node:
        source, output = next(iter(node.input), ""), node.output[0]
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        place = foldable.get(source) if readers[source] == 1 else None
        if node.op_type == "Constant" and "value" in settings:
            constants[output] = settings["value"]
        elif node.op_type == "Identity" and source in constants:
            constants[output] = constants[source]
        elif node.op_type == "Squeeze" and place is not None:
            foldable[output] = place
        elif node.op_type == "Conv":
            weight, *bias = arrays(node)
            foldable[output] = len(layers)
            layers.append(Affine(weight, bias[0] if bias else np.zeros(len(weight), np.float32)))
        elif node.op_type == "BatchNormalization":
            gain, shift, mean, variance = arrays(node)
            gain = gain / np.sqrt(variance + settings.get("epsilon", 1e-5))
            if place is None:
                layers.append(Affine(gain, shift - gain * mean))
            else:
                weight, offset = layers[place]
                scaled = np.einsum("o,o...->o...", gain, weight, order="C")
                layers[place] = Affine(scaled, shift + gain * (offset - mean))
    return layers


def _agrees(model: onnx.ModelProto, weights: CampplusWeights) -> bool:
    # With no padding this flag means nothing, but ONNX Runtime before 1.29 goes wrong on it.
    for node in model.graph.node:
        settings = {attribute.name: attribute for attribute in node.attribute}
        if "count_include_pad" in settings and not (
            "pads" in settings and any(settings["pads"].ints)
        ):
            settings["count_include_pad"].i = 0
    g = Graph()
    graphs = model.SerializeToString(), g.serialize(whole(g, weights))
    sessions = [open_session(graph, threads=1) for graph in graphs]
    for frames in _PROBE_FRAMES:
        x = np.random.default_rng(0).standard_normal((1, frames, MELS), np.float32)
        x *= np.linspace(1, 3, frames, dtype=np.float32)[:, None]  # so that contexts differ
        (theirs,), (ours,) = (s.run(None, {s.get_inputs()[0].name: x}) for s in sessions)
        if not np.linalg.norm(theirs.ravel() - ours[0]) <= _TOLERANCE * np.linalg.norm(ours):
            return False
    return True
