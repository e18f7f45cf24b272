"""Block coordinate descent on the dual of the graphical lasso.

The dual maximizes log det W subject to abs(W - S) <= alpha off the diagonal, and a unit
diagonal. With the rest of W fixed, the best column j is w = W b, where b[j] = 0 and b
minimizes the lasso objective b' W b / 2 - b' S[j] + alpha |b|_1::

        j
    x x w x x       Only the rows of W in the active set of b (x) are read.
    x x w x x
    w w 1 w w  j    W stays positive definite, because a column is replaced only if its
    . . w . .       Schur complement 1 - b' w is positive. That holds for an inexact b
    . . w . .       too, so each lasso is solved only as accurately as W is known.

A NaN in S fails every comparison, so its pair is unconstrained and is never an edge.
The loops index 2D arrays directly, because a view of a short row costs more than it.
"""

import numpy as np

from ...utils._numba import kernel, reduction_kernel, reduction_subroutine, subroutine
from ...utils._types import Floats, Ints

# Each visit of a column reduces the KKT residual of its lasso by this factor.
_RESIDUAL_REDUCTION = 0.1
# The limit on abs(W - S) - alpha, as a fraction of what could make W indefinite.
_FEASIBILITY_MARGIN = 0.1
# Below this, a residual is rounding error.
_MIN_RESIDUAL = 1e-14
# These limits bound the work per column. The next sweep continues from the result.
_MAX_ACTIVE_SET_UPDATES = 30
_MAX_LASSO_ITERATIONS = 50
# The rows of the scratch array, which has an entry for each active coefficient.
_VALUE, _RESIDUAL, _GRADIENT, _DIRECTION, _PRODUCT = range(5)


@reduction_kernel
def update_columns(
    correlation: Floats,
    alpha: float,
    covariance: Floats,
    coefficients: Floats,
    start: int,
    stop: int,
    max_sweeps: int,
    tolerance: float,
    overrelaxation: float,
) -> tuple[float, int]:
    """Sweep over columns ``start:stop`` until no entry changes by over ``tolerance``.

    ``covariance`` is W, and row j of ``coefficients`` is the b of column j. Both are
    updated in place. Each step is extended by the fraction ``overrelaxation``, at most
    0.5, where that is safe. Returns the last sweep's largest change, and the number of
    sweeps.
    """
    n_features = len(correlation)
    active = np.empty(n_features, np.uint64)
    column = np.empty(n_features)
    gram = np.empty((n_features, n_features | 8))  # The padding avoids cache conflicts.
    scratch = np.empty((5, n_features))
    max_change, n_sweeps = np.inf, 0
    while max_change > tolerance and n_sweeps < max_sweeps:
        max_change = 0.0
        n_sweeps += 1
        for j in range(start, stop):
            schur_complement = _solve_column(
                correlation,
                alpha,
                covariance,
                coefficients,
                j,
                active,
                gram,
                scratch,
                column,
            )
            if not schur_complement > 0:
                max_change = max(max_change, alpha)
                continue
            column[j] = 1.0
            change, slope = 0.0, 0.0
            for i in range(n_features):
                change = max(change, abs(column[i] - covariance[j, i]))
                slope += coefficients[j, i] * (column[i] - covariance[j, i])
            max_change = max(max_change, change)
            # The first bound keeps the Schur complement positive beyond the optimum.
            is_safe = 4 * abs(slope) < schur_complement and 2 * change < alpha
            factor = overrelaxation if is_safe else 0.0
            for i in range(n_features):
                entry = column[i] + factor * (column[i] - covariance[j, i])
                covariance[j, i] = covariance[i, j] = entry
    return max_change, n_sweeps


@kernel
def interpolate_start(
    first_covariance: Floats,
    first_precision: Floats,
    second_covariance: Floats,
    second_precision: Floats,
    first_weight: float,
) -> tuple[Floats, Floats]:
    """Return the covariance and the lasso coefficients of a mean of two solutions."""
    n_features, second_weight = len(first_covariance), 1 - first_weight
    covariance = np.empty((n_features, n_features))
    coefficients = np.empty((n_features, n_features))
    for j in range(n_features):
        first_scale = -first_weight / first_precision[j, j]
        second_scale = -second_weight / second_precision[j, j]
        for i in range(n_features):
            covariance[j, i] = first_weight * first_covariance[j, i]
            covariance[j, i] += second_weight * second_covariance[j, i]
            coefficients[j, i] = first_scale * first_precision[j, i]
            coefficients[j, i] += second_scale * second_precision[j, i]
        covariance[j, j], coefficients[j, j] = 1.0, 0.0
    return covariance, coefficients


