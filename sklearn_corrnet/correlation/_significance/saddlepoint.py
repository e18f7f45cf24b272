"""A saddlepoint approximation to the permutation distribution of a correlation.

Let T = sum(x y) for standardized features x and y. If each row drew its bin of y
independently, T would have a simple cumulant generating function. A permutation of y is
such a draw, conditional on each bin being drawn as often as it occurs. So the draws are
exponentially tilted,

    P(bin j | x) proportional to count_j exp(t x y_j + s_j),

until the expectations of T and of the bin counts equal their observed values. This is
Skovgaard's double saddlepoint ("Saddlepoint expansions for conditional distributions",
1987). The variation within bins adds a normal term. Under the tilt, a count of variance
V equals its mean with a probability of about 1 / sqrt(1 + 2 pi V). Unlike the usual
normal density, that is correct at V = 0, as when rare indicator variables are equal.

Invariants:

* The arguments ``x`` and ``y`` are summaries, as defined in ``distributions``.
* ``t_index`` is the number of nonempty bins of y, minus 1. The unknowns are s_1 to
  s_t_index at the indices 0 to t_index - 1, and t at ``t_index``. s_0 is fixed at 0.
* All intermediate arrays are rows of one ``workspace``, so nothing is allocated:

      _TILT            the unknowns
      _NEWTON_STEP     the inverse Hessian times the gradient
      _GRADIENT
      _TILTED_COUNTS   the unnormalized P(bin j | x) of one bin of x
      _HESSIAN + j     row j of the Hessian's lower triangle
      _FACTOR + j      row j of L in its factorization L D L', with D on the diagonal
"""

import numpy as np

from ...utils._numba import subroutine
from ...utils._types import Floats
from .distributions import (
    BIN_COUNTS,
    BIN_MEANS,
    EXPLAINED,
    LATTICE_STEP,
    N_BINS,
    N_OCCUPIED,
    N_SAMPLES,
)

_TILT, _NEWTON_STEP, _GRADIENT, _TILTED_COUNTS, _HESSIAN = range(5)
_FACTOR = _HESSIAN + N_BINS
WORKSPACE_SHAPE = _FACTOR + N_BINS, N_BINS

# The limit on evaluations of the objective, including those of the line search.
_MAX_ITER = 200
# The convergence tolerance of the log probability.
_TOLERANCE = 0.01
# The limit on the change of any log odds in one step.
_MAX_STEP = 6.0
# Keeps the Hessian invertible in Newton's method.
_RIDGE = 1e-9
# Added to a count's variance V, it turns the normal density into 1 / sqrt(1 + 2 pi V).
_DISCRETENESS_RIDGE = 1 / (2 * np.pi)


