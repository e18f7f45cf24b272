"""Trees and cuts that are computed without the dense distance matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from sklearn_corrnet import BaseCorrelation, CorrelationClustering, distance_matrix
from sklearn_corrnet.cluster import _tree_builders, _ward
from sklearn_corrnet.cluster._merge_statistics import MergeEvaluator
from sklearn_corrnet.cluster._tree import include_descendant_merges
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.utils._tiled_matrix import DenseMatrix

from ..strategies import draw_table, make_near_duplicates, seeds

DATASETS = {
    "blocks": lambda rng: make_hcbm(30, 700, random_state=0)[0],
    "noise": lambda rng: rng.normal(size=(30, 700)),
    "spectra": lambda rng: rng.normal(size=(30, 700)).cumsum(axis=1),
    "one factor": lambda rng: (
        rng.normal(size=(30, 700)) + rng.normal(size=(30, 1)) * np.arange(700) / 99
    ),
    "3 near-duplicates": lambda rng: make_near_duplicates(rng, 30, 700, 3),
    "100 near-duplicates": lambda rng: make_near_duplicates(rng, 30, 700, 100),
}


@pytest.fixture
def matrix_free_mode(monkeypatch):
    """Use the large-input algorithms for any input, and fail on dense linkage."""
    monkeypatch.setattr(_tree_builders, "_MIN_FEATURES_FOR_POINTS", 0)
    monkeypatch.setattr("sklearn_corrnet.correlation._pearson.MIN_FLOAT32_FEATURES", 0)
    monkeypatch.setattr("sklearn_corrnet.utils._tiled_matrix.MAX_CACHE_BYTES", 0)
    monkeypatch.setattr(_ward, "_MIN_SCAN_SIZE", 8)
    monkeypatch.delattr(_tree_builders, "build_linkage_matrix")


@pytest.mark.parametrize("dataset", DATASETS)
def test_ward_from_points_matches_scipy(dataset, matrix_free_mode, rng):
    X = DATASETS[dataset](rng)
    points = ((X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(len(X))).T
    actual = CorrelationClustering(9, distance="mantegna").fit(X).linkage_matrix_
    assert_allclose(actual, hierarchy.linkage(points, "ward"), atol=1e-10)


@pytest.mark.parametrize(
    "params",
    [{"theta": 0.5}, {"correlation": "bicor"}, {"correlation": "pearson"}],
    ids=str,
)
@pytest.mark.parametrize("linkage", ["ward", "single"])
def test_cophenetic_distances_match_scipy(linkage, params, matrix_free_mode, rng):
    X = rng.standard_t(3, size=(33, 700)) * rng.uniform(1, 3, 700)
    distances = squareform(distance_matrix(X, "copula", **params))
    expected = hierarchy.linkage(distances, linkage)
    actual = CorrelationClustering(5, linkage=linkage, **params).fit(X).linkage_matrix_
    assert_allclose(hierarchy.cophenet(actual), hierarchy.cophenet(expected), atol=1e-9)


@given(seeds, st.integers(2, 70), st.integers(1, 4), st.integers(2, 3))
def test_every_ward_merge_has_minimum_cost_despite_ties(
    seed, n_points, n_dimensions, n_values
):
    rng = np.random.default_rng(seed)
    points = rng.integers(1, n_values + 1, (n_points, n_dimensions)) * 1.0
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_ward, "_N_NEIGHBORS", 2)
        monkeypatch.setattr(_ward, "_MIN_SCAN_SIZE", 3)
        tree = _ward.build_ward_tree_from_points(
            points.copy(), rng.permutation(n_points)
        )
    clusters = {leaf: [leaf] for leaf in range(n_points)}
    for node, (source, target, height, leaf_count) in enumerate(tree, n_points):
        nodes = list(clusters)
        centroids = np.array([points[clusters[key]].mean(axis=0) for key in nodes])
        sizes = np.array([len(clusters[key]) for key in nodes])
        squared_distances = np.square(centroids[:, None] - centroids).sum(2)
        costs = squared_distances / (0.5 / sizes[:, None] + 0.5 / sizes)
        np.fill_diagonal(costs, np.inf)
        merge_cost = costs[nodes.index(source), nodes.index(target)]
        assert_allclose([merge_cost, height**2], costs.min(), atol=1e-9)
        clusters[node] = clusters.pop(source) + clusters.pop(target)
        assert len(clusters[node]) == leaf_count


@pytest.mark.parametrize("linkage", ["ward", "single"])
@pytest.mark.parametrize("has_target", [False, True])
def test_auto_labels_match_dense_algorithm(linkage, has_target, request, rng):
    X, _ = make_hcbm(40, 900, branching=[6], correlations=[0, 0.7], random_state=0)
    X[:, 5] = 1
    X[:, 6] = 3 * X[:, 7]
    X[:, 800:] = rng.normal(size=(40, 100))
    y = X[:, 0] - X[:, 1] if has_target else None
    clustering = CorrelationClustering(linkage=linkage, distance="mantegna")
    expected = clustering.fit(X, y).labels_
    request.getfixturevalue("matrix_free_mode")
    assert_array_equal(clustering.fit(X, y).labels_, expected)
    assert expected[5] == -1
    assert expected[6] == expected[7]


@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
def test_tie_breaking_is_independent_of_sample_order_and_sparsity(
    correlation, matrix_free_mode, monkeypatch, rng
):
    monkeypatch.setattr("sklearn_corrnet.utils._storage._MIN_SPARSE_ENTRIES", 0)
    X = np.log1p(rng.poisson(0.09, (40, 900)))
    clustering = CorrelationClustering(9, correlation=correlation)
    expected = clustering.fit(X).linkage_matrix_
    assert len(np.unique(expected[:, 2].round(9))) < 600
    for X_permuted in rng.permutation(X), sparse.csr_array(rng.permutation(X)):
        assert_array_equal(clustering.fit(X_permuted).linkage_matrix_, expected)


def test_embedding_without_unit_norm_falls_back_to_matrix(monkeypatch, rng):
    class SignAgreement(BaseCorrelation):
        has_embedding = True

        def tile(self, X, row_indices, column_indices):
            return self.embed(X)[row_indices] @ self.embed(X)[column_indices].T

        def embed(self, X):
            return np.tanh(X).T / np.sqrt(len(X))

    monkeypatch.setattr(_tree_builders, "_MIN_FEATURES_FOR_POINTS", 0)
    X = rng.normal(size=(10, 200))
    measure = SignAgreement()
    distances = squareform(distance_matrix(X, "copula", correlation=measure))
    actual = CorrelationClustering(2, correlation=measure).fit(X).linkage_matrix_
    assert_allclose(actual, hierarchy.linkage(distances, "ward"), atol=1e-9)


def test_single_linkage_with_missing_values_is_independent_of_tiling(
    use_small_tiles, rng
):
    X, _ = make_hcbm(80, 60, branching=[4], correlations=[0, 0.7], random_state=0)
    X[rng.random(X.shape) < 0.1] = np.nan
    expected = CorrelationClustering(linkage="single").fit(X)
    use_small_tiles(16, 16)
    actual = CorrelationClustering(linkage="single").fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert actual.n_clusters_ == 4


def test_ward_of_sparse_input_matches_scipy(matrix_free_mode, monkeypatch, rng):
    monkeypatch.setattr("sklearn_corrnet.utils._storage._MIN_SPARSE_ENTRIES", 0)
    X = sparse.random_array((90, 1900), density=0.09, rng=rng).tocsr()
    X = X[:, np.flatnonzero((X != 0).sum(axis=0) > 2)]
    distances = squareform(distance_matrix(X.toarray()))
    actual = CorrelationClustering(9, distance="mantegna").fit(X).linkage_matrix_
    assert_allclose(actual, hierarchy.linkage(distances, "ward"), atol=1e-9)


@pytest.mark.parametrize("is_signed", [True, False])
@given(
    X=draw_table(n_features_range=(3, 25)),
    linkage=st.sampled_from(["ward", "single"]),
    tile_height=st.integers(1, 9),
    seed=seeds,
)
def test_merge_statistics_match_naive_implementation(
    X, linkage, is_signed, tile_height, seed
):
    rng = np.random.default_rng(seed)
    n_features = X.shape[1]
    matrix = np.corrcoef((X / X.std(axis=0) + rng.normal(size=X.shape)).T)
    tree = hierarchy.linkage(rng.normal(size=(n_features, 2)), linkage)
    merge_mask = include_descendant_merges(tree, rng.random(n_features - 1) < 0.3)
    tiled_matrix = DenseMatrix(matrix)
    tiled_matrix.tile_height = tile_height
    evaluator = MergeEvaluator(tree, tiled_matrix, np.arange(n_features), is_signed)
    actual = evaluator.compute_statistics(merge_mask)

    def correlate_sums(a, b):
        """Return the correlation of the linear combinations with coefficients a, b."""
        return a @ matrix @ b / np.sqrt(a @ matrix @ a * (b @ matrix @ b))

    def compute_information(correlations):
        return -np.nansum(np.log1p(-(correlations**2)))

    signs_by_node = dict(enumerate(np.eye(n_features)))
    item_rest_correlations = np.full(n_features, np.nan)
    for step in np.flatnonzero(merge_mask):
        source, target = (signs_by_node[child] for child in tree[step, :2])
        if not is_signed and correlate_sums(source, target) < 0:
            target = -target
        assert_allclose(
            actual.merge_correlations[step], correlate_sums(source, target), atol=1e-4
        )
        merged = signs_by_node[n_features + step] = source + target
        previous_information = compute_information(item_rest_correlations)
        for feature in np.flatnonzero(merged):
            item = merged * (np.arange(n_features) == feature)
            item_rest_correlations[feature] = correlate_sums(item, merged - item)
        gain = compute_information(item_rest_correlations) - previous_information
        assert_allclose(actual.gains[step], gain / n_features, rtol=1e-2, atol=1e-3)
    assert_allclose(actual.item_rest_correlations, item_rest_correlations, atol=1e-4)
