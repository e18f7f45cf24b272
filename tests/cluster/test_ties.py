"""Tie breaking and aligned signs, on the matrix route and on the matrix-free route."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata, zscore

from sklearn_corrnet import CorrelationClustering
from sklearn_corrnet.cluster import _tree_builders, _ward
from sklearn_corrnet.cluster._linkage import build_linkage_matrix
from sklearn_corrnet.datasets import make_hcbm

from ..strategies import seeds

#: Tables in which most merges are tied.
TIED_TABLES = {
    "counts": lambda rng: rng.poisson(0.15, (25, 300)),
    "indicators": lambda rng: rng.random((14, 400)) < 0.2,
    "median splits": lambda rng: rng.normal(size=(16, 200)).argsort(axis=0) < 8,
    "few ranks": lambda rng: rng.normal(size=(7, 200)),
}


def use_points(monkeypatch):
    """Select the matrix-free route, with lists that are too short for the ties."""
    monkeypatch.setattr(_tree_builders, "_should_use_points", lambda _: True)
    monkeypatch.setattr(_ward, "_N_NEIGHBORS", 3)
    monkeypatch.setattr(_ward, "_MIN_SCAN_SIZE", 8)


def compute_naive_ward_tree(gram, align_signs, ranks=None):
    """Return Ward's linkage matrix of the points with dot products ``gram``."""
    n_points = len(gram)
    centroids = dict(enumerate(np.eye(n_points)))  # As combinations of the points.
    ranks = np.arange(n_points) if ranks is None else ranks
    tree = []
    for node in range(n_points, 2 * n_points - 1):
        candidates = []
        for pair in combinations(centroids, 2):
            a, b = (centroids[child] for child in pair)
            b = -b if align_signs and a @ gram @ b < 0 else b
            a_size, b_size = np.count_nonzero([a, b], axis=1)
            size = a_size + b_size
            cost = 2 * a_size * b_size / size * ((a - b) @ gram @ (a - b))
            pair_ranks = sorted([ranks[a != 0].min(), ranks[b != 0].min()])
            centroid = (a_size * a + b_size * b) / size
            candidates.append((round(cost, 11), pair_ranks, pair, size, centroid))
        cost, _, pair, size, centroids[node] = min(candidates)
        del centroids[pair[0]], centroids[pair[1]]
        tree.append([*pair, np.sqrt(max(cost, 0)), size])
    return np.array(tree)


@given(seeds, st.integers(2, 22), st.integers(1, 4))
def test_both_routes_break_ties_by_rank(seed, n_points, n_dimensions):
    rng = np.random.default_rng(seed)
    points = rng.integers(1, 4, (n_points, n_dimensions)) * 1.0
    ranks = rng.permutation(n_points)
    expected = compute_naive_ward_tree(points @ points.T, False, ranks)
    actual = build_linkage_matrix(squareform(pdist(points)), "ward", ranks=ranks)
    assert_allclose(actual, expected, atol=1e-9)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_ward, "_N_NEIGHBORS", 2)
        actual = _ward.build_ward_tree_from_points(points, ranks)
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("align_signs", [False, True])
@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
@pytest.mark.parametrize("table", TIED_TABLES)
def test_ward_is_independent_of_route_order_and_signs(
    table, correlation, align_signs, monkeypatch, rng
):
    X = TIED_TABLES[table](rng) * 1.0
    X = X[:, X.std(axis=0) > 0]

    def fit_all(X, order):
        for n_clusters in 3, 8, 40, "auto":
            clustering = CorrelationClustering(
                n_clusters, correlation=correlation, align_signs=align_signs
            )
            yield pd.factorize(clustering.fit(X).labels_[order])[0]

    expected = list(fit_all(X, slice(None)))
    for _ in range(2):
        order = rng.permutation(X.shape[1])
        signs = rng.choice([-1, 1], len(order)) if align_signs else 1
        permuted = rng.permutation(X)[:, order] * signs
        assert_array_equal(list(fit_all(permuted, np.argsort(order))), expected)
        use_points(monkeypatch)


