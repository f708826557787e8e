"""Finds the segmentation weights by their place in the graph, since exports rename them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

# What an operator's constant inputs are, in order.
_ROLES = {
    "InstanceNormalization": ("weight", "bias"),
    "Conv": ("weight", "bias"),
    "LSTM": ("weight", "recurrent", "bias"),
    "MatMul": ("weight",),
    "Add": ("bias",),
}


def segmentation_tensors(path: Path) -> dict[str, np.ndarray]:
    """Named by operator, its number among its kind, and role: `LSTM.2.recurrent`."""
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    constants = {i.name: i for i in graph.initializer if i.data_type == onnx.TensorProto.FLOAT}
    seen: Counter[str] = Counter()
    tensors = {}
    for node in _nodes(graph):
        # Taking a constant out leaves nothing for a second branch that uses it too.
        if node.op_type in _ROLES and (names := [n for n in node.input if n in constants]):
            for role, name in zip(_ROLES[node.op_type], names, strict=False):
                array = numpy_helper.to_array(constants.pop(name))
                tensors[f"{node.op_type}.{seen[node.op_type]}.{role}"] = array
            seen[node.op_type] += 1
    return tensors


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
