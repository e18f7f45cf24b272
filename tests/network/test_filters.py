"""The MST and the TMFG, and the behavior that all filters share."""

import json
import pickle

import fast_tmfg
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sklearn_corrnet import (
    MSTFilter,
    PMFGFilter,
    ThresholdFilter,
    TMFGFilter,
    distance_matrix,
)
from sklearn_corrnet.datasets import make_hcbm

from ..references import (
    compute_kruskal_forest,
    compute_naive_tmfg,
    compute_networkx_centrality,
    list_edges,
)
from ..strategies import distance_matrices, draw_table, seeds

TOPOLOGICAL_FILTERS = [MSTFilter, PMFGFilter, TMFGFilter]
ALL_FILTERS = [*TOPOLOGICAL_FILTERS, ThresholdFilter]


@given(distance_matrices)
def test_mst_matches_kruskal_edges_and_networkx_total_distance(distances):
    mst = MSTFilter("precomputed").fit(distances)
    assert list_edges(mst) == compute_kruskal_forest(distances)
    full_graph = nx.Graph()
    full_graph.add_weighted_edges_from(
        (i, j, distances[i, j]) for i, j in np.argwhere(~np.isnan(distances)) if i < j
    )
    expected = nx.minimum_spanning_tree(full_graph).size("weight")
    assert mst.edges_["distance"].sum() == pytest.approx(expected)


@given(
    draw_table(n_features_range=(4, 24)),
    st.sampled_from(["mantegna", "absolute", "squared"]),
)
def test_tmfg_matches_naive_algorithm(X, distance):
    r = np.corrcoef(X, rowvar=False)
    similarity = {"mantegna": r, "absolute": abs(r), "squared": r**2}[distance]
    actual = set(list_edges(TMFGFilter(distance).fit(X)))
    assert actual == compute_naive_tmfg(similarity)


@pytest.mark.parametrize(("distance", "power"), [("mantegna", 1), ("squared", 2)])
@pytest.mark.parametrize("seed", range(10))
def test_tmfg_matches_fast_tmfg(distance, power, seed):
    X, _ = make_hcbm(100, 30, random_state=seed)
    similarity = pd.DataFrame(np.corrcoef(X.T) ** power)
    matrix = fast_tmfg.TMFG().fit_transform(similarity, "unweighted_sparse_W_matrix")[2]
    expected = matrix - np.diag(matrix.diagonal()) != 0
    actual = TMFGFilter(distance).fit(X).adjacency_.toarray() != 0
    assert_array_equal(actual, expected)


@given(distance_matrices)
def test_tmfg_is_planar_and_chordal(distances):
    tmfg = TMFGFilter("precomputed").fit(distances)
    n_nodes = len(distances)
    assert nx.is_planar(tmfg.graph_)
    assert tmfg.edges_["distance"].notna().all()
    if not np.isnan(distances).any():
        assert nx.is_chordal(tmfg.graph_)
        assert tmfg.graph_.number_of_edges() == max(3 * (n_nodes - 2), n_nodes - 1)


def test_tmfg_is_independent_of_batch_size(monkeypatch, returns):
    expected = list_edges(TMFGFilter().fit(returns))
    monkeypatch.setattr("sklearn_corrnet.network._tmfg._MAX_KEYS_PER_CALL", 70)
    assert list_edges(TMFGFilter().fit(returns)) == expected


@pytest.mark.parametrize("Filter", ALL_FILTERS)
@given(X=draw_table(n_features_range=(2, 20), ties=True), seed=seeds)
def test_edges_are_independent_of_sample_order(Filter, X, seed):
    X_permuted = np.random.default_rng(seed).permutation(X)
    assert list_edges(Filter().fit(X_permuted)) == list_edges(Filter().fit(X))


@pytest.mark.parametrize("Filter", ALL_FILTERS)
@given(X=draw_table(n_features_range=(2, 20)), seed=seeds)
def test_named_edges_are_independent_of_feature_order(Filter, X, seed):
    frame = pd.DataFrame(X)
    permuted_frame = frame.sample(frac=1, axis=1, random_state=seed)
    expected = list_edges(Filter().fit(frame))
    actual = list_edges(Filter().fit(permuted_frame))
    assert list(map(set, actual)) == list(map(set, expected))


@pytest.mark.parametrize("Filter", ALL_FILTERS)
def test_fitted_attributes_and_transform_are_consistent(Filter, returns):
    estimator = Filter().fit(returns)
    correlation = returns.corr()
    edges = estimator.edges_
    assert list(edges)[:4] == ["source", "target", "correlation", "distance"]
    assert edges["distance"].is_monotonic_increasing
    assert_allclose(
        edges["correlation"], [correlation.loc[pair] for pair in list_edges(estimator)]
    )
    assert_allclose(edges["distance"], np.sqrt(2 * (1 - edges["correlation"])))
    assert list(estimator.graph_) == list(returns)
    assert estimator.graph_ is estimator.graph_
    adjacency = nx.to_numpy_array(estimator.graph_, weight="correlation")
    assert_array_equal(estimator.adjacency_.toarray(), adjacency)

    X_test = returns.iloc[200:]
    expected = X_test.corr() * ((adjacency != 0) | np.eye(24, dtype=bool))
    pd.testing.assert_frame_equal(estimator.transform(X_test), expected)
    pd.testing.assert_frame_equal(estimator.transform(X_test.corr()), expected)
    assert_allclose(Filter().fit_transform(returns), estimator.transform(returns))


