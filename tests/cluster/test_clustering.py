"""The trees, cuts and pooling of CorrelationClustering."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from sklearn_corrnet import (
    CorrelationClustering,
    FactorResidualizer,
    copula_embedding,
    distance_matrix,
)
from sklearn_corrnet.cluster._hierarchy import LINKAGES
from sklearn_corrnet.cluster._linkage import LANCE_WILLIAMS_LINKAGES
from sklearn_corrnet.correlation._spectrum import count_signal_eigenvalues
from sklearn_corrnet.datasets import make_hcbm, make_random_walks

from ..strategies import distance_matrices, draw_table, seeds

DISTANCES = ["mantegna", "linear", "absolute", "squared", "copula"]


def make_blocks(n_blocks, seed, n_features=120, n_samples=500):
    """Return X and labels, with r = 0.5 within the blocks and 0.2 between them."""
    return make_hcbm(
        n_samples,
        n_features,
        branching=[n_blocks],
        correlations=[0.2, 0.5],
        random_state=seed,
    )


@pytest.mark.parametrize("linkage", [*LANCE_WILLIAMS_LINKAGES, "single"])
@given(X=draw_table(n_features_range=(2, 30)), distance=st.sampled_from(DISTANCES))
def test_linkage_matrix_matches_scipy(linkage, X, distance):
    params = {"distance": distance, "correlation": "pearson"}
    clustering = CorrelationClustering(2, linkage=linkage, **params).fit(X)
    expected = hierarchy.linkage(squareform(distance_matrix(X, **params)), linkage)
    assert_allclose(clustering.linkage_matrix_, expected, atol=1e-9)
    assert_array_equal(clustering.order_, hierarchy.leaves_list(expected))


@pytest.mark.parametrize("linkage", [*LANCE_WILLIAMS_LINKAGES, "single"])
def test_batched_linkage_of_d_theta_matches_scipy(
    linkage, monkeypatch, use_small_tiles
):
    monkeypatch.setattr("sklearn_corrnet.cluster._linkage._ENTRIES_PER_CALL", 9000)
    use_small_tiles(50, 50)
    X, _ = make_random_walks(200, 300, random_state=0)
    distances = squareform(distance_matrix(X, "copula", theta=0.5))
    expected = hierarchy.linkage(distances, linkage)
    actual = CorrelationClustering(2, linkage=linkage, theta=0.5).fit(X).linkage_matrix_
    assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("linkage", LINKAGES)
@given(distances=distance_matrices, n_clusters=st.integers(1, 50))
def test_n_clusters_is_exact_despite_ties_and_inversions(
    linkage, distances, n_clusters
):
    clustering = CorrelationClustering(
        n_clusters, distance="precomputed", linkage=linkage
    ).fit(distances)
    has_pair = np.isfinite(distances).sum(axis=1) > (len(distances) > 1)
    expected = min(n_clusters, has_pair.sum())
    assert_array_equal(clustering.labels_ >= 0, has_pair)
    assert pd.unique(clustering.labels_[has_pair]).tolist() == list(range(expected))
    assert clustering.n_clusters_ == len(clustering.clusters_) == expected
    if len(distances) > 1:
        tree = clustering.linkage_matrix_
        assert hierarchy.is_valid_linkage(tree)
        assert_array_equal(clustering.order_, hierarchy.leaves_list(tree))


@pytest.mark.parametrize("linkage", LINKAGES)
@given(X=draw_table(n_features_range=(2, 20)), height=st.floats(0, 1.5))
def test_distance_threshold_matches_fcluster(linkage, X, height):
    clustering = CorrelationClustering(linkage=linkage, distance_threshold=height)
    tree = clustering.fit(X).linkage_matrix_
    expected = hierarchy.fcluster(tree, height * (1 + 1e-12), "distance")
    assert_array_equal(clustering.labels_, pd.factorize(expected)[0])


@pytest.mark.parametrize("linkage", LINKAGES)
@given(X=draw_table(n_features_range=(2, 20)), seed=seeds)
def test_clusters_are_independent_of_sample_and_feature_order(linkage, X, seed):
    rng = np.random.default_rng(seed)
    clustering = CorrelationClustering(distance="mantegna", linkage=linkage)
    labels = clustering.fit(X).labels_
    order = rng.permutation(X.shape[1])
    assert_array_equal(clustering.fit(rng.permutation(X)).labels_, labels)
    expected = pd.factorize(labels[order])[0]
    assert_array_equal(clustering.fit(X[:, order]).labels_, expected)


@pytest.mark.parametrize("as_matrix", [False, True])
@pytest.mark.parametrize("n_blocks", range(3, 13))
def test_auto_recovers_planted_blocks(n_blocks, as_matrix):
    X, labels = make_blocks(n_blocks, seed=n_blocks)
    clustering = CorrelationClustering().fit(np.corrcoef(X.T) if as_matrix else X)
    assert adjusted_rand_score(labels, clustering.labels_) == 1


def test_auto_handles_mixed_signs_duplicates_and_precomputed_distances(rng):
    X, labels = make_blocks(5, seed=0, n_features=40)
    X_signed = X * rng.choice([-1, 1], 40)
    for distance, data in ("absolute", X_signed), ("precomputed", distance_matrix(X)):
        clustering = CorrelationClustering(distance=distance).fit(data)
        assert adjusted_rand_score(labels, clustering.labels_) == 1
    clustering = CorrelationClustering().fit(np.column_stack([X, X[:, 0]]))
    assert adjusted_rand_score([*labels, labels[0]], clustering.labels_) == 1


@pytest.mark.parametrize("short_series", [np.s_[1:], np.s_[::2], np.s_[:10]])
def test_auto_recovers_blocks_in_unbalanced_panels(short_series):
    X, labels = make_blocks(5, seed=0, n_features=200, n_samples=2000)
    X[:1850, short_series] = np.nan
    assert adjusted_rand_score(labels, CorrelationClustering().fit(X).labels_) > 0.95
    assert FactorResidualizer("auto").fit(X).n_factors_ == 5


def test_auto_recovers_many_small_blocks():
    X, _ = make_hcbm(2000, 400, branching=[100], correlations=[0, 0.6], random_state=0)
    assert CorrelationClustering().fit(X).n_clusters_ == 100


@pytest.mark.parametrize("shape", [(3000, 25), (200, 150), (50, 40), (25, 300)])
def test_auto_makes_independent_features_singletons(shape, rng):
    X = rng.normal(size=shape)
    assert CorrelationClustering().fit(X).n_clusters_ >= 0.95 * shape[1]
    near_duplicate = X[:, 0] + 0.05 * rng.normal(size=len(X))
    clustering = CorrelationClustering().fit(np.column_stack([X, near_duplicate]))
    assert clustering.labels_[0] == clustering.labels_[-1]
    assert clustering.n_clusters_ >= 0.95 * shape[1]


def test_auto_recovers_blocks_from_few_samples():
    X, labels = make_hcbm(
        30, 160, branching=[4], correlations=[0, 0.55], random_state=1
    )
    assert adjusted_rand_score(labels, CorrelationClustering().fit(X).labels_) > 0.8


@pytest.mark.parametrize("as_matrix", [False, True])
def test_summary_reports_correlations_with_pooled_features(returns, as_matrix):
    pooled = pd.DataFrame(
        CorrelationClustering(4).fit_transform(returns), returns.index
    )
    expected = pooled.apply(returns.corrwith).to_numpy()
    best, second_best = np.argsort(-expected).T[:2]
    clustering = CorrelationClustering(4).fit(returns.corr() if as_matrix else returns)
    summary = clustering.summary()
    assert summary.index.equals(returns.columns)
    assert_array_equal(summary[["cluster", "next_cluster"]].T, [best, second_best])
    assert_allclose(
        summary[["membership", "next_membership"]], -np.sort(-expected)[:, :2]
    )


@given(draw_table(n_features_range=(2, 12)))
def test_auto_maximizes_penalized_information(X):
    X = X + 3 * scale(X).mean(axis=1, keepdims=True) + 2 * np.sin(np.c_[: len(X)])
    standardized = scale(X)
    matrix = np.corrcoef(X.T)

    def compute_objective(n_clusters):
        labels = CorrelationClustering(n_clusters).fit(matrix).labels_
        information = 0
        for feature, label in enumerate(labels):
            is_rest = (labels == label) & (np.arange(len(labels)) != feature)
            if is_rest.any():
                rest_mean = standardized[:, is_rest].mean(axis=1)
                correlation = np.corrcoef(standardized[:, feature], rest_mean)[0, 1]
                information -= np.log(1 - correlation**2)
        return information / len(labels) - 0.005 * n_clusters

    objectives = [compute_objective(count) for count in range(1, len(matrix) + 1)]
    n_clusters = CorrelationClustering().fit(matrix).n_clusters_
    assert objectives[n_clusters - 1] > max(objectives) - 1e-4


@given(draw_table(n_samples_range=(10, 90), n_features_range=(2, 60)))
def test_signal_eigenvalues_are_those_above_marchenko_pastur_edge(X):
    edge = (1 + np.sqrt(X.shape[1] / len(X))) ** 2
    expected = (np.linalg.eigvalsh(np.corrcoef(X.T)) > edge).sum()
    assert count_signal_eigenvalues(X.T) == expected


def test_mean_pooling_aligns_signs_and_skips_missing_values(returns):
    clusters = CorrelationClustering(4).fit(returns).clusters_
    signs = np.ones(24)
    signs[returns.columns.get_indexer([names[-1] for names in clusters.values()])] = -1
    clustering = CorrelationClustering(4, distance="absolute").fit(returns * signs)
    standardized = ((returns - returns.mean()) / returns.std(ddof=0)).copy()
    standardized.iloc[0, :9] = standardized.iloc[1] = np.nan
    expected = np.column_stack(
        [standardized[names].mean(axis=1) for names in clusters.values()]
    )
    actual = clustering.transform((returns * signs).where(standardized.notna()))
    assert_allclose(actual, expected)
    expected_names = [f"cluster_{label}" for label in range(4)]
    assert clustering.get_feature_names_out().tolist() == expected_names


def test_pca_pooling_matches_sklearn_pca(returns):
    clustering = CorrelationClustering(4, pooling="pca").fit(returns)
    pooled = clustering.transform(returns)
    for actual, names in zip(pooled.T, clustering.clusters_.values(), strict=True):
        assert_allclose(actual, PCA(1).fit_transform(scale(returns[names]))[:, 0])


def test_transform_raises_after_fit_on_matrix(returns):
    with pytest.raises(ValueError, match="fitted on a matrix"):
        CorrelationClustering().fit(returns).fit(returns.corr()).transform(returns)


def test_undefined_pairs_count_as_uncorrelated(returns):
    matrix = returns.corr()
    matrix.iloc[0, 5:] = matrix.iloc[5:, 0] = np.nan
    actual = CorrelationClustering().fit(matrix).linkage_matrix_
    expected = CorrelationClustering().fit(matrix.fillna(0)).linkage_matrix_
    assert_array_equal(actual, expected)


def test_only_intermediate_theta_separates_dependence_and_distribution():
    X, labels = make_random_walks(random_state=0)

    def compute_ari(theta):
        clustering = CorrelationClustering(10, theta=theta).fit(X)
        return adjusted_rand_score(labels, clustering.labels_)

    assert compute_ari(0.5) >= 0.95
    assert max(compute_ari(0), compute_ari(1)) < 0.7
    kmeans = KMeans(10, n_init=20, random_state=0).fit(copula_embedding(X, theta=0.03))
    assert adjusted_rand_score(labels, kmeans.labels_) >= 0.95
