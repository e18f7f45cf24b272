"""The interface of the on-line planarity test."""

import numpy as np

from ...utils._threads import generate_slices
from ...utils._types import Ints
from .insertion import initialize_forest, insert_edges
from .spqr import allocate_spqr_table

# Limits the work per kernel call: KeyboardInterrupt is raised only between calls.
_MAX_PAIRS_PER_CALL = 2**18


class PlanarGraph:
    """A planar graph that starts as a forest and gains edges within its trees.

    Attributes
    ----------
    n_nodes : int
        The number of vertices.
    edges : ndarray of shape (n_edges,)
        The pair indices of the edges, starting with ``forest_edges``.
    spqr : ndarray
        The table of all embeddings, as described in the module ``spqr``.
    """

    def __init__(self, n_nodes: int, forest_edges: Ints) -> None:
        self.n_nodes = n_nodes
        self.edges = forest_edges
        self.spqr = allocate_spqr_table(n_nodes)
        initialize_forest(self.spqr, n_nodes, forest_edges)

    @property
    def n_remaining_edges(self) -> int:
        """The number of edges by which the graph falls short of maximal planar."""
        return max(3 * (self.n_nodes - 2), self.n_nodes - 1) - len(self.edges)

    def add_feasible_edges(self, pair_indices: Ints) -> None:
        """Test the pairs in order, and add each one that keeps the graph planar."""
        for batch in generate_slices(len(pair_indices), _MAX_PAIRS_PER_CALL):
            if self.n_remaining_edges:
                is_added = np.zeros(batch.stop - batch.start, dtype=bool)
                insert_edges(
                    self.spqr,
                    self.n_nodes,
                    pair_indices[batch],
                    is_added,
                    self.n_remaining_edges,
                )
                self.edges = np.concatenate([self.edges, pair_indices[batch][is_added]])
