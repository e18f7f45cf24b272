"""Node centralities, and summary statistics of a whole network."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, splu

from ..structure._network import Network
from ..utils._linalg import compute_leading_eigenpairs
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Floats, Ints
from ._shortest_paths import ShortestPaths

_MIN_STRENGTH = 1e-9  # gives an edge with no correlation a finite inverse length
_MAX_DENSE_NODES = 100  # a larger network gets a sparse adjacency matrix
_MAX_LANCZOS_RESTARTS = 12  # before falling back to inverse iteration
_MAX_INVERSE_ITERATIONS = 100  # each one factorizes the matrix


class Centrality(NamedTuple):
    """The centralities of a network, as arrays of shape (n_nodes,)."""

    degree: Ints
    strength: Floats
    betweenness: Floats
    closeness: Floats
    eigenvector: Floats
    eccentricity: Ints
    expected_influence: Floats


class NetworkSummary(NamedTuple):
    """Summary statistics of a network. Isolated nodes are excluded."""

    n_nodes: int
    n_edges: int
    total_distance: float
    mean_distance: float
    diameter: int
    mean_betweenness: float
    mean_closeness: float
    mean_eigenvector: float


def compute_centrality(network: Network, path_length: str = "auto") -> Centrality:
    """Compute all node centralities of one network."""
    return compute_centralities([network], path_length)[0]


def compute_centralities(
    networks: list[Network], path_length: str = "auto"
) -> list[Centrality]:
    """Compute the node centralities of each network, jointly if equal in size."""
    if len({network.size for network in networks}) > 1:
        return [compute_centrality(network, path_length) for network in networks]
    union = Network.side_by_side(networks)
    if path_length == "inverse" or (path_length == "auto" and union.is_partial):
        union = replace(union, distance=1 / union.strength.clip(_MIN_STRENGTH))
    paths = ShortestPaths(union, len(networks))
    degree = paths.indptr[1:] - paths.indptr[:-1]
    edge_strengths = union.strength[paths.edge_indices]
    is_negative = union.correlation[paths.edge_indices] < 0
    strength, influence = (
        np.bincount(paths.neighbors, values, union.size).astype(float)
        for values in (edge_strengths, np.where(is_negative, -1, 1) * edge_strengths)
    )
    statistics_by_network = [
        statistic.reshape(len(networks), -1)
        for statistic in (degree, strength, *paths.compute_node_statistics(), influence)
    ]
    has_zero_strength_edges = not edge_strengths.all()
    centralities = []
    for network, *statistics, eccentricity, component_labels, node_influence in zip(
        networks, *statistics_by_network, strict=True
    ):
        if network.size <= _MAX_DENSE_NODES:
            adjacency = network.dense(network.strength, 0.0)
        else:
            adjacency = network.sparse(network.strength)
        if has_zero_strength_edges:  # They do not connect the adjacency matrix.
            component_labels = connected_components(adjacency > 0)[1]
        eigenvector = compute_eigenvector_centrality(
            adjacency, component_labels, strength=statistics[1]
        )
        centralities.append(
            Centrality._make([*statistics, eigenvector, eccentricity, node_influence])
        )
    return centralities


def summarize_network(network: Network, centrality: Centrality) -> NetworkSummary:
    """Compute the summary statistics of a network from its node centralities."""
    n_nodes = int(np.count_nonzero(centrality.degree))
    n_edges = len(network.source)
    total_distance = float(network.distance.sum())
    inverse_n_nodes = 1 / n_nodes if n_nodes else np.nan
    return NetworkSummary(
        n_nodes=n_nodes,
        n_edges=n_edges,
        total_distance=total_distance,
        mean_distance=total_distance / n_edges if n_edges else np.nan,
        diameter=int(centrality.eccentricity.max()),
        mean_betweenness=centrality.betweenness.sum() * inverse_n_nodes,
        mean_closeness=centrality.closeness.sum() * inverse_n_nodes,
        mean_eigenvector=centrality.eigenvector.sum() * inverse_n_nodes,
    )


def compute_eigenvector_centrality(
    adjacency: Any, component_labels: Ints, strength: Floats
) -> Floats:
    """Return the leading eigenvector of the component with the largest eigenvalue.

    Nodes of other components get 0. ``strength`` holds the row sums of ``adjacency``.
    """
    n_nodes = len(component_labels)
    if n_nodes > 1 and not component_labels.any():
        return _compute_perron_eigenpair(adjacency)[1]

    # No eigenvalue of a component exceeds its largest row sum.
    upper_bounds = np.zeros(n_nodes)
    np.maximum.at(upper_bounds, component_labels, strength)
    centrality = np.zeros(n_nodes)
    max_eigenvalue = 0.0
    for label in np.flatnonzero(upper_bounds):
        if upper_bounds[label] > max_eigenvalue:
            nodes = np.flatnonzero(component_labels == label)
            submatrix = adjacency[nodes][:, nodes]
            eigenvalue, eigenvector = _compute_perron_eigenpair(submatrix)
            if eigenvalue > max_eigenvalue * (1 + TIE_TOLERANCE):
                max_eigenvalue = eigenvalue
                centrality[:] = 0
                centrality[nodes] = eigenvector
    return centrality


def _compute_perron_eigenpair(adjacency: Any) -> tuple[float, Floats]:
    """Return a connected graph's largest eigenvalue and its positive eigenvector."""
    try:
        (eigenvalue,), (eigenvector,) = compute_leading_eigenpairs(
            adjacency, 1, _MAX_LANCZOS_RESTARTS
        )
    except ArpackNoConvergence:
        return _run_noda_iteration(adjacency)
    return eigenvalue, np.abs(eigenvector)


def _run_noda_iteration(adjacency: sparse.csr_array) -> tuple[float, Floats]:
    """Compute the Perron eigenpair by inverse iteration with Noda's decreasing shift.

    The Lanczos method stalls on a path-like graph, whose largest eigenvalues are
    clustered, but the matrix of such a graph is cheap to factorize. For a positive x,
    no eigenvalue exceeds the largest ratio of A x to x, which is the next shift.
    """
    identity = sparse.eye_array(adjacency.shape[0])
    eigenvector = np.ones(adjacency.shape[0])
    upper_bound = adjacency.sum(axis=1).max()
    for _ in range(_MAX_INVERSE_ITERATIONS):
        shift = upper_bound * (1 + TIE_TOLERANCE)
        shifted_matrix = (shift * identity - adjacency).tocsc()
        solution = splu(shifted_matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(
            eigenvector
        )
        upper_bound = shift - (eigenvector / solution).min()
        previous_eigenvector = eigenvector
        eigenvector = (solution / np.linalg.norm(solution)).clip(MIN_DENOMINATOR)
        if np.linalg.norm(eigenvector - previous_eigenvector) < 100 * TIE_TOLERANCE:
            break
    return upper_bound, eigenvector
