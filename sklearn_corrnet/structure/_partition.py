"""A clustering of the features, with an optional dendrogram."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..utils._labels import group_indices_by_label, renumber_labels
from ..utils._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Partition:
    """An assignment of features to clusters, by any clustering method.

    Attributes
    ----------
    labels : ndarray of shape (n_features,)
        The cluster label of each feature, from 0, or -1 for an unassigned feature.
    tree : ndarray of shape (n_features - 1, 4) or None
        A linkage matrix in SciPy's format, in which each cluster is a subtree.
    linkage : str
        The linkage method that built the tree.
    height : float or None
        A height at which cutting the tree gives the clusters, if one exists.
    """

    labels: Ints
    tree: Floats | None = None
    linkage: str = ""
    height: float | None = None

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return int(self.labels.max(initial=-1)) + 1

    def members(self) -> list[Ints]:
        """Return the sorted feature indices of each cluster."""
        return group_indices_by_label(self.labels)

    def links(self, left: slice, right: slice) -> Bools:
        """Return the mask of same-cluster pairs in rows ``left``, columns ``right``."""
        row_labels = self.labels[left, None]
        return (row_labels == self.labels[right]) & (row_labels >= 0)

    def overlaps(self, other: Partition) -> Ints:
        """Return the contingency matrix of shape (n_clusters, other.n_clusters).

        A feature is counted only if both partitions assign it to a cluster.
        """
        shape = self.n_clusters, other.n_clusters
        is_assigned = (self.labels >= 0) & (other.labels >= 0)
        flat_indices = np.ravel_multi_index(
            (self.labels[is_assigned], other.labels[is_assigned]), shape
        )
        return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)

    def without_small(self, min_size: int) -> Self:
        """Return the partition without clusters of fewer than ``min_size`` features.

        Their features get the label -1, and the other clusters are renumbered.
        """
        cluster_sizes = np.bincount(self.labels + 1)[1:]
        is_kept = cluster_sizes >= min_size
        if is_kept.all():
            return self
        new_labels = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        return replace(self, labels=np.append(new_labels, -1)[self.labels])

    def unsorted(self, order: Ints) -> Self:
        """Undo a permutation: move feature k to ``order[k]`` in the labels and tree.

        The clusters are renumbered in order of first appearance.
        """
        labels = self.labels[np.argsort(order)]
        labels[labels >= 0] = renumber_labels(labels[labels >= 0])
        assert self.tree is not None
        new_node_indices = np.append(order, len(order) + np.arange(len(order)))
        tree = self.tree.copy()
        tree[:, :2] = np.sort(new_node_indices[tree[:, :2].astype(int)])
        return replace(self, labels=labels, tree=tree)

    def moved(self, places: Ints, size: int) -> Self:
        """Return the partition on ``size`` features, with feature k at ``places[k]``.

        The additional features get the label -1, and the tree is dropped.
        """
        labels = np.full(size, -1)
        labels[places] = self.labels
        return replace(self, labels=labels, tree=None, height=None)
