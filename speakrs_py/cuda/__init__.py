"""The GPU engine. Only `driver` talks to CUDA; `docs/kernels.md` has the layers."""
