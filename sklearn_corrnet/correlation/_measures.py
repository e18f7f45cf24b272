"""Conversion of the ``correlation`` parameter to a ``BaseCorrelation``.

A string selects a built-in measure. A callable or a covariance estimator is wrapped in
an adapter, which computes the full matrix at once.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..utils._linalg import expand_to_identity, scale_to_unit_diagonal
from ..utils._memory import check_memory
from ..utils._reporting import track_progress
from ..utils._tiled_matrix import DenseMatrix, TiledMatrix, check_matrix_memory
from ..utils._types import Floats, Ints
from ._base import BaseCorrelation, CorrelationMatrix
from ._bicor import Bicor
from ._centering import normalize_columns
from ._distance_correlation import DistanceCorrelation
from ._kendall import Kendall
from ._mutual_information import MutualInformation
from ._pearson import Pearson
from ._polychoric import Polychoric
from ._sample import Sample
from ._spearman import Spearman

#: The string options of ``correlation``, except "partial", which depends on them.
MEASURES_BY_NAME: dict[str, Callable[[], BaseCorrelation]] = {
    "auto": Pearson,
    "pearson": Pearson,
    "spearman": Spearman,
    "kendall": Kendall,
    "bicor": Bicor,
    "polychoric": Polychoric,
    "distance_correlation": DistanceCorrelation,
    "mutual_information": MutualInformation,
}


def resolve_measure(
    correlation: Any,
    measures_by_name: Mapping[str, Callable[[], BaseCorrelation]] = MEASURES_BY_NAME,
) -> BaseCorrelation:
    """Build a new measure from the ``correlation`` parameter, cloning any estimator."""
    if isinstance(correlation, str) and correlation in measures_by_name:
        return measures_by_name[correlation]()
    if isinstance(correlation, BaseCorrelation):
        return clone(correlation)
    if not isinstance(correlation, type):
        if hasattr(correlation, "fit"):
            return CovarianceCorrelation(clone(correlation))
        if callable(correlation):
            return FunctionCorrelation(correlation)
    raise ValueError(
        f"correlation must be one of {', '.join(map(repr, measures_by_name))}, a "
        "function of two columns, a BaseCorrelation such as PartialCorrelation(), or a "
        f"covariance estimator such as LedoitWolf(); got {correlation!r}."
    )


class MatrixMeasure(BaseCorrelation):
    """A measure that is a function of a correlation matrix, so it accepts one too."""

    @abstractmethod
    def apply_to_matrix(self, marginal: TiledMatrix) -> TiledMatrix:
        """Compute the measure from precomputed marginal correlations."""


class FunctionCorrelation(BaseCorrelation):
    """An adapter for a callable ``function(x, y)``, as in ``DataFrame.corr``.

    The callable receives the pairwise-complete values of two features. It is called
    once for each defined pair, in the calling thread.
    """

    def __init__(self, function: Callable[[Floats, Floats], float]) -> None:
        self.function = function

    def prepare(self, sample: Sample) -> Floats:
        check_matrix_memory(sample.n_columns)
        # Pearson's correlation is NaN for exactly the undefined pairs.
        matrix = CorrelationMatrix(Pearson(), sample).to_dense_array(1.0)
        is_observed = ~np.isnan(sample.columns)
        pairs = combinations(range(sample.n_columns), 2)
        n_pairs = (matrix.size - len(matrix)) // 2
        for source, target in track_progress(pairs, "Pairs", n_pairs):
            if not np.isnan(matrix[source, target]):
                is_complete = is_observed[source] & is_observed[target]
                x = sample.columns[source][is_complete]
                y = sample.columns[target][is_complete]
                matrix[source, target] = matrix[target, source] = self.function(x, y)
        return matrix

    def tile(self, prepared: Floats, row_indices: Ints, column_indices: Ints) -> Floats:
        return prepared[np.ix_(row_indices, column_indices)]

    def _format_for_message(self) -> str:
        return repr(self.function)


class CovarianceFit(NamedTuple):
    """The result of a covariance estimator, rescaled to unit variances.

    Attributes
    ----------
    correlations : DenseMatrix
    precision : ndarray or None
        The estimator's ``precision_``, if it has one, among the features that belong
        to a defined pair.
    """

    correlations: DenseMatrix
    precision: Floats | None


class CovarianceCorrelation(BaseCorrelation):
    """An adapter for a covariance estimator. Missing values are imputed by the mean."""

    marks_undefined = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def prepare(self, sample: Sample) -> CovarianceFit:
        n_features = sample.n_columns
        check_memory(
            4 * 8 * n_features**2, f"{self.estimator!r} on {n_features:,} columns"
        )
        # Pearson's correlation is NaN for exactly the undefined pairs.
        matrix = CorrelationMatrix(Pearson(), sample).to_dense_array(1.0)
        is_undefined = np.isnan(matrix)
        is_used = DenseMatrix(matrix).has_defined_pair()
        if not is_used.any():
            return CovarianceFit(DenseMatrix(matrix), None)
        X_scaled = normalize_columns(sample.columns[is_used]).T * np.sqrt(sample.n_rows)
        fitted = clone(self.estimator).fit(X_scaled, None)
        expected_shape = (X_scaled.shape[1],) * 2
        if np.shape(getattr(fitted, "covariance_", ())) != expected_shape:
            raise ValueError(
                f"correlation={self.estimator!r} is not a covariance estimator: after "
                f"fit, it must have an attribute covariance_ of shape {expected_shape}."
            )
        covariance = (fitted.covariance_ + fitted.covariance_.T) / 2
        matrix = expand_to_identity(scale_to_unit_diagonal(covariance), is_used)
        matrix[is_undefined] = np.nan
        if (precision := getattr(fitted, "precision_", None)) is not None:
            std = np.sqrt(covariance.diagonal())
            precision = (precision + precision.T) / 2 * np.outer(std, std)
        return CovarianceFit(DenseMatrix(matrix), precision)

    def tile(
        self, prepared: CovarianceFit, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        return prepared.correlations.compute_tile(row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 1 / sample.n_rows

    def _format_for_message(self) -> str:
        return repr(self.estimator)
