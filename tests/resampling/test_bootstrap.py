"""Tests of BootstrapNetwork."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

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
)
from sklearn_corrnet.datasets import make_hcbm

from ..references import list_edges


class StatefulFunctionTransformer(FunctionTransformer):
    """A FunctionTransformer that requires a fit, so it is called on every resample."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags


def fit_and_record_resamples(estimator, X, **params):
    """Return a fitted BootstrapNetwork, and the resamples that it drew."""
    inputs = []
    recorder = StatefulFunctionTransformer(lambda X: inputs.append(X) or X)
    pipeline = make_pipeline(recorder, estimator)
    bootstrap = BootstrapNetwork(pipeline, n_resamples=12, **params).fit(X)
    return bootstrap, inputs[1:]  # The first fit is on all rows.


def compute_jaccard_index(first, second):
    return len({*first} & {*second}) / len({*first, *second})


def count_executed_tasks(client):
    """Return the number of tasks that the workers of a Dask client have executed."""
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return sum(counts.values())


def test_reliability_is_fraction_of_resamples_with_edge(returns):
    bootstrap, resamples = fit_and_record_resamples(
        MSTFilter(), returns, random_state=0
    )
    assert_frame_equal(bootstrap.edges_.iloc[:, :4], MSTFilter().fit(returns).edges_)
    edge_sets = [set(list_edges(MSTFilter().fit(X))) for X in resamples]
    expected = [
        np.mean([edge in edges for edges in edge_sets])
        for edge in list_edges(bootstrap)
    ]
    assert_allclose(bootstrap.edges_["reliability"], expected)
    assert 0 < np.mean(expected) < 1
    without_pipeline = BootstrapNetwork(MSTFilter(), n_resamples=12, random_state=0)
    assert_frame_equal(without_pipeline.fit(returns).edges_, bootstrap.edges_)


def test_co_occurrence_and_stability_match_their_definitions(returns):
    clustering = CorrelationClustering(7)
    bootstrap, resamples = fit_and_record_resamples(clustering, returns, random_state=0)
    fits = [clone(clustering).fit(X) for X in resamples]
    expected = np.mean([fit.labels_[:, None] == fit.labels_ for fit in fits], axis=0)
    assert_allclose(
        bootstrap.co_occurrence_.loc[returns.columns, returns.columns], expected
    )
    for label, names in clustering.fit(returns).clusters_.items():
        max_jaccard = [
            max(
                compute_jaccard_index(names, cluster)
                for cluster in fit.clusters_.values()
            )
            for fit in fits
        ]
        assert bootstrap.cluster_stability_[label] == pytest.approx(
            np.mean(max_jaccard)
        )


def test_well_separated_clusters_are_stable_with_automatic_n_clusters():
    X, _ = make_hcbm(60, 200, branching=[5], correlations=[0, 0.67], random_state=0)
    bootstrap = BootstrapNetwork(
        CorrelationClustering(), n_resamples=20, random_state=0
    )
    assert bootstrap.fit(X).cluster_stability_.min() > 0.95


@pytest.mark.parametrize("as_frame", [False, True])
def test_feature_names_are_traced_through_selector(as_frame):
    X = load_breast_cancer(as_frame=as_frame).data
    pipeline = make_pipeline(ClusterSelector(), MSTFilter())
    bootstrap = BootstrapNetwork(pipeline, n_resamples=10, random_state=0)
    actual = bootstrap.fit(X).edges_
    pipeline.set_output(transform="pandas")
    assert_frame_equal(actual, bootstrap.fit(pd.DataFrame(X)).edges_)


def test_blocks_consist_of_consecutive_rows(returns):
    X = returns.assign(row=np.arange(300))
    _, resamples = fit_and_record_resamples(
        MSTFilter(), X, block_size=7, random_state=0
    )
    for resample in resamples:
        increments = np.diff(resample["row"]) % 300
        assert len(resample) == 300
        assert (np.delete(increments, np.s_[6::7]) == 1).all()
        assert (increments[6::7] != 1).any()


def test_result_depends_on_random_state_and_not_on_n_jobs(returns):
    def compute_reliability(seed, n_jobs):
        bootstrap = BootstrapNetwork(PMFGFilter(), n_resamples=30, random_state=seed)
        return bootstrap.set_params(n_jobs=n_jobs).fit(returns).edges_["reliability"]

    assert_array_equal(compute_reliability(0, None), compute_reliability(0, 2))
    assert not compute_reliability(0, None).equals(compute_reliability(1, None))


