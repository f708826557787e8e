"""Proving kernels against ONNX. `harness` is the way in; a warm start reads only `verdicts`."""
