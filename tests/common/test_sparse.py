"""Large sparse input gives the results of its dense copy, without being densified."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.base import clone

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    MSTFilter,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
    TMFGFilter,
    correlation_matrix,
)
from sklearn_corrnet.utils import _storage


@pytest.fixture
def counts(rng, monkeypatch):
    """Counts of genes in three modules, with constant and extremely scaled columns.

    A ColumnTransformer can add such columns to sparse data. The fixture also lowers
    the size above which sparse input stays sparse.
    """
    cell_types = rng.integers(3, size=700)
    modules = np.arange(680) % 3
    X = rng.poisson(np.where(cell_types[:, None] == modules, 0.2, 0.003)).astype(float)
    X[:, 1] = 0
    X[:, 2] = 7
    X[:, 3] = 1e9 + rng.integers(20, size=700)
    X[:, 4] *= -1e200
    X[:, 5] = 1e-200 * X[:, 8]
    X[:, 6] *= rng.normal(size=700)
    monkeypatch.setattr(_storage, "_MIN_SPARSE_ENTRIES", 2**15)
    return X


@pytest.fixture
def densification_guard(counts, monkeypatch):
    """Fail the test if 90% or more of `counts` is converted to one dense array."""

    def check_dense_size(shape):
        assert np.prod(shape) < counts.size * 0.9

    monkeypatch.setattr(_storage, "check_dense_memory", check_dense_size)


@pytest.mark.usefixtures("densification_guard")
@pytest.mark.parametrize(
    "sparse_container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
def test_correlation_matrix_matches_pandas(counts, sparse_container, correlation):
    # The reference needs well-scaled columns to avoid overflow and cancellation.
    rescaled = counts / np.abs(counts).max(axis=0).clip(1e-300)
    rescaled[:, 3] = counts[:, 3] - 1e9
    values = stats.rankdata(rescaled, axis=0) if correlation == "spearman" else rescaled
    expected = pd.DataFrame(values).corr().to_numpy(copy=True)
    np.fill_diagonal(expected, 1)
    actual = correlation_matrix(sparse_container(counts), correlation)
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.usefixtures("densification_guard")
@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
def test_integer_sample_weight_matches_repeated_samples(correlation, counts, rng):
    sample_weight = rng.integers(1, 4, len(counts))
    X = sparse.csr_array(counts)
    actual = correlation_matrix(X, correlation, sample_weight=sample_weight)
    expected = correlation_matrix(counts.repeat(sample_weight, axis=0), correlation)
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.usefixtures("densification_guard")
@pytest.mark.parametrize(
    "estimator",
    [
        MSTFilter(),
        PMFGFilter("copula"),
        TMFGFilter("squared"),
        ThresholdFilter(),
        ThresholdFilter(n_edges=99, correlation="spearman"),
    ],
    ids=str,
)
def test_filter_matches_dense(estimator, counts):
    X = sparse.csr_array(counts)
    actual = clone(estimator).fit(X)
    expected = clone(estimator).fit(counts)
    assert_frame_equal(actual.edges_, expected.edges_)
    assert_allclose(actual.transform(X), expected.transform(counts), atol=1e-12)
    assert_allclose(actual.score(X), expected.score(counts))


@pytest.mark.usefixtures("densification_guard")
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_clusters": 3, "pooling": "pca", "distance": "absolute"},
        {"linkage": "single"},
        {"n_clusters": 3, "linkage": "spectral"},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_clustering_matches_dense(params, is_weighted, counts, rng):
    X = sparse.csr_array(counts)
    sample_weight = 1 + rng.random(700) if is_weighted else None
    actual = CorrelationClustering(**params).fit(X, sample_weight=sample_weight)
    expected = CorrelationClustering(**params).fit(counts, sample_weight=sample_weight)
    assert_frame_equal(actual.summary(), expected.summary(), atol=1e-7)
    assert_allclose(actual.transform(X), expected.transform(counts), atol=1e-6)


@pytest.mark.parametrize("keep", ["medoid", "target"])
def test_supervised_selector_matches_dense(keep, counts):
    y = counts[:, 9] - counts[:, 12]
    actual = ClusterSelector(threshold=0.1, keep=keep).fit(sparse.csr_array(counts), y)
    expected = clone(actual).fit(counts, y)
    assert_frame_equal(actual.summary(), expected.summary())
    assert actual.support_[[9, 12]].all()
    assert not actual.support_.all()


@pytest.mark.usefixtures("densification_guard")
@pytest.mark.parametrize(
    "estimator",
    [
        RollingNetwork(MSTFilter(), window=300, step=200),
        BootstrapNetwork(MSTFilter(), n_resamples=3, random_state=0),
    ],
    ids=["rolling", "bootstrap"],
)
def test_resampler_matches_dense(estimator, counts):
    actual = clone(estimator).fit(sparse.csr_array(counts))
    assert_frame_equal(actual.edges_, estimator.fit(counts).edges_)


@pytest.mark.parametrize("correlation", ["kendall", "bicor"])
@pytest.mark.parametrize("has_missing_values", [False, True])
def test_dense_fallback_matches_dense(correlation, has_missing_values, counts):
    X = counts[:, 7:99]
    if has_missing_values:
        X[::9, 0] = np.nan
    actual = correlation_matrix(sparse.csr_array(X), correlation)
    assert_array_equal(actual, correlation_matrix(X, correlation))


@pytest.mark.usefixtures("densification_guard")
def test_duplicate_entries_are_summed_without_modifying_input(counts):
    X_canonical = sparse.csc_array(counts)
    data = (X_canonical.data / 2).repeat(2)
    indices = X_canonical.indices.repeat(2)
    indptr = 2 * X_canonical.indptr
    X = sparse.csc_array((data, indices, indptr), X_canonical.shape, copy=True)
    assert_array_equal(correlation_matrix(X), correlation_matrix(X_canonical))
    assert_array_equal(X.data, data)
    assert_array_equal(X.indices, indices)
    assert_array_equal(X.indptr, indptr)


def test_sparse_correlation_matrix_is_detected():
    matrix = sparse.diags_array([0.4, 1, 0.4], offsets=[-1, 0, 1], shape=(1100, 1100))
    assert_allclose(MSTFilter().fit(matrix).edges_["correlation"], [0.4] * 1099)
