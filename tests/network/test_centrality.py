"""Centralities of extreme graphs: nearly complete, and path-like."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sklearn_corrnet import MSTFilter, ThresholdFilter

from ..references import compute_networkx_centrality


@pytest.mark.parametrize("distance", ["mantegna", "squared"])
def test_centrality_of_dense_graph_with_tied_paths_matches_networkx(distance, rng):
    upper = np.triu(rng.choice([0, 0.5, 0.875], (120, 120), p=[0.5, 0.4, 0.1]), 1)
    upper[:, -2:] = 0
    correlation = upper + upper.T + np.eye(120)
    estimator = ThresholdFilter(0.1, distance=distance).fit(correlation)
    expected = compute_networkx_centrality(estimator.graph_)
    assert_frame_equal(estimator.centrality(), expected, check_dtype=False)


def test_eigenvector_centrality_of_path_graph_is_sinusoidal():
    n_nodes = 2000
    correlation = np.eye(n_nodes) + 0.4 * (np.eye(n_nodes, k=1) + np.eye(n_nodes, k=-1))
    expected = np.sin(np.pi * np.arange(1, n_nodes + 1) / (n_nodes + 1))
    actual = MSTFilter().fit(correlation).centrality()["eigenvector"]
    assert_allclose(actual, expected / np.linalg.norm(expected), atol=1e-10)


def test_eigenvector_centrality_of_caterpillar_and_disjoint_path_matches_eigh():
    spine = np.arange(700)
    adjacency = np.zeros((1300, 1300))
    adjacency[spine[:-1], spine[1:]] = adjacency[spine[::2], 700 + spine[:350]] = 0.3
    adjacency[np.arange(1050, 1299), np.arange(1051, 1300)] = 0.3
    adjacency += adjacency.T
    estimator = ThresholdFilter(0.1).fit(adjacency + np.eye(1300))
    expected = np.abs(np.linalg.eigh(adjacency)[1][:, -1])
    assert_allclose(estimator.centrality()["eigenvector"], expected, atol=1e-9)


def test_path_length_is_inverse_by_default_only_for_partial_correlations(returns):
    X = returns * np.resize([1, -1], 24)
    for correlation, default in ("partial", "inverse"), ("pearson", "distance"):
        estimator = ThresholdFilter(0.1, correlation=correlation).fit(X)
        assert_frame_equal(estimator.centrality(), estimator.centrality(default))
        graph = estimator.graph_.copy()
        for *_, attributes in graph.edges(data=True):
            attributes["distance"] = 1 / attributes["weight"]
        expected = compute_networkx_centrality(graph)
        assert_frame_equal(estimator.centrality("inverse"), expected, check_dtype=False)
    with pytest.raises(ValueError, match="path_length"):
        estimator.centrality("hops")
