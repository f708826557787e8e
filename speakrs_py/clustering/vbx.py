"""VBx without an HMM: a Bayesian mixture of voices that lets needless components die."""

import numpy as np

FA, FB = 0.07, 0.8


def vbx(features: np.ndarray, phi: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[n, speakers]: how much of each embedding belongs to each speaker that survives."""
    components = labels.max() + 1
    gamma = np.exp(7.0 * (labels[:, None] == np.arange(components)))
    gamma /= gamma.sum(axis=1, keepdims=True)
    prior = np.full(components, 1 / components)
    rho = features * np.sqrt(phi)
    previous = -np.inf
    for _ in range(20):
        variance = 1 / (1 + FA / FB * gamma.sum(axis=0)[:, None] * phi)
        alpha = FA / FB * variance * (gamma.T @ rho)
        log_p = FA * (rho @ alpha.T - (variance + alpha**2) @ phi / 2) + np.log(prior + 1e-8)
        peak = log_p.max(axis=1, keepdims=True)
        gamma = np.exp(log_p - peak)
        total = gamma.sum(axis=1, keepdims=True)
        gamma /= total
        prior = gamma.mean(axis=0)
        elbo = (peak + np.log(total)).sum()
        elbo += FB / 2 * (np.log(variance) - variance - alpha**2 + 1).sum()
        if elbo - previous < 1e-4:
            break
        previous = elbo
    return gamma[:, prior > 1e-7]
