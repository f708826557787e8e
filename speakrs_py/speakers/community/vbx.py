"""VBx without an HMM: a Bayesian mixture of voices that lets needless components die.

The responsibilities, embeddings x components, exist only a tile at a time.
"""

from collections.abc import Iterator

import numpy as np

from speakrs_py.speakers.community.plda import Plda
from speakrs_py.speakers.products import inner, sums_by_label, tiles

FA, FB = 0.07, 0.8
ITERATIONS = 20
LEAST_GAIN = 1e-4
LEAST_PRIOR = 1e-7
LABEL_ODDS = np.exp(7)  # of an embedding's own label against any other, at the start
# Rounding moves the stop by an iteration, which in a short recording can leave one more speaker.
MOST_IN_FLOAT64 = 1000  # embeddings


def vbx(embeddings: np.ndarray, labels: np.ndarray, plda: Plda, step_s: int) -> np.ndarray:
    """[speakers, size] centroids, in the order of the labels that they started from."""
    fb = FB / step_s  # as if each embedding came once for every second that it stands for
    rho = plda.features(embeddings)
    rho *= np.sqrt(plda.phi).astype(np.float32)
    if len(rho) <= MOST_IN_FLOAT64:
        rho = rho.astype(np.float64)
    # Each component's sum of gamma, and of gamma x rho.
    sizes, sums = np.bincount(labels), sums_by_label(rho, labels).astype(np.float64)
    own = (LABEL_ODDS - 1) / (LABEL_ODDS - 1 + len(sizes))
    mass = own * sizes + (1 - own) * sizes.mean()
    sums = own * sums + (1 - own) * sums.mean(axis=0)
    prior = np.full(len(mass), 1 / len(mass))
    previous = -np.inf
    for _ in range(ITERATIONS):
        # A component this rare explains no embedding as well as the others do, so it stays dead.
        alive = prior > LEAST_PRIOR
        mass, sums, prior = mass[alive], sums[alive], prior[alive]
        variance = 1 / (1 + FA / fb * mass[:, None] * plda.phi)
        weights = (FA * FA / fb * variance * sums).astype(rho.dtype)
        alpha = weights.astype(np.float64) / FA
        bias = np.log(prior + 1e-8) - FA / 2 * (variance + alpha**2) @ plda.phi
        elbo = fb / 2 * (np.log(variance) - variance - alpha**2 + 1).sum()

        mass, sums = np.zeros_like(mass), np.zeros_like(sums)
        for tile, gamma, log_likelihood in _responsibilities(rho, weights, bias):
            mass += gamma.sum(axis=1)
            sums += inner(rho[tile].T, gamma).T
            elbo += log_likelihood
        # Every embedding shares the bias's rounding, which would swamp the last gains.
        elbo += mass @ (bias - bias.astype(rho.dtype))
        prior = mass / len(rho)
        if elbo - previous < LEAST_GAIN:
            break
        previous = elbo

    totals = np.zeros((len(mass), embeddings.shape[1]))
    for tile, gamma, _ in _responsibilities(rho, weights, bias):
        totals += inner(gamma, embeddings[tile].T)
    alive = prior > LEAST_PRIOR
    return (totals[alive] / mass[alive, None]).astype(np.float32)


def _responsibilities(
    rho: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, float]]:
    """For each tile: gamma [components, tile], and the log-likelihood up to a constant."""
    for tile in tiles(len(rho), len(weights)):
        gamma = inner(weights, rho[tile])
        gamma += bias.astype(rho.dtype)[:, None]
        peak = gamma.max(axis=0)
        gamma -= peak
        np.exp(gamma, out=gamma)
        total = gamma.sum(axis=0)
        gamma /= total
        yield tile, gamma, peak.sum(dtype=np.float64) + np.log(total).sum(dtype=np.float64)