@pytest.mark.parametrize("Filter", TOPOLOGICAL_FILTERS)
def test_correlation_matrix_gives_same_edges_as_observations(Filter, returns):
    assert list_edges(Filter().fit(returns.corr())) == list_edges(Filter().fit(returns))


@pytest.mark.parametrize("Filter", [MSTFilter, PMFGFilter])
def test_precomputed_distances_give_same_edges_without_correlations(Filter, returns):
    distances = distance_matrix(returns)
    estimator = Filter("precomputed").fit(distances)
    assert list_edges(estimator) == list_edges(Filter().fit(returns))
    assert estimator.edges_["correlation"].isna().all()
    centrality = estimator.centrality()
    assert_array_equal(centrality["strength"], centrality["degree"])
    for method in estimator.transform, estimator.score:
        with pytest.raises(ValueError, match="precomputed"):
            method(distances)
    for invalid_input in returns, returns.corr(), -distances:
        with pytest.raises(ValueError, match=r"needs a .*distance matrix"):
            estimator.fit(invalid_input)


@pytest.mark.parametrize("Filter", TOPOLOGICAL_FILTERS)
def test_fitted_filter_stores_no_dense_matrix(Filter, rng):
    assert len(pickle.dumps(Filter().fit(rng.normal(size=(100, 400))))) < 150 * 400


@pytest.mark.parametrize("attribute", ["edges_", "adjacency_", "graph_"])
def test_fitted_attributes_raise_before_fit(attribute):
    with pytest.raises(NotFittedError):
        getattr(PMFGFilter(), attribute)


def assert_centrality_matches_networkx(estimator):
    """Compare ``centrality()`` and ``summary()`` with values computed by networkx."""
    expected = compute_networkx_centrality(estimator.graph_)
    pd.testing.assert_frame_equal(
        estimator.centrality(), expected, check_dtype=False, atol=1e-9, rtol=1e-9
    )
    non_isolated = expected[expected["degree"] > 0]
    means = non_isolated[["betweenness", "closeness", "eigenvector"]].mean()
    distances = estimator.edges_["distance"]
    expected_summary = {
        "n_nodes": len(non_isolated),
        "n_edges": len(distances),
        "total_distance": distances.sum(),
        "mean_distance": distances.mean(),
        "diameter": expected["eccentricity"].max(),
        **means.add_prefix("mean_"),
    }
    pd.testing.assert_series_equal(estimator.summary(), pd.Series(expected_summary))


@pytest.mark.parametrize("Filter", [MSTFilter, PMFGFilter])
@given(distances=distance_matrices)
def test_centrality_matches_networkx_with_forests_ties_and_zero_distances(
    Filter, distances
):
    assert_centrality_matches_networkx(Filter("precomputed").fit(distances))


@pytest.mark.parametrize(
    "estimator", [PMFGFilter("absolute"), ThresholdFilter(0.4)], ids=str
)
def test_centrality_matches_networkx_on_larger_graph(estimator, rng):
    assert_centrality_matches_networkx(estimator.fit(rng.normal(size=(40, 260))))


def test_eigenvector_centrality_of_autoregressive_mst_is_sinusoidal():
    indices = np.arange(600)
    mst = MSTFilter().fit(0.9 ** np.abs(indices[:, None] - indices))
    expected = np.sin(np.pi * (indices + 1) / 601)
    assert_allclose(
        mst.centrality()["eigenvector"], expected / np.linalg.norm(expected), atol=1e-8
    )


@pytest.mark.parametrize("as_array", [False, True])
def test_graph_round_trips_through_networkx_formats(as_array, returns):
    X = returns.to_numpy(np.float32) if as_array else returns
    graph = PMFGFilter().fit(X).graph_
    node_type = int if as_array else str
    parsed_graphs = [
        nx.parse_graphml("".join(nx.generate_graphml(graph)), node_type=node_type),
        nx.relabel_nodes(nx.parse_gml(nx.generate_gml(graph)), node_type),
        nx.cytoscape_graph(json.loads(json.dumps(nx.cytoscape_data(graph)))),
    ]
    for parsed_graph in parsed_graphs:
        assert list(parsed_graph) == list(graph)
        for attribute in "correlation", "distance":
            actual = nx.to_numpy_array(parsed_graph, weight=attribute)
            expected = nx.to_numpy_array(graph, weight=attribute)
            assert_array_equal(actual, expected)


def test_graph_weight_is_absolute_correlation_or_one_if_precomputed(returns):
    X_mixed_signs = returns * np.resize([1, -1], 24)
    graph = PMFGFilter("absolute").fit(X_mixed_signs).graph_
    assert all(
        edge["weight"] == abs(edge["correlation"]) for edge in graph.edges.values()
    )
    precomputed_graph = MSTFilter("precomputed").fit(1 - returns.corr()).graph_
    assert {weight for *_, weight in precomputed_graph.edges(data="weight")} == {1}
