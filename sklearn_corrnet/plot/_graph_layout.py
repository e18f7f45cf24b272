"""Deterministic node positions for drawing a graph.

Every layout starts from a drawing without edge crossings, and refines it with a
force-directed simulation. The drawing stays free of crossings if, in each iteration,
neither a node nor the endpoints of an edge move by half of the distance between that
node and that edge, or more.
"""

import networkx as nx
import numpy as np
from scipy.spatial import KDTree

from ..structure._network import Network
from ..utils._numba import kernel
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Floats, Ints

_MAX_ITERATIONS = 400  # Tripled if crossings are prevented, which shortens the steps.
_MAX_PAIR_EVALUATIONS = 6e8  # Reduces the number of iterations for a large graph.


def compute_force_layout(network: Network) -> Floats:
    """Compute force-directed positions of shape (n_nodes, 2).

    If the graph is a forest, no edges cross.
    """
    graph = _build_graph(network)
    forest = nx.minimum_spanning_tree(graph, "rank")
    is_forest = forest.number_of_edges() == graph.number_of_edges()
    positions = _compute_radial_layout(forest)
    return _refine_layout(positions, network, prevent_crossings=is_forest)


def compute_planar_layout(network: Network) -> Floats:
    """Compute positions of shape (n_nodes, 2) at which no edges cross."""
    graph = _build_graph(network)
    if nx.is_forest(graph):
        return compute_force_layout(network)
    # The first face becomes the outer face, where hubs have the most space.
    sorted_graph = nx.empty_graph(sorted(graph, key=lambda node: -graph.degree[node]))
    sorted_graph.add_edges_from(graph.edges)
    is_planar, embedding = nx.check_planarity(sorted_graph)
    if not is_planar:
        raise ValueError(
            "layout='planar' requires a planar graph, but the fitted graph is not "
            "planar. Use layout='force'."
        )
    grid = nx.combinatorial_embedding_to_pos(embedding)
    positions = np.array([grid[node] for node in range(network.size)], dtype=float)
    positions -= positions.mean(axis=0)
    positions *= 2 * np.sqrt(network.size) / np.ptp(positions, axis=0)
    positions = _refine_layout(positions, network, prevent_crossings=True)
    return positions / np.ptp(positions, axis=0) * [1.2, 1]  # Scaling adds no crossing.


def extend_layout(network: Network, positions: Floats) -> Floats:
    """Return a copy of ``positions`` in which the rows with NaN are filled in.

    Each such node gets a vacant position near its neighbors. No other node moves.
    """
    positions = np.array(positions, dtype=float)
    is_fixed = np.isfinite(positions[:, 0] + positions[:, 1])
    if is_fixed.all():
        return positions
    if not is_fixed.any():
        return compute_force_layout(network)
    fixed = positions[is_fixed]
    center = fixed.mean(axis=0)
    candidates = _generate_vacant_positions(fixed, network.size - len(fixed))
    radius = np.linalg.norm(fixed - center, axis=1).max()
    boundary_costs = np.abs(np.linalg.norm(candidates - center, axis=1) - 1.1 * radius)

    graph = _build_graph(network)
    is_placed = is_fixed.copy()
    is_occupied = np.zeros(len(candidates), bool)
    for node in _order_new_nodes(graph, np.flatnonzero(is_fixed).tolist()):
        neighbors = [neighbor for neighbor in graph[node] if is_placed[neighbor]]
        costs = boundary_costs
        if neighbors:  # They are sorted by distance, so the nearest has most weight.
            weights = 1 / np.arange(1, len(neighbors) + 1) ** 2
            centroid = np.average(positions[neighbors], axis=0, weights=weights)
            costs = np.hypot(*(candidates - centroid).T)
        best_index = np.where(is_occupied, np.inf, costs).argmin()
        positions[node] = candidates[best_index]
        is_occupied[best_index] = is_placed[node] = True
    return positions


def compute_degrees(network: Network) -> Ints:
    """Compute the degree of each node."""
    endpoints = np.append(network.source, network.target)
    return np.bincount(endpoints, minlength=network.size)


