"""community-1's clustering and turns, written the slow and obvious way, in float64 on SciPy."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh, inv
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

STEP_S, CENTRE_S = 0.016875, 0.03096875


def plain_assign(analysis, plda_arrays, distance=0.6):
    """The turns, the exclusive turns and the speakers' embeddings."""
    segmentation, embeddings = analysis.segmentation.astype(int), analysis.embeddings.astype(float)
    heard = segmentation.any(axis=1) & np.isfinite(embeddings).all(axis=2)
    alone = (segmentation * (segmentation.sum(axis=2, keepdims=True) == 1)).sum(axis=1)
    training = embeddings[heard & (alone >= 0.2 * 589)]
    if len(training) < 2:
        centroids = embeddings[heard].mean(axis=0, keepdims=True)
    else:
        labels = scipy_labels(_unit(training), distance)
        centroids = _vbx(training, labels, plda_arrays, analysis.step_s)

    frames = round(((len(heard) - 1) * analysis.step_s + 10) / STEP_S) + 1
    votes = np.zeros((frames, max(3, len(centroids))))
    speaking, covering = np.zeros(frames), np.zeros(frames)
    for window, activity in enumerate(segmentation):
        start = round(window * analysis.step_s / STEP_S)
        speaking[start : start + 589] += activity.sum(axis=1)
        covering[start : start + 589] += 1
        local = np.flatnonzero(heard[window])
        distances = cdist(embeddings[window, local], centroids, "cosine")
        matched, speakers = linear_sum_assignment(distances)
        votes[start : start + 589, speakers] += activity[:, local[matched]]

    count = np.rint(speaking / np.maximum(covering, 1))[:, None]
    rank = np.argsort(np.argsort(-votes, axis=1, kind="stable"), axis=1)
    turns = _turns(rank < count, analysis.duration)
    exclusive = _turns(rank < np.minimum(count, 1), analysis.duration)
    order = list(dict.fromkeys(speaker for _, _, speaker in turns))

    def named(turns):
        return [(start, end, f"SPEAKER_{order.index(who):02d}") for start, end, who in turns]

    return named(turns), named(exclusive), np.pad(centroids, ((0, 2), (0, 0)))[order]


def scipy_labels(points, threshold):
    return fcluster(linkage(points, "centroid"), threshold, "distance") - 1


def _vbx(embeddings, labels, plda, step_s):
    fa, fb = 0.07, 0.8 / step_s
    y = np.sqrt(256) * _unit(embeddings - plda["mean1"]) @ plda["lda"] - plda["mean2"]
    tr = plda["tr"]
    phi, axes = eigh(inv((tr.T / plda["psi"]) @ tr), inv(tr.T @ tr))
    x = (np.sqrt(128) * _unit(y) - plda["mu"]) @ axes
    rho = x * np.sqrt(phi)
    gamma = softmax(7 * np.eye(labels.max() + 1)[labels], axis=1)
    prior, previous = np.full(gamma.shape[1], 1 / gamma.shape[1]), -np.inf
    constant = ((x**2).sum(axis=1, keepdims=True) + 128 * np.log(2 * np.pi)) / 2
    for _ in range(20):
        inv_l = 1 / (1 + fa / fb * gamma.sum(axis=0)[:, None] * phi)
        alpha = fa / fb * inv_l * (gamma.T @ rho)
        log_p = fa * (rho @ alpha.T - (inv_l + alpha**2) @ phi / 2 - constant)
        log_p += np.log(prior + 1e-8)
        gamma = softmax(log_p, axis=1)
        prior = gamma.mean(axis=0)
        elbo = (
            logsumexp(log_p, axis=1).sum() + fb / 2 * (np.log(inv_l) - inv_l - alpha**2 + 1).sum()
        )
        if elbo - previous < 1e-4:
            break
        previous = elbo
    gamma = gamma[:, prior > 1e-7]
    return gamma.T @ embeddings / gamma.sum(axis=0)[:, None]


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _turns(speaks, duration):
    turns = []
    for speaker, column in enumerate(speaks.T):
        edges = np.flatnonzero(np.diff(column, prepend=False, append=False)).reshape(-1, 2)
        for start, end in edges * STEP_S + CENTRE_S:
            if start < duration:
                turns.append((start, min(end, duration), speaker))
    return sorted(turns)