@pytest.mark.filterwarnings("ignore::UserWarning:distributed")
def test_windows_and_resamples_run_on_dask_cluster(returns):
    estimators = [
        RollingNetwork(PMFGFilter(), window=50, step=10),
        BootstrapNetwork(PMFGFilter(), n_resamples=20, random_state=0),
    ]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        for estimator in estimators:
            expected = estimator.fit(returns).edges_
            n_tasks_before = count_executed_tasks(client)
            with joblib.parallel_config(backend="dask"):
                actual = estimator.set_params(n_jobs=-1).fit(returns).edges_
            assert_frame_equal(actual, expected)
            assert count_executed_tasks(client) > n_tasks_before


def test_multiprocessing_backend_matches_sequential_fit(returns):
    bootstrap = BootstrapNetwork(MSTFilter(), n_resamples=10, random_state=0)
    expected = bootstrap.fit(returns).edges_
    with joblib.parallel_config(backend="multiprocessing"):
        assert_frame_equal(bootstrap.set_params(n_jobs=2).fit(returns).edges_, expected)


@pytest.mark.parametrize("container", [pd.Series, np.array, list, pl.Series])
def test_subclass_receives_dataframe_with_aligned_y(container, returns):
    row_counts = []

    class RecordingFilter(MSTFilter):
        def fit(self, X, y=None):
            row_counts.append(len(X))
            assert_array_equal(X["s0"], y)
            return super().fit(X)

    returns.iloc[5] = np.nan
    y = container(returns["s0"].tolist())
    BootstrapNetwork(RecordingFilter(), n_resamples=2).fit(returns, y)
    rolling = RollingNetwork(RecordingFilter(), window=100, step=150).fit(returns, y)
    rolling.at(returns.index[-1])
    assert row_counts == [300, 299, 299, 100, 100, 100]


@pytest.mark.parametrize("as_frame", [False, True])
def test_prices_are_differenced_before_resampling(as_frame, returns):
    prices = returns.cumsum() if as_frame else returns.cumsum().to_numpy()
    differencer = FunctionTransformer(
        pd.DataFrame.diff if as_frame else lambda X: np.diff(X, axis=0)
    )
    steps = FactorResidualizer(), MSTFilter()
    params = {"n_resamples": 20, "random_state": 0}
    actual = BootstrapNetwork(make_pipeline(differencer, *steps), **params).fit(prices)
    expected = BootstrapNetwork(make_pipeline(*steps), **params)
    expected.fit(differencer.transform(prices))
    assert_frame_equal(actual.edges_, expected.edges_)
    assert len(actual.estimator_) == 3


def test_partial_correlation_shrinks_rank_deficient_resamples(returns):
    estimator = ThresholdFilter(correlation="partial", correction=None)
    bootstrap = BootstrapNetwork(estimator, n_resamples=20, random_state=0)
    reliability = bootstrap.fit(returns.iloc[:50]).edges_["reliability"]
    assert reliability.max() > 0


@pytest.mark.parametrize("transformers", [[], [PartialCorrelation()]], ids=str)
def test_intervals_are_percentiles_over_all_resamples(transformers, returns):
    pipeline = make_pipeline(*transformers, PMFGFilter())
    bootstrap, resamples = fit_and_record_resamples(
        pipeline, returns, confidence_level=0.8, random_state=0
    )
    pairs = pd.MultiIndex.from_frame(bootstrap.edges_[["source", "target"]])
    measure = "partial" if transformers else "auto"
    correlations = [correlation_matrix(X, measure).stack()[pairs] for X in resamples]
    actual = bootstrap.edges_[["correlation_low", "correlation_high"]]
    assert_allclose(actual.T, np.quantile(correlations, [0.1, 0.9], axis=0))

    betweenness = [pipeline.fit(X)[-1].centrality()["betweenness"] for X in resamples]
    actual = bootstrap.centrality_[["betweenness_low", "betweenness_high"]]
    assert_allclose(actual.T, np.quantile(betweenness, [0.1, 0.9], axis=0))
    expected = pipeline.fit(returns)[-1].centrality()
    assert_frame_equal(bootstrap.centrality_[expected.columns], expected)


def test_intervals_have_nominal_coverage(rng):
    true_correlation = np.kron(np.eye(5), [[1, 0.6], [0.6, 1]])
    bootstrap = BootstrapNetwork(
        ThresholdFilter(0.35), confidence_level=0.9, random_state=0
    )
    datasets = rng.multivariate_normal(np.zeros(10), true_correlation, (40, 200))
    edges = pd.concat(bootstrap.fit(X).edges_ for X in datasets)
    is_covered = (edges["correlation_low"] < 0.6) & (edges["correlation_high"] > 0.6)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.05)


def test_stateless_step_that_outputs_matrix_runs_on_each_resample(returns):
    pipeline = make_pipeline(FunctionTransformer(pd.DataFrame.corr), MSTFilter())
    actual, expected = (
        BootstrapNetwork(estimator, n_resamples=9, random_state=0).fit(returns).edges_
        for estimator in (pipeline, MSTFilter())
    )
    assert_frame_equal(actual, expected)
