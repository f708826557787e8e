"""Keeps a long run's resident memory near what it uses."""

import ctypes
import sys

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_free_pages() -> None:
    """glibc keeps the holes that audio of ever different lengths leaves in each thread's heap."""
    if _malloc_trim:
        _malloc_trim(ctypes.c_size_t(0))
