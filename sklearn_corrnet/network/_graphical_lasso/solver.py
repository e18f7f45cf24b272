"""The graphical lasso at one penalty, solved for each connected component.

The connected components of the solution are those of the graph abs(S) > alpha (Mazumder
and Hastie 2012). A solution stores a dense block for each; other features are isolated.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...utils._memory import check_memory
from ...utils._numba import kernel
from ...utils._threads import generate_slices
from ...utils._types import Floats, Ints
from .descent import (
    build_precision,
    evaluate_precision,
    interpolate_start,
    update_columns,
)

# Up to this number of features, splitting into components costs more than it saves.
_MAX_UNSPLIT_FEATURES = 64
# The number of column updates per kernel call, times the squared block size.
# KeyboardInterrupt is raised only between calls.
_WORK_PER_CALL = 2**23
# The solver stops after this number of sweeps, even without a certificate.
_MAX_SWEEPS = 1000
# Overrelaxation has no convergence guarantee, so it ends after this number of sweeps.
_MAX_OVERRELAXED_SWEEPS = 200
# Below this, the change of a sweep is rounding error.
_MIN_CHANGE = 1e-14
# A matrix with a smaller Cholesky pivot is singular, up to rounding error.
_MIN_PIVOT = 1e-10
# The matrices of a block's size that exist while it is solved.
_N_WORKING_MATRICES = 7


class Block(NamedTuple):
    """The solution on one connected component.

    Attributes
    ----------
    indices : ndarray of shape (block_size,)
        The increasing indices of the features.
    covariance, precision : ndarray of shape (block_size, block_size)
    log_determinant, trace : float
        log det(precision) and trace(S precision).
    n_edges : int
    kkt_residual : float
    """

    indices: Ints
    covariance: Floats
    precision: Floats
    log_determinant: float
    trace: float
    n_edges: int
    kkt_residual: float


class Solution:
    """A block-diagonal precision matrix that is the identity outside of ``blocks``.

    Attributes
    ----------
    deviance : float
        trace(S precision) - log det(precision).
    n_bytes : int
        The memory of the blocks.
    """

    def __init__(self, alpha: float, n_features: int, blocks: list[Block]) -> None:
        self.alpha = alpha
        self.n_features = n_features
        self.blocks = blocks
        self.n_edges = self.n_bytes = 0
        self.log_determinant = self.kkt_residual = 0.0
        trace = float(n_features)
        for block in blocks:
            self.n_edges += block.n_edges
            self.n_bytes += 2 * block.precision.nbytes
            self.log_determinant += block.log_determinant
            self.kkt_residual = max(self.kkt_residual, block.kkt_residual)
            trace += block.trace - len(block.indices)
        self.deviance = trace - self.log_determinant

    def take_matrices(self, indices: Ints) -> tuple[Floats, Floats]:
        """Return the covariance and the precision among increasing ``indices``.

        They may be a block's own arrays, so they must not be modified.
        """
        if not self.blocks:
            return (np.eye(len(indices)),) * 2
        if len(self.blocks[0].indices) == len(indices) == self.n_features:
            return self.blocks[0].covariance, self.blocks[0].precision
        numbers, positions = self._locations[:, indices]
        covariance, precision = np.eye(len(indices)), np.eye(len(indices))
        for number in np.unique(numbers[numbers >= 0]):
            block, members = self.blocks[number], np.flatnonzero(numbers == number)
            if len(members) == len(indices) == len(block.indices):
                return block.covariance, block.precision
            source = np.ix_(positions[members], positions[members])
            covariance[np.ix_(members, members)] = block.covariance[source]
            precision[np.ix_(members, members)] = block.precision[source]
        return covariance, precision

    def count_common_edges(self, other: Solution) -> int:
        """Count the edges that ``other`` has too, with the same sign."""
        n_entries = 0
        for block in self.blocks:
            products = block.precision * other.take_matrices(block.indices)[1]
            n_entries += int(np.count_nonzero(products > 0)) - len(block.indices)
        return n_entries // 2

    @cached_property
    def _locations(self) -> Ints:
        """Each feature's block number, or -1, and its position in that block."""
        locations = np.full((2, self.n_features), -1)
        for number, block in enumerate(self.blocks):
            locations[0, block.indices] = number
            locations[1, block.indices] = np.arange(len(block.indices))
        return locations


