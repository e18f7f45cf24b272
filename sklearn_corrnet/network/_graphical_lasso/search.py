"""The search for the penalty with the least extended BIC, by branch and bound.

EBIC = n deviance + edge_cost n_edges. The deviance decreases with the penalty, and an
edge that has the same sign at two penalties is taken to exist between them. That bounds
the EBIC of every penalty between two fitted ones::

    alphas:  above . . . . . . . below
    bound:   n deviance(below) + edge_cost (edges that above and below share)

A coarse pass down the grid ends when the same kind of bound excludes all smaller
penalties. Intervals are then bisected, least bound first, until all are excluded.
"""

import math
from bisect import bisect_right
from operator import neg
from typing import NamedTuple

import numpy as np

from ...utils._types import Floats
from .solver import Solution, Solver, compute_log_determinant

# The grid of qgraph: log-spaced, from max abs(r) down to this fraction of it.
_N_ALPHAS = 100
_MIN_ALPHA_RATIO = 0.01
# The ratio of consecutive penalties in the coarse pass: 8 steps of that grid.
_COARSE_RATIO = 1.46
# The KKT residual of the search. It is small enough to miscount an edge only rarely.
_SEARCH_TOLERANCE = 1e-4
# The fraction of a fit's number of edges that all smaller penalties are taken to have.
_MIN_EDGE_FRACTION = 0.9


class PathRow(NamedTuple):
    """The record of one fitted penalty."""

    alpha: float
    n_edges: int
    ebic: float


class _Interval(NamedTuple):
    """The penalties strictly between two grid indices, with a bound on their EBIC."""

    lower_bound: float
    start: int
    stop: int
    above: Solution
    below: Solution


def build_alpha_grid(max_alpha: float) -> Floats:
    """Return qgraph's decreasing penalties, or only 0 if there is no correlation."""
    return max_alpha * _MIN_ALPHA_RATIO ** np.linspace(
        0, 1, _N_ALPHAS if max_alpha else 1
    )


class PenaltySearch:
    """Finds the solution with the least EBIC among decreasing ``alphas``.

    Attributes
    ----------
    path : dict of int to PathRow
        The penalties that have been fitted, by their index in ``alphas``.
    """

    def __init__(
        self, solver: Solver, alphas: Floats, n_samples: float, gamma: float
    ) -> None:
        self.path: dict[int, PathRow] = {}
        self._solver = solver
        self._alphas: list[float] = alphas.tolist()
        self._n_samples = n_samples
        self._edge_cost = math.log(n_samples) + 4 * gamma * math.log(
            max(solver.n_features, 1)
        )
        self._intervals: list[_Interval] = []
        self._min_ebic = np.inf

    def find_best_solution(self, tolerance: float) -> Solution:
        """Search, and return the best solution with a KKT residual of ``tolerance``.

        That solution has no warm start, so it equals a fit at its penalty alone.
        """
        if len(self._alphas) == 1:
            return self._fit(0, tolerance)
        search_tolerance = max(tolerance, _SEARCH_TOLERANCE)
        self._run_coarse_pass(search_tolerance)
        while self._intervals:
            self._intervals.sort(key=lambda interval: -interval.lower_bound)
            _, start, stop, above, below = self._intervals.pop()
            middle = (start + stop) // 2
            solution = self._fit(middle, search_tolerance, above, below)
            self._add_interval(start, middle, above, solution)
            self._add_interval(middle, stop, solution, below)

        # One miscounted edge could change the order of the best penalties.
        max_ebic = self._min_ebic + self._edge_cost
        best_solution, best_ebic = self._solver.empty_solution, np.inf
        for index, row in sorted(self.path.items()):
            if row.ebic <= max_ebic:
                solution = self._fit(index, tolerance)
                if self.path[index].ebic < best_ebic:
                    best_solution, best_ebic = solution, self.path[index].ebic
        return best_solution

    def _run_coarse_pass(self, tolerance: float) -> None:
        """Fit decreasing penalties until a bound excludes all that remain."""
        alphas, n_features = self._alphas, self._solver.n_features
        saturated_deviance = -np.inf
        if self._n_samples > n_features > 0:
            log_determinant, _ = compute_log_determinant(self._solver.correlation)
            saturated_deviance = log_determinant + n_features
        noise_level = math.sqrt(self._edge_cost / self._n_samples)
        start, above = 0, self._fit(0, tolerance)
        while start < len(alphas) - 1:
            # The covariance at the smallest penalty has at least the determinant of
            # this covariance times the ratio of the penalties.
            log_ratio = math.log(alphas[-1] / above.alpha) if alphas[-1] else -np.inf
            min_deviance = max(
                n_features * log_ratio - above.log_determinant, saturated_deviance
            )
            min_edges = _MIN_EDGE_FRACTION * above.n_edges
            if self._compute_ebic(min_deviance, min_edges) > self._min_ebic:
                return
            # Above the noise level, edges rarely cost more than they gain.
            min_alpha = min(
                max(noise_level, above.alpha / _COARSE_RATIO**3),
                above.alpha / _COARSE_RATIO,
            )
            stop = max(bisect_right(alphas, -min_alpha, key=neg) - 1, start + 1)
            below = self._fit(stop, tolerance, above)
            self._add_interval(start, stop, above, below)
            start, above = stop, below

    def _fit(
        self,
        index: int,
        tolerance: float,
        above: Solution | None = None,
        below: Solution | None = None,
    ) -> Solution:
        """Solve at ``alphas[index]``, and record the result in ``path``."""
        n_stored_bytes = sum([interval.below.n_bytes for interval in self._intervals])
        solution = self._solver.solve(
            self._alphas[index],
            tolerance,
            above,
            below,
            n_stored_bytes + (2 * above.n_bytes if above else 0),
        )
        ebic = self._compute_ebic(solution.deviance, solution.n_edges)
        self.path[index] = PathRow(solution.alpha, solution.n_edges, ebic)
        self._min_ebic = min(self._min_ebic, ebic)
        self._intervals = [
            interval
            for interval in self._intervals
            if interval.lower_bound < self._min_ebic
        ]
        return solution

    def _add_interval(
        self, start: int, stop: int, above: Solution, below: Solution
    ) -> None:
        """Queue the penalties between two fits, unless their bound excludes them."""
        if stop - start > 1:
            bound = self._compute_ebic(below.deviance, above.count_common_edges(below))
            if bound < self._min_ebic:
                self._intervals.append(_Interval(bound, start, stop, above, below))

    def _compute_ebic(self, deviance: float, n_edges: float) -> float:
        return self._n_samples * deviance + self._edge_cost * n_edges
