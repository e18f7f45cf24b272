"""Maximum likelihood matrix completion on a chordal graph, in closed form.

On a TMFG this is LoGo (Barfuss et al., 2016). The nodes of a chordal graph have an
order in which the preceding neighbors of each node, its *parents*, form a clique. Each
node is then a linear regression on its parents, which needs only correlations on edges,
and the precision matrix is a sum of one small block per node. One Cholesky
factorization of a maximal clique gives the regressions of all of its nodes that have no
parent outside it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, tril

from ..structure._network import Network
from ..utils._numba import kernel
from ..utils._threads import CHUNK_ENTRIES, generate_slices
from ..utils._types import Floats, Ints

#: A matrix whose minimum eigenvalue is below this is treated as singular.
SINGULAR_EIGENVALUE_THRESHOLD = 1e-8
#: A singular matrix is shrunk until its minimum eigenvalue is at least this.
MIN_SHRUNK_EIGENVALUE = 0.01


class Completion(NamedTuple):
    """A completed correlation matrix, its inverse, and each feature's shrinkage."""

    correlation: Floats
    precision: Floats
    shrinkage: Floats


def complete_chordal(network: Network) -> Completion | None:
    """Complete the correlations on the edges. Return None for a non-chordal graph."""
    n_nodes = network.size
    indptr, neighbors, _ = network.neighbours()
    ranks = np.argsort(_order_by_maximum_cardinality(indptr, neighbors))
    ordered_network = network.moved(ranks, n_nodes)
    adjacency = ordered_network.sparse(np.ones(len(ordered_network.source)))
    edge_correlations = ordered_network.sparse(ordered_network.correlation)
    # Row k has an entry per parent of node k, which will be its regression coefficient.
    coefficients = csr_array(tril(adjacency))
    parent_counts = np.diff(coefficients.indptr)
    for cliques in _generate_maximal_cliques(coefficients):
        if not (_take_blocks(adjacency, cliques) == 1).all():
            return None

    # Shrinking a node adds independent noise to it, so its other cliques stay positive
    # definite.
    shrinkage = np.zeros(n_nodes)
    for cliques in _generate_maximal_cliques(coefficients):
        eigenvalues = np.linalg.eigvalsh(_take_blocks(edge_correlations, cliques))
        clique_shrinkage = compute_required_shrinkage(eigenvalues[:, 0])
        np.maximum.at(shrinkage, cliques, clique_shrinkage[:, None])

    residual_variance = np.ones(n_nodes)
    for cliques in _generate_maximal_cliques(coefficients):
        blocks = _take_blocks(edge_correlations, cliques)
        scale = np.sqrt(1 - shrinkage[cliques])
        blocks *= scale[:, :, None] * scale[:, None, :]
        blocks[:, np.eye(cliques.shape[1], dtype=bool)] = 1
        # Row i maps the first i + 1 members to the standardized residual of the last.
        whitening = np.linalg.inv(np.linalg.cholesky(blocks))
        for position in range(1, cliques.shape[1]):
            has_no_other_parent = parent_counts[cliques[:, position]] == position
            nodes = cliques[has_no_other_parent, position]
            rows = whitening[has_no_other_parent, position]
            entry_indices = coefficients.indptr[nodes, None] + np.arange(position)
            coefficients.data[entry_indices] = -rows[:, :position] / rows[:, [position]]
            residual_variance[nodes] = rows[:, position] ** -2

    correlation = np.eye(n_nodes)
    _fill_implied_correlations(
        correlation, coefficients.indptr, coefficients.indices, coefficients.data
    )
    correlation = correlation[np.ix_(ranks, ranks)]
    factor = diags_array(residual_variance**-0.5) @ (eye_array(n_nodes) - coefficients)
    precision = csr_array(factor.T @ factor)[ranks][:, ranks].toarray()
    return Completion(correlation, precision, shrinkage[ranks])


def compute_required_shrinkage(min_eigenvalue: Floats | float) -> Floats:
    """Compute the shrinkage toward the identity that makes a matrix positive definite.

    It is 0 for a nonsingular correlation matrix. Otherwise it raises ``min_eigenvalue``
    to its own magnitude, clipped to [``MIN_SHRUNK_EIGENVALUE``, 0.5].
    """
    shrunk_eigenvalue = np.clip(-min_eigenvalue, MIN_SHRUNK_EIGENVALUE, 0.5)
    return np.where(
        min_eigenvalue < SINGULAR_EIGENVALUE_THRESHOLD,
        (shrunk_eigenvalue - min_eigenvalue) / (1 - np.fmin(min_eigenvalue, 0)),
        0,
    )


