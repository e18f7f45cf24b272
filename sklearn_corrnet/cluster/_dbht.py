"""The Directed Bubble Hierarchical Tree (Song, Di Matteo and Aste, PLoS ONE 2012).

A *separating triangle* of the PMFG is a triangle that is not a face. Cutting along all
of them leaves *bubbles*, which the triangles connect in a tree (Song, Di Matteo and
Aste, 2011). Each edge of that tree points to the side to which its triangle is more
strongly attached, and each *converging* bubble, one with no outgoing edge, defines a
cluster.

The hierarchy is complete linkage on shortest-path lengths in three stages: within each
bubble, among the bubbles of each cluster, and among the clusters.
"""

from itertools import accumulate, pairwise

import numpy as np
lazy import networkx as nx

from ..network._shortest_paths import ShortestPaths
from ..structure._network import Network
from ..utils._labels import group_indices_by_label, renumber_labels
from ..utils._pair_index import ravel_pair_index
from ..utils._types import TIE_DECIMALS, TIE_TOLERANCE, Floats, Ints
from ._linkage import build_linkage_matrix

#: Path lengths are rounded more coarsely than edge lengths, as their errors accumulate.
_PATH_DECIMALS = 9

#: ``(a, b, c)`` is one side (inside or outside) of a triangle: the side that is swept
#: when turning clockwise at ``a`` from ``b`` to ``c``.
type TriangleSide = tuple[int, int, int]


def build_bubble_hierarchy(pmfg: Network, similarities: Floats) -> tuple[Floats, int]:
    """Return the DBHT linkage matrix and the number of DBHT clusters.

    ``similarities`` has one value per edge. The height of a merge is its longest
    shortest path plus the final height of the previous stage. Heights are therefore
    monotonic, and every cut respects the stages.
    """
    path_lengths = ShortestPaths(pmfg).compute_lengths()
    root_labels: Ints = np.zeros(pmfg.size, dtype=np.int64)
    cluster_labels = bubble_labels = root_labels
    if pmfg.size > 4:
        cluster_labels, bubble_labels = _assign_vertices(
            pmfg, similarities, path_lengths
        )

    tree: Floats = np.empty((0, 4))
    fine_labels: Ints = np.arange(pmfg.size)
    roots = fine_labels
    for coarse_labels in (
        renumber_labels(cluster_labels * pmfg.size + bubble_labels),
        cluster_labels,
        root_labels,
    ):
        tree, roots = _append_stage(
            tree, roots, fine_labels, coarse_labels, path_lengths
        )
        fine_labels = coarse_labels
    return tree, int(cluster_labels.max()) + 1


def build_directed_bubble_tree(network: Network, similarities: Floats) -> nx.DiGraph:
    """Return the directed bubble tree of a maximal planar graph.

    Its nodes are 0, 1, ... and have the attribute ``vertices``. Triangles that are
    consecutive around an edge face the same bubble, so union-find over the sides of the
    triangles yields the bubbles.
    """
    graph = nx.Graph()
    graph.add_nodes_from(range(network.size))
    endpoints = network.source.tolist(), network.target.tolist()
    graph.add_weighted_edges_from(zip(*endpoints, similarities.tolist(), strict=True))
    rotations = nx.check_planarity(graph)[1].get_data()  # Clockwise neighbor lists.
    positions = {
        vertex: {neighbor: position for position, neighbor in enumerate(rotation)}
        for vertex, rotation in rotations.items()
    }
    prefix_sums = {
        vertex: [0.0, *accumulate(graph[vertex][v]["weight"] for v in rotation)]
        for vertex, rotation in rotations.items()
    }

    def compute_attachment(a: int, b: int, c: int) -> float:
        """Sum the similarities of the edges from the corners into side (a, b, c)."""
        total = 0.0
        for corner, start, stop in (a, b, c), (b, c, a), (c, a, b):
            first, last = positions[corner][start], positions[corner][stop]
            sums = prefix_sums[corner]
            total += sums[last] - sums[first + 1] + (sums[-1] if last < first else 0)
        return total

    side_sets = nx.utils.UnionFind()
    for a, b in graph.edges:
        common_neighbors = sorted(
            positions[a].keys() & positions[b].keys(),
            key=lambda c: (positions[a][c] - positions[a][b]) % len(positions[a]),
        )
        for c, d in pairwise(common_neighbors):
            side_sets.union(_canonicalize_side(a, c, b), _canonicalize_side(a, b, d))

    bubbles = sorted(
        (sorted({vertex for side in sides for vertex in side}), sorted(sides))
        for sides in side_sets.to_sets()
    )
    bubble_by_side = {
        side: bubble for bubble, (_, sides) in enumerate(bubbles) for side in sides
    }
    bubble_tree = nx.DiGraph()
    for bubble, (vertices, _) in enumerate(bubbles):
        bubble_tree.add_node(bubble, vertices=vertices)
    for (a, b, c), bubble in bubble_by_side.items():
        opposite = bubble_by_side.get((a, c, b), -1)
        if bubble >= opposite:
            continue
        if compute_attachment(a, b, c) >= compute_attachment(a, c, b) - TIE_TOLERANCE:
            bubble_tree.add_edge(opposite, bubble)
        else:
            bubble_tree.add_edge(bubble, opposite)
    return bubble_tree


