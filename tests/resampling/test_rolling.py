"""Tests of RollingNetwork with windows of a fixed row count, and with matrices."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_corrnet import (
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
)

from .. import real_data
from ..references import list_edges

FILTERS = [
    PMFGFilter(),
    ThresholdFilter(0.72),
    make_pipeline(FactorResidualizer(controls="s3"), MSTFilter("absolute")),
]


def get_edges_at(rolling, time):
    """Return the rows of ``rolling.edges_`` for one window, without the time column."""
    edges = rolling.edges_
    return edges[edges["time"] == time].drop(columns="time").reset_index(drop=True)


def to_undirected_set(edges):
    """Convert (source, target) pairs to a set that ignores their direction."""
    return set(map(frozenset, edges))


@pytest.mark.parametrize("estimator", FILTERS, ids=["pmfg", "threshold", "pipeline"])
def test_each_window_matches_separate_fit(estimator, returns):
    rolling = RollingNetwork(estimator, window=60, step=35).fit(returns)
    assert rolling.summary_.index.equals(returns.index[89::35])
    previous = set()
    for time, summary in rolling.summary_.iterrows():
        expected = clone(estimator).fit(returns.loc[:time].iloc[-60:])
        actual = rolling.at(time)
        if hasattr(expected, "steps"):
            expected, actual = expected[-1], actual[-1]
        assert_frame_equal(get_edges_at(rolling, time), expected.edges_)
        assert_frame_equal(actual.edges_, expected.edges_)
        edges = set(list_edges(expected))
        survival = len(previous & edges) / len(previous) if previous else np.nan
        assert_allclose(summary, [*expected.summary(), survival])
        previous = edges


def test_windows_are_independent_of_later_rows_and_of_input_mutation(returns):
    X = returns.to_numpy(copy=True)
    before = RollingNetwork(MSTFilter(), window=50, step=10).fit(X)
    X[200:] = X[200:, ::-1]
    after = RollingNetwork(MSTFilter(), window=50, step=10).fit(X)
    assert_frame_equal(before.summary_.loc[:199], after.summary_.loc[:199])
    assert list_edges(before.at(299)) != list_edges(after.at(299))
    assert_frame_equal(before.at(299).edges_, get_edges_at(before, 299))


def test_windows_with_listings_and_delistings_match_separate_fits():
    X = real_data.load_eurostoxx()
    rolling = RollingNetwork(PMFGFilter(), window=100, step=150).fit(X)
    assert rolling.summary_["n_nodes"].nunique() > 3
    for time in rolling.summary_.index:
        expected = PMFGFilter().fit(X.loc[:time].iloc[-100:])
        assert_frame_equal(get_edges_at(rolling, time), expected.edges_)


def test_empty_window_has_only_isolated_nodes(returns):
    returns.iloc[101:200] = np.nan
    rolling = RollingNetwork(MSTFilter(), window=100, step=100).fit(returns)
    assert rolling.summary_["n_nodes"].tolist() == [24, 0, 24]
    assert rolling.at(returns.index[199]).edges_.empty


@pytest.mark.parametrize(
    ("make_window", "message"),
    [(np.tril, "triangle"), (lambda values: values + values.T, "symmetric matrix")],
    ids=["triangular", "symmetric"],
)
@pytest.mark.parametrize(
    "estimator",
    [
        MSTFilter(),
        make_pipeline(MSTFilter()),
        make_pipeline(FunctionTransformer(), MSTFilter()),
        make_pipeline(FactorResidualizer(1), MSTFilter()),
        make_pipeline(PartialCorrelation(0.5), MSTFilter()),
    ],
    ids=["bare", "one step", "scikit-learn step", "residualizer", "partial"],
)
def test_window_that_resembles_malformed_matrix_is_fitted_as_observations(
    estimator, make_window, message, rng
):
    X = rng.normal(size=(18, 6))
    X[6:12] = window = make_window(X[6:12])
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(window)

    # Repeating the rows keeps the correlations, and removes the resemblance.
    expected = RollingNetwork(estimator, window=12).fit(np.repeat(window, 2, axis=0))
    rolling = RollingNetwork(estimator, window=6, step=6).fit(X)
    assert_frame_equal(get_edges_at(rolling, 11), get_edges_at(expected, 11))
    refitted = rolling.at(11)
    final_step = refitted[-1] if hasattr(refitted, "steps") else refitted
    assert_frame_equal(final_step.edges_, get_edges_at(expected, 11))


def test_date_strings_are_accepted_as_labels_and_keys(returns):
    X = returns.set_axis(returns.index.strftime("%d/%m/%Y"))
    assert len(RollingNetwork(MSTFilter(), window=200, step=99).fit(X).summary_) == 2
    matrices = dict.fromkeys(["2020-02", "2020-01"], returns.corr())
    rolling = RollingNetwork(MSTFilter(), window=None).fit(matrices)
    assert rolling.summary_.index.tolist() == ["2020-01", "2020-02"]


def test_labels_are_matched_between_consecutive_windows(returns):
    clustering = CorrelationClustering(4)
    expected = clustering.fit(returns).labels_
    # The first feature determines which cluster has the label 0.
    returns.iloc[100:200, 0] = np.nan
    rolling = RollingNetwork(clustering, window=100, step=100).fit(returns)
    assert rolling.labels_.to_numpy().tolist() == [
        [*expected],
        [-1, *expected[1:]],
        [*expected],
    ]
    assert rolling.summary_["label_survival"].tolist()[1:] == [1, 1]


def test_label_matching_preserves_each_partition(returns):
    rolling = RollingNetwork(CorrelationClustering(), window=25, step=20).fit(returns)
    assert rolling.summary_["n_clusters"].nunique() > 1
    for time, labels in rolling.labels_.iterrows():
        assert adjusted_rand_score(labels, rolling.at(time).labels_) == 1


def test_matrices_with_different_features_are_aligned_by_name(returns):
    matrices = {
        pd.Timestamp("2021-03-01"): returns.iloc[100:, ::-1].corr(),
        pd.Timestamp("2021-01-01"): returns.iloc[:200, 3:].corr(),
    }
    rolling = RollingNetwork(MSTFilter(), window=None).fit(matrices)
    assert rolling.summary_["n_nodes"].tolist() == [21, 24]
    previous, current = (
        to_undirected_set(list_edges(MSTFilter().fit(matrices[time])))
        for time in sorted(matrices)
    )
    assert rolling.summary_["edge_survival"].iloc[1] == len(previous & current) / 20
    assert to_undirected_set(list_edges(rolling.at("2021-03-01"))) == current
    edges = get_edges_at(rolling, "2021-03-01")
    assert to_undirected_set(edges.to_numpy()[:, :2]) == current


def test_pickle_size_is_proportional_to_edge_count(rng):
    pipeline = make_pipeline(PartialCorrelation(), MSTFilter("absolute"))
    rolling = RollingNetwork(pipeline, window=30).fit(rng.normal(size=(70, 150)))
    assert len(pickle.dumps(rolling)) < 130 * len(rolling.edges_)


def test_result_is_independent_of_n_jobs_and_verbose(returns, capsys):
    rolling = RollingNetwork(PMFGFilter(), window=50, step=10)
    expected = rolling.fit(returns).edges_
    assert not capsys.readouterr().err
    assert_frame_equal(
        rolling.set_params(n_jobs=2, verbose=True).fit(returns).edges_, expected
    )
    assert "26/26" in capsys.readouterr().err


def test_invalid_input_raises_specific_error(returns):
    rolling = RollingNetwork(MSTFilter(), window=50, step=50)
    order_message = "must be in ascending time order"
    for X, message in [
        (returns.iloc[::-1], order_message),
        (returns.iloc[:40], "longer than the 40 rows"),
        (returns.set_axis([0] * 300), "repeated"),
        ({1: returns.corr()}, "window=None"),
        (returns.set_axis(returns.index.astype(str)).iloc[::-1], order_message),
        (
            returns.set_axis(returns.index.strftime("%d/%m/%Y")).iloc[::-1],
            order_message,
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            rolling.fit(X)
    with pytest.raises(ValueError, match="must be a correlation matrix"):
        RollingNetwork(MSTFilter(), window=None).fit({1: returns})
    with pytest.raises(ValueError, match=r"halflife must be None.*got halflife=20"):
        RollingNetwork(MSTFilter(), window=None, halflife=20).fit({1: returns.corr()})
    with pytest.raises(KeyError, match="No window ends"):
        rolling.fit(returns).at(returns.index[0])
