"""The CPU backend, on ONNX Runtime. Its graphs may differ from the reference's."""
