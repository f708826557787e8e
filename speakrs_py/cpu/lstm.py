"""The LSTM on the CPU. It takes a few steps at a time, whose gates then stay in the cache."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from speakrs_py.models.quantization.calibration import by_channel
from speakrs_py.models.segmentation import FRAMES, LstmLayer, SegmentationWeights, classify

if TYPE_CHECKING:  # a warm start does not import onnx
    from speakrs_py.models.graph import Graph, Operand

_STEPS = 31  # divides FRAMES
_HIDDEN = 128

# For one direction's weights: the operator, and its operands before and after the states.
_Cell = Callable[[LstmLayer], tuple[str, list["Operand"], list["Operand"]]]


def in_floats(g: "Graph", weights: SegmentationWeights) -> str:
    """[B, 589, 60] -> log-probabilities [B, 589, 7]. Each window's are its own alone."""
    return _scores(g, weights, lambda layer: ("LSTM", [*layer], []))


def in_8_bits(g: "Graph", weights: SegmentationWeights) -> str:
    """The same, but the windows of a call share the scale of their activations."""

    def cell(layer: LstmLayer) -> tuple[str, list["Operand"], list["Operand"]]:
        before: list[Operand] = []
        after: list[Operand] = [""]  # no peepholes
        for matrix in (layer.input[0], layer.recurrent[0]):
            whole, steps = by_channel(matrix)
            before.append(whole.T[None])
            after += [steps[None], np.zeros_like(steps[None], np.int8)]
        return "com.microsoft.DynamicQuantizeLSTM", [*before, layer.bias], after

    return _scores(g, weights, cell)


def _scores(g: "Graph", weights: SegmentationWeights, cell: _Cell) -> str:
    x = g.input("x", "B", FRAMES, 60)
    zeros = g("ConstantOfShape", g("Concat", [1], g("Shape", x, end=1), [_HIDDEN], axis=0))
    x = g("Reshape", x, [0, -1, _STEPS, 60])
    x = g("Transpose", x, perm=[1, 2, 0, 3])
    for number, layer in enumerate(weights.lstm):
        halves = []
        for back, way in enumerate(("forward", "reverse")):
            inner = type(g)(f"{way}{number}_")
            states = [inner.input(name, 1, "B", _HIDDEN) for name in ("hidden", "cell")]
            steps = inner.input("x", _STEPS, "B", layer.input.shape[2])
            operator, before, after = cell(LstmLayer(*(array[back, None] for array in layer)))
            operands = (steps, *before, "", *states, *after)
            y, *states = inner.several(3, operator, *operands, hidden_size=_HIDDEN, direction=way)
            body = inner.body(*states, inner("Squeeze", y, [1]))
            order = {"scan_input_directions": [back], "scan_output_directions": [back]}
            *_, y = g.several(3, "Scan", zeros, zeros, x, body=body, num_scan_inputs=1, **order)
            halves.append(y)
        x = g("Concat", *halves, axis=3)
    scores = g("Transpose", classify(g, x, weights), perm=[2, 0, 1, 3])
    return g("Reshape", scores, [0, FRAMES, -1])
