"""Polychoric and polyserial correlations, against SciPy's likelihoods and lavaan."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from sklearn_corrnet import (
    CorrelationClustering,
    PartialCorrelation,
    ThresholdFilter,
    correlation_matrix,
)

from ..real_data import read_csv
from ..strategies import seeds


def draw_normal_pair(r, n_samples, rng):
    return rng.multivariate_normal([0, 0], [[1, r], [r, 1]], n_samples).T


def compute_pair(x, y, **params):
    matrix = correlation_matrix(pd.DataFrame({"x": x, "y": y}), "polychoric", **params)
    return matrix.loc["x", "y"]


def expand_table(counts):
    """Return two columns of level indices that have the given contingency table."""
    counts = np.array(counts)
    return np.repeat(np.indices(counts.shape).reshape(2, -1), counts.ravel(), axis=1)


def compute_thresholds(column):
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    quantiles = special.ndtri(np.append(0, counts.cumsum()) / counts.sum())
    return levels, quantiles.clip(-9, 9)


def maximize_likelihood(log_likelihood):
    return optimize.minimize_scalar(
        lambda r: -log_likelihood(r), bounds=(-0.99, 0.99), options={"xatol": 1e-7}
    ).x


def compute_reference_polychoric(x, y):
    (x_levels, h), (y_levels, k) = compute_thresholds(x), compute_thresholds(y)
    counts = (x[:, None] == x_levels).T.astype(float) @ (y[:, None] == y_levels)
    grid = np.linspace(h[:-1], h[1:], 401, axis=1)

    def compute_log_likelihood(r):
        conditional = special.ndtr((k[:, None, None] - r * grid) / np.sqrt(1 - r**2))
        densities = np.diff(conditional, axis=0) * np.exp(-(grid**2) / 2)
        cells = integrate.simpson(densities, x=np.broadcast_to(grid, densities.shape))
        return np.sum(counts * np.log(cells.T.clip(1e-300)))

    return maximize_likelihood(compute_log_likelihood)


@settings(max_examples=20)
@given(st.floats(-0.8, 0.8), st.integers(1, 6), st.integers(1, 6), seeds)
def test_pairs_with_missing_values_maximize_the_likelihood(r, n_x_cuts, n_y_cuts, seed):
    rng = np.random.default_rng(seed)
    x, latent = draw_normal_pair(r, 400, rng)
    x = np.digitize(x, np.linspace(-0.4, 1.5, n_x_cuts)) ** 2.0
    y = np.digitize(latent, np.linspace(0.2, -1.5, n_y_cuts)[::-1]) * 1.0
    x[:30] = y[20:70] = latent[-40:] = np.nan
    assert compute_pair(x, y) == pytest.approx(
        compute_reference_polychoric(x, y), abs=1e-5
    )

    levels, cuts = compute_thresholds(x)
    scores = stats.zscore(latent, nan_policy="omit")[30:-40]
    codes = np.searchsorted(levels, x[30:-40])

    def compute_log_likelihood(r):
        bounds = (cuts[[codes, codes + 1],] - r * scores) / np.sqrt(1 - r**2)
        return np.log(np.diff(special.ndtr(bounds), axis=0).clip(1e-300)).sum()

    expected = maximize_likelihood(compute_log_likelihood)
    assert compute_pair(5 + 3 * latent, x) == pytest.approx(expected, abs=1e-5)


def test_mixed_columns_recover_the_latent_correlations(rng):
    loadings = np.array([0.95, -0.8, 0.7, 0.9, 0.5])
    expected = np.outer(loadings, loadings) + np.diag(1 - loadings**2)
    X = pd.DataFrame(rng.multivariate_normal(np.zeros(5), expected, 20_000))
    X[0] = X[0] > 1
    X[1] = np.digitize(X[1], [-2, -1.5, 0])
    X[2] = pd.cut(np.exp(X[2]), np.r_[0:3:15j, 1e9])  # Ordered, with 15 levels.
    actual = correlation_matrix(X, "polychoric")
    assert_allclose(actual, expected, atol=0.02)
    assert actual.loc[3, 4] == pytest.approx(X[3].corr(X[4]))


def test_ten_distinct_values_are_ordinal_and_eleven_are_not(rng):
    x, y = np.exp(draw_normal_pair(0.6, 500, rng)).round()
    ten, eleven = (x.clip(0, 9), y.clip(0, 9)), (x % 11, y % 11)
    ten[0][:11] = ten[1][:11] = np.arange(11).clip(0, 9)
    eleven[0][:11] = eleven[1][:11] = np.arange(11)
    assert compute_pair(*ten) == pytest.approx(
        compute_reference_polychoric(*ten), abs=1e-5
    )
    assert compute_pair(*eleven) == pytest.approx(np.corrcoef(*eleven)[0, 1])


def test_unused_levels_and_empty_cells():
    x, y = expand_table([[30, 8, 0], [9, 20, 7], [0, 5, 25]])
    expected = compute_reference_polychoric(x * 1.0, y * 1.0)
    categorical = pd.Categorical(2 * x + 1, range(7), ordered=True)
    assert compute_pair(categorical, y) == pytest.approx(expected, abs=1e-5)


def test_perfect_agreement_and_constant_overlap():
    x = np.arange(60.0) % 4
    assert (compute_pair(x, x**2), compute_pair(x, -x)) == (1, -1)
    assert compute_pair(x, x + np.arange(60) / 100) > 0.98
    for y in np.where(x == 0, np.arange(60) % 3, np.nan), np.ones(60):
        assert np.isnan(compute_pair(x, y, min_periods=3))
    assert np.isnan(
        compute_pair(x, np.where(x == 0, np.arange(60), np.nan), min_periods=3)
    )


def test_monotonic_table_gets_a_continuity_correction():
    # The value of lavaan's lavCor, which adds half a sample to the empty cell.
    assert compute_pair(*expand_table([[40, 25], [0, 35]])) == pytest.approx(0.90976436)
    # Rare events that never coincide are no evidence of a strong relation.
    assert -0.2 < compute_pair(*expand_table([[196, 2], [2, 0]])) < 0
    assert -0.2 < compute_pair(*expand_table([[196, 1, 1], [1, 0, 0], [1, 0, 0]])) < 0


def test_integer_weights_equal_repeated_rows(returns, rng):
    X = np.c_[(returns.iloc[:, :3] * 100).round(), returns.iloc[:, 3:5]]
    weights = rng.integers(4, size=300)
    expected = correlation_matrix(np.repeat(X, weights, axis=0), "polychoric")
    actual = correlation_matrix(X, "polychoric", sample_weight=weights)
    assert_allclose(actual, expected, atol=1e-7)


def test_result_is_independent_of_tiles(returns, use_small_tiles):
    X = returns.iloc[:, :9].copy()
    X.iloc[:, ::2] = (X.iloc[:, ::2] * 100).round()
    expected = correlation_matrix(X, "polychoric")
    use_small_tiles(2, 3)
    assert_allclose(correlation_matrix(X, "polychoric"), expected, atol=1e-12)


def test_edge_test_holds_its_level_and_finds_a_relation(rng):
    latent = rng.normal(size=(300, 40))
    latent[:, 1] += latent[:, 0]
    X = np.digitize(latent, [0.3, 1.2])
    edges = ThresholdFilter(correlation="polychoric", correction=None).fit(X).edges_
    assert edges.iloc[0, :2].tolist() == [0, 1]
    assert 20 < len(edges) < 60  # 5% of 780 pairs is 39.


def test_clusters_and_partial_correlations_of_items_with_missing_values(returns, rng):
    X = (returns * 100).round().clip(-2, 2).mask(rng.random(returns.shape) < 0.1)
    assert CorrelationClustering(correlation="polychoric").fit(X).n_clusters_ == 4
    precision = PartialCorrelation(correlation="polychoric").fit(X).precision_
    assert_allclose(precision, np.linalg.inv(correlation_matrix(X, "polychoric")))


@pytest.mark.parametrize("name", ["bfi_polychoric", "ability_tetrachoric"])
def test_questionnaires_match_lavaan(name):
    X = read_csv(f"groups/{name.partition('_')[0]}.csv.gz", None)
    expected = read_csv(f"reference/{name}_lavaan.csv")
    assert_allclose(correlation_matrix(X, "polychoric"), expected, atol=1e-6)
