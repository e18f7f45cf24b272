"""Tests of ``correlation_matrix`` against pandas, SciPy and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import LedoitWolf
from sklearn.preprocessing import scale

from sklearn_corrnet import correlation_matrix

from .. import real_data
from ..references import compute_pairwise_correlation
from ..strategies import draw_table, seeds

METHODS = ["pearson", "spearman", "kendall"]


def compute_pandas_correlation(X, method, min_periods):
    """Compute ``DataFrame.corr`` as an array with a unit diagonal."""
    matrix = pd.DataFrame(X).corr(method, min_periods=min_periods).to_numpy(copy=True)
    np.fill_diagonal(matrix, 1)
    return matrix


def compute_exact_pearson(x, y):
    """Compute Pearson's r, with rational arithmetic up to the final square root."""
    x, y = (np.array(list(map(Fraction, values))) for values in (x, y))
    x, y = x - x.sum() / len(x), y - y.sum() / len(y)
    return np.sign(x @ y) * float((x @ y) ** 2 / ((x @ x) * (y @ y))) ** 0.5


@pytest.mark.filterwarnings("ignore:An input array is constant")
@pytest.mark.parametrize("method", METHODS)
@given(
    X=draw_table(n_samples_range=(12, 150), ties=True, missing_values=True),
    min_periods=st.integers(3, 15),
)
def test_correlation_matrix_matches_pandas(method, X, min_periods):
    actual = correlation_matrix(X, method, min_periods=min_periods)
    expected = compute_pandas_correlation(X, method, min_periods)
    assert_allclose(actual, expected, rtol=0, atol=1e-12)
    assert_array_equal(actual, actual.T)
    assert np.nanmax(np.abs(actual)) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_result_is_independent_of_tile_size_and_n_jobs(
    method, missing_fraction, use_small_tiles, rng
):
    X = rng.normal(size=(50, 90)).round(1)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    expected = compute_pandas_correlation(X, method, 20)
    assert_allclose(correlation_matrix(X, method), expected, atol=1e-13)
    use_small_tiles(13, 13)
    serial = correlation_matrix(X, method, n_jobs=1)
    parallel = correlation_matrix(X, method, n_jobs=3)
    assert_array_equal(serial, parallel)
    assert_allclose(serial, expected, atol=1e-13)


@pytest.mark.parametrize("method", METHODS)
def test_tall_data_matches_pandas(method, rng):
    X = rng.normal(size=(70_000, 3)) + rng.normal(size=(70_000, 1))
    X[:, 0] = X[:, 0].round()
    X[rng.random(X.shape) < 0.05] = np.nan
    expected = compute_pandas_correlation(X, method, 3)
    assert_allclose(correlation_matrix(X, method), expected, rtol=1e-11)


def test_kendall_matches_scipy_on_millions_of_samples(rng):
    X = rng.normal(size=(4_300_000, 2)) @ [[1, 1], [0, 1]]
    expected = stats.kendalltau(*X.T).statistic
    assert correlation_matrix(X, "kendall")[0, 1] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("offset", [1e3, 1e9, 1e14, 1e200])
def test_no_cancellation_if_incomplete_rows_dominate_the_variance(offset, rng):
    X = rng.normal(size=(80, 3)) + rng.normal(size=(80, 1))
    X[:30, 0] += offset
    X[:30, 1] = np.nan
    X[:, 2] += 1e12
    expected = compute_pairwise_correlation(X, compute_exact_pearson, 3)
    assert_allclose(correlation_matrix(X), expected, rtol=1e-11)


@pytest.mark.parametrize("method", METHODS)
def test_feature_constant_on_pairwise_complete_rows_gives_nan(method, rng):
    X = rng.normal(size=(100, 2))
    X[:50, 0] = 1.81
    X[50:, 1] = np.nan
    assert np.isnan(correlation_matrix(X, method)[0, 1])


@pytest.mark.parametrize(
    ("n_samples", "min_periods"), [(4, 3), (15, 7), (40, 20), (500, 20)]
)
def test_automatic_min_periods_ignores_empty_rows(n_samples, min_periods, rng):
    X = np.vstack([rng.normal(size=(n_samples, 3)), np.full((100, 3), np.nan)])
    X[min_periods:, 1] = X[min_periods - 1 :, 2] = np.nan
    assert np.isnan(correlation_matrix(X)[0]).tolist() == [False, False, True]


@pytest.mark.parametrize("method", METHODS)
@given(X=draw_table(ties=True), seed=seeds)
def test_integer_data_gives_identical_results_in_any_row_order(method, X, seed):
    X = X.round()
    X_permuted = np.random.default_rng(seed).permutation(X)
    assert_array_equal(
        correlation_matrix(X_permuted, method), correlation_matrix(X, method)
    )


def test_covariance_estimator_is_cloned_and_fitted_on_standardized_data(returns):
    estimator = LedoitWolf()
    actual = correlation_matrix(returns * np.logspace(-5, 5, 24), estimator)
    assert_allclose(actual, LedoitWolf().fit(scale(returns)).covariance_)
    assert not hasattr(estimator, "covariance_")


def test_float32_is_computed_in_double_precision(returns):
    X = (returns + 1).astype(np.float32)
    actual = correlation_matrix(X)
    assert set(actual.dtypes) == {np.dtype(np.float32)}
    assert_allclose(actual, X.astype(float).corr(), atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_real_data_with_missing_values_matches_pandas(method):
    for X in real_data.load_eurostoxx(), real_data.load_yeast().iloc[:, :80]:
        expected = compute_pandas_correlation(X, method, 20)
        assert_allclose(correlation_matrix(X, method), expected, atol=1e-11)
