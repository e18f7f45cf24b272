"""CorrelationClustering with ``linkage="spectral"``."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from sklearn_corrnet import BootstrapNetwork, CorrelationClustering, distance_matrix
from sklearn_corrnet.datasets import make_hcbm

from .. import real_data

CLUSTER_SIZES = [70, 40, 25, 15]
TRUE_LABELS = np.repeat(range(4), CLUSTER_SIZES)

#: Each function returns the input of ``fit`` and the estimator's parameters.
INPUT_VARIANTS = {
    "complete": lambda X, rng: (X, {}),
    "missing values": lambda X, rng: (
        np.where(rng.random(X.shape) < 0.1, np.nan, X),
        {},
    ),
    "correlation matrix": lambda X, rng: (np.corrcoef(X.T), {}),
    "distance matrix": lambda X, rng: (distance_matrix(X), {"distance": "precomputed"}),
    "mixed signs": lambda X, rng: (
        X * rng.choice([-1, 1], 150),
        {"distance": "absolute"},
    ),
    "Kendall": lambda X, rng: (X, {"correlation": "kendall"}),
    "unsigned measure": lambda X, rng: (X, {"correlation": "distance_correlation"}),
}


def make_spectral_clustering(*args, **params):
    return CorrelationClustering(*args, linkage="spectral", **params)


@pytest.fixture
def X_clustered(rng):
    """Clusters of unequal size, whose members have very unequal factor loadings."""
    factors = rng.normal(size=(300, 1)) + rng.normal(size=(300, 4))
    loadings = rng.uniform(0.4, 2, 150)
    return factors[:, TRUE_LABELS] * loadings + rng.normal(size=(300, 150))


@pytest.mark.parametrize("n_clusters", ["auto", 4])
@pytest.mark.parametrize("variant", INPUT_VARIANTS)
def test_recovers_clusters_with_unequal_loadings(variant, n_clusters, X_clustered, rng):
    X, params = INPUT_VARIANTS[variant](X_clustered, rng)
    clustering = make_spectral_clustering(n_clusters, **params).fit(X)
    assert adjusted_rand_score(TRUE_LABELS, clustering.labels_) > 0.93
    nodes = hierarchy.to_tree(clustering.linkage_matrix_, rd=True)[1]
    subtrees = {frozenset(node.pre_order()) for node in nodes}
    assert set(map(frozenset, clustering.clusters_.values())) <= subtrees
    assert hierarchy.is_monotonic(clustering.linkage_matrix_)


def test_signed_distance_separates_negated_features(X_clustered):
    signs = np.resize([1, 1, -1], 150)
    actual = make_spectral_clustering().fit(X_clustered * signs).labels_
    assert adjusted_rand_score(2 * TRUE_LABELS + (signs < 0), actual) > 0.95


def test_noise_features_are_not_clustered(X_clustered, rng):
    noise = rng.normal(size=(300, 600))
    assert make_spectral_clustering().fit(noise).n_clusters_ == 600
    X = np.hstack([X_clustered, noise])
    clustering = make_spectral_clustering(min_cluster_size=2).fit(X)
    assert clustering.n_clusters_ == 4
    assert adjusted_rand_score(TRUE_LABELS, clustering.labels_[:150]) > 0.95
    assert np.mean(clustering.labels_[150:] == -1) > 0.97


@pytest.mark.parametrize("n_blocks", [1, 2, 9, 30])
def test_auto_recovers_planted_blocks(n_blocks):
    X, labels = make_hcbm(
        600, 180, branching=[n_blocks], correlations=[0.2, 0.5], random_state=0
    )
    assert adjusted_rand_score(labels, make_spectral_clustering().fit(X).labels_) == 1


@pytest.mark.parametrize("sizes", [[18, 18, 12, 11], [25, 20, 15, 10, 8]], ids=str)
def test_auto_finds_weak_clusters_under_a_general_factor(sizes, rng):
    labels = np.repeat(range(len(sizes)), sizes)
    X = 0.8 * rng.normal(size=(1500, 1)) * rng.uniform(0.6, 1.4, len(labels))
    X += (rng.normal(size=(1500, len(sizes))) * np.linspace(0.6, 0.27, len(sizes)))[
        :, labels
    ]
    X += rng.normal(size=X.shape)
    actual = make_spectral_clustering(distance="absolute").fit(X).labels_
    assert adjusted_rand_score(labels, actual) > 0.97
    assert actual.max() + 1 == len(sizes)


def test_auto_does_not_split_one_factor_with_unequal_loadings(rng):
    X = rng.normal(size=(3000, 1)) * rng.uniform(0.5, 2, 100)
    assert make_spectral_clustering().fit(X + rng.normal(size=X.shape)).n_clusters_ == 1


def test_auto_finds_the_inner_level_of_a_hierarchy():
    X, labels = make_hcbm(
        1000, 96, branching=[2, 4], correlations=[0.4, 0.5, 0.55], random_state=0
    )
    assert adjusted_rand_score(labels, make_spectral_clustering().fit(X).labels_) == 1


def test_wide_input_does_not_allocate_similarity_matrix():
    X, labels = make_hcbm(
        60, 9000, branching=[3], correlations=[0, 0.6], random_state=0
    )
    make_spectral_clustering().fit(X[:, :99])  # Compiles the kernels before tracing.
    tracemalloc.start()
    clustering = make_spectral_clustering().fit(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(labels, clustering.labels_) > 0.99
    assert hierarchy.is_valid_linkage(clustering.linkage_matrix_)
    assert peak_bytes < 8 * 9000**2 / 4


def test_large_matrix_and_observations_give_same_labels():
    X, _ = make_hcbm(250, 1300, branching=[7], correlations=[0.2, 0.5], random_state=0)
    clustering = make_spectral_clustering(distance="mantegna")
    actual = clustering.fit(np.corrcoef(X.T)).labels_
    assert_array_equal(actual, clustering.fit(X).labels_)


@pytest.mark.parametrize("linkage", ["ward", "spectral"])
def test_min_cluster_size_applies_to_all_outputs(linkage, X_clustered):
    X = X_clustered
    unfiltered = CorrelationClustering(4, linkage=linkage).fit(X)
    is_large = np.bincount(unfiltered.labels_) >= 30
    filtered = CorrelationClustering(4, linkage=linkage, min_cluster_size=30).fit(X)
    assert 0 < filtered.n_clusters_ == is_large.sum() < 4
    assert_array_equal(filtered.labels_ < 0, ~is_large[unfiltered.labels_])
    assert_array_equal(filtered.transform(X), unfiltered.transform(X)[:, is_large])
    assert filtered.summary()["next_cluster"].max() < filtered.n_clusters_
    assert filtered.set_params(min_cluster_size=999).fit_transform(X).shape == (300, 0)


def test_large_clusters_are_stable_under_bootstrap(X_clustered, rng):
    X = np.hstack([X_clustered, rng.normal(size=(300, 50))])
    bootstrap = BootstrapNetwork(
        make_spectral_clustering(min_cluster_size=20), n_resamples=5, random_state=0
    )
    assert len(bootstrap.fit(X).cluster_stability_) == 3
    assert bootstrap.cluster_stability_.min() > 0.85


def test_recovers_known_groups_in_real_data():
    scores = []  # For each dataset: with n_clusters="auto", and with the true number.
    for _, X, true_labels, distance in real_data.load_groups():
        is_labeled = true_labels.notna().to_numpy()
        clusterings = (
            make_spectral_clustering(n_clusters, distance=distance).fit(X)
            for n_clusters in ("auto", true_labels.nunique())
        )
        expected = true_labels[is_labeled]
        scores.append(
            [
                adjusted_rand_score(expected, clustering.labels_[is_labeled])
                for clustering in clusterings
            ]
        )
    assert (np.array(scores[0]) > [0.6, 0.65]).all()
    assert (np.mean(scores, axis=0) > [0.62, 0.7]).all()
