"""Tests of ``sample_weight`` in the measures and the estimators."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
    correlation_matrix,
    distance_matrix,
)

from ..estimator_cases import collect_outputs
from ..strategies import draw_table, seeds


@pytest.fixture
def repeats(rng):
    """Integer sample weights, including zeros, for the rows of ``returns``."""
    return rng.integers(4, size=300)


@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
@given(X=draw_table(ties=True, missing_values=True), seed=seeds)
def test_integer_weights_match_repeated_rows_at_any_scale(correlation, X, seed):
    repeats = np.random.default_rng(seed).integers(4, size=len(X))
    actual = correlation_matrix(X, correlation, min_periods=1, sample_weight=repeats)
    X_repeated = pd.DataFrame(X.repeat(repeats, axis=0))
    expected = X_repeated.corr(correlation).to_numpy(copy=True)
    np.fill_diagonal(expected, 1)
    assert_allclose(actual, expected, atol=1e-10)
    for scale in 1e-200, 0.3, 1e200:
        scaled = correlation_matrix(
            X, correlation, min_periods=1, sample_weight=repeats * scale
        )
        assert_allclose(scaled, actual, atol=1e-10)


@pytest.mark.parametrize("halflife", [3, 40])
def test_exponential_weights_match_pandas(halflife, returns, rng):
    X = returns.iloc[:, :6].mask(rng.random((300, 6)) < 0.1)
    X.iloc[150:, 0] = np.nan
    sample_weight = 0.5 ** (np.arange(300)[::-1] / halflife)
    actual = correlation_matrix(X, sample_weight=sample_weight)
    assert_allclose(actual, X.ewm(halflife=halflife).corr().iloc[-6:], atol=1e-9)


def test_copula_distance_uses_weighted_histograms(returns, repeats):
    X = returns.to_numpy() ** np.resize([1, 3], 24)
    options = {"theta": 0.4, "bins": 9}
    actual = distance_matrix(X, "copula", sample_weight=repeats, **options)
    assert_allclose(actual, distance_matrix(X.repeat(repeats, 0), "copula", **options))


@pytest.mark.filterwarnings("ignore:The columns look like levels")
@pytest.mark.parametrize(
    "estimator",
    [
        PMFGFilter(),
        ThresholdFilter(0.3, correlation="spearman"),
        PartialCorrelation(0.1, correlation="spearman"),
        CorrelationClustering(4, pooling="pca"),
        ClusterSelector(threshold=0.5),
        FactorResidualizer(2, controls=0),
    ],
    ids=str,
)
def test_weighted_fit_matches_fit_on_repeated_rows(estimator, returns, repeats):
    X = returns.to_numpy()
    actual = collect_outputs(clone(estimator).fit(X, sample_weight=repeats), X)
    expected = collect_outputs(clone(estimator).fit(X.repeat(repeats, 0)), X)
    for name in expected:
        assert_allclose(actual[name], expected[name], atol=1e-9, err_msg=name)


def test_partial_correlation_with_missing_values_is_close_to_repeated_rows(
    returns, repeats, rng
):
    X = returns.iloc[:, :6].mask(rng.random((300, 6)) < 0.2).to_numpy()
    actual = PartialCorrelation().fit_transform(X, sample_weight=repeats)
    expected = PartialCorrelation().fit_transform(X.repeat(repeats, 0))
    assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize(
    "estimator", [CorrelationClustering(), ClusterSelector(threshold=0.4)], ids=str
)
def test_supervised_fit_preserves_the_target_on_heavily_weighted_rows(
    estimator, returns
):
    first, second = CorrelationClustering(4).fit(returns).clusters_[0][:2]
    is_recent = np.arange(300) >= 150
    noise = 0.03 * np.sin(np.arange(300) ** 2)
    y = np.where(is_recent, returns[first] - returns[second], noise)
    sample_weight = np.where(is_recent, 1, 1e-4)
    X_reduced = clone(estimator).fit(returns, y, sample_weight).transform(returns)
    ridge = Ridge(1e-9).fit(X_reduced[150:], y[150:])
    assert ridge.score(X_reduced[150:], y[150:]) > 0.98


def test_p_values_and_shrinkage_use_the_effective_sample_size(rng):
    X = rng.normal(size=(200, 30))
    sample_weight = rng.uniform(0.2, 1, 200) ** 2
    degrees_of_freedom = sample_weight.sum() ** 2 / (sample_weight @ sample_weight) - 2
    edges = ThresholdFilter(alpha=1).fit(X, sample_weight=sample_weight).edges_
    r = edges["correlation"]
    t = r.abs() * np.sqrt(degrees_of_freedom / (1 - r**2))
    assert_allclose(edges["p_value"], 2 * stats.t(degrees_of_freedom).sf(t), rtol=0.1)
    assert PartialCorrelation().fit(X, sample_weight=sample_weight).shrinkage_ == 0
    assert PartialCorrelation().fit(X, sample_weight=sample_weight**8).shrinkage_ > 0


@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
def test_weighted_significance_test_controls_false_positives(correlation, rng):
    sample_weight = 0.5 ** (np.arange(300) / 30)
    estimator = ThresholdFilter(correlation=correlation)
    for draw_noise in rng.normal, rng.lognormal, lambda size: rng.random(size) < 0.03:
        edge_counts = [
            len(estimator.fit(draw_noise(size=(300, 40)), None, sample_weight).edges_)
            for _ in range(40)
        ]
        assert np.count_nonzero(edge_counts) <= 6


def test_metadata_routing_through_pipeline_and_grid_search(returns, repeats):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            FactorResidualizer().set_fit_request(sample_weight=True),
            CorrelationClustering().set_fit_request(sample_weight=True),
        )
        param_grid = {"correlationclustering__n_clusters": [2, 4]}
        search = GridSearchCV(pipeline, param_grid, cv=2)
        search.fit(returns, sample_weight=repeats)
    train, test = next(KFold(2).split(returns))
    residualizer = FactorResidualizer().fit(returns.iloc[train], None, repeats[train])
    residuals = residualizer.transform(returns)
    fitted = CorrelationClustering(4).fit(residuals.iloc[train], None, repeats[train])
    expected = fitted.score(residuals.iloc[test], None, repeats[test])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(expected)


@pytest.mark.parametrize(
    "transformers", [[], [FactorResidualizer()], [PartialCorrelation()]], ids=str
)
def test_rolling_and_bootstrap_forward_sample_weight(transformers, returns, repeats):
    def compute_expected_edges(X, sample_weight):
        for transformer in transformers:
            X = transformer.fit_transform(X, sample_weight=sample_weight)
        if len(X) == 24:  # It is the matrix of partial correlations.
            return MSTFilter(distance="absolute").fit(X).edges_
        return MSTFilter().fit(X, None, sample_weight).edges_

    estimator = (
        make_pipeline(*transformers, MSTFilter()) if transformers else MSTFilter()
    )
    rolling = RollingNetwork(estimator, window=150, step=150)
    actual = rolling.fit(returns, None, repeats).edges_.tail(23)
    expected = compute_expected_edges(returns[150:], repeats[150:])
    assert_allclose(actual["correlation"], expected["correlation"])

    bootstrap = BootstrapNetwork(estimator, n_resamples=3)
    actual = bootstrap.fit(returns, None, repeats).edges_
    expected = compute_expected_edges(returns, repeats)
    assert_allclose(actual["correlation"], expected["correlation"])


def test_invalid_or_unsupported_sample_weight_raises(returns, repeats):
    for sample_weight in (
        -repeats,
        repeats * np.nan,
        repeats * 0,
        repeats[1:],
        repeats.astype(str),
        2,
    ):
        with pytest.raises(ValueError, match="sample_weight"):
            correlation_matrix(returns, sample_weight=sample_weight)
    for measure in "kendall", "bicor", "mutual_information", LedoitWolf(), np.dot:
        with pytest.raises(ValueError, match="cannot take sample_weight"):
            MSTFilter(correlation=measure).fit(returns, sample_weight=repeats)
    with pytest.raises(ValueError, match=r"a matrix.*sample_weight"):
        MSTFilter().fit(returns.corr(), sample_weight=repeats[:24])


@pytest.mark.parametrize("sample_weight", [None, np.linspace(0.001, 1, 300)])
def test_float_min_periods_is_a_fraction_of_the_rows(sample_weight, returns):
    returns.iloc[:90, 0] = returns.iloc[:91, 1] = np.nan
    matrix = correlation_matrix(returns, min_periods=0.7, sample_weight=sample_weight)
    assert_array_equal(matrix["s5"].isna(), np.arange(24) == 1)
