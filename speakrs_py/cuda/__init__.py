"""The GPU backend. Only `driver` talks to CUDA; `docs/inside/kernels.md` has the layers."""
