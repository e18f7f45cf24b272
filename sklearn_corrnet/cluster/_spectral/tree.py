"""Building a linkage matrix for the clusters of a flat clustering."""

import numpy as np

from ...utils._labels import group_indices_by_label
from ...utils._threads import generate_slices
from ...utils._tiled_matrix import Submatrix, TiledMatrix
from ...utils._types import Floats, Ints
from .._linkage import build_linkage_matrix
from .._tree import HEIGHT_MARGIN_FACTOR, append_leaf_counts, attach_excluded_features

#: A larger cluster is linked in batches, which limits the size of distance matrices.
_MAX_BATCH_SIZE = 2048
#: The most members of a cluster that are used to estimate its distances to the others.
_MAX_SUBSAMPLE_SIZE = 24


def build_tree_from_labels(
    labels: Ints, distances: TiledMatrix, merge_singletons_last: bool
) -> Floats:
    """Return a tree with Ward's linkage within clusters, and average linkage between.

    Undoing the last merges gives ``labels``. With ``merge_singletons_last``, singletons
    are treated as unrelated features, and join the root one by one.
    """
    is_leaf = np.bincount(labels)[labels] > (1 if merge_singletons_last else 0)
    leaf_indices = np.cumsum(is_leaf) - 1
    n_leaves = int(is_leaf.sum())
    clusters = [
        members for members in group_indices_by_label(labels) if is_leaf[members[0]]
    ]
    merges: list[Floats] = []

    def append_subtree(nodes: Ints, subtree: Floats) -> int:
        """Append the merges of a subtree with the leaves ``nodes``; return its root."""
        nodes = np.append(nodes, n_leaves + len(merges) + np.arange(len(subtree)))
        children = nodes[subtree[:, :2].astype(int)]
        merges.extend(np.column_stack([children, subtree[:, 2]]))
        return nodes[-1]

    cluster_roots = []
    for members in clusters:
        batches = [
            members[batch] for batch in generate_slices(len(members), _MAX_BATCH_SIZE)
        ]
        subtrees = [
            _build_subtree(Submatrix(distances, batch).to_dense_array(0.0), "ward")
            for batch in batches
        ]
        batch_roots = [
            append_subtree(leaf_indices[batch], subtree)
            for batch, subtree in zip(batches, subtrees, strict=True)
        ]
        height = max(subtree[:, 2].max(initial=0) for subtree in subtrees)
        batch_tree = _build_subtree(np.full((len(batches),) * 2, height), "complete")
        cluster_roots.append(append_subtree(np.array(batch_roots), batch_tree))

    if len(clusters) > 1:
        cluster_distances = _estimate_mean_distances(clusters, distances)
        cluster_tree = _build_subtree(cluster_distances, "average")
        max_height = max((merge[2] for merge in merges), default=0)
        cluster_tree[:, 2] += HEIGHT_MARGIN_FACTOR * max_height
        append_subtree(np.array(cluster_roots), cluster_tree)
    tree = _sort_merges(np.reshape(merges, (-1, 3)), n_leaves)
    max_height = max((merge[2] for merge in merges), default=1.0)
    return attach_excluded_features(tree, is_leaf, HEIGHT_MARGIN_FACTOR * max_height)


def _build_subtree(distances: Floats, linkage: str) -> Floats:
    """Return the linkage matrix of ``distances``, which is empty for a single leaf."""
    if len(distances) > 1:
        return build_linkage_matrix(distances, linkage)
    return np.empty((0, 4))


def _estimate_mean_distances(clusters: list[Ints], distances: TiledMatrix) -> Floats:
    """Estimate the mean distance between each pair of clusters from subsamples."""
    max_size = max(min(_MAX_SUBSAMPLE_SIZE, _MAX_BATCH_SIZE // len(clusters)), 1)
    subsamples = [members[:: -(-len(members) // max_size)] for members in clusters]
    sizes = np.array([len(subsample) for subsample in subsamples])
    indices = np.concatenate(subsamples)
    ranks = np.argsort(np.argsort(indices))
    matrix = Submatrix(distances, np.sort(indices)).to_dense_array(0.0)
    matrix = matrix[np.ix_(ranks, ranks)]
    starts = np.cumsum(sizes) - sizes
    sums = np.add.reduceat(np.add.reduceat(matrix, starts), starts, axis=1)
    return (sums + sums.T) / 2 / np.outer(sizes, sizes)


def _sort_merges(merges: Floats, n_leaves: int) -> Floats:
    """Return the linkage matrix of unsorted merges, each two children and a height."""
    order = np.argsort(merges[:, 2], kind="stable")
    new_nodes = np.append(np.arange(n_leaves), n_leaves + np.argsort(order))
    children = np.sort(new_nodes[merges[order, :2].astype(int)])
    return append_leaf_counts(np.column_stack([children, merges[order, 2]]))