def _generate_maximal_cliques(parents: csr_array) -> Iterator[Ints]:
    """Yield batches of candidate cliques of equal size, with a clique per row.

    A clique is the parents of a node, then the node itself. It is omitted if it is the
    parents of the next node, which leaves a complete graph with a single clique.
    """
    counts = np.diff(parents.indptr)
    is_maximal = counts > 0
    extended = np.flatnonzero(counts[1:] == counts[:-1] + 1)
    last_parents = parents.indices[parents.indptr[extended + 2] - 1]
    is_maximal[extended[last_parents == extended]] = False
    for n_parents in np.unique(counts[is_maximal]).tolist():
        nodes = np.flatnonzero(is_maximal & (counts == n_parents))
        for batch in generate_slices(len(nodes), CHUNK_ENTRIES // n_parents**2):
            entry_indices = parents.indptr[nodes[batch], None] + np.arange(n_parents)
            yield np.column_stack([parents.indices[entry_indices], nodes[batch]])


def _take_blocks(matrix: csr_array, cliques: Ints) -> Floats:
    """Return the submatrix of each row of ``cliques``, with 1 added to its diagonal."""
    rows, columns = np.broadcast_arrays(cliques[:, :, None], cliques[:, None, :])
    return matrix[rows.ravel(), columns.ravel()].reshape(rows.shape) + (rows == columns)


@kernel
def _order_by_maximum_cardinality(indptr: Ints, neighbors: Ints) -> Ints:
    """Order the nodes by maximum cardinality search (Tarjan and Yannakakis, 1984).

    Each step visits the node with the most visited neighbors. Invariants:

    - ``cardinalities[node]`` counts its visited neighbors, or is -1 once it is visited.
    - Each cardinality has a stack, a linked list that starts at ``heads[cardinality]``.
      A row of ``entries`` is (node, next entry), and the entry -1 ends a list.
    - An unvisited node is on the stack of its cardinality. Its stale entries on lower
      stacks are skipped when they are popped.
    """
    n_nodes = len(indptr) - 1
    cardinalities = np.zeros(n_nodes, np.int64)
    order = np.empty(n_nodes, np.int64)
    heads = np.full(n_nodes + 1, -1)
    entries = np.empty((n_nodes + len(neighbors), 2), np.int64)
    for node in range(n_nodes):
        entries[node, 0], entries[node, 1] = node, heads[0]
        heads[0] = node
    n_entries = n_nodes
    max_cardinality = 0
    n_visited = 0
    while n_visited < n_nodes:
        head = heads[max_cardinality]
        if head < 0:
            max_cardinality -= 1
            continue
        node = entries[head, 0]
        heads[max_cardinality] = entries[head, 1]
        if cardinalities[node] != max_cardinality:
            continue
        order[n_visited] = node
        cardinalities[node] = -1
        n_visited += 1
        for neighbor in neighbors[indptr[node] : indptr[node + 1]]:
            if cardinalities[neighbor] >= 0:
                cardinalities[neighbor] += 1
                cardinality = cardinalities[neighbor]
                entries[n_entries, 0] = neighbor
                entries[n_entries, 1] = heads[cardinality]
                heads[cardinality] = n_entries
                n_entries += 1
                max_cardinality = max(max_cardinality, cardinality)
    return order


@kernel
def _fill_implied_correlations(
    matrix: Floats, indptr: Ints, parents: Ints, coefficients: Floats
) -> None:
    """Fill an identity ``matrix`` with the correlations that the regressions imply.

    The other arguments are the CSR arrays of each node's coefficients on its parents.
    """
    for node in range(len(matrix)):
        row = matrix[node]
        for entry in range(indptr[node], indptr[node + 1]):
            parent_row, coefficient = matrix[parents[entry]], coefficients[entry]
            for column in range(node):
                row[column] += coefficient * parent_row[column]
        for column in range(node):
            matrix[column, node] = row[column]
