"""Tests of PartialCorrelation and of ``correlation="partial"``."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import GraphicalLasso
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

from sklearn_corrnet import (
    FactorResidualizer,
    PartialCorrelation,
    ThresholdFilter,
    correlation_matrix,
)

from .. import real_data
from ..references import compute_residuals
from ..strategies import draw_table, seeds


def compute_partial_correlation(covariance):
    """Compute partial correlations by inverting a covariance or correlation matrix."""
    precision = np.linalg.inv(covariance)
    norms = np.sqrt(precision.diagonal())
    return 2 * np.eye(len(norms)) - precision / np.outer(norms, norms)


def make_markov_chain(rng, n_samples, n_features=16, r=0.85):
    """Generate Gaussian data whose conditional independence graph is a chain."""
    lags = np.abs(np.subtract.outer(range(n_features), range(n_features)))
    return rng.multivariate_normal(np.zeros(n_features), r**lags, n_samples)


def count_chain_edges(X, correlation="pearson", **params):
    """Count the true and the false positive edges, if the true graph is a chain."""
    measure = PartialCorrelation(correlation=correlation)
    edges = ThresholdFilter(correlation=measure, **params).fit(X).edges_
    is_true = edges["target"] - edges["source"] == 1
    return is_true.sum(), (~is_true).sum()


def center_rows(X):
    """Make each row sum to zero, as the centered log-ratio transform does."""
    return X - X.mean(axis=1, keepdims=True)


# Each function imposes linear constraints that involve all features.
CONSTRAINTS = {
    "log-ratios": center_rows,
    "proportions": lambda X: np.exp(X / 5) / np.exp(X / 5).sum(axis=1, keepdims=True),
    "residuals": lambda X: FactorResidualizer(2).fit_transform(X),
}


@given(draw_table(n_features_range=(2, 7)))
def test_result_equals_correlation_of_residuals(X):
    actual = PartialCorrelation(0).fit_transform(X)
    for pair in combinations(range(X.shape[1]), 2):
        residuals = compute_residuals(X[:, pair], np.delete(X, pair, axis=1))
        assert actual[pair] == pytest.approx(np.corrcoef(residuals.T)[0, 1], abs=1e-6)


@given(
    draw_table(n_samples_range=(8, 60), n_features_range=(2, 15)),
    st.sampled_from(["auto", "analytic", 0.3]),
    seeds,
)
def test_result_is_invariant_to_scaling_and_permutation(X, shrinkage, seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(X.shape[1])
    scaled = X * 10.0 ** rng.integers(-99, 99, X.shape[1])
    permuted = rng.permutation(scaled)[:, order]
    expected = PartialCorrelation(shrinkage).fit_transform(X)[np.ix_(order, order)]
    actual = PartialCorrelation(shrinkage).fit_transform(permuted)
    assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize(("n_samples", "n_features"), [(12, 20), (60, 8)])
def test_analytic_shrinkage_matches_schaefer_and_strimmer(n_samples, n_features, rng):
    X = rng.normal(size=(n_samples, n_features)) + rng.normal(size=(n_samples, 1))
    standardized = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    products = standardized[:, :, None] * standardized[:, None, :]
    variances = n_samples**2 / (n_samples - 1) ** 3 * products.var(axis=0)
    r = np.corrcoef(X, rowvar=False)
    off_diagonal = ~np.eye(n_features, dtype=bool)
    expected = variances[off_diagonal].sum() / (r[off_diagonal] ** 2).sum()
    fitted = PartialCorrelation("analytic").fit(X)
    assert fitted.shrinkage_ == pytest.approx(expected)
    assert_allclose(
        fitted.partial_correlation_,
        compute_partial_correlation(r * (1 - expected * off_diagonal)),
    )


def test_auto_shrinks_below_two_samples_per_feature(returns):
    assert PartialCorrelation().fit(returns.iloc[:48]).shrinkage_ == 0
    assert PartialCorrelation().fit(returns.iloc[:47]).shrinkage_ > 0


@pytest.mark.parametrize(
    ("noise", "is_shrunk"), [(1e-3, False), (1e-5, True), (0, True)]
)
def test_auto_shrinks_when_ill_conditioned(noise, is_shrunk, rng):
    X = rng.normal(size=(200, 3))
    X[:, 2] = X[:, 0] + X[:, 1] + noise * X[:, 2]
    assert (PartialCorrelation().fit(X).shrinkage_ > 0) == is_shrunk


def test_auto_shrinks_singular_matrix_when_analytic_shrinkage_is_zero():
    X = np.tile([[1, 1], [-1, -1]], (10, 1))
    assert np.linalg.eigvalsh(PartialCorrelation().fit(X).precision_).min() > 0


def test_precomputed_matrix_is_shrunk_only_explicitly(returns):
    fitted = PartialCorrelation().fit(returns.corr())
    expected = compute_partial_correlation(returns.corr())
    assert_allclose(fitted.partial_correlation_, expected)
    assert np.isnan(fitted.p_values_).all()
    singular = returns.iloc[:10].corr()
    with pytest.raises(ValueError, match=r"singular.*shrinkage of at least 0\.01"):
        PartialCorrelation().fit(singular)
    with pytest.raises(ValueError, match="needs observations"):
        PartialCorrelation("analytic").fit(singular)
    expected = compute_partial_correlation(0.9 * singular + 0.1 * np.eye(24))
    assert_allclose(PartialCorrelation(0.1).fit_transform(singular), expected)


def test_missing_values_give_maximum_likelihood_estimate(rng):
    """With missing values in one feature only, it has a closed form (Anderson 1957)."""
    X = rng.normal(size=(400, 4)) @ (np.eye(4) + 0.6)
    X[300:, 3] = np.nan
    covariance = np.zeros((4, 4))
    covariance[:3, :3] = np.cov(X[:, :3].T, ddof=0)
    covariance[3, 3] = compute_residuals(X[:300, 3], X[:300, :3]).var()
    mixing = np.eye(4)
    mixing[3, :3] = LinearRegression().fit(X[:300, :3], X[:300, 3]).coef_
    expected = compute_partial_correlation(mixing @ covariance @ mixing.T)
    assert_allclose(PartialCorrelation().fit_transform(X), expected, atol=1e-3)


@pytest.mark.parametrize("missing_fraction", [0.01, 0.05, 0.2])
def test_missing_values_create_few_spurious_edges(missing_fraction, rng):
    X = np.repeat(rng.normal(size=(500, 12)), 5, axis=1)  # 12 star graphs of 4 edges.
    X[:, np.arange(60) % 5 > 0] += 0.5 * rng.normal(size=(500, 48))
    X[rng.random(X.shape) < missing_fraction] = np.nan
    edges = ThresholdFilter(correlation="partial").fit(X).edges_
    source, target = edges["source"], edges["target"]
    is_true = (source % 5 == 0) & (source // 5 == target // 5)
    assert is_true.sum() == 48
    assert (~is_true).sum() <= 12


@pytest.mark.parametrize("n_samples", [40, 11])
def test_mean_imputation_is_used_below_two_samples_per_feature(n_samples, returns, rng):
    X = returns.mask(rng.random(returns.shape) < 0.05).iloc[:n_samples]
    shrunk = 0.9 * X.fillna(X.mean()).corr() + 0.1 * np.eye(24)
    actual = correlation_matrix(X, PartialCorrelation(0.1))
    assert_allclose(actual, compute_partial_correlation(shrunk), atol=1e-12)


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall"])
@pytest.mark.parametrize("missing_fraction", [0, 0.2, 0.5])
def test_chain_is_recovered_with_missing_values(correlation, missing_fraction, rng):
    X = make_markov_chain(rng, 1500)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    counts = count_chain_edges(X, correlation, alpha=0.01, correction="bonferroni")
    assert counts == (15, 0)
    actual = PartialCorrelation(correlation=correlation).fit_transform(X)
    assert np.diag(actual, 1).mean() == pytest.approx(0.5, abs=0.06)
    assert abs(np.diag(actual, 2).mean()) < 0.06


def test_kendall_inverts_sine_of_tau(returns):
    tau = returns.corr("kendall").to_numpy()
    actual = PartialCorrelation(correlation="kendall").fit_transform(returns)
    assert_allclose(actual, compute_partial_correlation(np.sin(np.pi / 2 * tau)))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_global_constraint_gives_pseudo_inverse(constraint, rng):
    unconstrained = make_markov_chain(rng, 900, r=0.6) * np.linspace(1, 1.5, 16)
    X = CONSTRAINTS[constraint](unconstrained)
    inverse = np.linalg.pinv(np.cov(X.T), 1e-10)
    diagonal = inverse.diagonal()
    expected = 2 * np.eye(16) - inverse / np.sqrt(np.outer(diagonal, diagonal))
    assert_allclose(PartialCorrelation().fit_transform(X), expected, atol=1e-7)
    rounded = (X / X.std()).round(2)
    assert_allclose(PartialCorrelation().fit_transform(rounded), expected, atol=0.01)


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall"])
def test_chain_is_recovered_from_log_ratios(correlation, rng):
    X = center_rows(make_markov_chain(rng, 900, r=0.6))
    n_true, n_false = count_chain_edges(X, correlation)
    assert n_true == 15
    assert n_false <= 3
    X = center_rows(make_markov_chain(rng, 5000, r=0))
    assert count_chain_edges(X, correlation) == (0, 0)


def test_precomputed_matrix_of_log_ratios_matches_observations(rng):
    X = center_rows(make_markov_chain(rng, 300) * np.linspace(1, 3, 16))
    actual = PartialCorrelation().fit_transform(np.corrcoef(X.T))
    assert_allclose(actual, PartialCorrelation().fit_transform(X), atol=1e-7)


def test_local_constraints_cause_shrinkage(rng):
    X = make_markov_chain(rng, 500)
    one_hot = [np.eye(4)[rng.integers(4, size=500)] for _ in range(3)]
    for blocks in [X, X[:, :1]], [X, X[:, :1] + X[:, 1:2]], one_hot, [X, X]:
        assert PartialCorrelation().fit(np.hstack(blocks)).shrinkage_ > 0


def test_empirical_null_controls_false_positives_with_few_samples(rng):
    X = make_markov_chain(rng, 60, n_features=150, r=0.6)
    n_true, n_false = count_chain_edges(X)
    assert n_true > 120
    assert n_false < 0.3 * n_true
    for shape in (8, 120), (30, 150), (12, 9):
        n_edges = [sum(count_chain_edges(rng.normal(size=shape))) for _ in range(20)]
        assert np.count_nonzero(n_edges) <= 1


def test_estimate_has_low_variance_with_many_missing_values(rng):
    missing_mask = rng.random((300, 100)) < 0.2
    X = np.where(missing_mask, np.nan, rng.normal(size=(300, 100)))
    assert (PartialCorrelation().fit_transform(X) - np.eye(100)).std() < 0.08


def test_precision_is_positive_definite_on_unbalanced_panel():
    X = real_data.load_eurostoxx()
    assert np.linalg.eigvalsh(X.corr()).min() < -0.4
    fitted = PartialCorrelation().fit(X)
    assert np.linalg.eigvalsh(fitted.precision_).min() > 0
    assert np.nanmax(np.abs(fitted.partial_correlation_ - np.eye(50))) < 0.9


def test_exact_zeros_of_graphical_lasso_are_preserved(returns):
    fitted = PartialCorrelation(correlation=GraphicalLasso(0.2)).fit(returns)
    is_zero = GraphicalLasso(0.2).fit(scale(returns)).precision_ == 0
    assert is_zero.any()
    assert_array_equal(fitted.partial_correlation_ == 0, is_zero)


def test_transform_estimates_from_its_input(returns):
    actual = PartialCorrelation().fit(returns.iloc[:150]).transform(returns.iloc[150:])
    assert_allclose(actual, compute_partial_correlation(returns.iloc[150:].corr()))


def test_near_collinearity_is_not_treated_as_constraint(rng):
    X = rng.normal(size=(500, 8))
    direction = np.resize([1.0, -0.7], 8)
    direction /= np.linalg.norm(direction)
    X -= 0.99 * np.outer(X @ direction, direction)
    expected = compute_partial_correlation(np.corrcoef(X.T))
    assert_allclose(PartialCorrelation().fit_transform(X), expected)
