"""The reductions that can be reached by splitting subtrees off their clusters.

Features are in the order of the tree's leaves, so each node covers a contiguous range.
A reduction is a set of *selected* nodes. Each feature belongs to its nearest selected
ancestor, and is dropped if it has none::

    [ a  b  c  d  e ]  f     Selecting (a..e), (b, c) and e gives the clusters
        [b  c]   [e]         {a, d}, {b, c} and {e}, and drops f.

For feature selection there is no tree: every node is a single feature.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...utils._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Refinements:
    """A forest whose first ``n_features`` nodes are its leaves.

    Attributes
    ----------
    starts, stops : ndarray of shape (n_nodes,)
        The range of features under each node.
    parents : ndarray of shape (n_nodes,)
        A root is its own parent.
    initial : ndarray of shape (n_nodes,)
        Which nodes are selected in the coarsest reduction.
    is_candidate : ndarray of shape (n_nodes,)
        Which nodes may be split off.
    default_order : ndarray
        Nodes in the order in which they are split off without the target.
    """

    starts: Ints
    stops: Ints
    parents: Ints
    initial: Bools
    is_candidate: Bools
    default_order: Ints

    @classmethod
    def from_selection(cls, is_kept: Bools, default_order: Ints) -> Self:
        """Return the refinements that add single features to those in ``is_kept``."""
        nodes = np.arange(len(is_kept))
        is_candidate = np.isin(nodes, default_order)
        return cls(nodes, nodes + 1, nodes, is_kept, is_candidate, default_order)

    @cached_property
    def n_features(self) -> int:
        return int(self.stops.max())

    @property
    def is_selection(self) -> bool:
        """Whether there is no tree, so that features are kept or dropped."""
        return len(self.starts) == self.n_features

    @property
    def finest(self) -> Bools:
        """The reduction in which every candidate is split off."""
        return self.initial | self.is_candidate

    def without_separating(self, equals_next: Bools) -> Self:
        """Exclude the candidates whose range ends between two identical features.

        They move to the end of ``default_order``, which a given size may still reach.
        """
        is_inside = np.concatenate([[False], equals_next, [False]])
        is_candidate = (
            self.is_candidate & ~is_inside[self.starts] & ~is_inside[self.stops]
        )
        order = np.argsort(~is_candidate[self.default_order], kind="stable")
        return replace(
            self, is_candidate=is_candidate, default_order=self.default_order[order]
        )

    def find_smallest_candidates(self) -> Ints:
        """Return the smallest candidate above each feature, or -1 if there is none."""
        nodes = self._find_nearest_ancestors(self.is_candidate)
        return np.where(self.is_candidate[nodes], nodes, -1)

    def compute_labels(self, selected: Bools) -> Ints:
        """Return each feature's cluster, numbered from 0, or -1 if it is dropped."""
        owners = self._find_nearest_ancestors(selected)
        is_used = selected & (np.bincount(owners, minlength=len(selected)) > 0)
        return np.where(is_used, np.cumsum(is_used) - 1, -1)[owners]

    def count_clusters(self, selected: Bools) -> int:
        """Return the number of output features of a reduction."""
        return int(self.compute_labels(selected).max()) + 1

    @staticmethod
    def select_all(selected: Bools, nodes: Ints) -> Bools:
        """Return a copy of ``selected`` with ``nodes`` selected too."""
        selected = selected.copy()
        selected[nodes] = True
        return selected

    def select_until(self, selected: Bools, nodes: Ints, n_clusters: int) -> Bools:
        """Select ``nodes`` in turn until there are ``n_clusters``, or none is left."""
        selected, nodes = selected.copy(), nodes[~selected[nodes]]
        # A node adds one cluster, or none if it takes all that is left of its parent.
        while (
            nodes.size and (deficit := n_clusters - self.count_clusters(selected)) > 0
        ):
            selected[nodes[:deficit]], nodes = True, nodes[deficit:]
        return selected

    def sum_over_nodes(self, values: Floats) -> Floats:
        """Sum the rows of ``values``, one per feature, over each node's range."""
        totals = np.zeros((len(values) + 1, *values.shape[1:]))
        np.cumsum(values, axis=0, out=totals[1:])
        return totals[self.stops] - totals[self.starts]

    def _find_nearest_ancestors(self, mask: Bools) -> Ints:
        """Return each leaf's nearest ancestor-or-self in ``mask``, or its root."""
        nodes = np.where(mask, np.arange(len(mask)), self.parents)
        while not np.array_equal(next_nodes := nodes[nodes], nodes):
            nodes = next_nodes
        return nodes[: self.n_features]
