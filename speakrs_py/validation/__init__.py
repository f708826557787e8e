"""Proving kernels against ONNX, and the selection that rests on it. `harness` is the way in.

A warm start imports only `selection`, `catalogue`, `suites` and `verdicts`.
"""