def _canonicalize_side(a: int, b: int, c: int) -> TriangleSide:
    """Return the rotation of ``(a, b, c)`` that starts with the smallest vertex."""
    return min((a, b, c), (b, c, a), (c, a, b))


def _assign_vertices(
    pmfg: Network, similarities: Floats, path_lengths: Floats
) -> tuple[Ints, Ints]:
    """Return the cluster label and the bubble label of each vertex."""
    bubble_tree = build_directed_bubble_tree(pmfg, similarities)
    similarity_by_pair = dict(
        zip(pmfg.codes.tolist(), similarities.tolist(), strict=True)
    )
    bubble_vertices = nx.get_node_attributes(bubble_tree, "vertices")

    # Each vertex takes the bubble that maximizes (is_converging, attachment, -bubble).
    best_keys: list[tuple[bool, float, int]] = [(False, -np.inf, 0)] * pmfg.size
    for bubble, members in bubble_vertices.items():
        for a in members:
            pair_indices = (
                ravel_pair_index(min(a, b), max(a, b), pmfg.size) for b in members
            )
            total = sum(similarity_by_pair.get(index, 0.0) for index in pair_indices)
            attachment = round(total / (3 * (len(members) - 2)), TIE_DECIMALS)
            key = bubble_tree.out_degree(bubble) == 0, attachment, -bubble
            best_keys[a] = max(best_keys[a], key)
    is_core = np.array([key[0] for key in best_keys])  # In a converging bubble.
    bubble_labels = np.array([-key[2] for key in best_keys])

    # The other vertices join the nearest converging bubble that they can reach.
    cluster_labels = bubble_labels.copy()
    min_lengths = np.where(is_core, -np.inf, np.inf)
    can_reach_any = is_core.copy()
    for converging_bubble in np.unique(bubble_labels[is_core]).tolist():
        can_reach = np.zeros(pmfg.size, dtype=bool)
        for bubble in nx.ancestors(bubble_tree, converging_bubble):
            can_reach[bubble_vertices[bubble]] = True
        is_member = is_core & (bubble_labels == converging_bubble)
        mean_lengths = path_lengths[is_member].mean(axis=0).round(_PATH_DECIMALS)
        # A converging bubble can lose all its vertices to others. A vertex that reaches
        # only such bubbles may join any cluster.
        is_better = np.where(
            can_reach == can_reach_any, mean_lengths < min_lengths, can_reach
        )
        cluster_labels[is_better] = converging_bubble
        min_lengths[is_better] = mean_lengths[is_better]
        can_reach_any |= can_reach
    return renumber_labels(cluster_labels), bubble_labels


def _append_stage(
    tree: Floats,
    roots: Ints,
    fine_labels: Ints,
    coarse_labels: Ints,
    path_lengths: Floats,
) -> tuple[Floats, Ints]:
    """Merge the fine groups within each coarse group by complete linkage.

    ``roots`` is the tree node of each fine group. Return the extended tree and the tree
    node of each coarse group.
    """
    subtrees = []
    subtree_nodes = []  # For each subtree, the node of ``tree`` for each of its nodes.
    for members in group_indices_by_label(coarse_labels):
        members = members[np.argsort(fine_labels[members], kind="stable")]
        labels, starts = np.unique(fine_labels[members], return_index=True)
        distances = _compute_max_path_lengths(path_lengths, members, starts)
        subtrees.append(build_linkage_matrix(distances, "complete"))
        subtree_nodes.append(roots[labels].tolist())

    base_height = tree[:, 2].max(initial=0)
    merges = tree.tolist()
    node_sizes = [1.0] * len(fine_labels) + tree[:, 3].tolist()
    pending_merges = [
        (merge[2], group, step)
        for group, subtree in enumerate(subtrees)
        for step, merge in enumerate(subtree)
    ]
    for height, group, step in sorted(pending_merges):
        nodes = subtree_nodes[group]
        left_child, right_child = sorted(
            nodes[int(child)] for child in subtrees[group][step, :2]
        )
        nodes.append(len(node_sizes))
        node_sizes.append(node_sizes[left_child] + node_sizes[right_child])
        merges.append([left_child, right_child, base_height + height, node_sizes[-1]])
    coarse_roots = np.array([nodes[-1] for nodes in subtree_nodes])
    return np.reshape(merges, (-1, 4)), coarse_roots


def _compute_max_path_lengths(
    path_lengths: Floats, members: Ints, starts: Ints
) -> Floats:
    """Return the longest shortest path between each pair of groups.

    The groups are the consecutive runs of ``members`` that begin at ``starts``.
    """
    max_lengths = np.empty((len(starts), len(starts)))
    for i, group in enumerate(np.split(members, starts[1:])):
        max_by_vertex = path_lengths[np.ix_(group, members[starts[i] :])].max(axis=0)
        max_lengths[i, i:] = max_lengths[i:, i] = np.maximum.reduceat(
            max_by_vertex.round(_PATH_DECIMALS), starts[i:] - starts[i]
        )
    return max_lengths
