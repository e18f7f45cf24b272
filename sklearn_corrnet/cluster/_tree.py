"""Cutting, ordering and rebuilding trees in SciPy's linkage format.

Row ``step`` of a tree holds the two children, the height and the leaf count of node
``n_leaves + step``. A *merge mask* has one boolean for each row.
"""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, fcluster

from ..utils._labels import renumber_labels
from ..utils._types import TIE_TOLERANCE, Bools, Floats, Ints

#: Merges between clusters are raised to this multiple of the highest merge within a
#: cluster, so that a dendrogram can draw the cut between them.
HEIGHT_MARGIN_FACTOR = 1.05


def cut_into_clusters(tree: Floats, n_clusters: int) -> Ints:
    """Return the labels that remain after undoing the last ``n_clusters - 1`` merges.

    Unlike ``fcluster``, this gives exactly ``n_clusters`` despite ties and inversions.
    """
    return cut_by_merge_mask(tree, np.arange(len(tree)) <= len(tree) - n_clusters)


def cut_at_height(tree: Floats, height: float) -> Ints:
    """Return the labels of the largest subtrees with no merge above ``height``."""
    if not len(tree):
        return np.zeros(1, dtype=np.intp)
    return renumber_labels(fcluster(tree, height * (1 + TIE_TOLERANCE), "distance"))


def cut_by_merge_mask(tree: Floats, merge_mask: Bools) -> Ints:
    """Return the labels that result from applying only the merges in ``merge_mask``.

    The mask must include all descendants of each merge that it includes.
    """
    n_leaves = len(tree) + 1
    roots = np.arange(2 * n_leaves - 1)
    children = tree[merge_mask, :2].astype(int)
    roots[children] = n_leaves + np.flatnonzero(merge_mask)[:, None]
    for _ in range(n_leaves.bit_length()):  # Pointer jumping halves the depth.
        roots = roots[roots]
    return renumber_labels(roots[:n_leaves])


def compute_node_sizes(tree: Floats) -> Ints:
    """Return the number of leaves under each node."""
    return np.concatenate([np.ones(len(tree) + 1), tree[:, 3]]).astype(np.int64)


def compute_leaf_order(tree: Floats) -> tuple[Ints, Ints]:
    """Return the leaves in dendrogram order, and each node's start position in it."""
    n_leaves = len(tree) + 1
    node_sizes = compute_node_sizes(tree).tolist()
    node_starts = [0] * len(node_sizes)
    children = tree[:, :2].astype(int).tolist()
    for node in reversed(range(n_leaves, len(node_sizes))):
        left_child, right_child = children[node - n_leaves]
        node_starts[left_child] = node_starts[node]
        node_starts[right_child] = node_starts[node] + node_sizes[left_child]
    return np.argsort(node_starts[:n_leaves]), np.array(node_starts)


def include_descendant_merges(tree: Floats, merge_mask: Bools) -> Bools:
    """Return ``merge_mask`` extended to all descendants of the merges in it."""
    n_leaves = len(tree) + 1
    is_included = [False] * n_leaves + merge_mask.tolist()
    children = tree[:, :2].astype(int).tolist()
    for node in reversed(range(n_leaves, len(is_included))):
        if is_included[node]:
            left_child, right_child = children[node - n_leaves]
            is_included[left_child] = is_included[right_child] = True
    return np.array(is_included[n_leaves:], dtype=bool)


def find_within_cluster_merges(tree: Floats, labels: Ints) -> Bools:
    """Return a mask of the merges whose leaves all have the same nonnegative label."""
    order, node_starts = compute_leaf_order(tree)
    run_ids = np.cumsum(np.diff(labels[order], prepend=0) != 0)
    starts = node_starts[len(labels) :]
    stops = starts + tree[:, 3].astype(int)
    return (run_ids[starts] == run_ids[stops - 1]) & (labels[order[starts]] >= 0)


def append_leaf_counts(merges: Floats) -> Floats:
    """Return a linkage matrix, given its first three columns: children and height."""
    n_leaves = len(merges) + 1
    node_sizes = [1.0] * n_leaves
    for left_child, right_child in merges[:, :2].astype(int).tolist():
        node_sizes.append(node_sizes[left_child] + node_sizes[right_child])
    return np.column_stack([merges, node_sizes[n_leaves:]])


