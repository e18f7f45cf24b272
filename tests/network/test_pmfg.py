"""The PMFG, compared with the naive algorithm and checked by certificate."""

from unittest import mock

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_corrnet import MSTFilter, PMFGFilter, ThresholdFilter, distance_matrix
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.network import _pmfg
from sklearn_corrnet.network._planarity.feasible_pairs import generate_feasible_strips
from sklearn_corrnet.network._planarity.graph import PlanarGraph
from sklearn_corrnet.utils._tiled_matrix import DenseMatrix, TiledMatrix

from ..optional_dependencies import import_or_skip
from ..references import (
    certify_pmfg,
    compute_kruskal_forest,
    compute_naive_pmfg,
    list_edges,
    sort_pairs,
)
from ..strategies import (
    DISTANCE_GENERATORS,
    distance_matrices,
    draw_table,
    make_random_distances,
    seeds,
)


def compute_pmfg_in_small_rounds(distances, min_candidates):
    """Return the PMFG's edges, using many rounds and strips as a large graph does."""
    with (
        mock.patch.multiple(
            _pmfg, MIN_CANDIDATES=min_candidates, MIN_CANDIDATES_PER_NODE=0
        ),
        mock.patch.object(DenseMatrix, "tile_height", 16),
    ):
        return list_edges(PMFGFilter("precomputed", n_jobs=1).fit(distances))


@given(distance_matrices)
def test_pmfg_matches_naive_algorithm(distances):
    actual = list_edges(PMFGFilter("precomputed").fit(distances))
    assert actual == compute_naive_pmfg(distances)


@given(distance_matrices, st.integers(3, 100))
def test_edges_are_independent_of_candidates_per_round(distances, min_candidates):
    actual = compute_pmfg_in_small_rounds(distances, min_candidates)
    assert actual == compute_naive_pmfg(distances)


@pytest.mark.parametrize("generator_name", DISTANCE_GENERATORS)
@pytest.mark.parametrize("seed", range(3))
def test_pmfg_matches_naive_algorithm_on_larger_graphs(generator_name, seed):
    distances = make_random_distances(generator_name, 140, seed)
    actual = list_edges(PMFGFilter("precomputed").fit(distances))
    assert actual == compute_naive_pmfg(distances)


def test_naive_algorithm_matches_networkx():
    distances = make_random_distances("uniform", 16, 1)
    graph = nx.Graph()
    for pair in sort_pairs(distances):
        graph.add_edge(*pair)
        if not nx.is_planar(graph):
            graph.remove_edge(*pair)
    expected = {tuple(sorted(edge)) for edge in graph.edges}
    assert set(compute_naive_pmfg(distances)) == expected


@given(
    st.sampled_from(list(DISTANCE_GENERATORS)),
    st.integers(5, 22),
    seeds,
    st.floats(0, 1),
)
def test_feasible_pairs_are_exactly_those_that_preserve_planarity(
    generator_name, n_nodes, seed, sqrt_fraction
):
    distances = make_random_distances(generator_name, n_nodes, seed)
    distances = np.nan_to_num(distances, nan=9)
    pair_indices = [i * n_nodes + j for i, j in sort_pairs(distances)]
    forest_edges = [i * n_nodes + j for i, j in compute_kruskal_forest(distances)]
    graph = PlanarGraph(n_nodes, np.array(forest_edges))
    n_tested = int(sqrt_fraction**2 * len(pair_indices))
    graph.add_feasible_edges(np.array(pair_indices[:n_tested], dtype=np.int64))

    vertex_mask = np.ones(n_nodes, bool)
    strips = generate_feasible_strips(graph, DenseMatrix(distances), vertex_mask)
    actual = [
        tuple(sorted([row_indices[i], column_indices[j]]))
        for row_indices, column_indices, strip in strips
        for i, j in np.argwhere(~np.isnan(strip))
    ]
    edges = [divmod(pair_index, n_nodes) for pair_index in graph.edges.tolist()]
    all_pairs = {divmod(pair_index, n_nodes) for pair_index in pair_indices}
    expected = [
        pair
        for pair in sorted(all_pairs - set(edges))
        if import_or_skip("planarity").is_planar([*edges, pair])
    ]
    assert sorted(actual) == expected


