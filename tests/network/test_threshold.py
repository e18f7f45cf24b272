"""ThresholdFilter, with a threshold, with n_edges and with significance tests."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import LedoitWolf
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import PartialCorrelation, ThresholdFilter

from ..references import compute_pairwise_correlation, list_edges

SCIPY_TESTS = {
    "pearson": stats.pearsonr,
    "spearman": stats.spearmanr,
    "kendall": stats.kendalltau,
}


def test_independence_graph_of_iris_matches_precision_matrix():
    iris = load_iris(as_frame=True).frame
    pipeline = make_pipeline(PartialCorrelation(), ThresholdFilter(threshold=0.3))
    precision = np.linalg.inv(iris.cov())
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    expected = {
        (iris.columns[i], iris.columns[j])
        for i, j in combinations(range(5), 2)
        if abs(partial[i, j]) > 0.3
    }
    assert 4 <= len(expected) < 10
    assert set(list_edges(pipeline.fit(iris)[-1])) == expected


def test_threshold_is_strict_and_applies_to_absolute_correlation():
    correlation = [[1, 0.1 + 0.2, -0.31], [0.1 + 0.2, 1, 0.4], [-0.31, 0.4, 1]]
    assert list_edges(ThresholdFilter(0.3).fit(correlation)) == [(1, 2), (0, 2)]


@pytest.mark.parametrize("correlation", [*SCIPY_TESTS, "partial"])
def test_false_positive_rate_equals_alpha(correlation, rng):
    X = rng.normal(size=(300, 100))
    estimator = ThresholdFilter(correction=None, correlation=correlation).fit(X)
    assert len(estimator.edges_) / 4950 == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("correction", [None, "bonferroni", "fdr_bh"])
@pytest.mark.parametrize("correlation", SCIPY_TESTS)
@pytest.mark.parametrize(("n_samples", "decimals"), [(28, 9), (80, 9), (80, 0)])
def test_p_values_match_scipy_or_are_slightly_conservative(
    correlation, correction, n_samples, decimals, rng
):
    X = rng.normal(size=(n_samples, 18))
    X += rng.normal(size=(n_samples, 1)) * np.linspace(0, 2, 18)
    X = X.round(decimals)
    X[rng.random(X.shape) < 0.15] = np.nan
    X[:, 3] = 1.81
    params = {"correction": correction, "correlation": correlation, "min_periods": 3}
    all_edges = ThresholdFilter(alpha=1, **params).fit(X).edges_
    scipy_p_values = compute_pairwise_correlation(
        X, lambda x, y: SCIPY_TESTS[correlation](x, y)[1], 3
    )
    p_values = all_edges["p_value"]
    ratios = p_values / scipy_p_values[all_edges["source"], all_edges["target"]]
    assert len(all_edges) == 17 * 16 / 2
    assert ratios.min() > 1 - 1e-9
    assert ratios.median() < 1.25

    q_values = p_values
    if correction == "bonferroni":
        q_values = np.minimum(p_values * len(all_edges), 1)
    elif correction == "fdr_bh":
        q_values = stats.false_discovery_control(p_values)
    for alpha in 0.01, 0.05, 0.3:
        actual = ThresholdFilter(alpha=alpha, **params).fit(X).edges_
        assert_allclose(actual, all_edges.assign(q_value=q_values)[q_values <= alpha])
    assert 0 < len(actual) < len(all_edges)


@pytest.mark.parametrize("n_edges", [1, 40, 276, 1000])
def test_n_edges_keeps_strongest_pairs_and_breaks_ties_by_index(
    n_edges, returns, use_small_tiles
):
    correlation = (returns * np.resize([1, -1], 24)).corr().round(1).to_numpy()
    pairs = sorted(combinations(range(24), 2), key=lambda pair: -abs(correlation[pair]))
    use_small_tiles(3, 5)
    actual = list_edges(ThresholdFilter(n_edges=n_edges).fit(correlation))
    assert set(actual) == set(pairs[:n_edges])
    with pytest.raises(ValueError, match="not both"):
        ThresholdFilter(0.5, n_edges=n_edges).fit(correlation)


def test_partial_correlation_edges_match_estimator_p_values(returns):
    estimator = ThresholdFilter(correlation="partial", correction=None).fit(returns)
    expected = PartialCorrelation().fit(returns).p_values_ <= 0.05
    np.fill_diagonal(expected, False)
    assert_array_equal(estimator.adjacency_.toarray() != 0, expected)


def test_threshold_is_required_without_significance_test(returns):
    for correlation, X in [
        ("auto", returns.corr()),
        (LedoitWolf(), returns),
        (PartialCorrelation(correlation=LedoitWolf()), returns),
    ]:
        with pytest.raises(ValueError, match="Give a threshold"):
            ThresholdFilter(correlation=correlation).fit(X)
        assert len(ThresholdFilter(0.05, correlation=correlation).fit(X).edges_)


def test_matrix_with_n_samples_matches_scipy(rng):
    X = rng.normal(size=(40, 12)) + 0.6 * rng.normal(size=(40, 1))
    edges = ThresholdFilter(alpha=1, n_samples=40).fit(np.corrcoef(X.T)).edges_
    expected = stats.pearsonr(X[:, edges["source"]], X[:, edges["target"]]).pvalue
    assert_allclose(edges["p_value"], expected)
    actual = ThresholdFilter(n_samples=40).fit(np.corrcoef(X.T)).edges_
    assert_allclose(actual, edges[stats.false_discovery_control(expected) <= 0.05])


def test_n_samples_accounts_for_controls_of_previous_step(rng):
    X = rng.normal(size=(40, 12))
    expected = ThresholdFilter(alpha=1, correlation="partial").fit(X).edges_
    pipeline = make_pipeline(
        PartialCorrelation(), ThresholdFilter(alpha=1, n_samples=40)
    )
    assert_allclose(pipeline.fit(X)[-1].edges_, expected)
    assert_allclose(expected["distance"], 1 - expected["correlation"].abs())


@pytest.mark.parametrize(
    "params",
    [{"n_samples": 300}, {"n_samples": 2}, {"correct_autocorrelation": "yes"}],
    ids=str,
)
def test_invalid_test_parameters_are_rejected(params, returns):
    with pytest.raises(ValueError, match=next(iter(params))):
        ThresholdFilter(**params).fit(returns)
