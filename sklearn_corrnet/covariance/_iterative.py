"""Maximum likelihood matrix completion on any graph, by block coordinate ascent.

Of all matrices with the given entries on the edges, the maximum likelihood estimate has
the largest determinant. Each update replaces the non-edge entries of one column with
those that the node's neighbors imply, which increases the determinant (Hastie,
Tibshirani and Friedman, "The Elements of Statistical Learning", algorithm 17.1).

The initial matrix must be positive definite, so with few samples or missing values it
is shrunk toward the identity. The solver then alternates between solving the shrunk
problem and removing as much shrinkage as the minimum eigenvalue of the solution allows.
If that eigenvalue vanishes before the shrinkage does, no unshrunk solution exists.
"""

import numpy as np
from scipy.linalg import eigvalsh, inv

from ..structure._network import Network
from ..utils._numba import kernel
from ..utils._threads import limit_blas_threads
from ..utils._types import Floats, Ints
from ._chordal import MIN_SHRUNK_EIGENVALUE, Completion, compute_required_shrinkage

# The final solve has converged when no entry changes by this much in a sweep.
_FINAL_TOLERANCE = 1e-11
# The looser tolerance of the solves between two reductions of the shrinkage.
_INTERMEDIATE_TOLERANCE = 1e-4
# The maximum number of passes over all columns in one solve.
_MAX_SWEEPS = 2000
# The fraction of the minimum eigenvalue that one reduction of the shrinkage removes.
_STEP_FRACTION = 0.9
# A smaller step means that no unshrunk solution exists.
_MIN_STEP_SIZE = 1e-5


def complete_iteratively(network: Network, matrix: Floats) -> Completion:
    """Complete, in place, the correlations that ``matrix`` has on the edges."""
    indptr, neighbors, _ = network.neighbours()

    def sweep_until_converged(tolerance: float) -> None:
        for _ in range(_MAX_SWEEPS):
            if _sweep_columns(matrix, indptr, neighbors) < tolerance:
                break

    def change_shrinkage(old: float, new: float) -> float:
        """Rescale ``matrix`` from shrinkage ``old`` to ``new``, and return ``new``."""
        np.multiply(matrix, (1 - new) / (1 - old), out=matrix)
        np.fill_diagonal(matrix, 1)
        return new

    with limit_blas_threads(network.size**3):
        required = float(compute_required_shrinkage(_compute_min_eigenvalue(matrix)))
        shrinkage = change_shrinkage(0, required)
        while shrinkage:
            sweep_until_converged(_INTERMEDIATE_TOLERANCE)
            step_size = _STEP_FRACTION * _compute_min_eigenvalue(matrix)
            if step_size < _MIN_STEP_SIZE:
                # The solution is nearly singular, so back off to a larger shrinkage.
                larger = min(2 * shrinkage + MIN_SHRUNK_EIGENVALUE, (1 + shrinkage) / 2)
                shrinkage = change_shrinkage(shrinkage, larger)
                break
            smaller = max((shrinkage - step_size) / (1 - step_size), 0)
            shrinkage = change_shrinkage(shrinkage, smaller)
        sweep_until_converged(_FINAL_TOLERANCE)
        precision = inv(matrix, assume_a="gen")
    # The entries off the edges are 0 up to the solver's tolerance.
    source, target = network.source, network.target
    edge_values = (precision[source, target] + precision[target, source]) / 2
    diagonal = precision.diagonal().copy()
    precision[:] = 0
    precision[source, target] = precision[target, source] = edge_values
    np.fill_diagonal(precision, diagonal)
    return Completion(matrix, precision, np.full(network.size, float(shrinkage)))


def _compute_min_eigenvalue(matrix: Floats) -> float:
    return eigvalsh(matrix, subset_by_index=[0, 0])[0]


@kernel
def _sweep_columns(matrix: Floats, indptr: Ints, neighbors: Ints) -> float:
    """Update the non-edge entries of each column, and return the maximum change."""
    max_change = 0.0
    new_row = np.empty(len(matrix))
    for node in range(len(matrix)):
        # Regress the node on its neighbors.
        adjacent = neighbors[indptr[node] : indptr[node + 1]]
        degree = len(adjacent)
        block = np.empty((degree, degree))
        edge_values = np.empty(degree)
        for i in range(degree):
            edge_values[i] = matrix[node, adjacent[i]]
            for j in range(degree):
                block[i, j] = matrix[adjacent[i], adjacent[j]]
        coefficients = np.linalg.solve(block, edge_values) if degree else edge_values

        new_row[:] = 0
        for i in range(degree):
            neighbor_row, coefficient = matrix[adjacent[i]], coefficients[i]
            for column in range(len(new_row)):
                new_row[column] += coefficient * neighbor_row[column]
        # The diagonal and the edges are constraints, so they are restored exactly.
        new_row[node] = 1
        for i in range(degree):
            new_row[adjacent[i]] = edge_values[i]
        for column in range(len(new_row)):
            max_change = max(max_change, abs(new_row[column] - matrix[node, column]))
            matrix[node, column] = matrix[column, node] = new_row[column]
    return max_change