@kernel
def build_precision(covariance: Floats, coefficients: Floats) -> Floats:
    """Build the symmetric precision, with 0 unless both ends select a pair."""
    n_features = len(covariance)
    precision = np.empty((n_features, n_features))
    for j in range(n_features):
        schur_complement = 1.0
        for i in range(n_features):
            schur_complement -= coefficients[j, i] * covariance[j, i]
        precision[j, j] = 1 / max(schur_complement, _MIN_RESIDUAL)
        for i in range(j):
            entry = 0.0
            if coefficients[j, i] * coefficients[i, j] > 0:
                entry -= coefficients[j, i] * precision[j, j] / 2
                entry -= coefficients[i, j] * precision[i, i] / 2
            precision[i, j] = precision[j, i] = entry
    return precision


@kernel
def evaluate_precision(
    correlation: Floats, alpha: float, precision: Floats, inverse: Floats
) -> tuple[float, float, int]:
    """Return the KKT residual, trace(S precision) and the number of edges.

    Only the lower triangle of ``inverse``, the inverse of ``precision``, is read.
    """
    residual, trace, n_edges = 0.0, 0.0, 0
    for j in range(len(precision)):
        residual = max(residual, abs(inverse[j, j] - 1))
        trace += precision[j, j]
        for i in range(j):
            violation = _compute_violation(
                inverse[j, i] - correlation[j, i], precision[j, i], alpha
            )
            if violation > residual:
                residual = violation
            if precision[j, i] != 0:
                trace += 2 * precision[j, i] * correlation[j, i]
                n_edges += 1
    return residual, trace, n_edges


@subroutine
def _compute_violation(residual: float, coefficient: float, alpha: float) -> float:
    """Return how far ``residual`` is outside alpha times the subgradient of abs."""
    if coefficient == 0:
        return abs(residual) - alpha
    return abs(residual - np.copysign(alpha, coefficient))


@reduction_subroutine
def _solve_column(
    correlation: Floats,
    alpha: float,
    covariance: Floats,
    coefficients: Floats,
    j: int,
    active: Ints,
    gram: Floats,
    scratch: Floats,
    column: Floats,
) -> float:
    """Improve the lasso of column j, set ``column`` to W b, and return 1 - b' W b.

    Returns 0 if the active set is still incomplete.
    """
    n_features = len(correlation)
    tolerance, schur_complement = _MIN_RESIDUAL, 0.0
    for iteration in range(_MAX_ACTIVE_SET_UPDATES):
        n_active = 0
        for i in range(n_features):
            active[n_active] = i
            n_active += coefficients[j, i] != 0
        for k in range(n_active):
            scratch[_VALUE, k] = coefficients[j, active[k]]
        for k in range(n_active):
            row, product = active[k], 0.0
            for m in range(n_active):
                gram[k, m] = covariance[row, active[m]]
            for m in range(n_active):
                product += gram[k, m] * scratch[_VALUE, m]
            scratch[_RESIDUAL, k] = correlation[j, row] - product
        if iteration < 2:  # The second iteration is the first to include violators.
            residual = min(_compute_max_violation(scratch, n_active, alpha), alpha)
            tolerance = max(tolerance, _RESIDUAL_REDUCTION * residual)
        _solve_lasso(gram, scratch, n_active, alpha, tolerance)

        _combine_rows(covariance, active, scratch, n_active, column)
        schur_complement, l1_norm = 1.0, 0.0
        for k in range(n_active):
            coefficients[j, active[k]] = scratch[_VALUE, k]
            schur_complement -= scratch[_VALUE, k] * column[active[k]]
            l1_norm += abs(scratch[_VALUE, k])
        column[j] = 1.0
        n_violators = 0
        for i in range(n_features):
            is_violated = abs(correlation[j, i] - column[i]) > alpha + tolerance
            n_violators += is_violated & (coefficients[j, i] == 0)
        if n_violators:
            _add_violators(correlation, alpha, covariance, coefficients, j, column)
            schur_complement = 0.0
        elif tolerance > _MIN_RESIDUAL and (
            tolerance * l1_norm > _FEASIBILITY_MARGIN * schur_complement
        ):
            tolerance = max(tolerance * _RESIDUAL_REDUCTION, _MIN_RESIDUAL)
        else:
            break
    return schur_complement


@subroutine
def _add_violators(
    correlation: Floats,
    alpha: float,
    covariance: Floats,
    coefficients: Floats,
    j: int,
    column: Floats,
) -> None:
    """Take a coordinate step for each inactive feature that violates its constraint.

    Each step updates ``column``, so that few features of a correlated group enter.
    """
    for i in range(len(column)):
        residual = correlation[j, i] - column[i]
        if abs(residual) > alpha and coefficients[j, i] == 0 and i != j:
            coefficients[j, i] = step = residual - np.copysign(alpha, residual)
            for m in range(len(column)):
                column[m] += step * covariance[i, m]


