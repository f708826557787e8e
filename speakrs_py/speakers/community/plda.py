"""The space in which VBx compares voices."""

from collections.abc import Mapping

import numpy as np

from speakrs_py.speakers.products import inner, tiles, unit


class Plda:
    """community-1's PLDA, from its arrays `lda`, `tr`, `mu`, `psi`, `mean1` and `mean2`.

    pyannote solves B v = phi W v with W = inv(tr' tr) and B = inv((tr' / psi) tr). The rows of
    `tr` and the values of `psi` are that solution, up to an order and signs that VBx ignores.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.phi = np.array(arrays["psi"], np.float64)
        self.embedding_size, reduced_size = arrays["lda"].shape
        self._mean1, self._lda, self._mean2, self._tr, self._centre = (
            np.array(array, np.float32, order="C")
            for array in (
                arrays["mean1"],
                np.sqrt(self.embedding_size) * arrays["lda"].T,
                arrays["mean2"],
                np.sqrt(reduced_size) * arrays["tr"],
                arrays["tr"] @ arrays["mu"],
            )
        )

    def features(self, embeddings: np.ndarray) -> np.ndarray:
        """[n, 256] -> [n, 128] float32, in which one voice has variance 1 and all voices `phi`."""
        features = np.empty((len(embeddings), len(self.phi)), np.float32)
        for tile in tiles(*embeddings.shape):
            reduced = inner(unit(embeddings[tile] - self._mean1), self._lda) - self._mean2
            features[tile] = inner(unit(reduced), self._tr) - self._centre
        return features
