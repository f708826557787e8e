"""Writing an ONNX graph as a sequence of calls."""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from speakrs_py.models.tensors import Affine

# A tensor's name, a constant, or a list of integers such as a shape or axes.
Operand = str | np.ndarray | np.generic | Sequence[int]


class Graph:
    def __init__(self, prefix: str = "") -> None:
        """A loop's body needs a `prefix`, to keep its names apart from those around it."""
        self._prefix = prefix
        self._inputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, *shape: int | str) -> str:
        """A float32 input. A size given by name is free."""
        name = self._prefix + name
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: object) -> str:
        """Adds a node, and returns the name of its output."""
        return self.several(1, operator, *operands, **attributes)[0]

    def several(
        self, count: int, operator: str, *operands: Operand, **attributes: object
    ) -> list[str]:
        """Adds a node with `count` outputs. An operator may start with its domain and a dot."""
        domain, _, operator = operator.rpartition(".")
        name = f"{self._prefix}{operator}_{len(self._nodes)}"
        inputs = [self._name(operand) for operand in operands]
        outputs = [name, *(f"{name}_{n}" for n in range(1, count))]
        node = helper.make_node(operator, inputs, outputs, name, domain=domain or None)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._nodes.append(node)
        return outputs

    def cast(self, x: str, dtype: type[np.generic]) -> str:
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def swap(self, x: str) -> str:
        """Between channels first and channels last."""
        return self("Transpose", x, perm=[0, 2, 1])

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self("Add", self("MatMul", x, weight), bias)

    def conv(
        self, x: str, layer: Affine, strides: Sequence[int] = (1, 1), dilation: int = 1
    ) -> str:
        """In 2-D, padded so that only the strides change the size."""
        pads = [size // 2 * dilation for size in layer.weight.shape[2:]]
        return self("Conv", x, *layer, strides=strides, pads=pads * 2, dilations=[dilation] * 2)

    def body(self, *outputs: str) -> GraphProto:
        """For the attribute of a loop."""
        infos = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return helper.make_graph(self._nodes, self._prefix, self._inputs, infos, self._constants)

    def serialize(self, output: str, name: str = "output") -> bytes:
        nodes = [*self._nodes, helper.make_node("Identity", [output], [name])]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)]
        graph = helper.make_graph(nodes, name, self._inputs, outputs, self._constants)
        inner = [node for outer in nodes for each in outer.attribute for node in each.g.node]
        domains = sorted({node.domain for node in [*nodes, *inner]})
        opsets = [helper.make_opsetid(domain, 1 if domain else 17) for domain in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(
            operand, None if isinstance(operand, np.ndarray | np.generic) else np.int64
        )
        name = f"{self._prefix}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name
