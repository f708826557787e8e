"""The networks as ONNX graphs: the reference for the kernels, and the CPU engine."""