def compute_springs(network: Network) -> tuple[Ints, Ints, Floats]:
    """Compute the source, target and spring stiffness of each edge.

    Edges with a small distance, or with an endpoint of low degree, are stiffer.
    """
    degrees = compute_degrees(network)
    min_degrees = np.minimum(degrees[network.source], degrees[network.target])
    rank_factors = np.linspace(1.5, 0.5, len(network.source))
    return network.source, network.target, rank_factors / np.sqrt(min_degrees)


def _generate_vacant_positions(fixed: Floats, min_count: int) -> Floats:
    """Generate at least ``min_count`` positions that are clear of the ``fixed`` ones.

    Their spacing is similar to that of the fixed positions.
    """
    center = fixed.mean(axis=0)
    radius = np.linalg.norm(fixed - center, axis=1).max() or 1.0
    kd_tree = KDTree(fixed)
    median_spacing = np.median(kd_tree.query(fixed, k=2)[0][:, 1])
    min_spacing = 0.5 * radius / np.sqrt(len(fixed) + min_count)
    spacing = np.clip(0.7 * median_spacing, min_spacing, 0.5 * radius)
    # Vogel's spiral, extended far enough beyond the fixed positions for all new nodes.
    steps = np.arange(int((radius / spacing + 2) ** 2 * 3) + 2 * min_count) + 0.5
    spiral = 0.65 * spacing * np.sqrt(steps) * np.exp(1j * np.pi * (3 - 5**0.5) * steps)
    candidates = center + np.column_stack([spiral.real, spiral.imag])
    return candidates[kd_tree.query(candidates)[0] >= spacing]


def _order_new_nodes(graph: nx.Graph, fixed_nodes: list[int]) -> list[int]:
    """Order the nodes that are not fixed breadth first, starting from the fixed ones.

    Each node comes after a neighbor, unless it is the first of its component.
    """
    order = [node for layer in nx.bfs_layers(graph, fixed_nodes) for node in layer]
    unreached = graph.subgraph(set(graph) - set(order))
    for component in sorted(nx.connected_components(unreached), key=min):
        order += nx.bfs_tree(graph, min(component))
    return order[len(fixed_nodes) :]


def _build_graph(network: Network) -> nx.Graph:
    """Build a networkx graph whose edge attribute "rank" orders edges by distance."""
    graph = nx.empty_graph(network.size)
    ranks = range(len(network.source))
    edges = zip(network.source.tolist(), network.target.tolist(), ranks, strict=True)
    graph.add_weighted_edges_from(edges, "rank")
    return graph


def _compute_radial_layout(forest: nx.Graph) -> Floats:
    """Compute a radial layout, with sector angles proportional to leaf counts."""
    n_nodes = len(forest)
    root = n_nodes  # A virtual node that joins the centroids of all trees.
    tree = nx.Graph(forest)
    for component in nx.connected_components(forest):
        tree.add_edge(root, min(nx.tree.centroid(forest.subgraph(component))))
    edges = list(nx.bfs_edges(tree, root))
    n_leaves = np.zeros(n_nodes + 1)
    for parent, child in reversed(edges):
        n_leaves[child] = max(n_leaves[child], 1)
        n_leaves[parent] += n_leaves[child]

    positions = np.zeros((n_nodes + 1, 2))
    start_angles = np.zeros(n_nodes + 1)
    for parent, child in edges:
        sector_angle = 2 * np.pi * n_leaves[child] / n_leaves[root]
        angle = start_angles[parent] + sector_angle / 2
        start_angles[child] = start_angles[parent]
        start_angles[parent] += sector_angle
        length = n_leaves[child] ** 0.25 + np.sqrt(tree.degree[parent]) / 2
        direction = np.array([np.cos(angle), np.sin(angle)])
        positions[child] = positions[parent] + length * direction
    return positions[:n_nodes] - positions[:n_nodes].mean(axis=0)


