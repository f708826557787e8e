"""Proving kernels against ONNX. `harness` is the way in.

A warm start imports only `catalogue` and `verdicts`.
"""
