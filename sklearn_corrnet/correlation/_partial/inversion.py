"""Estimation of the precision matrix that corresponds to a marginal correlation.

Depending on the data, the correlation matrix is inverted directly, re-estimated for
missing values, pseudo-inverted under a constraint, or shrunk.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...utils._linalg import take_submatrix
from ...utils._types import Bools, Floats
from ...utils._validation import MIN_SAMPLES
from .._base import CorrelationMatrix
from .._centering import Scaler, normalize_columns
from .._kendall import Kendall
from .._measures import CovarianceFit
from .._pearson import Pearson
from .._polychoric import Polychoric
from .._ranks import compute_weighted_ranks
from .._sample import Sample
from .constraints import compute_pseudo_inverse, find_global_constraints
from .em import estimate_correlation_em
from .shrinkage import (
    compute_analytic_shrinkage,
    compute_min_shrinkage,
    invert_shrunk_gram_matrix,
    invert_shrunk_matrix,
    is_positive_definite,
)

# The largest condition number that shrinkage="auto" inverts without shrinking.
_MAX_AUTO_CONDITION_NUMBER = 1e8
# The largest condition number that is inverted once the shrinkage is fixed.
_MAX_CONDITION_NUMBER = 1e13


class PrecisionEstimate(NamedTuple):
    """The precision matrix of the features that have a defined correlation.

    Attributes
    ----------
    precision : ndarray of shape (n_defined, n_defined)
    shrinkage : float
        The shrinkage that was applied.
    is_constrained : bool
        Whether ``precision`` is a pseudo-inverse.
    efficiency : ndarray of shape (n_defined,) or float
        The fraction of each feature's information that remains, given the missing
        values of the other features.
    """

    precision: Floats
    shrinkage: float = 0.0
    is_constrained: bool = False
    efficiency: Floats | float = 1.0


def estimate_precision_from_matrix(
    matrix: Floats, shrinkage: float | str
) -> PrecisionEstimate:
    """Invert a precomputed correlation matrix, whose observations are unknown."""
    if shrinkage == "analytic":
        raise ValueError(
            "shrinkage='analytic' needs observations, but X is a correlation matrix. "
            "Pass the observations, or a number such as shrinkage=0.1."
        )
    remedy = "the observations"
    if shrinkage != "auto":
        return _invert_or_raise(matrix, float(shrinkage), _MAX_CONDITION_NUMBER, remedy)
    precision = invert_shrunk_matrix(matrix, 0, _MAX_AUTO_CONDITION_NUMBER)
    if (constraints := find_global_constraints(matrix, precision)) is not None:
        # In a sum, the coefficients are proportional to the standard deviations.
        coefficients = constraints[:, 0]
        is_sum = constraints.shape[1] == 1 and abs(np.sign(coefficients).mean()) == 1
        std = np.abs(coefficients) if is_sum else np.ones(len(matrix))
        pseudo_inverse = compute_pseudo_inverse(matrix, constraints, std)
        if pseudo_inverse is not None:
            return PrecisionEstimate(pseudo_inverse, is_constrained=True)
    if precision is None:
        return _invert_or_raise(matrix, 0.0, _MAX_AUTO_CONDITION_NUMBER, remedy)
    return PrecisionEstimate(precision)


def estimate_precision_from_sample(
    marginal: CorrelationMatrix,
    sample: Sample,
    matrix: Floats,
    is_defined: Bools,
    shrinkage: float | str,
) -> PrecisionEstimate:
    """Invert a correlation matrix that was computed from observations.

    Parameters
    ----------
    marginal : CorrelationMatrix
        The marginal correlations of ``sample``.
    sample : Sample
        The observations, before any rank transform.
    matrix : ndarray of shape (n_defined, n_defined)
        The values of ``marginal`` for the features in ``is_defined``.
    is_defined : ndarray of shape (n_features,)
        The mask of the features that have a defined correlation.
    shrinkage : float, "analytic" or "auto"

    Returns
    -------
    PrecisionEstimate
    """
    # A covariance estimator handles missing values and shrinkage itself.
    has_estimator = isinstance(marginal.prepared, CovarianceFit)
    estimator_precision = marginal.prepared.precision if has_estimator else None
    efficiency: Floats | float = 1.0
    n_features = len(matrix)
    n_samples = sample.n_effective
    is_complete = sample.gaps is None or not sample.gaps[is_defined].any()
    if isinstance(marginal.measure, Kendall):
        matrix = np.sin(np.pi / 2 * matrix)  # The correlation of a Gaussian copula.
    if not is_complete and not has_estimator:
        marginal, matrix, efficiency = _impute_missing_values(
            marginal, matrix, is_defined
        )

    if shrinkage == "auto" and (n_samples >= 2 * n_features or has_estimator):
        precision = invert_shrunk_matrix(matrix, 0, _MAX_AUTO_CONDITION_NUMBER)
        if is_complete and not has_estimator:
            pseudo_inverse = _invert_if_constrained(
                marginal, sample, matrix, is_defined, precision
            )
            if pseudo_inverse is not None:
                return PrecisionEstimate(pseudo_inverse, is_constrained=True)
        if precision is not None:
            precision = _select_precision(estimator_precision, precision)
            return PrecisionEstimate(precision, efficiency=efficiency)

    if isinstance(shrinkage, str):
        data = _get_transformed_sample(marginal).columns
        normalized = normalize_columns(
            data if is_defined.all() else data[is_defined], sample.weights
        )
        # The lower bound limits the condition number where the formula gives about 0.
        intensity = max(
            compute_analytic_shrinkage(normalized, n_samples),
            2 * n_features / _MAX_AUTO_CONDITION_NUMBER,
        )
        if not marginal.measure.has_embedding and not has_estimator:
            intensity = _increase_shrinkage_if_indefinite(matrix, intensity)
    else:
        intensity = float(shrinkage)
    if (
        n_features > 2 * sample.n_rows
        and intensity > n_features / _MAX_AUTO_CONDITION_NUMBER
        and marginal.has_embedding
    ):
        embedding = marginal.compute_embedding()[is_defined]
        return PrecisionEstimate(
            invert_shrunk_gram_matrix(embedding, intensity), intensity
        )
    precision = _invert_or_raise(
        matrix, intensity, _MAX_CONDITION_NUMBER, "shrinkage='auto'"
    ).precision
    if not intensity:
        precision = _select_precision(estimator_precision, precision)
    return PrecisionEstimate(precision, intensity, efficiency=efficiency)


def compute_normal_scores(ranks: Sample) -> Floats:
    """Transform a sample of ranks to the quantiles of a standard normal."""
    if ranks.weights is None:
        return special.ndtri(ranks.columns / (ranks.counts[:, None] + 1))
    total_weights = ~np.isnan(ranks.columns) @ ranks.weights
    return special.ndtri(
        (compute_weighted_ranks(ranks.columns, ranks.weights) + 0.5)
        / (total_weights[:, None] + 1)
    )


def _get_transformed_sample(marginal: CorrelationMatrix) -> Sample:
    """Return the sample that was correlated. For Spearman, it has weighted ranks."""
    if isinstance(marginal.measure, Pearson):
        return marginal.prepared.sample
    return marginal.sample


def _impute_missing_values(
    marginal: CorrelationMatrix, pairwise_matrix: Floats, is_defined: Bools
) -> tuple[CorrelationMatrix, Floats, Floats | float]:
    """Replace pairwise-complete correlations by consistent ones.

    Pearson, Spearman and Kendall use EM if n_samples >= 2 n_features. Otherwise Kendall
    stays pairwise-complete, and other measures use mean imputation. Return the marginal
    correlations, their values for the features in ``is_defined``, and the efficiency.
    """
    sample = _get_transformed_sample(marginal)
    is_kendall = isinstance(marginal.measure, Kendall)
    data = sample.columns
    if sample.n_effective >= 2 * len(pairwise_matrix) and (
        is_kendall or isinstance(marginal.measure, Pearson)
    ):
        data = compute_normal_scores(sample) if is_kendall else data
        return marginal, *estimate_correlation_em(data[is_defined], sample.weights)
    if is_kendall or isinstance(marginal.measure, Polychoric):
        return marginal, pairwise_matrix, 1.0
    means = Scaler.from_data(data, sample.weights).mean[:, None]
    imputed = Sample(np.where(np.isnan(data), means, data), MIN_SAMPLES, sample.weights)
    marginal = CorrelationMatrix(marginal.measure, imputed)
    matrix = np.nan_to_num(take_submatrix(marginal.to_dense_array(1.0), is_defined))
    return marginal, matrix, 1.0


def _invert_if_constrained(
    marginal: CorrelationMatrix,
    sample: Sample,
    matrix: Floats,
    is_defined: Bools,
    inverse: Floats | None,
) -> Floats | None:
    """Return the pseudo-inverse if a constraint involves all features, or else None."""
    linear_matrix = matrix
    if marginal.measure.on_ranks:  # Ranks do not preserve a linear constraint.
        linear_matrix = take_submatrix(
            CorrelationMatrix(Pearson(), sample).to_dense_array(1.0), is_defined
        )
        inverse = invert_shrunk_matrix(linear_matrix, 0, _MAX_AUTO_CONDITION_NUMBER)
    data = sample.columns if is_defined.all() else sample.columns[is_defined]
    if (constraints := find_global_constraints(linear_matrix, inverse, data)) is None:
        return None
    if np.isin(data, [0, 1]).all():  # A single one-hot encoded variable.
        return None
    std = Scaler.from_data(sample.columns, sample.weights).std[is_defined]
    return compute_pseudo_inverse(matrix, constraints, std)


def _increase_shrinkage_if_indefinite(matrix: Floats, shrinkage: float) -> float:
    """Compose ``shrinkage`` with the one that makes ``matrix`` positive definite."""
    if is_positive_definite(matrix):
        return shrinkage
    return 1 - (1 - compute_min_shrinkage(matrix)) * (1 - shrinkage)


def _select_precision(estimator_precision: Floats | None, inverse: Floats) -> Floats:
    """Prefer a covariance estimator's precision to ``inverse``, for its exact zeros."""
    if estimator_precision is not None and is_positive_definite(estimator_precision):
        return estimator_precision
    return inverse


def _invert_or_raise(
    matrix: Floats, shrinkage: float, max_condition_number: float, remedy: str
) -> PrecisionEstimate:
    """Shrink and invert ``matrix``, or raise a ValueError that suggests ``remedy``."""
    precision = invert_shrunk_matrix(matrix, shrinkage, max_condition_number)
    if precision is None:
        raise ValueError(
            "The correlation matrix is singular or not positive definite at "
            f"shrinkage={shrinkage:g}, so its partial correlations are undefined. Pass "
            f"{remedy}, or a shrinkage of at least {compute_min_shrinkage(matrix):g}."
        )
    return PrecisionEstimate(precision, shrinkage)
