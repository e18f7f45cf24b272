"""Tests of the discount on the correlations of features with few observations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from sklearn_corrnet import (
    CorrelationClustering,
    MSTFilter,
    PMFGFilter,
    ThresholdFilter,
    TMFGFilter,
    correlation_matrix,
)
from sklearn_corrnet.datasets import make_hcbm

from ..references import list_edges

FILTERS = [MSTFilter(), PMFGFilter(), TMFGFilter(), ThresholdFilter(n_edges=200)]


@pytest.fixture
def crisis_returns(rng):
    """Returns that end in 25 highly correlated rows, the only ones of feature 0."""
    X, _ = make_hcbm(250, 60, branching=[4], correlations=[0.2, 0.5], random_state=0)
    X[-25:] += 2.5 * rng.normal(size=(25, 1))
    X[:-25, 0] = np.nan
    return pd.DataFrame(X)


@pytest.mark.parametrize("estimator", FILTERS, ids=str)
def test_short_series_is_not_a_hub_and_edge_values_are_undiscounted(
    estimator, crisis_returns
):
    assert estimator.fit(correlation_matrix(crisis_returns)).graph_.degree[0] > 25
    assert estimator.fit(crisis_returns).graph_.degree[0] <= 3
    edges = estimator.edges_
    expected = crisis_returns.corr().to_numpy()[edges["source"], edges["target"]]
    assert_allclose(edges["correlation"], expected)
    assert_allclose(edges["distance"], np.sqrt(2 * (1 - expected)))
    assert edges["distance"].is_monotonic_increasing


def test_threshold_applies_to_undiscounted_correlations(crisis_returns):
    expected = list_edges(ThresholdFilter(0.8).fit(crisis_returns.corr()))
    assert list_edges(ThresholdFilter(0.8).fit(crisis_returns)) == expected != []


@pytest.mark.parametrize("estimator", FILTERS, ids=str)
def test_features_with_few_missing_values_are_not_discounted(estimator, returns):
    returns.iloc[:75, :5] = np.nan
    actual = list_edges(estimator.fit(returns))
    assert actual == list_edges(estimator.fit(returns.corr()))


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete"])
def test_short_series_is_merged_late(linkage, crisis_returns):
    clustering = CorrelationClustering(4, linkage=linkage).fit(crisis_returns)
    assert np.argmax(clustering.linkage_matrix_[:, 0] == 0) > 50


@pytest.mark.parametrize("n_clusters", ["auto", 5])
def test_short_series_are_assigned_to_their_true_clusters(n_clusters):
    X, true_labels = make_hcbm(
        1500, 100, branching=[5], correlations=[0.2, 0.5], random_state=0
    )
    X[:-150, :12] = np.nan
    labels = CorrelationClustering(n_clusters).fit(X).labels_
    assert adjusted_rand_score(true_labels, labels) > 0.95


def test_discount_is_independent_of_tile_size(crisis_returns, use_small_tiles):
    X = crisis_returns
    X.iloc[:100, 20:29] = np.nan
    expected_edges = list_edges(PMFGFilter().fit(X))
    expected_order = CorrelationClustering(4).fit(X).order_
    use_small_tiles(4, 7)
    assert list_edges(PMFGFilter().fit(X)) == expected_edges
    assert_array_equal(CorrelationClustering(4).fit(X).order_, expected_order)
