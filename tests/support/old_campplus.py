"""CAM++ as release 0.1 built it: with a final ReLU, and WeSpeaker's names and so its features."""

import hashlib

import onnx

DIGEST = "33d7ee5db1aaa59d960e209df331061f528dad948cf6859636e7302f20f26570"


def write_old_campplus(campplus, folder):
    """That release's very bytes, from today's `campplus`."""
    model = onnx.load(campplus)
    graph = model.graph
    graph.name = graph.output[0].name = "embs"
    graph.input[0].name = graph.node[0].input[0] = "feats"
    del graph.node[-2:]
    relu, squeeze = f"Relu_{len(graph.node)}", f"Squeeze_{len(graph.node) + 1}"
    graph.node.extend(
        [
            onnx.helper.make_node("Relu", graph.node[-1].output, [relu], relu),
            onnx.helper.make_node(
                "Squeeze", [relu, graph.initializer[-1].name], [squeeze], squeeze
            ),
            onnx.helper.make_node("Identity", [squeeze], ["embs"]),
        ]
    )
    path = folder / "campplus.onnx"
    path.write_bytes(model.SerializeToString())
    assert hashlib.sha256(path.read_bytes()).hexdigest() == DIGEST
    return path
