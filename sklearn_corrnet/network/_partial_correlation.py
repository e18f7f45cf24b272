"""The partial correlation transformer."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from ..correlation._partial.measure import PartialCorrelationMatrix, PartialMeasure
from ..correlation._settings import Settings, compute_correlations, validate_input
from ..structure._structure import Structure
from ..utils._estimator import TableTransformer
from ..utils._parameters import is_auto
from ..utils._types import Data, Floats
from ..utils._validation import InputKind, Table
from ._adjacent_steps import check_no_supervised_successor


class PartialCorrelation(PartialMeasure, TableTransformer):
    """The correlation of each pair of features, conditional on all other features.

    With missing values, the maximum-likelihood correlation matrix is inverted. If
    ``n_samples < 2 * n_features``, or with a covariance estimator, missing values are
    imputed with the feature means instead.

    If a linear constraint involves all features, as when the rows sum to zero, the
    pseudo-inverse of the covariance is used. Only then does the result depend on the
    scales of the features. For sparse estimates, use ``GraphicalLassoFilter``.

    A negative partial correlation indicates conditional dependence as much as a
    positive one. A filter that follows in a Pipeline therefore defaults to
    ``distance="absolute"``. Pass that distance to any other consumer of the matrix.

    Parameters
    ----------
    shrinkage : float, "analytic" or "auto", default="auto"
        The fraction by which the correlations are shrunk toward 0 before inversion.
        "analytic" is the estimate of Schaefer and Strimmer. "auto" is 0 if
        ``n_samples >= 2 * n_features`` and the condition number is below 1e8, and
        otherwise "analytic". A precomputed correlation matrix has no ``n_samples``, so
        it is shrunk only by a float, and raises a ValueError if it cannot be inverted.
    correlation : str or estimator, default="auto"
        The marginal correlation: "pearson" (also "auto"), "spearman", "kendall",
        "bicor", "polychoric", or a covariance estimator such as ``LedoitWolf()``.
        ``shrinkage="auto"`` shrinks an estimator's result only if it is
        ill-conditioned. For Kendall, sin(pi tau / 2) is inverted.
    min_periods : int, float or "auto", default="auto"
        The minimum number of pairwise-complete samples for a pair to be defined.

    Attributes
    ----------
    partial_correlation_ : ndarray of shape (n_features, n_features)
        The partial correlations, with NaN for undefined pairs.
    precision_ : ndarray of shape (n_features, n_features)
        The inverse of the shrunk correlation matrix. It is positive definite, unless it
        is a pseudo-inverse.
    shrinkage_ : float
        The shrinkage that was applied.
    p_values_ : ndarray of shape (n_features, n_features)
        The two-sided p-values of zero partial correlation. With shrinkage or a
        constraint, they use an empirical null, as in GeneNet. They are NaN for a
        covariance estimator and for a precomputed matrix. Computed on first access.

    References
    ----------
    Schaefer and Strimmer, "A shrinkage approach to large-scale covariance matrix
    estimation and implications for functional genomics", Statistical Applications in
    Genetics and Molecular Biology 4, 2005.

    Examples
    --------
    >>> from sklearn_corrnet import PartialCorrelation
    >>> chain = [[1.0, 0.5, 0.25], [0.5, 1.0, 0.5], [0.25, 0.5, 1.0]]
    >>> abs(PartialCorrelation().fit_transform(chain)).round(2)
    array([[1.  , 0.45, 0.  ],
           [0.45, 1.  , 0.45],
           [0.  , 0.45, 1.  ]])
    """

    _outputs_matrix = True

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Estimate the partial correlations.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Observations, or a correlation matrix of shape (n_features, n_features).
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Supported if ``correlation`` is Pearson or Spearman.

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X, sample_weight))
        return self

    def transform(self, X: Data) -> Data:
        """Compute the partial correlations of ``X``, not those of the training data.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Observations, or a correlation matrix of shape (n_features, n_features).

        Returns
        -------
        ndarray or DataFrame of shape (n_features, n_features)
        """
        X = self._validate_new_correlation_input(X)
        settings = self._structure.settings
        table = validate_input(X, settings)
        partial = _estimate_partial_correlations(table, settings)
        return self._wrap_matrix(table, partial.values)

    def fit_transform(self, X: Data, y: Any = None, sample_weight: Data = None) -> Data:
        """Estimate the partial correlations once, and return them.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Observations, or a correlation matrix of shape (n_features, n_features).
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Supported if ``correlation`` is Pearson or Spearman.

        Returns
        -------
        ndarray or DataFrame of shape (n_features, n_features)
        """
        table = self._validate_fit_input(X, sample_weight)
        check_no_supervised_successor(self, table, y)
        self._fit_table(table)
        return self._wrap_matrix(table, self.partial_correlation_.copy())

    def structure(self) -> Structure:
        """Return the fitted matrix as a ``Structure``, which the plots accept.

        Returns
        -------
        sklearn_corrnet.base.Structure
        """
        check_is_fitted(self)
        return self._structure

    @cached_property
    def p_values_(self) -> Floats:
        matrix = self.structure().correlations()
        p_values = np.full(matrix.shape, np.nan)
        if self._significance_test is not None:
            source, target = np.nonzero(np.triu(~np.isnan(matrix), 1))
            p_values[source, target] = p_values[target, source] = (
                self._significance_test.compute_p_values(source, target)
            )
            np.fill_diagonal(p_values, 0)
        return p_values

    @property
    def _expected_input(self) -> InputKind:
        return "observations_or_matrix"

    def _fit_table(self, table: Table, y: Any = None) -> None:
        measure = PartialMeasure(
            self.shrinkage,
            correlation=clone(self.correlation, safe=False),
            min_periods=self.min_periods,
        )
        measure.plain_measure()  # This validates the parameters.
        settings = Settings(
            "absolute", measure, accepts_matrix=is_auto(self.correlation)
        )
        partial = _estimate_partial_correlations(
            validate_input(table, settings), settings
        )
        matrix: Floats = partial.values.astype(table.dtype, copy=False)
        self._significance_test = partial.significance_test
        self.partial_correlation_ = matrix
        self.precision_ = partial.precision
        self.shrinkage_ = partial.shrinkage
        self._structure = Structure(
            table.names,
            settings,
            settings.measure,
            matrix=matrix,
            weights=table.sample_weight,
        )
        self._set_input_features(table)
        self._delete_attributes("p_values_")


def _estimate_partial_correlations(
    table: Table, settings: Settings
) -> PartialCorrelationMatrix:
    """Estimate the partial correlations of observations or of a correlation matrix."""
    correlations: Any = compute_correlations(table, settings)
    return correlations if table.is_matrix else correlations.prepared
