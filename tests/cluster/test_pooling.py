"""The pooling coefficients, their inverse, and the memberships."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

from sklearn_corrnet import CorrelationClustering
from sklearn_corrnet.cluster import _clustering
from sklearn_corrnet.utils import _storage


@pytest.fixture
def X(returns, rng):
    """Correlated blocks, in which the features have different signs and units."""
    return returns.to_numpy() * rng.normal(size=24) * 100 + rng.normal(size=24)


@pytest.mark.parametrize("pooling", ["mean", "pca"])
@pytest.mark.parametrize("has_target", [False, True])
def test_components_reproduce_transform(pooling, has_target, X, rng, monkeypatch):
    X[:, 3] = 2.0
    X[:20, 4] = np.nan
    clustering = CorrelationClustering(5, distance="absolute", pooling=pooling)
    sample_weight = rng.uniform(size=len(X))
    clustering.fit(X, X[:, 0] if has_target else None, sample_weight)
    expected_mean = np.ma.average(np.ma.masked_invalid(X), 0, sample_weight)
    assert_allclose(clustering.mean_, expected_mean)
    for max_entries, expected_type in (120, np.ndarray), (119, sparse.csr_array):
        monkeypatch.setattr(_clustering, "_MAX_DENSE_COMPONENT_ENTRIES", max_entries)
        assert isinstance(clustering.components_, expected_type)
        actual = (X[20:] - clustering.mean_) @ clustering.components_.T
        assert_allclose(actual, clustering.transform(X[20:]), atol=1e-12)


@pytest.mark.parametrize("pooling", ["mean", "pca"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["complete", "missing", "sparse"])
def test_inverse_equals_least_squares(pooling, is_weighted, kind, X, rng, monkeypatch):
    sample_weight = rng.uniform(size=len(X)) if is_weighted else np.ones(len(X))
    X[:, 3] = 2.0
    if kind == "missing":
        X[rng.random(X.shape) < 0.2] = np.nan
    if kind == "sparse":
        X[rng.random(len(X)) < 0.5] = 0
        monkeypatch.setattr(_storage, "_MAX_DENSIFIED_ENTRIES", 0)
    X_input = sparse.csr_array(X) if kind == "sparse" else X
    clustering = CorrelationClustering(
        7, distance="absolute", pooling=pooling, min_cluster_size=1 + is_weighted
    ).fit(X_input, sample_weight=sample_weight if is_weighted else None)
    pooled = clustering.transform(X_input)
    actual = clustering.inverse_transform(pooled)
    for index, label in enumerate(clustering.labels_):
        rows = ~np.isnan(X[:, index])
        polynomial = (
            np.polyfit(
                pooled[rows, label],
                X[rows, index],
                deg=1,
                w=np.sqrt(sample_weight[rows]),
            )
            if label >= 0
            else [np.average(X[rows, index], weights=sample_weight[rows])]
        )
        predictor = pooled[:, label] if label >= 0 else np.zeros(len(X))
        assert_allclose(actual[:, index], np.polyval(polynomial, predictor), atol=1e-9)


def test_inverse_validates_its_input(returns):
    clustering = CorrelationClustering(4).set_output(transform="pandas")
    pooled = clustering.fit_transform(returns)
    expected = clustering.inverse_transform(pooled)
    assert_array_equal(clustering.inverse_transform(pooled.iloc[:, ::-1]), expected)
    assert clustering.inverse_transform(pooled.astype("float32")).dtype == np.float32
    with pytest.raises(ValueError, match=r"4 clusters.*got 24 columns"):
        clustering.inverse_transform(returns)


def test_fit_on_a_matrix_has_no_components(returns):
    clustering = CorrelationClustering(4).fit(returns.corr())
    for estimator in clustering, CorrelationClustering():
        assert not hasattr(estimator, "components_")
        assert not hasattr(estimator, "mean_")
    with pytest.raises(ValueError, match="inverse_transform requires a fit on obs"):
        clustering.inverse_transform(np.ones((2, 4)))


@given(st.integers(0, 10**6), st.integers(17, 80), st.floats(0, 2), st.floats(0, 2))
def test_mean_signs_are_those_of_the_first_component(seed, n_features, first, second):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, n_features)) * [[first], [second]]
    X = rng.normal(size=(50, 2)) @ loadings + rng.normal(size=(50, n_features))
    component = np.linalg.eigh(np.corrcoef(X.T))[1][:, -1]
    actual = np.sign(CorrelationClustering(1).fit(X).components_[0])
    assert_array_equal(actual, np.sign(component * component.sum()))


@pytest.mark.parametrize("distance", ["copula", "absolute"])
def test_memberships_of_fit_equal_those_of_pandas(distance, X):
    X[:, 3] = 2.0
    clustering = CorrelationClustering(12, distance=distance).fit(X)
    summary = clustering.summary()
    assert_frame_equal(summary, clustering.summary(X), atol=1e-12, rtol=0)
    pooled = clustering.transform(X)[:, clustering.labels_]
    expected = (
        pd.DataFrame(X).drop(columns=3).corrwith(pd.DataFrame(pooled).drop(columns=3))
    )
    assert_allclose(summary["membership"].drop(3), expected)


def test_large_sparse_cluster_equals_dense_cluster(rng, monkeypatch):
    monkeypatch.setattr(_storage, "_MAX_DENSIFIED_ENTRIES", 0)
    X = rng.normal(size=(250, 1)) * rng.choice([-1, 1], 220) + rng.normal(
        size=(250, 220)
    )
    X[rng.random(X.shape) < 0.5] = 0
    actual, expected = (
        CorrelationClustering(1).fit(table) for table in (sparse.csr_array(X), X)
    )
    assert_allclose(actual.components_, expected.components_)
    assert_allclose(actual.inverse_transform([[2]]), expected.inverse_transform([[2]]))
