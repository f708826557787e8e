import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score
from support.plain_assign import scipy_labels

from speakrs_py.speakers.community import rounds
from speakrs_py.speakers.community.agglomeration import agglomerate
from speakrs_py.speakers.community.linkage import Clusters
from speakrs_py.speakers.community.rounds import merge_nearest
from speakrs_py.speakers.products import unit


def cloud(seed, count):
    """Utterances of voices, in 3 to 80 dimensions, at scales that vary with the seed."""
    random = np.random.default_rng(seed)
    size = random.choice([3, 8, 30, 80])
    voices = random.standard_normal((random.integers(1, 8), size))
    utterances = random.choice(voices, count // random.integers(1, 12) + 1)
    utterances += random.uniform(0.1, 0.8) * random.standard_normal(utterances.shape)
    points = utterances[np.sort(random.integers(len(utterances), size=count))]
    points += random.uniform(0.02, 0.4, (count, 1)) * random.standard_normal(points.shape)
    return unit(points).astype(np.float32)


def owners(tree, count):
    """Which cluster, in order of birth, holds each point after these of SciPy's merges."""
    owner = np.arange(count)
    for step, pair in enumerate(tree[:, :2]):
        owner[(owner == pair[0]) | (owner == pair[1])] = count + step
    return np.unique(owner, return_inverse=True)[1]


@pytest.mark.parametrize("few", [10_000, 10], ids=["one merge at a time", "in rounds"])
def test_labels_are_scipys_in_scipys_order(monkeypatch, few):
    monkeypatch.setattr(rounds, "FEW", few)
    for seed in range(60):
        points, threshold = cloud(seed, 2 + 7 * seed), 0.2 + seed % 7 / 10
        assert agglomerate(points, threshold).tolist() == scipy_labels(points, threshold).tolist()


def test_rounds_do_scipys_first_merges_inversions_included():
    merges = inversions = 0
    for seed in range(40):
        points = cloud(seed, 500)
        clusters, place = merge_nearest(Clusters(points, np.ones(500, int)), 0.6)
        tree = linkage(points, "centroid")[: 500 - len(clusters.sizes)]
        assert place.tolist() == owners(tree, 500).tolist()
        merges += len(tree)
        inversions += np.sum(np.diff(tree[:, 2]) < 0)
    assert merges > 5000
    assert inversions > 400


def test_a_low_merge_after_one_above_the_threshold_does_not_count():
    triangle = np.array([[0, 0], [0.61, 0], [0.3, 0.54]])
    assert linkage(triangle, "centroid")[1, 2] < 0.6
    assert sorted(agglomerate(triangle, 0.6)) == [0, 1, 2]


def test_equal_points_keep_their_weight():
    points = cloud(3, 200)[np.random.default_rng(0).integers(200, size=900)]
    assert adjusted_rand_score(agglomerate(points, 0.4), scipy_labels(points, 0.4)) == 1
    assert not agglomerate(points[[0] * 3000], 0.6).any()
