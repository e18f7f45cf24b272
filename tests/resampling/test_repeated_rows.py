"""Repeated rows of a resample are neither dependence nor evidence."""

import tracemalloc

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    MSTFilter,
    ThresholdFilter,
)
from sklearn_corrnet.utils import _memory


def fit_bootstrap(estimator, X):
    return BootstrapNetwork(estimator, n_resamples=40, random_state=0).fit(X)


def make_one_dependent_pair(rng, n_features):
    X = rng.normal(size=(500, n_features))
    X[:, 1] += 0.5 * X[:, 0]
    return X


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_mutual_information_of_unrelated_text_remains_low(in_pipeline, rng):
    X = pd.DataFrame(make_one_dependent_pair(rng, 2), columns=["a", "b"])
    for name in "store", "product":
        X[name] = [f"level {code}" for code in rng.integers(40, size=500)]
    estimator = MSTFilter(correlation="mutual_information")
    if in_pipeline:
        estimator = make_pipeline(ClusterSelector(), estimator)
        estimator.set_output(transform="pandas")
    edges = fit_bootstrap(estimator, X).edges_
    assert edges.loc[0, ["source", "target", "reliability"]].tolist() == ["a", "b", 1]
    assert edges["correlation_low"][1:].max() < 0.1


@pytest.mark.parametrize("correlation", ["mutual_information", "distance_correlation"])
def test_intervals_contain_estimates(correlation, rng):
    X = make_one_dependent_pair(rng, 8)
    edges = fit_bootstrap(MSTFilter(correlation=correlation), X).edges_
    assert edges.eval("correlation_low <= correlation <= correlation_high").all()
    assert edges["correlation_low"][1:].mean() < 0.06
    # The interval of Pearson's r = 0.45 on 500 rows has a width of 0.14.
    assert 0.1 < edges.eval("correlation_high - correlation_low")[0] < 0.25


@pytest.mark.parametrize("correlation", ["pearson", "kendall", "partial"])
def test_tests_of_resamples_find_few_false_edges(correlation, rng):
    X = make_one_dependent_pair(rng, 20)
    bootstrap = fit_bootstrap(ThresholdFilter(correlation=correlation), X)
    assert bootstrap.edges_["reliability"][0] == 1
    assert bootstrap.centrality_["degree_high"][2:].mean() < 0.4
    untested = fit_bootstrap(ThresholdFilter(n_edges=1, correlation=correlation), X)
    bounds = ["correlation_low", "correlation_high"]
    assert_allclose(bootstrap.edges_[bounds][:1], untested.edges_[bounds])


def test_n_samples_is_scaled_to_distinct_rows(rng):
    X = pd.DataFrame(make_one_dependent_pair(rng, 20))
    pipeline = make_pipeline(
        FunctionTransformer(pd.DataFrame.corr), ThresholdFilter(n_samples=500)
    )
    assert fit_bootstrap(pipeline, X).centrality_["degree_high"][2:].mean() < 0.4


def test_cluster_stability_needs_no_quadratic_memory(rng):
    X = rng.normal(size=(100, 1500))
    bootstrap = BootstrapNetwork(ClusterSelector(), n_resamples=2, random_state=0)
    bootstrap.fit(X)  # This compiles the kernels.
    tracemalloc.start()
    bootstrap.fit(X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2.5 * 8 * 1500**2


def test_oversize_pipeline_is_refused_before_its_final_step(monkeypatch, rng):
    class UnfittableClustering(CorrelationClustering):
        def fit(self, X, y=None):
            raise AssertionError("The final step must not be fitted.")

    monkeypatch.setattr(_memory, "get_memory_limit", lambda: 2**26)
    X = rng.normal(size=(20, 4000))
    with pytest.raises(MemoryError, match="4,000 by 4,000"):
        fit_bootstrap(make_pipeline(StandardScaler(), UnfittableClustering()), X)
    narrow = FunctionTransformer(lambda X: X[:, :10])
    bootstrap = fit_bootstrap(make_pipeline(narrow, CorrelationClustering(2)), X)
    assert bootstrap.co_occurrence_.shape == (10, 10)