@pytest.mark.parametrize("seed", range(3))
def test_orthogonal_clusters_are_oriented_independently_of_order(seed, monkeypatch):
    """For one-hot columns a, b and c of equal count, a - b is orthogonal to c."""
    rng = np.random.default_rng(seed)
    X = np.hstack([np.eye(300)[:, :20], rng.normal(size=(300, 4))])

    def compute_cophenetic_distances(X):
        tree = CorrelationClustering(2, align_signs=True).fit(X).linkage_matrix_
        return squareform(hierarchy.cophenet(tree))

    expected = compute_cophenetic_distances(X)
    for _ in range(2):
        order = rng.permutation(24)
        permuted = rng.permutation(X)[:, order] * rng.choice([-1, 1], 24)
        assert_allclose(
            compute_cophenetic_distances(permuted), expected[order][:, order]
        )
        use_points(monkeypatch)


@pytest.mark.parametrize("as_matrix", [False, True])
@pytest.mark.parametrize(
    "linkage", ["average", "complete", "weighted", "dbht", "spectral"]
)
def test_other_linkages_are_independent_of_feature_order(linkage, as_matrix, rng):
    X = np.unique(rng.random((30, 120)) < 0.15, axis=1) * 1.0
    X = X[:, X.std(axis=0) > 0]
    order = rng.permutation(X.shape[1])
    for n_clusters in 8, 40:
        clustering = CorrelationClustering(n_clusters, linkage=linkage)
        expected, actual = (
            clustering.fit(np.corrcoef(data.T) if as_matrix else data).labels_
            for data in (X, X[:, order])
        )
        assert_array_equal(actual, pd.factorize(expected[order])[0])


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_symmetric_features_are_independent_of_feature_order(
    container, monkeypatch, rng
):
    monkeypatch.setattr("sklearn_corrnet.utils._storage._MIN_SPARSE_ENTRIES", 0)
    X = np.tile(np.eye(20), (3, 1))
    order = rng.permutation(20)
    expected = CorrelationClustering(5).fit(X).labels_
    actual = CorrelationClustering(5).fit(container(X[:, order])).labels_
    assert_array_equal(actual, pd.factorize(expected[order])[0])


@pytest.mark.parametrize("route", ["matrix", "points"])
@pytest.mark.parametrize("distance", ["mantegna", "copula"])
def test_aligned_ward_matches_naive_implementation(distance, route, monkeypatch, rng):
    X = make_hcbm(25, 30, random_state=0)[0]
    X[:, 1:3] = X[:, :1]
    X *= rng.choice([-1, 1], 30)
    if route == "points":
        use_points(monkeypatch)
    gram = (
        np.corrcoef(X.T)
        if distance == "mantegna"
        else np.corrcoef(rankdata(X, axis=0).T) / 4
    )
    clustering = CorrelationClustering(3, distance=distance, align_signs=True)
    assert_allclose(
        hierarchy.cophenet(clustering.fit(X).linkage_matrix_),
        hierarchy.cophenet(compute_naive_ward_tree(gram, True)),
        atol=1e-9,
    )


@pytest.mark.parametrize("n_short", [0, 5])
def test_aligned_ward_with_missing_values_matches_naive_implementation(n_short, rng):
    X = zscore(make_hcbm(200, 24, random_state=0)[0]) * rng.choice([-1, 1], 24)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:140, :n_short] = np.nan
    gram = pd.DataFrame(X).corr().to_numpy(copy=True)

    # A short series has a private coordinate, as long as its nearest pair's discount.
    is_observed = np.isfinite(X) * 1.0
    full_overlap = 0.9 * np.square(is_observed[:, n_short:].mean(axis=1)).sum()
    factors = np.sqrt(is_observed.T @ is_observed / full_overlap).clip(0, 1)
    similarities = np.abs(gram) - np.eye(24)
    for feature in range(n_short):
        nearest = feature, np.argmax(similarities[feature] * factors[feature])
        gram[feature, feature] += 2 * similarities[nearest] * (1 - factors[nearest])

    clustering = CorrelationClustering(3, distance="mantegna", align_signs=True)
    expected = compute_naive_ward_tree(gram, True)
    assert_allclose(clustering.fit(X).linkage_matrix_, expected, atol=1e-9)
