"""The coordinates of the explorer's nodes in each window."""

import numpy as np

from ...structure._network import Network
from ...utils._numba import kernel
from ...utils._types import Floats, Ints
from .._graph_layout import compute_force_layout, compute_springs, simulate_forces

#: Number of shortest edges per node that a sparsified network keeps.
_N_NEAREST_EDGES = 3
#: Minimum distance between nodes, as a fraction of the spacing of a uniform grid.
_MIN_SEPARATION_FRACTION = 0.55
#: Scales the stiffness of the edges that are most frequent over all windows. Weak
#: springs keep the nodes spread out.
_PERSISTENT_STIFFNESS_FACTOR = 0.07
#: Scales the stiffness of the edges of the current window.
_WINDOW_STIFFNESS_FACTOR = 0.006


def compute_window_coordinates(networks: list[Network]) -> Floats:
    """Compute a force-directed layout for the network of each window.

    Returns an array of shape (n_windows, n_nodes, 2), in which the nodes move little
    between consecutive windows.
    """
    if len(networks) > 1:
        return _compute_dynamic_coordinates(networks)
    return _compute_static_coordinates(networks[0])[None]


def _compute_static_coordinates(network: Network) -> Floats:
    """Compute the layout of a single network, of shape (n_nodes, 2)."""
    n_edges = len(network.source)
    n_connected_nodes = len(np.union1d(network.source, network.target))
    is_dense = n_edges > _N_NEAREST_EDGES * n_connected_nodes
    coordinates = compute_force_layout(
        _sparsify_network(network) if is_dense else network
    )
    # Trees are skipped, because separating their nodes could create edge crossings.
    if n_edges >= n_connected_nodes:
        grid_spacing = np.sqrt(np.ptp(coordinates, axis=0).prod() / network.size)
        _separate_nodes(coordinates, _MIN_SEPARATION_FRACTION * grid_spacing, 60)
    return coordinates


def _compute_dynamic_coordinates(networks: list[Network]) -> Floats:
    """Compute layouts of shape (n_windows, n_nodes, 2), each from the preceding one.

    The most frequent edges determine the layout, and the edges of each window only
    perturb it. Those are largely sampling noise, and on their own would pull all nodes
    toward the center.
    """
    sparsified = [_sparsify_network(network) for network in networks]
    persistent = _sparsify_network(_merge_edges_by_frequency(sparsified))
    coordinates = compute_force_layout(persistent)
    persistent_source, persistent_target, persistent_stiffness = compute_springs(
        persistent
    )
    max_step = 0.003 * np.sqrt(persistent.size)
    # Standardized coordinates span about 4 units along each axis.
    min_distance = _MIN_SEPARATION_FRACTION * 4 / np.sqrt(persistent.size)

    layouts: list[Floats] = []
    for network in sparsified:
        window_source, window_target, window_stiffness = compute_springs(network)
        source = np.append(persistent_source, window_source)
        target = np.append(persistent_target, window_target)
        stiffness = np.append(
            _PERSISTENT_STIFFNESS_FACTOR * persistent_stiffness,
            _WINDOW_STIFFNESS_FACTOR * window_stiffness,
        )
        if layouts:
            max_steps = np.full(5, max_step)
        else:  # The first window is annealed to equilibrium.
            max_steps = np.geomspace(20 * max_step, max_step, 150)
        simulate_forces(coordinates, source, target, stiffness, max_steps, False)
        layout = (coordinates - coordinates.mean(axis=0)) / (coordinates.std() or 1)
        _separate_nodes(layout, min_distance, 15)
        layouts.append(layout)
    return np.array(layouts)


def _sparsify_network(network: Network) -> Network:
    """Keep each node's first ``_N_NEAREST_EDGES`` edges, in the network's edge order.

    A force-directed layout of a dense graph would collapse into a single cluster.
    """
    endpoints = np.column_stack([network.source, network.target]).ravel()
    order = endpoints.argsort(kind="stable")
    ranks = np.arange(len(endpoints)) - endpoints[order].searchsorted(endpoints[order])
    return _take_edges(network, np.unique(order[ranks < _N_NEAREST_EDGES] // 2))


def _merge_edges_by_frequency(networks: list[Network]) -> Network:
    """Return the union of the networks' edges, sorted by decreasing frequency."""
    union, n_nodes = Network.side_by_side(networks), networks[0].size
    source, target = union.source % n_nodes, union.target % n_nodes
    multigraph = Network(n_nodes, source, target, union.correlation, union.distance)
    _, indices, counts = np.unique(
        multigraph.codes, return_index=True, return_counts=True
    )
    return _take_edges(multigraph, indices[np.lexsort([indices, -counts])])


def _take_edges(network: Network, edge_indices: Ints) -> Network:
    """Return a network with the same nodes, and only the edges at ``edge_indices``."""
    return Network(
        network.size,
        network.source[edge_indices],
        network.target[edge_indices],
        network.correlation[edge_indices],
        network.distance[edge_indices],
    )


@kernel
def _separate_nodes(coordinates: Floats, min_distance: float, n_iter: int) -> None:
    """Move apart, in place, each pair of nodes that is closer than ``min_distance``."""
    for _ in range(n_iter):
        for i in range(len(coordinates)):
            for j in range(i):
                dx = coordinates[i, 0] - coordinates[j, 0]
                dy = coordinates[i, 1] - coordinates[j, 1]
                squared_distance = dx**2 + dy**2
                if 0 < squared_distance < min_distance**2:
                    fraction = (min_distance / np.sqrt(squared_distance) - 1) / 2
                    coordinates[i, 0] += fraction * dx
                    coordinates[i, 1] += fraction * dy
                    coordinates[j, 0] -= fraction * dx
                    coordinates[j, 1] -= fraction * dy
