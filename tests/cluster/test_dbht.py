"""The Directed Bubble Hierarchical Tree, compared with naive implementations."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from sklearn_corrnet import CorrelationClustering, PMFGFilter
from sklearn_corrnet.cluster._dbht import build_directed_bubble_tree
from sklearn_corrnet.datasets import make_hcbm

from ..strategies import draw_table


def build_naive_bubble_tree(graph):
    """Return the directed bubble tree, by cutting along each separating triangle."""
    sides_by_triangle = {}  # The more weakly attached side comes first.
    cliques = nx.enumerate_all_cliques(graph)
    for triangle in (frozenset(clique) for clique in cliques if len(clique) == 3):
        sides = list(nx.connected_components(graph.subgraph(set(graph) - triangle)))
        if len(sides) == 2:
            first, second = (
                nx.cut_size(graph, triangle, side, "correlation") for side in sides
            )
            sides_by_triangle[triangle] = sides if first < second else sides[::-1]
    bubbles = [frozenset(graph)]
    for triangle, sides in sides_by_triangle.items():
        (parent,) = (bubble for bubble in bubbles if triangle <= bubble)
        bubbles.remove(parent)
        bubbles += [parent & (side | triangle) for side in sides]
    tree = nx.DiGraph()
    tree.add_nodes_from(bubbles)
    for triangle, (weaker_side, _) in sides_by_triangle.items():
        adjacent = [bubble for bubble in bubbles if triangle <= bubble]
        tree.add_edge(*sorted(adjacent, key=lambda bubble: not bubble & weaker_side))
    return tree


def compute_naive_labels(graph):
    """Return each vertex's DBHT cluster, following the definitions in the paper."""
    tree = build_naive_bubble_tree(graph)
    converging_bubbles = [bubble for bubble in tree if tree.out_degree(bubble) == 0]
    lengths = dict(nx.all_pairs_dijkstra_path_length(graph, weight="distance"))

    def compute_attachment(vertex, bubble):
        total = nx.cut_size(graph, {vertex}, bubble - {vertex}, "correlation")
        return total / (len(bubble) - 2)

    core_labels = {
        vertex: max(
            (compute_attachment(vertex, bubble), label)
            for label, bubble in enumerate(converging_bubbles)
            if vertex in bubble
        )[1]
        for vertex in set().union(*converging_bubbles)
    }

    def find_nearest_cluster(vertex):
        candidates = []
        for label in set(core_labels.values()):
            ancestors = nx.ancestors(tree, converging_bubbles[label])
            is_reachable = any(vertex in bubble for bubble in ancestors)
            members = [member for member in core_labels if core_labels[member] == label]
            mean_length = np.mean([lengths[vertex][member] for member in members])
            candidates.append((not is_reachable, mean_length, label))
        return min(candidates)[2]

    return [
        core_labels[vertex] if vertex in core_labels else find_nearest_cluster(vertex)
        for vertex in graph
    ]


@given(draw_table(n_features_range=(5, 35)))
def test_bubble_tree_matches_naive_implementation(X):
    pmfg = PMFGFilter().fit(X)
    network = pmfg.structure().network
    tree = build_directed_bubble_tree(network, network.correlation)
    actual = nx.relabel_nodes(
        tree, lambda bubble: frozenset(tree.nodes[bubble]["vertices"])
    )
    expected = build_naive_bubble_tree(pmfg.graph_)
    assert set(actual) == set(expected)
    assert set(actual.edges) == set(expected.edges)


@given(draw_table(n_features_range=(5, 45)))
def test_auto_labels_match_naive_implementation(X):
    # A common factor ensures that no feature is split off as unrelated.
    X = X / X.std(axis=0) + 3 * np.sin(np.c_[: len(X)] ** 2)
    clustering = CorrelationClustering(distance="mantegna", linkage="dbht").fit(X)
    expected = compute_naive_labels(PMFGFilter().fit(X).graph_)
    assert clustering.labels_.tolist() == pd.factorize(np.array(expected))[0].tolist()
    assert hierarchy.is_monotonic(clustering.linkage_matrix_)


def test_clusters_merge_by_complete_linkage_on_shortest_paths():
    X, _ = make_hcbm(random_state=0)
    clustering = CorrelationClustering(distance="mantegna", linkage="dbht").fit(X)
    lengths = nx.floyd_warshall_numpy(PMFGFilter().fit(X).graph_, weight="distance")
    cluster_distances = [
        lengths[np.ix_(source, target)].max()
        for source, target in combinations(clustering.clusters_.values(), 2)
    ]
    heights = clustering.linkage_matrix_[-clustering.n_clusters_ :, 2]
    expected = hierarchy.linkage(cluster_distances, "complete")[:, 2]
    np.testing.assert_allclose(heights[1:] - heights[0], expected, atol=1e-8)


@pytest.mark.parametrize("n_blocks", [3, 6, 10])
def test_dbht_recovers_planted_blocks(n_blocks):
    X, labels = make_hcbm(
        800,
        12 * n_blocks,
        branching=[n_blocks],
        correlations=[0.1, 0.6],
        random_state=n_blocks,
    )
    for n_clusters, min_ari in (n_blocks, 0.95), ("auto", 0.8):
        clustering = CorrelationClustering(n_clusters, linkage="dbht").fit(X)
        assert adjusted_rand_score(labels, clustering.labels_) >= min_ari
