"""Tests of the node positions of graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

from sklearn_corrnet import MSTFilter, PMFGFilter, ThresholdFilter
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot._graph_layout import (
    compute_force_layout,
    compute_planar_layout,
    extend_layout,
)

from ..strategies import distance_matrices


def count_crossings(positions, network):
    """Count the pairs of edges that intersect and share no endpoint."""
    starts = positions[network.source] @ [1, 1j]
    ends = positions[network.target] @ [1, 1j]
    cross_products = [
        ((points - starts[:, None]) * (ends - starts).conj()[:, None]).imag
        for points in (starts, ends)
    ]
    straddles = cross_products[0] * cross_products[1] < 0
    edges = np.column_stack([network.source, network.target])
    is_adjacent = (edges[:, None, :, None] == edges[None, :, None, :]).any(axis=(2, 3))
    return np.count_nonzero(straddles & straddles.T & ~is_adjacent) // 2


@settings(max_examples=25)
@given(distance_matrices)
def test_tree_and_planar_layouts_have_no_crossings(distances):
    for filter_class, compute_layout in [
        (MSTFilter, compute_force_layout),
        (PMFGFilter, compute_planar_layout),
    ]:
        network = filter_class("precomputed").fit(distances).structure().network
        positions = compute_layout(network)
        finite_positions = positions[np.isfinite(positions).all(axis=1)]
        assert len(np.unique(finite_positions, axis=0)) == len(distances)
        assert count_crossings(positions, network) == 0


def test_large_graphs_have_crossings_only_in_unconstrained_layout():
    X, _ = make_hcbm(200, 400, random_state=0)
    mst = MSTFilter().fit(X).structure().network
    pmfg = PMFGFilter().fit(X).structure().network
    assert count_crossings(compute_force_layout(mst), mst) == 0
    assert count_crossings(compute_planar_layout(pmfg), pmfg) == 0
    assert count_crossings(compute_force_layout(pmfg), pmfg) > 0


@pytest.mark.parametrize("scale", [1e-3, 1e4])
@pytest.mark.parametrize("n_fixed", [0, 1, 2, 30, 110, 120])
@pytest.mark.parametrize(
    "estimator", [MSTFilter(), PMFGFilter(), ThresholdFilter(n_edges=60)], ids=str
)
def test_extend_layout_places_new_nodes_near_neighbors(estimator, n_fixed, scale, rng):
    network = estimator.fit(make_hcbm(300, 120, random_state=0)[0]).structure().network
    partial_layout = scale * (compute_force_layout(network) + 7)
    is_new = rng.permutation(120) >= n_fixed
    partial_layout[is_new] = np.nan
    positions = extend_layout(network, partial_layout)

    assert np.isnan(partial_layout[is_new]).all()
    assert_array_equal(positions[~is_new], partial_layout[~is_new])
    assert_array_equal(positions, extend_layout(network, partial_layout))
    distances = squareform(pdist(positions))
    assert distances[network.source, network.target].mean() < 0.5 * distances.mean()
    np.fill_diagonal(distances, np.inf)
    assert (distances[is_new] > 0.005 * np.ptp(positions, axis=0).max()).all()
