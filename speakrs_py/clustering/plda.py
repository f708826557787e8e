"""The space in which VBx compares voices."""

from collections.abc import Mapping

import numpy as np

from speakrs_py.clustering.products import inner, unit


class Plda:
    """community-1's PLDA, from its arrays `lda`, `tr`, `mu`, `psi`, `mean1` and `mean2`.

    pyannote solves B v = phi W v with W = inv(tr' tr) and B = inv((tr' / psi) tr). The rows of
    `tr` and the values of `psi` are that solution, up to an order and signs that VBx ignores.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._lda, self._tr, self._mu, self.phi, self._mean1, self._mean2 = (
            np.array(arrays[name], np.float64)
            for name in ("lda", "tr", "mu", "psi", "mean1", "mean2")
        )
        self.embedding_size = len(self._lda)

    def features(self, embeddings: np.ndarray) -> np.ndarray:
        """[n, 256] -> [n, 128], in which one voice has variance 1 and all voices `phi`."""
        size, reduced_size = self._lda.shape
        reduced = inner(unit(embeddings - self._mean1), np.sqrt(size) * self._lda.T) - self._mean2
        return inner(np.sqrt(reduced_size) * unit(reduced) - self._mu, self._tr)
