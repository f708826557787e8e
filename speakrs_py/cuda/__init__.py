"""The GPU backend. Only `driver` talks to CUDA; `docs/kernels.md` has the layers."""