@subroutine
def compute_log_tail_probability(
    x: Floats, y: Floats, correlation: float, workspace: Floats
) -> float:
    """Compute the log of the one-sided p-value of ``correlation`` if y is permuted.

    ``x`` and ``y`` must have the same ``N_SAMPLES``. ``workspace`` is overwritten.
    """
    n_samples = x[N_SAMPLES]
    t_index = int(y[N_OCCUPIED]) - 1
    sign = 1.0 if correlation > 0 else -1.0
    within_variance = _compute_within_bin_variance(x, y)
    statistic = min(
        n_samples * abs(correlation),
        _compute_max_statistic(x, y, sign) + np.sqrt(n_samples * within_variance),
    )
    max_abs_x = max(-x[BIN_MEANS], x[BIN_MEANS + int(x[N_OCCUPIED]) - 1])
    product_range = max_abs_x * (y[BIN_MEANS + t_index] - y[BIN_MEANS])

    # Newton's method with a backtracking line search.
    tilt = workspace[_TILT]
    step = workspace[_NEWTON_STEP]
    for k in range(N_BINS):
        tilt[k] = 0
    tilt[t_index] = np.log1p(statistic / n_samples * product_range) / product_range
    min_objective = np.inf
    step_size = 0.0
    for _ in range(_MAX_ITER):
        objective = _evaluate_objective(
            x, y, sign, statistic, within_variance, workspace
        )
        if objective > min_objective:
            step_size /= 2
            for k in range(t_index + 1):
                tilt[k] += step_size * step[k]
            continue
        min_objective = objective
        if _compute_newton_step(workspace, t_index) < 2 * _TOLERANCE:
            break
        step_norm = abs(step[t_index]) * product_range / 4
        for k in range(t_index):
            step_norm = max(step_norm, abs(step[k]))
        step_size = min(
            1.0, max(_MAX_STEP, tilt[t_index] * product_range / 4) / step_norm
        )
        for k in range(t_index + 1):
            tilt[k] -= step_size * step[k]

    t = max(tilt[t_index], 1e-9)
    variance = workspace[_FACTOR + t_index, t_index]
    tilted_determinant = _factorize_hessian(workspace, t_index, _DISCRETENESS_RIDGE)
    # Without the tilt, the bin counts have a multinomial covariance.
    for j in range(t_index):
        for k in range(j + 1):
            fraction = y[BIN_COUNTS + 1 + j] / n_samples
            workspace[_HESSIAN + j, k] = fraction * (
                n_samples * (j == k) - y[BIN_COUNTS + 1 + k]
            )
    null_determinant = _factorize_hessian(workspace, t_index, _DISCRETENESS_RIDGE)
    log_probability = min_objective + np.log(null_determinant / tilted_determinant) / 2
    # The tail at and beyond the statistic, as a fraction of the tilted distribution.
    tilted_step = max(t * compute_lattice_step(x, y), 1e-9)
    denominator = np.sqrt(
        tilted_step * tilted_step
        + 2 * np.pi * t * t * variance
        + 4 * np.exp(-tilted_step)
    )
    return log_probability + np.log(tilted_step / -np.expm1(-tilted_step) / denominator)


@subroutine
def compute_lattice_step(x: Floats, y: Floats) -> float:
    """Compute the spacing of sum(x y)'s values, or 0 if within-bin noise exceeds it."""
    step = x[LATTICE_STEP] * y[LATTICE_STEP]
    return step if step * step > _compute_within_bin_variance(x, y) else 0.0


@subroutine
def _compute_within_bin_variance(x: Floats, y: Floats) -> float:
    """Compute the part of the variance of sum(x y) that the bin means omit."""
    unexplained = max(1 - x[EXPLAINED] * y[EXPLAINED], 0.0)
    return x[N_SAMPLES] ** 2 / (x[N_SAMPLES] - 1) * unexplained


@subroutine
def _compute_max_statistic(x: Floats, y: Floats, sign: float) -> float:
    """Maximize sign * sum(x y) over permutations, by pairing bins in sorted order."""
    n_x_bins = int(x[N_OCCUPIED])
    total = 0.0
    j = 0
    y_remaining = y[BIN_COUNTS]
    for rank in range(n_x_bins):
        i = rank if sign > 0 else n_x_bins - 1 - rank
        x_remaining = x[BIN_COUNTS + i]
        while x_remaining > y_remaining and j < y[N_OCCUPIED] - 1:
            total += y_remaining * x[BIN_MEANS + i] * y[BIN_MEANS + j]
            x_remaining -= y_remaining
            j += 1
            y_remaining = y[BIN_COUNTS + j]
        total += x_remaining * x[BIN_MEANS + i] * y[BIN_MEANS + j]
        y_remaining -= x_remaining
    return sign * total


