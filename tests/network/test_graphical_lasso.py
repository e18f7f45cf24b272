"""The graphical lasso, against its optimality conditions, scikit-learn and R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import graphical_lasso
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    BootstrapNetwork,
    GraphicalLassoFilter,
    PartialCorrelation,
    RollingNetwork,
    correlation_matrix,
)
from sklearn_corrnet.network._graphical_lasso import solver
from sklearn_corrnet.utils import _memory

from ..real_data import load_sp500, read_csv
from ..strategies import seeds

DESIGNS = ["independent", "duplicates", "near_singular", "one_factor", "chain"]


def make_samples(design, n_samples, n_features, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    if design == "duplicates":
        X = X[:, rng.integers(n_features // 2 + 1, size=n_features)]
    elif design == "near_singular":
        X = X[:, np.arange(n_features) // 4] + 1e-4 * rng.normal(size=X.shape)
    elif design == "one_factor":
        X += 4 * rng.normal(size=(n_samples, 1))
    elif design == "chain":
        X = X.cumsum(axis=1)
    return X * rng.choice([-1, 1], n_features)


def assert_is_optimal(precision, correlation, alpha, tolerance=1.1e-6):
    """Check positive definiteness and the KKT conditions, except at NaN."""
    assert_array_equal(precision, precision.T)
    assert np.linalg.eigvalsh(precision)[0] > 0
    gradient = np.linalg.inv(precision) - correlation
    assert np.abs(gradient.diagonal()).max() <= tolerance
    violations = np.where(
        precision == 0,
        np.abs(gradient) - alpha,
        np.abs(gradient - alpha * np.sign(precision)),
    )
    assert np.nanmax(np.triu(violations, 1)) <= tolerance


def compute_ebic(precision, correlation, n_samples, gamma):
    n_edges = np.count_nonzero(np.triu(precision, 1))
    deviance = np.sum(precision * correlation) - np.linalg.slogdet(precision)[1]
    edge_cost = np.log(n_samples) + 4 * gamma * np.log(len(precision))
    return n_samples * deviance + edge_cost * n_edges


@given(
    st.sampled_from(DESIGNS),
    st.sampled_from([5, 12, 200]),
    st.sampled_from([2, 3, 10, 30, 70]),
    st.sampled_from([0.01, 0.05, 0.3, 0.7, 0.99]),
    seeds,
)
def test_precision_satisfies_kkt_conditions(design, n_samples, n_features, alpha, seed):
    X = make_samples(design, n_samples, n_features, seed)
    fitted = GraphicalLassoFilter(alpha).fit(X)
    assert_is_optimal(fitted.precision_, np.corrcoef(X.T), alpha)
    assert len(fitted.edges_) == np.count_nonzero(np.triu(fitted.precision_, 1))
    assert fitted.psd_correction_ == 0


def test_precision_and_edges_match_scikit_learn(returns):
    _, expected = graphical_lasso(
        returns.corr().to_numpy(), 0.2, tol=1e-9, enet_tol=1e-12
    )
    fitted = GraphicalLassoFilter(0.2).fit(returns)
    assert_allclose(fitted.precision_, expected, atol=1e-5)
    scale = np.sqrt(expected.diagonal())
    partial = 2 * np.eye(24) - expected / np.outer(scale, scale)
    assert_allclose(fitted.transform(returns), partial, atol=1e-5)
    assert_allclose(fitted.adjacency_.toarray(), partial - np.eye(24), atol=1e-5)
    assert_allclose(fitted.edges_["distance"], 1 - fitted.edges_["correlation"].abs())


def test_zero_penalty_gives_the_inverse_or_raises(returns):
    precision = GraphicalLassoFilter(0).fit(returns).precision_
    assert_allclose(precision, np.linalg.inv(returns.corr()), atol=1e-5)
    with pytest.raises(ValueError, match="Pass a positive alpha"):
        GraphicalLassoFilter(0).fit(returns[:10])


@pytest.mark.parametrize(
    ("design", "n_samples", "n_features", "gamma"),
    [
        ("independent", 100, 8, 0),
        ("one_factor", 300, 12, 0.5),
        ("chain", 500, 10, 0.5),
        ("chain", 15, 20, 0.25),
        ("duplicates", 60, 8, 1),
    ],
)
def test_search_finds_least_ebic_of_whole_grid(design, n_samples, n_features, gamma):
    X = make_samples(design, n_samples, n_features, 0)
    correlation = np.corrcoef(X.T)
    alphas = np.abs(np.triu(correlation, 1)).max() * np.geomspace(1, 0.01, 100)
    alphas[0] += 1e-12
    ebics = [
        compute_ebic(
            GraphicalLassoFilter(alpha).fit(X).precision_, correlation, n_samples, gamma
        )
        for alpha in alphas
    ]
    for alpha in "ebic", alphas[::-1]:
        fitted = GraphicalLassoFilter(alpha, gamma=gamma).fit(X)
        assert fitted.alpha_ == pytest.approx(alphas[np.argmin(ebics)])
        best_row = fitted.path_.loc[fitted.path_["ebic"].idxmin()]
        assert best_row.tolist() == pytest.approx(
            [fitted.alpha_, len(fitted.edges_), min(ebics)]
        )


def test_search_merges_components_along_the_path():
    X = np.hstack([make_samples("chain", 150, 5, seed) for seed in range(16)])
    X = X[:, np.random.default_rng(0).permutation(80)]
    fitted = GraphicalLassoFilter().fit(X)
    assert_is_optimal(fitted.precision_, np.corrcoef(X.T), fitted.alpha_)
    for alpha, _, ebic in fitted.path_.to_numpy()[1::3]:
        expected = GraphicalLassoFilter(alpha).fit(X).path_["ebic"].item()
        assert ebic == pytest.approx(expected, rel=0.01)


def test_matrix_with_n_samples_equals_observations(returns):
    expected = GraphicalLassoFilter().fit(returns)
    actual = GraphicalLassoFilter(n_samples=300).fit(returns.corr())
    pd.testing.assert_frame_equal(actual.path_, expected.path_)
    assert_allclose(
        actual.transform(returns.corr()), expected.transform(returns), atol=1e-6
    )
    assert GraphicalLassoFilter(0.2).fit(returns.corr()).path_["ebic"].isna().all()
    with pytest.raises(ValueError, match="Pass n_samples"):
        GraphicalLassoFilter([0.1, 0.2]).fit(returns.corr())
    with pytest.raises(ValueError, match="n_samples is the sample size of a"):
        GraphicalLassoFilter(n_samples=300).fit(returns)


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall", "bicor"])
def test_missing_values_use_pairwise_correlations_and_counts(returns, rng, correlation):
    X = returns.iloc[:, :8].mask(rng.random((300, 8)) < 0.2)
    matrix = correlation_matrix(X, correlation).to_numpy()
    matrix = np.sin(np.pi / 2 * matrix) if correlation == "kendall" else matrix
    is_observed = X.notna().to_numpy(float)
    n_samples = (is_observed.T @ is_observed)[np.triu_indices(8, 1)].mean()
    fitted = GraphicalLassoFilter(0.1, correlation=correlation).fit(X)
    assert_is_optimal(fitted.precision_, matrix, 0.1)
    expected = compute_ebic(fitted.precision_, matrix, n_samples, 0.5)
    assert fitted.path_["ebic"].item() == pytest.approx(expected)


def test_weights_give_weighted_correlations_and_effective_sample_size(returns, rng):
    weights = rng.integers(4, size=300)
    matrix = np.corrcoef(np.repeat(returns.to_numpy(), weights, axis=0).T)
    fitted = GraphicalLassoFilter(0.1).fit(returns, sample_weight=weights)
    assert_is_optimal(fitted.precision_, matrix, 0.1)
    n_samples = weights.sum() ** 2 / np.sum(weights**2)
    expected = compute_ebic(fitted.precision_, matrix, n_samples, 0.5)
    assert fitted.path_["ebic"].item() == pytest.approx(expected)


def test_rare_independent_binary_items_have_no_polychoric_edge(rng):
    X = rng.random((400, 30)) < 0.12
    assert GraphicalLassoFilter(correlation="polychoric").fit(X).edges_.empty


def test_polychoric_sample_size_of_balanced_binary_items(returns):
    X = returns > returns.median()
    matrix = correlation_matrix(X, "polychoric").to_numpy()[:6, :6]
    fitted = GraphicalLassoFilter(0.1, correlation="polychoric").fit(X.iloc[:, :6])
    expected = compute_ebic(fitted.precision_, matrix, 300 * (2 / np.pi) ** 2, 0.5)
    assert fitted.path_["ebic"].item() == pytest.approx(expected)


def test_indefinite_matrix_is_repaired():
    matrix = np.array([[1, 0.9, -0.6], [0.9, 1, 0.8], [-0.6, 0.8, 1]])
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    repaired = eigenvectors * eigenvalues.clip(0) @ eigenvectors.T
    repaired /= np.sqrt(np.outer(repaired.diagonal(), repaired.diagonal()))
    fitted = GraphicalLassoFilter(0.02).fit(matrix)
    assert_is_optimal(fitted.precision_, repaired, 0.02)
    assert fitted.psd_correction_ == pytest.approx(np.abs(repaired - matrix).max())


def test_undefined_pair_and_constant_feature_have_no_edge(returns):
    X = returns.iloc[:, :5].assign(constant=1.0)
    X.iloc[:150, 0] = X.iloc[150:, 1] = np.nan
    fitted = GraphicalLassoFilter(0.05).fit(X)
    assert fitted.precision_[0, 1] == 0
    assert_array_equal(fitted.precision_[5], np.eye(6)[5])
    assert fitted.psd_correction_ == 0
    assert_is_optimal(fitted.precision_[:5, :5], X.corr().to_numpy()[:5, :5], 0.05)


@pytest.mark.parametrize("X", [np.eye(4), np.ones((9, 3)), np.arange(9.0)[:, None]])
def test_input_without_correlations_gives_the_identity(X):
    n_samples = 50 if len(X) == 4 else None
    fitted = GraphicalLassoFilter(n_samples=n_samples).fit(X)
    assert_array_equal(fitted.precision_, np.eye(X.shape[1]))


def test_unconverged_precision_is_positive_definite_with_a_warning(monkeypatch):
    monkeypatch.setattr(solver, "_MAX_SWEEPS", 1)
    monkeypatch.setattr(solver, "_WORK_PER_CALL", 1)
    with pytest.warns(ConvergenceWarning, match="KKT residual"):
        fitted = GraphicalLassoFilter(0.01).fit(make_samples("chain", 10, 40, 0))
    assert np.linalg.eigvalsh(fitted.precision_)[0] > 0
    assert fitted.kkt_residual_ > 1e-6


def test_oversize_matrix_and_oversize_component_are_refused(monkeypatch):
    X = make_samples("one_factor", 20, 1200, 0)
    monkeypatch.setattr(_memory, "get_memory_limit", lambda: 2**26)
    with pytest.raises(MemoryError, match="connects 1,200 columns"):
        GraphicalLassoFilter(0.1).fit(X)
    with pytest.raises(MemoryError, match="graphical lasso of 2,400 columns"):
        GraphicalLassoFilter(0.1).fit(np.hstack([X, X]))


def test_partial_or_unsigned_correlations_are_rejected(returns):
    for correlation in "partial", "mutual_information":
        with pytest.raises(ValueError, match="marginal correlation with a sign"):
            GraphicalLassoFilter(correlation=correlation).fit(returns)
    with pytest.raises(ValueError, match="outputs partial correlations"):
        make_pipeline(PartialCorrelation(), GraphicalLassoFilter(0.1)).fit(returns)


def test_resamplers_report_partial_correlations_and_inverse_lengths(returns):
    X = returns.iloc[:, :8]
    expected = GraphicalLassoFilter().fit(X)
    bootstrap, fixed_bootstrap = (
        BootstrapNetwork(GraphicalLassoFilter(alpha), n_resamples=30, random_state=0)
        for alpha in ("ebic", expected.alpha_)
    )
    pd.testing.assert_frame_equal(
        bootstrap.fit(X).edges_, fixed_bootstrap.fit(X).edges_
    )
    strongest = bootstrap.edges_.iloc[0]
    assert (
        strongest.correlation_low < strongest.correlation < strongest.correlation_high
    )
    rolling = RollingNetwork(GraphicalLassoFilter(), window=300).fit(X)
    for resampler in bootstrap, rolling:
        assert_allclose(
            resampler.centrality_["closeness"],
            expected.centrality("inverse")["closeness"],
        )


def test_stocks_match_r_glasso():
    expected = read_csv("reference/sp100_glasso_0.1_precision.csv")
    fitted = GraphicalLassoFilter(0.1).fit(load_sp500().iloc[:, :100])
    assert_allclose(fitted.precision_, expected, atol=1e-5)
    assert len(fitted.edges_) == 1129


@pytest.mark.parametrize(
    ("correlation", "name", "alpha", "n_edges"),
    [
        ("pearson", "bfi_ebicglasso_partial", 0.0365891455, 158),
        ("polychoric", "bfi_ebicglasso_polychoric_partial", 0.0248037847, 184),
    ],
)
def test_questionnaire_matches_qgraph(correlation, name, alpha, n_edges):
    X = read_csv("groups/bfi.csv.gz", None).dropna()
    fitted = GraphicalLassoFilter(correlation=correlation).fit(X)
    assert (fitted.alpha_, len(fitted.edges_)) == (pytest.approx(alpha), n_edges)
    expected = read_csv(f"reference/{name}.csv")
    assert_allclose(fitted.adjacency_.toarray(), expected, atol=1e-4)


def test_questionnaire_centralities_match_qgraph():
    X = read_csv("groups/bfi.csv.gz", None).dropna()
    expected = read_csv("reference/bfi_ebicglasso_centrality.csv")
    actual = GraphicalLassoFilter().fit(X).centrality()[expected.columns]
    assert_allclose(actual * [1, 1, 1 / 24, 24 * 23], expected, atol=1e-4)
