import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score
from support.plain_assign import scipy_labels

from speakrs_py.speakers.community import agglomeration, blocks, rounds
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


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(agglomeration, "MOST_IN_ROUNDS", 0)
    monkeypatch.setattr(blocks, "BLOCK", 100)
    monkeypatch.setattr(blocks, "BLOCK_OF_COPIES", 40)
    monkeypatch.setattr(blocks, "LEFT", 100)


@pytest.mark.parametrize("in_order", [True, False])
def test_voices_meet_when_the_matrix_cannot_hold_every_stray(small_blocks, monkeypatch, in_order):
    monkeypatch.setattr(agglomeration, "MOST_IN_A_MATRIX", 150)
    random = np.random.default_rng(0)
    voice = np.concatenate([random.integers(5, size=150).repeat(10), np.arange(5, 205)])
    voice = voice if in_order else random.permutation(voice)
    points = random.standard_normal((205, 128))[voice] + 0.3 * random.standard_normal((1700, 128))
    assert adjusted_rand_score(agglomerate(unit(points), 0.6), voice) == 1


@pytest.mark.parametrize("left", [150, 300, 550])
def test_blocks_that_share_no_voice_do_scipys_first_merges(small_blocks, monkeypatch, left):
    """Each block has its own scale, so they reach one height after unequal numbers of merges."""
    monkeypatch.setattr(blocks, "LEFT", left)
    random = np.random.default_rng(left)
    steps = random.uniform(0.004, 0.008, (6, 1, 1)) * random.standard_normal((6, 100, 64))
    points = unit(
        (unit(random.standard_normal((6, 64)))[:, None] + steps.cumsum(1)).reshape(600, 64)
    )
    given = Clusters(points.astype(np.float32), np.ones(600, int))
    clusters, place = blocks.merge_in_blocks(given, 0.6)
    assert adjusted_rand_score(place, owners(linkage(points, "centroid")[: 600 - left], 600)) == 1
    means = [points[place == cluster].mean(axis=0) for cluster in range(left)]
    np.testing.assert_allclose(clusters.centres, means, atol=1e-6)
    assert clusters.sizes.tolist() == np.bincount(place).tolist()


def test_copies_far_apart_in_time_merge_before_neighbours(small_blocks):
    for seed in range(5):
        once = cloud(3 + seed, 90)
        points = np.tile(once, (12, 1))
        points = unit(points + 1e-4 * np.random.default_rng(seed).standard_normal(points.shape))
        assert adjusted_rand_score(agglomerate(points, 0.4), scipy_labels(points, 0.4)) == 1