@subroutine
def _evaluate_objective(
    x: Floats,
    y: Floats,
    sign: float,
    statistic: float,
    within_variance: float,
    workspace: Floats,
) -> float:
    """Return the convex objective at the current tilt, and store its derivatives.

    The objective's minimum is the saddlepoint. Its gradient and its Hessian are written
    to ``workspace``.
    """
    t_index = int(y[N_OCCUPIED]) - 1
    t = workspace[_TILT, t_index]
    objective = t * (within_variance * t / 2 - statistic)
    for j in range(t_index + 1):
        for k in range(j + 1):
            workspace[_HESSIAN + j, k] = 0
    for j in range(t_index):
        objective -= workspace[_TILT, j] * y[BIN_COUNTS + 1 + j]
        workspace[_GRADIENT, j] = -y[BIN_COUNTS + 1 + j]
    workspace[_GRADIENT, t_index] = within_variance * t - statistic
    workspace[_HESSIAN + t_index, t_index] = within_variance

    for i in range(int(x[N_OCCUPIED])):
        x_value = sign * x[BIN_MEANS + i]
        x_count = x[BIN_COUNTS + i]
        max_exponent = -np.inf  # Subtracting it keeps exp from overflowing.
        for j in range(t_index + 1):
            offset = workspace[_TILT, j - 1] if j else 0.0
            workspace[_TILTED_COUNTS, j] = t * x_value * y[BIN_MEANS + j] + offset
            max_exponent = max(max_exponent, workspace[_TILTED_COUNTS, j])
        total = y_mean = 0.0
        for j in range(t_index + 1):
            workspace[_TILTED_COUNTS, j] = y[BIN_COUNTS + j] * np.exp(
                workspace[_TILTED_COUNTS, j] - max_exponent
            )
            total += workspace[_TILTED_COUNTS, j]
            y_mean += workspace[_TILTED_COUNTS, j] * y[BIN_MEANS + j]
        objective += x_count * (max_exponent + np.log(total / y[N_SAMPLES]))
        normalizer = 1 / total
        y_mean *= normalizer
        workspace[_GRADIENT, t_index] += x_count * x_value * y_mean
        for j in range(t_index + 1):
            expected = x_count * normalizer * workspace[_TILTED_COUNTS, j]
            deviation = x_value * (y[BIN_MEANS + j] - y_mean)
            workspace[_HESSIAN + t_index, t_index] += expected * deviation * deviation
            if j:
                workspace[_GRADIENT, j - 1] += expected
                workspace[_HESSIAN + t_index, j - 1] += expected * deviation
                workspace[_HESSIAN + j - 1, j - 1] += expected
                for k in range(j):
                    workspace[_HESSIAN + j - 1, k] -= (
                        expected * normalizer * workspace[_TILTED_COUNTS, k + 1]
                    )
    return objective


@subroutine
def _compute_newton_step(workspace: Floats, t_index: int) -> float:
    """Store the Newton step, and return twice the objective's predicted decrease."""
    _factorize_hessian(workspace, t_index, _RIDGE)
    step = workspace[_NEWTON_STEP]
    squared_decrement = 0.0
    for j in range(t_index + 1):
        step[j] = workspace[_GRADIENT, j]
        for k in range(j):
            step[j] -= workspace[_FACTOR + j, k] * step[k]
    for j in range(t_index, -1, -1):
        squared_decrement += step[j] ** 2 / workspace[_FACTOR + j, j]
        step[j] /= workspace[_FACTOR + j, j]
        for k in range(j + 1, t_index + 1):
            step[j] -= workspace[_FACTOR + k, j] * step[k]
    return squared_decrement


@subroutine
def _factorize_hessian(workspace: Floats, t_index: int, ridge: float) -> float:
    """Factorize the Hessian plus ``ridge`` as L D L', and store L and D.

    Return the determinant of the block of the bin counts. The last entry of D is the
    variance of sum(x y) conditional on those counts.
    """
    determinant = 1.0
    for j in range(t_index + 1):
        for k in range(j + 1):
            entry = workspace[_HESSIAN + j, k]
            for m in range(k):
                pivot = workspace[_FACTOR + m, m]
                entry -= workspace[_FACTOR + j, m] * workspace[_FACTOR + k, m] * pivot
            pivot = workspace[_FACTOR + k, k]
            workspace[_FACTOR + j, k] = (
                entry / pivot if k < j else max(entry, 0.0) + ridge
            )
        determinant *= workspace[_FACTOR + j, j] if j < t_index else 1.0
    return determinant
