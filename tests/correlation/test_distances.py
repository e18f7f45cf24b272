"""Tests of ``distance_matrix`` and ``copula_embedding``."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_breast_cancer

from sklearn_corrnet import copula_embedding, distance_matrix

from ..references import compute_d_theta
from ..strategies import draw_table, seeds

thetas = st.floats(0, 1)
pytestmark = pytest.mark.filterwarnings("ignore:.*same histogram")


@pytest.mark.parametrize(
    ("distance", "formula"),
    [
        ("mantegna", lambda r: np.sqrt(2 * (1 - r))),
        ("linear", lambda r: 1 - r),
        ("absolute", lambda r: 1 - abs(r)),
        ("squared", lambda r: 1 - r**2),
    ],
)
def test_distance_matches_its_formula(distance, formula, returns):
    X = returns * np.resize([1, -1], 24)
    expected = formula(X.corr())
    assert_frame_equal(distance_matrix(X, distance), expected)
    assert_frame_equal(distance_matrix(X.corr(), distance), expected)


@given(draw_table(n_samples_range=(60, 200), missing_values=True), thetas)
def test_copula_distance_matches_naive_reference(X, theta):
    X = X[~np.isnan(X).all(axis=1)]
    actual = distance_matrix(X, "copula", theta=theta, min_periods=2)
    assert_allclose(actual**2, compute_d_theta(X, theta) ** 2, atol=1e-12)


@given(draw_table(ties=True), thetas)
def test_copula_distance_uses_explicit_bin_edges(X, theta):
    bin_edges = [-1, 0, 0.5]
    actual = distance_matrix(X, "copula", theta=theta, bins=bin_edges)
    assert_allclose(actual**2, compute_d_theta(X, theta, bin_edges) ** 2, atol=1e-12)


@pytest.mark.parametrize("sign", [1, -1])
def test_rare_events_get_a_separate_bin(sign, rng):
    X = sign * (rng.random((1000, 4)) < [0.005, 0.01, 0.02, 0.04])
    actual = distance_matrix(X, "copula", theta=0.3)
    assert_allclose(actual, compute_d_theta(X, 0.3, [sign / 2]), atol=1e-7)


def test_integer_bins_are_pooled_quantiles(returns):
    bin_edges = np.quantile(returns, [0.25, 0.5, 0.75])
    actual = distance_matrix(returns, "copula", theta=0.2, bins=4)
    expected = compute_d_theta(returns.to_numpy(), 0.2, bin_edges)
    assert_allclose(actual, expected, atol=1e-7)


@given(draw_table(ties=True), thetas)
def test_copula_distance_is_a_metric_in_the_unit_interval(X, theta):
    D = distance_matrix(X, "copula", theta=theta)
    assert_array_equal(D, D.T)
    assert 0 == D.diagonal().max() == D.min() <= D.max() <= 1
    assert np.all(D[:, None, :] <= D[:, :, None] + D[None, :, :] + 1e-7)


@given(draw_table(ties=True, missing_values=True), thetas, seeds)
def test_copula_distance_is_invariant_to_monotone_transform_and_row_order(
    X, theta, seed
):
    X_transformed = np.exp(np.random.default_rng(seed).permutation(X))
    actual = distance_matrix(X_transformed, "copula", theta=theta)
    assert_array_equal(actual, distance_matrix(X, "copula", theta=theta))


@given(draw_table(ties=True))
def test_copula_distance_with_default_theta_is_the_spearman_distance(X):
    X = pd.DataFrame(X)
    expected = (1 - X.corr("spearman")) / 2
    assert_allclose(distance_matrix(X, "copula") ** 2, expected, rtol=0, atol=1e-12)


def test_theta_below_one_depends_on_units():
    X = load_breast_cancer(as_frame=True).data
    distances = distance_matrix(X, "copula", theta=0.5)["mean radius"]
    assert distances[["mean texture", "mean area"]].round(2).tolist() == [0.50, 0.71]


@given(draw_table(ties=True), thetas)
def test_embedding_reproduces_the_copula_distance(X, theta):
    actual = squareform(pdist(copula_embedding(X, theta=theta), "sqeuclidean"))
    assert_allclose(actual, distance_matrix(X, "copula", theta=theta) ** 2, atol=1e-12)


def test_embedding_is_labeled_and_rejects_missing_values(returns):
    assert copula_embedding(returns).index.equals(returns.columns)
    returns.iloc[3, 5] = np.nan
    with pytest.raises(ValueError, match=r"missing values.*'s5'"):
        copula_embedding(returns)
