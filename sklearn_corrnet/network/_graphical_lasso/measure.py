"""The sparse partial correlations of the graphical lasso, as a dependence measure."""

from typing import Any

import numpy as np
from scipy.linalg import eigh, lapack
from sklearn.exceptions import ConvergenceWarning

from ...correlation._base import BaseCorrelation, CorrelationMatrix
from ...correlation._kendall import Kendall
from ...correlation._measures import MatrixMeasure
from ...correlation._polychoric import compute_relative_efficiency
from ...correlation._sample import Sample
from ...utils._linalg import (
    compute_gram_matrix,
    scale_to_unit_diagonal,
    take_submatrix,
)
from ...utils._memory import check_memory
from ...utils._reporting import warn_user
from ...utils._threads import generate_slices, limit_blas_threads
from ...utils._tiled_matrix import DenseMatrix, TiledMatrix
from ...utils._types import Bools, Floats, Ints
from ...utils._validation import MIN_SAMPLES
from .search import PenaltySearch, build_alpha_grid
from .solver import Solution, Solver

# A negative eigenvalue down to minus this value is rounding error.
_EIGENVALUE_TOLERANCE = 1e-10
# The (n_features, n_features) matrices that exist at once if all components are small.
_N_MATRICES = 4


class GraphicalLassoMeasure(MatrixMeasure):
    """The measure of ``GraphicalLassoFilter``, which documents the parameters.

    ``marginal`` is the measure that gives the correlation matrix of observations.
    """

    name = "partial correlation"
    is_conditional = True
    marks_undefined = True

    def __init__(
        self,
        marginal: BaseCorrelation,
        alpha: Any,
        gamma: float,
        n_samples: float | None,
        tol: float,
    ) -> None:
        self.marginal = marginal
        self.alpha = alpha
        self.gamma = gamma
        self.n_samples = n_samples
        self.tol = tol

    @property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return self.marginal.takes_weights

    def prepare(self, sample: Sample) -> GraphicalLassoMatrix:
        _check_matrix_memory(sample.n_columns)
        marginal = CorrelationMatrix(self.marginal, sample)
        matrix = marginal.to_dense_array(1.0)
        if isinstance(self.marginal, Kendall):  # The correlation of a Gaussian copula.
            np.sin(np.pi / 2 * matrix, out=matrix)
        n_samples = _compute_mean_sample_size(sample, matrix)
        n_samples = max(n_samples * compute_relative_efficiency(marginal), MIN_SAMPLES)
        return GraphicalLassoMatrix(self, matrix, n_samples, marginal.has_embedding)

    def apply_to_matrix(self, marginal: TiledMatrix) -> GraphicalLassoMatrix:
        _check_matrix_memory(marginal.n_features)
        return GraphicalLassoMatrix(self, marginal.to_dense_array(1.0), self.n_samples)

    def tile(
        self, prepared: GraphicalLassoMatrix, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        return prepared.compute_tile(row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 1 / sample.n_rows

    def _format_for_message(self) -> str:
        return self.marginal._format_for_message()


class GraphicalLassoMatrix(DenseMatrix):
    """The partial correlations of the graphical lasso, with NaN for undefined pairs.

    Parameters
    ----------
    measure : GraphicalLassoMeasure
    matrix : ndarray of shape (n_features, n_features)
        The marginal correlations, with NaN for undefined pairs. It is overwritten.
    n_samples : float or None
    is_semidefinite : bool, default=False
        Whether ``matrix`` is known to be positive semidefinite.

    Attributes
    ----------
    solution : Solution
        The solution among the features that have a defined correlation.
    path : list of PathRow
    psd_correction : float
    source, target : ndarray of shape (n_edges,)
        The feature indices of the edges.
    """

    def __init__(
        self,
        measure: GraphicalLassoMeasure,
        matrix: Floats,
        n_samples: float | None,
        is_semidefinite: bool = False,
    ) -> None:
        is_undefined = np.isnan(matrix)
        self._is_defined = is_undefined.sum(axis=1) < len(matrix) - 1
        solver, self.psd_correction = _build_solver(
            take_submatrix(matrix, self._is_defined), is_semidefinite
        )
        if isinstance(measure.alpha, str):
            alphas = build_alpha_grid(solver.empty_solution.alpha)
        else:
            alphas = np.unique(np.asarray(measure.alpha, dtype=float))[::-1]
        search = PenaltySearch(solver, alphas, n_samples or np.nan, measure.gamma)
        with limit_blas_threads(solver.n_features**3):
            self.solution = search.find_best_solution(measure.tol)
        self.path = [row for _, row in sorted(search.path.items())]
        _warn_unless_converged(self.solution, measure.tol)

        self.source, self.target, values = _list_edges(self.solution, self._is_defined)
        matrix[~is_undefined] = 0
        matrix[self.source, self.target] = matrix[self.target, self.source] = values
        np.fill_diagonal(matrix, 1)
        super().__init__(matrix)

    def build_precision(self) -> Floats:
        """Build the dense precision matrix of all features."""
        precision = np.eye(self.n_features)
        feature_indices = np.flatnonzero(self._is_defined)
        for block in self.solution.blocks:
            indices = feature_indices[block.indices]
            precision[np.ix_(indices, indices)] = block.precision
        return precision


def _check_matrix_memory(n_features: int) -> None:
    check_memory(
        _N_MATRICES * 8 * n_features**2,
        f"The graphical lasso of {n_features:,} columns",
    )


def _compute_mean_sample_size(sample: Sample, matrix: Floats) -> float:
    """Average the effective sample size over the pairs that ``matrix`` defines."""
    if sample.gaps is None:
        return sample.n_effective
    all_indices = np.arange(sample.n_columns)
    total, n_pairs = 0.0, 0
    for rows in generate_slices(sample.n_columns, 512):
        is_pair = ~np.isnan(matrix[rows]) & (all_indices[rows, None] != all_indices)
        total += sample.effective_counts(all_indices[rows], all_indices)[is_pair].sum()
        n_pairs += int(np.count_nonzero(is_pair))
    return total / n_pairs if n_pairs else sample.n_effective


def _build_solver(matrix: Floats, is_semidefinite: bool) -> tuple[Solver, float]:
    """Return the solver of the repaired matrix, and the largest change of an entry."""
    is_undefined = np.isnan(matrix)
    has_undefined_pairs = is_undefined.any()
    correlation = np.nan_to_num(matrix) if has_undefined_pairs else matrix
    if (is_semidefinite and not has_undefined_pairs) or _is_semidefinite(correlation):
        return Solver(correlation, matrix), 0.0
    correlation = _clip_negative_eigenvalues(correlation)
    psd_correction = np.fmax.reduce(np.abs(correlation - matrix), None)
    np.copyto(matrix, correlation, where=~is_undefined)
    return Solver(
        correlation if has_undefined_pairs else matrix, matrix
    ), psd_correction


def _is_semidefinite(matrix: Floats) -> bool:
    """Return whether no eigenvalue is negative, up to rounding error."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += _EIGENVALUE_TOLERANCE
    with limit_blas_threads(len(matrix) ** 3):
        return not (len(matrix) and lapack.dpotrf(shifted.T, overwrite_a=True)[1])


def _clip_negative_eigenvalues(matrix: Floats) -> Floats:
    """Set the negative eigenvalues to 0, and rescale to a unit diagonal."""
    n_features = len(matrix)
    check_memory(
        (_N_MATRICES + 2) * matrix.nbytes,
        f"The repair of an indefinite correlation matrix of {n_features:,} columns",
    )
    with limit_blas_threads(10 * n_features**3):
        eigenvalues, eigenvectors = eigh(matrix, driver="evd", check_finite=False)
    is_positive = eigenvalues > 0
    factors = eigenvectors[:, is_positive] * np.sqrt(eigenvalues[is_positive])
    del eigenvectors
    repaired = scale_to_unit_diagonal(compute_gram_matrix(factors))
    np.fill_diagonal(repaired, 1)
    return repaired


def _warn_unless_converged(solution: Solution, tolerance: float) -> None:
    if not solution.kkt_residual <= tolerance:
        warn_user(
            f"The graphical lasso at alpha={solution.alpha:.3g} stopped at a KKT "
            f"residual of {solution.kkt_residual:.2g}, above tol={tolerance:g}, "
            "because the correlation matrix is nearly singular. The precision is "
            "positive definite, but approximate. Use a larger alpha or tol.",
            ConvergenceWarning,
        )


def _list_edges(solution: Solution, is_defined: Bools) -> tuple[Ints, Ints, Floats]:
    """Return the edges' two feature indices, and their partial correlations."""
    feature_indices = np.flatnonzero(is_defined)
    edges = [(feature_indices[:0], feature_indices[:0], np.empty(0))]
    for block in solution.blocks:
        rows, columns = np.nonzero(np.triu(block.precision, 1))
        scale = np.sqrt(block.precision.diagonal())
        values = -block.precision[rows, columns] / (scale[rows] * scale[columns])
        indices = feature_indices[block.indices]
        edges.append((indices[rows], indices[columns], values))
    source, target, values = map(np.concatenate, zip(*edges, strict=True))
    return source, target, values
