"""The automatic count on sparse and autocorrelated features, and with ``theta``."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse, stats
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from sklearn_corrnet import CorrelationClustering
from sklearn_corrnet.cluster._null_model import NullModel
from sklearn_corrnet.correlation._sample import Sample
from sklearn_corrnet.correlation._spectrum import compute_marchenko_pastur_edge
from sklearn_corrnet.datasets import make_hcbm, make_random_walks

from ..strategies import seeds

pytestmark = pytest.mark.filterwarnings("ignore:The columns look like levels")

for_both_linkages = pytest.mark.parametrize("linkage", ["ward", "spectral"])


def filter_rows(X, coefficient):
    """Return the AR(1) series with innovations ``X``."""
    return signal.lfilter([1], [1, -coefficient], X, axis=0)


def make_sparse_amounts(rng, shape, density):
    return (rng.random(shape) < density) * rng.lognormal(size=shape)


def make_topics(rng):
    """Return 6 groups of 15 sparse counts, 200 independent ones, and the labels."""
    labels = np.repeat(range(6), 15)
    probabilities = np.where(rng.random((600, 6)) < 0.04, 0.5, 0.004)[:, labels]
    probabilities = np.hstack([probabilities, np.full((600, 200), 0.015)])
    X = (rng.random((600, 290)) < probabilities) * rng.integers(1, 5, (600, 290))
    return X, np.append(labels, range(6, 206))


INDEPENDENT_TABLES = {
    "sparse amounts": lambda rng: make_sparse_amounts(rng, (200, 200), 0.03),
    "chance duplicates": lambda rng: rng.random((100, 400)) < 0.01,
    "sparse, signed": lambda rng: (
        make_sparse_amounts(rng, (200, 200), 0.03) * rng.choice([-1, 1], (200, 200))
    ),
    "sparse, missing values": lambda rng: np.where(
        rng.random((300, 150)) < 0.1,
        np.nan,
        5 + make_sparse_amounts(rng, (300, 150), 0.02),
    ),
    "AR(0.7)": lambda rng: filter_rows(rng.normal(size=(250, 200)), 0.7),
    "partly AR(0.9)": lambda rng: np.hstack(
        [filter_rows(rng.normal(size=(250, 40)), 0.9), rng.normal(size=(250, 60))]
    ),
}


@for_both_linkages
@pytest.mark.parametrize("params", [{}, {"distance": "absolute"}], ids=str)
@pytest.mark.parametrize("table", INDEPENDENT_TABLES)
def test_independent_features_are_singletons(table, params, linkage, rng):
    X = INDEPENDENT_TABLES[table](rng)
    clustering = CorrelationClustering(linkage=linkage, **params).fit(X)
    assert clustering.n_clusters_ >= 0.95 * np.sum(clustering.labels_ >= 0)


@for_both_linkages
def test_sparse_groups_are_recovered_in_either_storage(linkage, monkeypatch, rng):
    monkeypatch.setattr("sklearn_corrnet.utils._storage._MIN_SPARSE_ENTRIES", 0)
    X, expected = make_topics(rng)
    X[:, 0] = 7 - X[:, 0]  # Its mode is a stored entry.
    clustering = CorrelationClustering(linkage=linkage, align_signs=True)
    labels = clustering.fit(X).labels_
    assert adjusted_rand_score(expected, labels) > 0.9
    assert_array_equal(clustering.fit(sparse.csr_array(X)).labels_, labels)


@for_both_linkages
def test_autocorrelated_groups_are_recovered(linkage):
    X, labels = make_hcbm(300, 60, branching=[5], correlations=[0, 0.5], random_state=0)
    clustering = CorrelationClustering(linkage=linkage).fit(filter_rows(X, 0.7))
    assert adjusted_rand_score(labels, clustering.labels_) == 1


def test_duplicate_of_a_rare_indicator_is_pooled_among_dense_features(rng):
    X = np.hstack([np.eye(300)[:, [0, 0]], rng.normal(size=(300, 30))])
    assert CorrelationClustering().fit(X).labels_[:3].tolist() == [0, 0, 1]


@given(seeds, st.booleans())
def test_kurtoses_of_sums_match_scipy(seed, is_weighted):
    rng = np.random.default_rng(seed)
    X = make_sparse_amounts(rng, (6, 200), 0.05) + np.eye(6, 200)
    counts = rng.integers(1, 3, 200) if is_weighted else np.ones(200, dtype=int)
    order, signs = rng.permutation(6), rng.choice([-1.0, 1.0], 6)
    starts, stops = np.sort(
        [rng.choice(7, 2, replace=False) for _ in range(8)]
    ).T.copy()
    scores = stats.zscore(X.repeat(counts, axis=1), axis=1) * signs[:, None]
    sums = [scores[order[a:b]].sum(axis=0) for a, b in zip(starts, stops, strict=True)]
    null_model = NullModel(Sample(X, weights=counts * 1.0), np.arange(6))
    actual = null_model.describe_sums(order, starts, stops, signs, np.var(sums, axis=1))
    assert_allclose(actual.kurtosis, stats.kurtosis(sums, axis=1).clip(0), atol=1e-8)


@pytest.mark.parametrize(
    ("n_ones", "overlap"), [(1, 1), (5, 1), (5, 2), (20, 4), (20, 6)]
)
def test_coincidence_p_value_is_near_fishers_exact_test(n_ones, overlap):
    X = np.zeros((2, 1000))
    X[0, :n_ones] = X[1, n_ones - overlap : 2 * n_ones - overlap] = 1
    X = np.random.default_rng(0).permutation(X, axis=1)
    null_model = NullModel(Sample(X), np.arange(2))
    features = null_model.features
    actual = null_model.test_coincidences(
        np.corrcoef(X)[[0, 1], [1, 0]], features, features
    )
    expected = 2 * stats.hypergeom.sf(overlap - 1, 1000, n_ones, n_ones)
    assert 0.9 * expected < actual[0] < 4 * expected


@pytest.mark.parametrize("table", ["sparse amounts", "AR(0.7)", "partly AR(0.9)"])
def test_noise_edge_is_near_the_largest_eigenvalue(table, rng):
    X = INDEPENDENT_TABLES[table](rng)
    X = X[:, X.std(axis=0) > 0]
    fraction = NullModel(Sample(X.T), np.arange(X.shape[1])).compute_spectral_fraction()
    edge = compute_marchenko_pastur_edge(X.shape[1], fraction * len(X))
    assert 0.6 * edge < np.linalg.eigvalsh(np.corrcoef(X.T))[-1] < 1.1 * edge


@for_both_linkages
@pytest.mark.parametrize("n_clusters", ["auto", 6])
@pytest.mark.parametrize("align_signs", [False, True])
def test_theta_separates_dependence_and_distribution(
    align_signs, n_clusters, linkage, rng
):
    X, labels = make_random_walks(n_features=90, n_clusters=3, random_state=0)
    X *= rng.choice([-1, 1], 90) if align_signs else 1
    clustering = CorrelationClustering(
        n_clusters, linkage=linkage, theta=0.3, align_signs=align_signs
    )
    assert adjusted_rand_score(labels, clustering.fit(X).labels_) > 0.95


@for_both_linkages
@pytest.mark.parametrize(
    "laws", [["normal"], ["normal", "laplace", "student"]], ids=str
)
def test_theta_zero_counts_the_distributions(laws, linkage):
    X, labels = make_random_walks(
        n_features=60, laws=laws, shares=[0.05, 0.15, 0.8], random_state=0
    )
    clustering = CorrelationClustering(linkage=linkage, theta=0).fit(X)
    assert adjusted_rand_score(labels % len(laws), clustering.labels_) == 1


@for_both_linkages
def test_theta_does_not_split_or_pool_features_of_one_distribution(linkage, rng):
    X, labels = make_hcbm(400, 60, branching=[4], correlations=[0, 0.5], random_state=0)
    X = np.hstack([X, rng.normal(size=(400, 10))])
    clustering = CorrelationClustering(linkage=linkage, theta=0.5).fit(X)
    assert adjusted_rand_score([*labels, *range(4, 14)], clustering.labels_) > 0.97


@for_both_linkages
def test_independent_features_are_clustered_by_scale(linkage, rng):
    labels = np.arange(30) % 3
    X = rng.normal(size=(500, 30)) * 3.0**labels
    clustering = CorrelationClustering(linkage=linkage, theta=0.5).fit(X)
    assert_array_equal(clustering.labels_, labels)


@for_both_linkages
@given(
    seed=seeds,
    shape=st.tuples(st.integers(4, 30), st.integers(2, 12)),
    theta=st.sampled_from([0, 0.5]),
    n_clusters=st.sampled_from(["auto", 1, 3, 8]),
    align_signs=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:theta=")
def test_theta_gives_a_valid_partition_of_degenerate_tables(
    linkage, seed, shape, theta, n_clusters, align_signs
):
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.choice([0.1, 2], shape[1]), shape) * 1.0
    X[:2, :2] = [[0, 0], [1, 2]]
    X[4:][rng.random(X[4:].shape) < rng.choice([0, 0.2])] = np.nan
    sample_weight = rng.uniform(0.5, 2, shape[0]) if seed % 2 else None
    clustering = CorrelationClustering(
        n_clusters, linkage=linkage, theta=theta, align_signs=align_signs, min_periods=3
    ).fit(X, sample_weight=sample_weight)
    assert hierarchy.is_valid_linkage(clustering.linkage_matrix_)
    if n_clusters != "auto":
        assert clustering.n_clusters_ == min(
            n_clusters, np.sum(clustering.labels_ >= 0)
        )


@pytest.mark.parametrize("linkage", ["ward", "spectral"])
def test_independent_rare_items_stay_apart_under_polychoric_correlation(linkage):
    X = np.random.default_rng(0).random((300, 30)) < 0.12
    clustering = CorrelationClustering(correlation="polychoric", linkage=linkage)
    assert clustering.fit(X).n_clusters_ >= 28