@given(
    draw_table(n_features_range=(3, 40)),
    st.sampled_from(["mantegna", "absolute", "copula"]),
)
def test_pmfg_is_maximal_planar_and_contains_mst(X, distance):
    edges = list_edges(PMFGFilter(distance).fit(X))
    assert len(set(edges)) == 3 * (X.shape[1] - 2)
    assert nx.is_planar(nx.Graph(edges))
    assert set(list_edges(MSTFilter(distance).fit(X))) <= set(edges)


@pytest.mark.parametrize("distance", ["mantegna", "linear", "absolute", "squared"])
def test_pmfg_matches_naive_algorithm_for_each_distance(distance, rng):
    X = rng.normal(size=(30, 25))
    expected = compute_naive_pmfg(distance_matrix(X, distance))
    assert list_edges(PMFGFilter(distance).fit(X)) == expected


def test_pmfg_matches_naive_algorithm_for_d_theta(rng):
    X = rng.standard_t(3, size=(90, 25)) * rng.uniform(1, 3, 25)
    expected = compute_naive_pmfg(distance_matrix(X, "copula", theta=0.4))
    assert list_edges(PMFGFilter("copula", theta=0.4).fit(X)) == expected


@pytest.mark.parametrize(
    ("n_features", "is_screened", "buffer_dtypes"),
    [(1400, False, [np.float64]), (3000, True, [np.float32]), (8500, True, [])],
    ids=["buffered", "screened", "streamed"],
)
def test_large_pmfg_passes_certificate(n_features, is_screened, buffer_dtypes, rng):
    noise = rng.normal(size=(60, n_features)) * rng.random(n_features)
    X = make_hcbm(60, n_features, random_state=0)[0] + noise
    unit_vectors = ((X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(len(X))).T

    def compute_sort_key(source, target):
        return -round(unit_vectors[source] @ unit_vectors[target], 12)

    with (
        mock.patch.object(
            _pmfg, "scan_spanning_forest", wraps=_pmfg.scan_spanning_forest
        ) as scan_spanning_forest,
        mock.patch.object(
            TiledMatrix,
            "to_dense_array",
            autospec=True,
            side_effect=TiledMatrix.to_dense_array,
        ) as to_dense_array,
    ):
        edges = list_edges(PMFGFilter().fit(X))
    # Only the float32 approximation has a nonzero error bound.
    _, scanned_keys, *_ = scan_spanning_forest.call_args.args
    assert (scanned_keys.error_bound > 0) == is_screened
    assert [call.args[2] for call in to_dense_array.call_args_list] == buffer_dtypes
    certify_pmfg(edges, compute_sort_key, n_checks=100)


@pytest.mark.parametrize(
    "estimator",
    [
        PMFGFilter(),
        PMFGFilter(correlation="spearman"),
        PMFGFilter("absolute", correlation="kendall"),
        PMFGFilter("copula", theta=0.5),
        MSTFilter("copula", theta=0.5),
        ThresholdFilter(0.4),
        ThresholdFilter(),
    ],
    ids=str,
)
@pytest.mark.parametrize("missing_fraction", [0, 0.05])
def test_edges_are_independent_of_tile_shape_and_n_jobs(
    estimator, missing_fraction, use_small_tiles, rng
):
    X = (2 * make_hcbm(40, 150, random_state=0)[0]).round()
    X[rng.random(X.shape) < missing_fraction] = np.nan
    expected = estimator.set_params(n_jobs=None).fit(X).edges_
    for height, width, n_jobs in (7, 33, 1), (64, 16, 3):
        use_small_tiles(height, width)
        actual = estimator.set_params(n_jobs=n_jobs).fit(X).edges_
        assert actual[["source", "target"]].equals(expected[["source", "target"]])
        assert_allclose(actual["distance"], expected["distance"], atol=1e-12)