def build_tree_from_edges(source: Ints, target: Ints, heights: Floats) -> Floats:
    """Return the single-linkage tree of a spanning tree's edges, sorted by height."""
    n_leaves = len(source) + 1
    clusters = DisjointSet(range(n_leaves))
    nodes = list(range(n_leaves))  # The tree node of each disjoint-set root.
    children = []
    for edge in zip(source.tolist(), target.tolist(), strict=True):
        children.append(sorted(nodes[clusters[endpoint]] for endpoint in edge))
        clusters.merge(*edge)
        nodes[clusters[edge[0]]] = n_leaves + len(children) - 1
    return append_leaf_counts(np.column_stack([children, heights]))


def attach_excluded_features(tree: Floats, is_leaf: Bools, height: float) -> Floats:
    """Extend a tree of the features in ``is_leaf`` to all features.

    The excluded features join the root one by one, at ``height`` or at the height of
    the tree, whichever is greater.
    """
    n_features = len(is_leaf)
    nodes = np.concatenate([np.flatnonzero(is_leaf), n_features + np.arange(len(tree))])
    merges = tree.copy()
    merges[:, :2] = nodes[tree[:, :2].astype(int)]
    height = max(height, tree[:, 2].max(initial=0))
    root, *excluded = np.append(nodes[-1:], np.flatnonzero(~is_leaf))
    new_merges = np.empty((len(excluded), 4))
    for step, feature in enumerate(excluded):
        leaf_count = n_features - len(excluded) + step + 1
        new_merges[step] = min(feature, root), max(feature, root), height, leaf_count
        root = n_features + len(tree) + step
    return np.concatenate([merges, new_merges])


def regroup_tree(tree: Floats, labels: Ints) -> Floats:
    """Return a minimally changed tree in which each cluster is a subtree.

    The members of each cluster merge as in ``tree``. The clusters then merge as their
    first members do in ``tree``, raised if necessary above all within-cluster merges.
    """
    n_leaves = len(labels)
    within, roots = _restrict_tree(tree, labels, np.arange(n_leaves), n_leaves)

    first_members = np.unique(labels, return_index=True)[1]
    root_labels = np.full(n_leaves, -1)
    root_labels[first_members] = 0
    root_nodes = np.zeros(n_leaves, dtype=np.int64)
    root_nodes[first_members] = [roots[label] for label in range(len(first_members))]
    between, _ = _restrict_tree(tree, root_labels, root_nodes, n_leaves + len(within))

    if len(within) and len(between):
        min_height = HEIGHT_MARGIN_FACTOR * within[:, 2].max()
        between[:, 2] += max(min_height - between[:, 2].min(), 0)
    return append_leaf_counts(np.concatenate([within, between]))


def _restrict_tree(
    tree: Floats, labels: Ints, leaf_nodes: Ints, first_new_node: int
) -> tuple[Floats, dict[int, int]]:
    """Return the merges that ``tree`` induces within each label, and each label's root.

    Leaf i becomes node ``leaf_nodes[i]``, or is skipped if its label is negative. A
    merge is two children and a height; merges are numbered from ``first_new_node``.
    """
    # For each node of the tree, the current root of each label that occurs under it.
    roots_by_node = [
        {label: node} if label >= 0 else {}
        for label, node in zip(labels.tolist(), leaf_nodes.tolist(), strict=True)
    ]
    merges: list[tuple[float, ...]] = []
    for left_child, right_child, height, _ in tree.tolist():
        smaller, larger = sorted(
            [roots_by_node[int(left_child)], roots_by_node[int(right_child)]], key=len
        )
        for label, node in smaller.items():
            if label in larger:
                merges.append((*sorted([node, larger[label]]), height))
                node = first_new_node + len(merges) - 1
            larger[label] = node
        roots_by_node.append(larger)
    return np.reshape(merges, (-1, 3)), roots_by_node[-1]


def compute_merge_gains(tree: Floats, node_values: Floats) -> Floats:
    """Return, for each merge, the value of its node minus those of its children."""
    child_values = node_values[tree[:, :2].astype(int)]
    return node_values[len(tree) + 1 :] - child_values.sum(axis=1)