def _refine_layout(
    positions: Floats, network: Network, prevent_crossings: bool
) -> Floats:
    """Run the force simulation, then center the layout and make its long axis x."""
    n_nodes, n_edges = network.size, len(network.source)
    n_pairs = n_nodes * (n_nodes + 3 * prevent_crossings * n_edges)
    n_iterations = min(
        _MAX_ITERATIONS * (1 + 2 * prevent_crossings),
        int(_MAX_PAIR_EVALUATIONS / n_pairs),
    )
    step_limits = np.sqrt(n_nodes) * np.geomspace(0.2, 0.002, n_iterations)
    source, target, stiffness = compute_springs(network)
    if not prevent_crossings:  # Softer springs spread a small graph to fit its labels.
        stiffness *= np.clip(n_nodes / 150, 0.2, 1)
    simulate_forces(
        positions, source, target, stiffness, step_limits, prevent_crossings
    )
    positions -= positions.mean(axis=0)
    if n_nodes > 1:
        positions = positions @ np.linalg.eigh(positions.T @ positions)[1][:, ::-1]
    return np.ascontiguousarray(positions)


@kernel
def simulate_forces(
    positions: Floats,
    source: Ints,
    target: Ints,
    stiffness: Floats,
    step_limits: Floats,
    prevent_crossings: bool,
) -> None:
    """Update ``positions`` in place, with one iteration per entry of ``step_limits``.

    Edges attract their endpoints, nodes repel each other, and the origin attracts all
    nodes. No node moves further than the iteration's step limit. If
    ``prevent_crossings``, edges also repel nearby nodes, and such a node and the edge's
    endpoints move by at most 0.45 times the distance between the node and the edge.
    """
    n_nodes = len(positions)
    points = positions[:, 0] + 1j * positions[:, 1]
    for step_limit in step_limits:
        force = -0.25 * points
        inertia = np.full(n_nodes, 0.5)
        max_steps = np.full(n_nodes, step_limit)
        for i in range(n_nodes):
            for j in range(i):
                delta = points[i] - points[j]
                repulsion = 1 / (delta.real**2 + delta.imag**2 + TIE_TOLERANCE)
                force[i] += delta * repulsion
                force[j] -= delta * repulsion
                inertia[i] += repulsion
                inertia[j] += repulsion

        for edge in range(len(source)):
            source_node, target_node = source[edge], target[edge]
            edge_vector = points[target_node] - points[source_node]
            attraction = stiffness[edge] * abs(edge_vector)
            force[source_node] += edge_vector * attraction
            force[target_node] -= edge_vector * attraction
            inertia[source_node] += 2 * attraction
            inertia[target_node] += 2 * attraction

            for node in range(n_nodes if prevent_crossings else 0):
                # The nearest point of the edge is at this fraction of its length.
                offset = points[node] - points[source_node]
                squared_length = (edge_vector * edge_vector.conjugate()).real
                fraction = (offset * edge_vector.conjugate()).real / squared_length
                fraction = min(max(fraction, 0.0), 1.0)
                separation = offset - fraction * edge_vector
                squared_distance = separation.real**2 + separation.imag**2
                if (
                    node != source_node
                    and node != target_node
                    and squared_distance < max(1, 6 * step_limit**2)
                ):
                    distance = np.sqrt(squared_distance)
                    repulsion = max(1 - distance, 0) ** 2 / squared_distance
                    for moved_node, coefficient in (
                        (node, 1.0),
                        (source_node, fraction - 1),
                        (target_node, -fraction),
                    ):
                        max_steps[moved_node] = min(
                            max_steps[moved_node], 0.45 * distance
                        )
                        force[moved_node] += separation * repulsion * coefficient
                        inertia[moved_node] += 2 * repulsion * abs(coefficient)

        for node in range(n_nodes):
            step = force[node] / inertia[node]
            scale = min(1, max_steps[node] / (abs(step) + MIN_DENOMINATOR))
            points[node] += step * scale
    positions[:, 0] = points.real
    positions[:, 1] = points.imag
