"""An undirected graph on the features, stored as edge arrays."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ..utils._pair_index import ravel_pair_index
from ..utils._types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Network:
    """An undirected graph, with its edges sorted by increasing distance.

    Attributes
    ----------
    size : int
        The number of nodes, including isolated nodes.
    source, target : ndarray of shape (n_edges,)
        The node indices of each edge, with ``source < target``.
    correlation, distance : ndarray of shape (n_edges,)
        The correlation and the distance of each edge.
    extras : dict of str to ndarray of shape (n_edges,)
        Additional edge attributes, by name.
    is_partial : bool
        Whether the correlations are partial correlations.
    """

    size: int
    source: Ints
    target: Ints
    correlation: Floats
    distance: Floats
    extras: dict[str, Floats] = field(default_factory=dict)
    is_partial: bool = False

    @classmethod
    def side_by_side(cls, parts: list[Network]) -> Network:
        """Return the disjoint union of networks that have the same number of nodes."""
        if len(parts) == 1:
            return parts[0]
        edge_arrays = [
            (part.source, part.target, part.correlation, part.distance)
            for part in parts
        ]
        source, target, correlation, distance = map(
            np.concatenate, zip(*edge_arrays, strict=True)
        )
        n_nodes = parts[0].size
        edge_counts = [len(part.source) for part in parts]
        offset = np.repeat(np.arange(len(parts)) * n_nodes, edge_counts)
        return cls(
            len(parts) * n_nodes,
            source + offset,
            target + offset,
            correlation,
            distance,
            is_partial=parts[0].is_partial,
        )

    @property
    def codes(self) -> Ints:
        """The flat pair index of each edge, ``source * size + target``."""
        return ravel_pair_index(self.source, self.target, self.size)

    @property
    def strength(self) -> Floats:
        """The absolute correlation of each edge, or 1 if its correlation is NaN."""
        return np.fmin(np.abs(self.correlation), 1.0)

    def neighbours(self) -> tuple[Ints, Ints, Ints]:
        """Return the adjacency lists in compressed sparse row (CSR) format.

        Returns
        -------
        indptr : ndarray of shape (n_nodes + 1,)
            The entries of node k are ``indptr[k]:indptr[k + 1]``.
        neighbors : ndarray of shape (2 * n_edges,)
            The adjacent nodes, in increasing order for each node.
        edge_indices : ndarray of shape (2 * n_edges,)
            The index of the edge to each of ``neighbors``.
        """
        nodes = np.concatenate([self.source, self.target])
        neighbors = np.concatenate(
            [self.target, self.source], dtype=np.uint32, casting="unsafe"
        )
        order = ravel_pair_index(nodes, neighbors, self.size).argsort()
        indptr = nodes[order].searchsorted(np.arange(self.size + 1))
        return indptr, neighbors[order], order % max(len(self.source), 1)

    def dense(self, values: Floats, elsewhere: float, dtype: type = float) -> Floats:
        """Return a symmetric array: ``values`` on the edges, ``elsewhere`` off them."""
        matrix: Floats = np.zeros((self.size, self.size), dtype)
        if elsewhere != 0:  # Zero pages take no memory until they are written.
            matrix[:] = elsewhere
        matrix[self.source, self.target] = matrix[self.target, self.source] = values
        return matrix

    def sparse(self, values: Floats) -> csr_array:
        """Return a symmetric CSR array with ``values`` on the edges, zeros included."""
        indptr, neighbors, edge_indices = self.neighbours()
        # Parts of SciPy and scikit-learn accept only 32-bit indices.
        dtype = np.int32 if len(edge_indices) < 2**31 else np.int64
        return csr_array(
            (values[edge_indices], neighbors.astype(dtype), indptr.astype(dtype)),
            shape=(self.size, self.size),
        )

    def links(self, left: slice, right: slice) -> Bools:
        """Return the mask of the edges with source in ``left``, target in ``right``."""
        mask = np.zeros((left.stop - left.start, right.stop - right.start), bool)
        edges = np.flatnonzero((self.source >= left.start) & (self.source < left.stop))
        source, target = self.source[edges], self.target[edges]
        is_in_tile = (target >= right.start) & (target < right.stop)
        mask[source[is_in_tile] - left.start, target[is_in_tile] - right.start] = True
        return mask

    def moved(self, places: Ints, size: int) -> Self:
        """Return the network on ``size`` nodes, with node k relabeled ``places[k]``."""
        source, target = np.sort(places[np.stack([self.source, self.target])], axis=0)
        return replace(self, size=size, source=source, target=target)
