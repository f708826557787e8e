"""The large matrix products, and the vector arithmetic built on them."""

import numpy as np


def inner(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """[m, size] and [n, size] -> [m, n]. Every large product in clustering is this call."""
    return rows @ columns.T


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(squared_lengths(vectors))
    return vectors / np.where(lengths > 0, lengths, 1)[:, None]