class Solver:
    """Solves the graphical lasso of one correlation matrix, at any penalty.

    Parameters
    ----------
    correlation : ndarray of shape (n_features, n_features)
        A positive semidefinite matrix with a unit diagonal.
    target : ndarray of shape (n_features, n_features)
        The same matrix, with NaN for the pairs that must not be edges.

    Attributes
    ----------
    empty_solution : Solution
        The solution at the smallest penalty that leaves no edge.
    """

    def __init__(self, correlation: Floats, target: Floats) -> None:
        self.correlation = correlation
        self.n_features = len(correlation)
        self._target = target
        self._all_indices = np.arange(self.n_features)
        max_alpha = 0.0
        for rows in generate_slices(self.n_features, 256):
            magnitudes = np.abs(np.triu(target[rows], rows.start + 1))
            max_alpha = np.fmax.reduce(magnitudes, None, initial=max_alpha)
        self.empty_solution = Solution(float(max_alpha), self.n_features, [])

    def solve(
        self,
        alpha: float,
        tolerance: float,
        above: Solution | None = None,
        below: Solution | None = None,
        n_stored_bytes: int = 0,
    ) -> Solution:
        """Solve to a KKT residual of ``tolerance``.

        The solutions at a larger and at a smaller penalty, ``above`` and ``below``,
        give the starting point. ``n_stored_bytes`` is added in the memory check.
        """
        if alpha >= self.empty_solution.alpha:
            return Solution(alpha, self.n_features, [])
        components = self._find_components(alpha, n_stored_bytes)
        if alpha == 0:
            self._check_invertible()
        above = above or self.empty_solution
        blocks = [
            _solve_block(
                indices,
                _take_block(self._target, indices),
                alpha,
                tolerance,
                *self._interpolate_start(indices, alpha, above, below),
            )
            for indices in components
        ]
        return Solution(alpha, self.n_features, blocks)

    def _check_invertible(self) -> None:
        """Raise ValueError if the unpenalized likelihood has no maximum."""
        log_determinant, factor = compute_log_determinant(self.correlation)
        if log_determinant == -np.inf or factor.diagonal().min() ** 2 < _MIN_PIVOT:
            raise ValueError(
                "alpha=0 has no solution, because the correlation matrix is singular. "
                "Pass a positive alpha."
            )

    def _find_components(self, alpha: float, n_stored_bytes: int) -> list[Ints]:
        """Return the feature indices of each component with more than one feature."""
        if self.n_features <= _MAX_UNSPLIT_FEATURES:
            return [self._all_indices]
        labels = _label_components(self._target, alpha)
        order = np.argsort(labels, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
        components: list[Ints] = [indices for indices in groups if len(indices) > 1]
        block_sizes = [len(indices) for indices in components]
        n_entries = 3 * self.n_features**2 + 2 * sum(size**2 for size in block_sizes)
        check_memory(
            8 * (n_entries + _N_WORKING_MATRICES * max(block_sizes) ** 2)
            + n_stored_bytes,
            f"The graphical lasso at alpha={alpha:.3g}, which connects "
            f"{max(block_sizes):,} columns,",
            "Use a larger alpha, or fewer columns.",
        )
        return components

    def _interpolate_start(
        self, indices: Ints, alpha: float, above: Solution, below: Solution | None
    ) -> tuple[Floats, Floats]:
        """Return the initial covariance and lasso coefficients of a block.

        Interpolation that is linear in alpha keeps the covariance feasible and
        positive definite. Without ``below``, the other end is S, at alpha = 0.
        """
        upper = above.take_matrices(indices)
        if below is None:
            lower = _take_block(self.correlation, indices), upper[1]
            return interpolate_start(*upper, *lower, alpha / above.alpha)
        weight = (alpha - below.alpha) / (above.alpha - below.alpha)
        return interpolate_start(*upper, *below.take_matrices(indices), weight)


def compute_log_determinant(matrix: Floats) -> tuple[float, Floats]:
    """Return log det, or -inf unless positive definite, and the Cholesky factor."""
    factor, info = lapack.dpotrf(matrix.T, clean=False)
    return -np.inf if info else 2 * sum(
        map(math.log, factor.diagonal().tolist())
    ), factor


def _take_block(matrix: Floats, indices: Ints) -> Floats:
    return matrix if len(indices) == len(matrix) else matrix[np.ix_(indices, indices)]


def _solve_block(
    indices: Ints,
    target: Floats,
    alpha: float,
    tolerance: float,
    covariance: Floats,
    coefficients: Floats,
) -> Block:
    """Alternate sweeps and checks of the certificate, until that holds."""
    block_size = len(indices)
    columns_per_call = max(_WORK_PER_CALL // block_size**2, 4)
    batches = generate_slices(block_size, columns_per_call)
    sweeps_per_call = min(max(columns_per_call // block_size, 1), 50)
    # As in successive overrelaxation, the best factor grows with the problem size.
    overrelaxation = 0.5 * block_size / (block_size + 50)
    # A small block converges fast, so its residual is well below the last change.
    max_change, total_sweeps = tolerance * max(0.5, min(60 / block_size, 2.5)), 0
    while True:
        change = np.inf
        while change > max_change and total_sweeps < _MAX_SWEEPS:
            change = 0.0
            for batch in batches:
                batch_change, n_sweeps = update_columns(
                    target,
                    alpha,
                    covariance,
                    coefficients,
                    batch.start,
                    batch.stop,
                    sweeps_per_call,
                    max_change,
                    overrelaxation * (total_sweeps < _MAX_OVERRELAXED_SWEEPS),
                )
                change = max(change, batch_change)
            total_sweeps += n_sweeps
        precision = build_precision(covariance, coefficients)
        block = _certify_block(indices, target, alpha, covariance, precision)
        is_exhausted = total_sweeps >= _MAX_SWEEPS or max_change <= _MIN_CHANGE
        if block.kkt_residual <= tolerance or is_exhausted:
            return block
        # Near the solution, the residual is proportional to the change.
        reduction = max(tolerance / block.kkt_residual / 2, 1e-3)
        max_change = max(change * reduction, _MIN_CHANGE)


def _certify_block(
    indices: Ints, target: Floats, alpha: float, covariance: Floats, precision: Floats
) -> Block:
    """Compute the KKT residual of ``precision``, which is made positive definite.

    An unconverged iterate can be indefinite. Raising its diagonal keeps its zeros.
    """
    log_determinant, factor = compute_log_determinant(precision)
    increase = 1e-12
    while not math.isfinite(log_determinant):
        precision.flat[:: len(precision) + 1] *= 1 + increase
        if increase > len(precision):  # Only a non-finite entry gets this far.
            precision = np.eye(len(precision))
        log_determinant, factor = compute_log_determinant(precision)
        increase *= 30
    inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
    residual, trace, n_edges = evaluate_precision(target, alpha, precision, inverse)
    return Block(
        indices, covariance, precision, log_determinant, trace, n_edges, residual
    )


@kernel
def _label_components(matrix: Floats, threshold: float) -> Ints:
    """Label the components of abs(matrix) > threshold, without building that graph."""
    n_nodes = len(matrix)
    labels = np.full(n_nodes, -1)
    stack = np.empty(n_nodes, np.int64)
    for root in range(n_nodes):
        if labels[root] >= 0:
            continue
        labels[root] = stack[0] = root
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            for neighbor in range(root + 1, n_nodes):
                if labels[neighbor] < 0 and abs(matrix[node, neighbor]) > threshold:
                    labels[neighbor], stack[stack_size] = root, neighbor
                    stack_size += 1
    return labels