@reduction_subroutine
def _combine_rows(
    matrix: Floats, rows: Ints, scratch: Floats, n_rows: int, result: Floats
) -> None:
    """Set ``result`` to the sum of the rows times their coefficients, four at once."""
    for i in range(len(result)):
        result[i] = 0.0
    for k in range(0, n_rows - 3, 4):
        row_0, row_1, row_2, row_3 = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        value_0, value_1 = scratch[_VALUE, k], scratch[_VALUE, k + 1]
        value_2, value_3 = scratch[_VALUE, k + 2], scratch[_VALUE, k + 3]
        for i in range(len(result)):
            result[i] += (
                value_0 * matrix[row_0, i]
                + value_1 * matrix[row_1, i]
                + value_2 * matrix[row_2, i]
                + value_3 * matrix[row_3, i]
            )
    for k in range(n_rows - n_rows % 4, n_rows):
        row_0, value_0 = rows[k], scratch[_VALUE, k]
        for i in range(len(result)):
            result[i] += value_0 * matrix[row_0, i]


@subroutine
def _compute_max_violation(scratch: Floats, n_active: int, alpha: float) -> float:
    """Return the KKT residual of the lasso on the active set."""
    result = 0.0
    for k in range(n_active):
        violation = _compute_violation(scratch[_RESIDUAL, k], scratch[_VALUE, k], alpha)
        result = max(result, violation)
    return result


@reduction_subroutine
def _solve_lasso(
    gram: Floats, scratch: Floats, n_active: int, alpha: float, tolerance: float
) -> None:
    """Update the active coefficients and their residuals, to within ``tolerance``.

    A pass of coordinate descent finds the signs. Conjugate gradients then minimize
    with the signs fixed, which a dominant eigenvalue does not slow down.
    """
    for _ in range(_MAX_LASSO_ITERATIONS):
        for k in range(n_active):
            unpenalized = scratch[_VALUE, k] + scratch[_RESIDUAL, k]
            value = unpenalized - min(max(unpenalized, -alpha), alpha)
            step, scratch[_VALUE, k] = value - scratch[_VALUE, k], value
            for m in range(n_active):
                scratch[_RESIDUAL, m] -= step * gram[k, m]
        if _compute_max_violation(scratch, n_active, alpha) <= 2 * tolerance:
            return
        _run_conjugate_gradients(gram, scratch, n_active, alpha, tolerance)
        if _compute_max_violation(scratch, n_active, alpha) <= 2 * tolerance:
            return


@reduction_subroutine
def _run_conjugate_gradients(
    gram: Floats, scratch: Floats, n_active: int, alpha: float, tolerance: float
) -> None:
    """Minimize over the nonzero coefficients, without changing a sign."""
    previous_norm = np.inf
    for k in range(n_active):
        scratch[_DIRECTION, k] = 0.0
    for _ in range(2 * n_active):
        squared_norm, n_unconverged = 0.0, 0
        for k in range(n_active):
            slope = scratch[_RESIDUAL, k] - np.copysign(alpha, scratch[_VALUE, k])
            scratch[_GRADIENT, k] = slope = slope if scratch[_VALUE, k] != 0 else 0.0
            squared_norm += slope**2
            n_unconverged += abs(slope) > 2 * tolerance
        if not n_unconverged:
            return
        ratio, previous_norm = squared_norm / previous_norm, squared_norm
        for k in range(n_active):
            scratch[_DIRECTION, k] *= ratio
            scratch[_DIRECTION, k] += scratch[_GRADIENT, k]
        curvature = 0.0
        for k in range(n_active):
            product = 0.0
            for m in range(n_active):
                product += gram[k, m] * scratch[_DIRECTION, m]
            scratch[_PRODUCT, k] = product
            curvature += product * scratch[_DIRECTION, k]
        if not curvature > 0:
            return
        step, blocking_index = squared_norm / curvature, -1
        for k in range(n_active):
            value, direction = scratch[_VALUE, k], scratch[_DIRECTION, k]
            if value * (value + step * direction) < 0:
                step, blocking_index = -value / direction, k
        for k in range(n_active):
            scratch[_VALUE, k] += step * scratch[_DIRECTION, k]
            scratch[_RESIDUAL, k] -= step * scratch[_PRODUCT, k]
        if blocking_index >= 0:  # A coefficient reached 0, so restart without it.
            scratch[_VALUE, blocking_index], previous_norm = 0.0, np.inf
