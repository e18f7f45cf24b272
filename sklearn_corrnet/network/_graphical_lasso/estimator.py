"""The graphical lasso filter."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ...correlation._base import CorrelationMatrix
from ...correlation._distances import Distances
from ...correlation._settings import Settings
from ...structure._base import substitute_shared_docs
from ...structure._structure import Structure
from ...utils._parameters import check_integer, check_option, check_real, is_number
from ...utils._tiled_matrix import TiledMatrix
from ...utils._validation import MIN_SAMPLES, Table
from .._adjacent_steps import receives_partial_correlations
from .._base import BaseFilter
from .._edges import Selection
from .measure import GraphicalLassoMatrix, GraphicalLassoMeasure

# A smaller KKT residual is below the rounding error of most inverses.
_MIN_TOLERANCE = 1e-12
# Keeps the cost of an edge finite.
_MAX_GAMMA = 1e6


@substitute_shared_docs
class GraphicalLassoFilter(BaseFilter):
    """A sparse network of partial correlations, estimated by the graphical lasso.

    The precision P minimizes trace(R P) - log det P + alpha sum(abs(P_ij), i != j),
    where R is the correlation matrix. Its nonzero entries are the edges, and an edge's
    ``correlation`` is its partial correlation, -P_ij / sqrt(P_ii P_jj).

    If R is not positive semidefinite, as can happen with missing values or polychoric
    correlations, its negative eigenvalues are set to 0, and it is rescaled to a unit
    diagonal. An undefined pair counts as 0 in that step, and is never an edge.

    Parameters
    ----------
    alpha : float, "ebic" or list of float, default="ebic"
        The penalty. "ebic" chooses the least extended BIC among 100 log-spaced values,
        from the largest abs(r) to a hundredth of it, as in R's qgraph. From a list, the
        EBIC chooses too. With 0, R must be invertible.
    gamma : float, default=0.5
        The EBIC is n (trace(R P) - log det P) + n_edges (log n + 4 gamma log p). With
        0 it is the BIC, and larger values give fewer edges.
    correlation : str, callable or estimator, default="auto"
        The marginal correlation R: "pearson" (also "auto"), "spearman", "kendall",
        "bicor", "polychoric", or any other measure with a sign. For Kendall, R is
        sin(pi tau / 2). It must be "auto" if ``X`` is a correlation matrix.
    n_samples : int, optional
        The number of samples behind a correlation matrix ``X``, which the EBIC needs.
        For observations it must be None: n is then the mean effective number of
        pairwise-complete samples. For polychoric correlations, it is reduced by the
        information that the discretization loses.
    tol : float, default=1e-6
        The solver stops when the inverse of P violates no optimality (KKT) condition by
        more than this.
    distance : str, default="auto"
        The ``distance`` of the edges: "absolute" (also "auto"), "squared", "mantegna"
        or "linear". It does not change which pairs are edges.
    {min_periods_and_execution}

    Attributes
    ----------
    alpha_ : float
        The penalty of the network. ``transform`` and the bootstrap use it too.
    precision_ : ndarray of shape (n_features, n_features)
        P, which is positive definite, and exactly 0 off the edges.
    path_ : DataFrame with a row per fitted penalty
        ``alpha, n_edges, ebic``, by decreasing ``alpha``. The search skips penalties
        that a bound on the EBIC excludes. ``ebic`` is NaN if n is unknown.
    kkt_residual_ : float
        The largest violation of an optimality condition.
    psd_correction_ : float
        The largest change of a correlation that made R positive semidefinite, or 0.
    {network}

    References
    ----------
    Friedman, Hastie and Tibshirani, "Sparse inverse covariance estimation with the
    graphical lasso", Biostatistics 9, 2008.

    Foygel and Drton, "Extended Bayesian information criteria for Gaussian graphical
    models", Advances in Neural Information Processing Systems 23, 2010.

    Examples
    --------
    >>> from sklearn_corrnet import GraphicalLassoFilter
    >>> chain = [[1.0, 0.5, 0.25], [0.5, 1.0, 0.5], [0.25, 0.5, 1.0]]
    >>> GraphicalLassoFilter(0.2).fit(chain).edges_.round(2)
       source  target  correlation  distance
    0       0       1         0.29      0.71
    1       1       2         0.29      0.71
    """

    def __init__(
        self,
        alpha: Any = "ebic",
        *,
        gamma: float = 0.5,
        correlation: Any = "auto",
        n_samples: int | None = None,
        tol: float = 1e-6,
        distance: str = "auto",
        min_periods: float | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.correlation = correlation
        self.n_samples = n_samples
        self.tol = tol
        self.distance = distance
        self.min_periods = min_periods
        self.n_jobs = n_jobs
        self.verbose = verbose

    def select(self, distances: Distances) -> Selection:
        """Select the pairs with a nonzero partial correlation."""
        partial = _get_partial_correlations(distances.plain_source)
        values = partial.compute_pairs(partial.source, partial.target)
        return partial.source, partial.target, {"correlation": values}

    def for_resamples(self) -> Self:
        """Return an unfitted clone whose penalty is fixed at ``alpha_``.

        The EBIC would take the repeated rows of a bootstrap resample as evidence, and
        choose too small a penalty.
        """
        check_is_fitted(self)
        return clone(self).set_params(alpha=self.alpha_)

    def _fit_table(self, table: Table, y: Any = None) -> TiledMatrix:
        correlations = super()._fit_table(table, y)
        partial = _get_partial_correlations(correlations)
        self.alpha_ = partial.solution.alpha
        self.precision_ = partial.build_precision()
        self.path_ = pd.DataFrame(partial.path)
        self.kkt_residual_ = partial.solution.kkt_residual
        self.psd_correction_ = partial.psd_correction
        return correlations

    def _compute_structure(self, table: Table, y: Any) -> tuple[Structure, TiledMatrix]:
        self._check_input(table)
        structure, correlations = super()._compute_structure(table, y)
        # The measure belongs to this fit. New data is evaluated at the chosen penalty.
        measure: Any = structure.settings.measure
        measure.alpha = _get_partial_correlations(correlations).solution.alpha
        return replace(structure, measure=measure), correlations

    def _build_settings(self) -> Settings:
        alpha = _validate_alpha(self.alpha)
        check_real("gamma", self.gamma, 0, _MAX_GAMMA)
        check_real("tol", self.tol, _MIN_TOLERANCE, 1)
        check_option(
            "distance",
            self.distance,
            ["auto", "absolute", "squared", "mantegna", "linear"],
        )
        settings = super()._build_settings()
        marginal = settings.measure
        if marginal.is_conditional or not marginal.is_signed:
            raise ValueError(
                "correlation must be a marginal correlation with a sign, such as "
                f"'pearson' or 'polychoric'; got correlation={self.correlation!r}."
            )
        measure = GraphicalLassoMeasure(
            marginal, alpha, self.gamma, self.n_samples, self.tol
        )
        distance = "absolute" if self.distance == "auto" else self.distance
        return replace(settings, distance=distance, measure=measure)

    def _check_input(self, table: Table) -> None:
        """Check ``n_samples`` against the kind of input, and the input's origin."""
        check_integer("n_samples", self.n_samples, MIN_SAMPLES, [None])
        if receives_partial_correlations(self, table):
            raise ValueError(
                "GraphicalLassoFilter needs observations or marginal correlations, but "
                "the previous step of the Pipeline outputs partial correlations. "
                "Remove that step."
            )
        if not table.is_matrix and self.n_samples is not None:
            raise ValueError(
                "n_samples is the sample size of a correlation matrix, so it must be "
                f"None if X contains observations; got n_samples={self.n_samples}."
            )
        alpha = _validate_alpha(self.alpha)
        needs_ebic = isinstance(alpha, str) or len(alpha) > 1
        if table.is_matrix and self.n_samples is None and needs_ebic:
            raise ValueError(
                f"alpha={self.alpha!r} is chosen by the EBIC, which needs the sample "
                "size, but X is a correlation matrix. Pass n_samples, or a number as "
                "alpha."
            )


def _get_partial_correlations(correlations: Any) -> GraphicalLassoMatrix:
    """Return the result of the measure, on observations or on a matrix."""
    is_lazy = isinstance(correlations, CorrelationMatrix)
    return correlations.prepared if is_lazy else correlations


def _validate_alpha(alpha: Any) -> str | list[float]:
    """Check ``alpha``, and return "ebic" or a new list of distinct penalties."""
    if isinstance(alpha, str) and alpha == "ebic":
        return alpha
    values = list(alpha) if pd.api.types.is_list_like(alpha) else [alpha]
    if not values or not all(
        is_number(value, Real) and 0 <= value < math.inf for value in values
    ):
        raise ValueError(
            "alpha must be 'ebic', a non-negative number, or a non-empty list of "
            f"non-negative numbers; got {alpha!r}."
        )
    return list(set(map(float, values)))
