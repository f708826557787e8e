"""VBx without an HMM: a Bayesian mixture of voices that lets needless components die.

The responsibilities, embeddings x components, exist only a tile at a time.
"""

from collections.abc import Iterator

import numpy as np

from speakrs_py.clustering.agglomeration import EXACT_POINTS
from speakrs_py.clustering.plda import Plda
from speakrs_py.clustering.products import inner, sums_by_label, tiles

FA, FB = 0.07, 0.8
ITERATIONS = 20
LEAST_GAIN = 1e-4
LEAST_PRIOR = 1e-7
LABEL_ODDS = np.exp(7)  # of an embedding's own label against any other, at the start

# Past EXACT_POINTS, clusters that are small, and not among this many largest, start as one.
SEPARATE_CLUSTERS = 256
SMALL_CLUSTER = 12


def vbx(embeddings: np.ndarray, labels: np.ndarray, plda: Plda) -> np.ndarray:
    """[speakers, size] centroids, in the order of the labels that they started from."""
    rho = plda.features(embeddings)
    rho *= np.sqrt(plda.phi).astype(np.float32)
    sizes = np.bincount(labels)
    prior = np.full(len(sizes), 1 / len(sizes))
    own, spread = np.array([LABEL_ODDS - 1, 1]) / (LABEL_ODDS - 1 + len(sizes))
    sums = sums_by_label(rho, labels).astype(np.float64)
    mass, sums = own * sizes + spread * len(rho), own * sums + spread * sums.sum(axis=0)

    # A component can stand for several that are alike. Its mass, sums and prior are those of one.
    copies = np.ones(len(sizes))
    if len(rho) > EXACT_POINTS:
        small = np.argsort(-sizes, kind="stable")[SEPARATE_CLUSTERS:]
        small = small[sizes[small] < SMALL_CLUSTER]
        if len(small):
            mass[small], sums[small] = mass[small].mean(), sums[small].mean(axis=0)
            copies[small[0]], prior[small[1:]] = len(small), 0

    previous = -np.inf
    for _ in range(ITERATIONS):
        # A component this rare explains no embedding as well as the others do, so it stays dead.
        alive = prior > LEAST_PRIOR
        mass, sums, prior, copies = mass[alive], sums[alive], prior[alive], copies[alive]
        variance = 1 / (1 + FA / FB * mass[:, None] * plda.phi)
        weights = (FA * FA / FB * variance * sums).astype(np.float32)
        alpha = weights.astype(np.float64) / FA
        bias = np.log(copies * (prior + 1e-8)) - FA / 2 * (variance + alpha**2) @ plda.phi
        elbo = FB / 2 * copies @ (np.log(variance) - variance - alpha**2 + 1).sum(axis=1)

        mass, sums = np.zeros_like(mass), np.zeros_like(sums)
        for tile, gamma, log_likelihood in _responsibilities(rho, weights, bias):
            mass += gamma.sum(axis=1)
            sums += inner(gamma, rho[tile].T)
            elbo += log_likelihood
        # Every embedding shares the bias's rounding, which would swamp the last gains.
        elbo += mass @ (bias - bias.astype(np.float32))
        mass, sums = mass / copies, sums / copies[:, None]
        prior = mass / len(rho)
        if elbo - previous < LEAST_GAIN:
            break
        previous = elbo

    totals = np.zeros((len(mass), embeddings.shape[1]))
    for tile, gamma, _ in _responsibilities(rho, weights, bias):
        totals += inner(gamma, embeddings[tile].T)
    alive = prior > LEAST_PRIOR
    return (totals[alive] / (mass * copies)[alive, None]).astype(np.float32)


def _responsibilities(
    rho: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, float]]:
    """For each tile: gamma [components, tile], and the log-likelihood up to a constant."""
    for tile in tiles(len(rho), len(weights)):
        gamma = inner(weights, rho[tile])
        gamma += bias.astype(np.float32)[:, None]
        peak = gamma.max(axis=0)
        gamma -= peak
        np.exp(gamma, out=gamma)
        total = gamma.sum(axis=0)
        gamma /= total
        yield tile, gamma, peak.sum(dtype=np.float64) + np.log(total).sum(dtype=np.float64)
