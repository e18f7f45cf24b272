"""The partial correlation measure, and the dense matrix that it computes."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...utils._linalg import expand_to_identity, scale_to_unit_diagonal, take_submatrix
from ...utils._memory import check_memory
from ...utils._parameters import check_min_periods, check_real
from ...utils._threads import CHUNK_ENTRIES, generate_slices
from ...utils._tiled_matrix import DenseMatrix, TiledMatrix
from ...utils._types import Bools, Floats, Ints
from .._base import BaseCorrelation, CorrelationMatrix, Pairs
from .._kendall import Kendall
from .._measures import resolve_measure
from .._pearson import Pearson
from .._sample import Sample
from .._serial_dependence import VarianceInflation, resolve_serial_features
from .._significance.distributions import (
    compute_excess_skewness,
    describe_distributions,
    is_dominated_by_few_rows,
)
from .._significance.sparse import SparseFeatures
from .inversion import (
    PrecisionEstimate,
    compute_normal_scores,
    estimate_precision_from_matrix,
    estimate_precision_from_sample,
)
from .significance import EmpiricalNullTest, SignificanceTest, StudentTest


class PartialMeasure(BaseCorrelation):
    """The measure of ``correlation="partial"``, and the base of ``PartialCorrelation``.

    The parameters are documented in ``PartialCorrelation``.
    """

    name = "partial correlation"
    is_conditional = True
    marks_undefined = True

    def __init__(
        self,
        shrinkage: float | str = "auto",
        *,
        correlation: Any = "auto",
        min_periods: float | str = "auto",
    ) -> None:
        self.shrinkage = shrinkage
        self.correlation = correlation
        self.min_periods = min_periods

    @property
    def has_test(self) -> bool:  # type: ignore[override]
        return _has_partial_test(self.plain_measure())

    @property
    def takes_weights(self) -> bool:  # type: ignore[override]
        return self.plain_measure().takes_weights

    def prepare(self, sample: Sample) -> PartialCorrelationMatrix:
        measure = self.plain_measure()
        if not isinstance(self.min_periods, str):
            sample = sample.with_min_periods(self.min_periods)
        return PartialCorrelationMatrix(
            CorrelationMatrix(measure, sample), self.shrinkage, sample
        )

    def tile(
        self,
        prepared: PartialCorrelationMatrix,
        row_indices: Ints,
        column_indices: Ints,
    ) -> Floats:
        return prepared.compute_tile(row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 1 / sample.n_rows

    def largest_z(self, prepared: PartialCorrelationMatrix, pairs: Pairs) -> Floats:
        assert prepared.significance_test is not None
        return prepared.significance_test.compute_z_upper_bounds(pairs.one, pairs.other)

    def p_values(self, prepared: PartialCorrelationMatrix, pairs: Pairs) -> Floats:
        assert prepared.significance_test is not None
        return prepared.significance_test.compute_p_values(
            pairs.one, pairs.other, pairs.ddof
        )

    def plain_measure(self) -> BaseCorrelation:
        """Validate the parameters, and return the marginal measure to be inverted."""
        check_real("shrinkage", self.shrinkage, 0, 1, ["auto", "analytic"])
        check_min_periods(self.min_periods)
        is_partial = isinstance(self.correlation, str) and self.correlation == "partial"
        if is_partial or (measure := resolve_measure(self.correlation)).is_conditional:
            raise ValueError(
                "The correlation parameter of PartialCorrelation cannot be partial: it "
                "must be a marginal correlation such as 'pearson'; got "
                f"correlation={self.correlation!r}."
            )
        if not measure.is_signed:
            raise ValueError(
                "The correlation parameter of PartialCorrelation must be a measure "
                f"with a sign; got {measure.name}, which is unsigned."
            )
        return measure


class PartialCorrelationMatrix(DenseMatrix):
    """The correlation of each pair of features, conditional on all other features.

    Parameters
    ----------
    marginal : TiledMatrix
        The marginal correlations: either precomputed, or computed from ``sample``.
    shrinkage : float, "analytic" or "auto"
    sample : Sample, optional
        The observations, before any rank transform.

    Attributes
    ----------
    values : ndarray of shape (n_features, n_features)
        The partial correlations, with NaN where the marginal correlation is undefined.
    precision : ndarray of shape (n_features, n_features)
        The inverse of the shrunk correlation matrix.
    shrinkage : float
        The shrinkage that was applied.
    """

    _correct_autocorrelation: bool | str = "auto"

    def __init__(
        self,
        marginal: TiledMatrix,
        shrinkage: float | str,
        sample: Sample | None = None,
    ) -> None:
        check_memory(
            4 * 8 * marginal.n_features**2,
            f"The partial correlation of {marginal.n_features:,} columns",
            "Use fewer columns.",
        )
        matrix = marginal.to_dense_array(1.0)
        undefined_mask = np.isnan(matrix)
        is_defined = DenseMatrix(matrix).has_defined_pair()
        np.copyto(matrix, 0, where=undefined_mask)
        matrix = take_submatrix(matrix, is_defined)
        if not is_defined.any():
            estimate = PrecisionEstimate(matrix)
        elif sample is not None and isinstance(marginal, CorrelationMatrix):
            estimate = estimate_precision_from_sample(
                marginal, sample, matrix, is_defined, shrinkage
            )
        else:
            estimate = estimate_precision_from_matrix(matrix, shrinkage)
        self._marginal = marginal
        self._is_defined = is_defined
        self._estimate = estimate
        self.precision = expand_to_identity(estimate.precision, is_defined)
        self.shrinkage = estimate.shrinkage
        self.values = scale_to_unit_diagonal(self.precision, sign=-1)
        np.copyto(self.values, np.nan, where=undefined_mask)
        np.fill_diagonal(self.values, 1)
        super().__init__(self.values)

    def with_autocorrelation_correction(self, correct: bool | str) -> Self:
        """Return a copy whose test has ``correct_autocorrelation=correct``."""
        matrix = copy.copy(self)
        matrix._correct_autocorrelation = correct
        vars(matrix).pop("significance_test", None)
        return matrix

    @cached_property
    def significance_test(self) -> SignificanceTest | None:
        """The test of zero partial correlation, or None if no test is valid."""
        marginal = self._marginal
        estimate = self._estimate
        if not (
            isinstance(marginal, CorrelationMatrix)
            and _has_partial_test(marginal.measure)
        ):
            return None
        sample = marginal.sample
        is_exact_inverse = not (estimate.shrinkage or estimate.is_constrained)
        if is_exact_inverse and marginal.measure.on_ranks:
            # Inversion amplifies the bias of rank correlations. Normal scores test the
            # same conditional independence in the Gaussian copula, without that bias.
            normal_scores = sample.with_columns(compute_normal_scores(sample))
            matrix = PartialCorrelationMatrix(
                CorrelationMatrix(Pearson(), normal_scores), "auto", normal_scores
            )
            matrix._correct_autocorrelation = self._correct_autocorrelation
            return matrix.significance_test

        summaries = describe_distributions(sample)
        sparse_features = SparseFeatures.from_sample(sample, summaries)
        is_serial = resolve_serial_features(sample, self._correct_autocorrelation)
        inflation = None
        if is_serial.any():
            has_outliers = is_dominated_by_few_rows(summaries)
            if sparse_features is not None:
                has_outliers |= sparse_features.is_sparse
            precision = None if is_exact_inverse else self.precision
            inflation = _compute_inflation_matrix(
                sample,
                is_serial,
                has_outliers,
                self.values,
                precision,
            )
        all_indices = np.arange(self.n_features)
        n_samples = sample.effective_counts(all_indices, all_indices)
        if is_exact_inverse:
            # Each control removes one sample from the pair's less observed feature.
            n_controls = self._is_defined.sum() - 2
            n_observed = n_samples.diagonal().clip(1)
            n_samples *= 1 - n_controls / np.minimum.outer(n_observed, n_observed)
            if sample.gaps is not None:
                efficiency = np.ones(self.n_features)
                efficiency[self._is_defined] = estimate.efficiency
                n_samples *= np.outer(efficiency, efficiency)
            return StudentTest(
                self.values,
                n_samples,
                summaries,
                sparse_features,
                inflation,
                1 / self.precision.diagonal(),
            )
        marginal_test = None
        if compute_excess_skewness(summaries) > 1:
            correlation = CorrelationMatrix(Pearson(), sample).to_dense_array(1.0)
            marginal_test = StudentTest(
                correlation, n_samples, summaries, sparse_features, inflation
            )
        return EmpiricalNullTest(
            self.values, estimate.is_constrained, marginal_test, inflation
        )


def _compute_inflation_matrix(
    sample: Sample,
    is_serial: Bools,
    has_outliers: Bools,
    correlations: Floats,
    precision: Floats | None,
) -> Floats:
    """Compute the variance inflation of all pairs, in float32 to save memory."""
    inflation = VarianceInflation.from_residuals(sample, is_serial, precision)
    indices = np.arange(len(correlations))
    matrix = np.empty(correlations.shape, dtype=np.float32)
    for batch in generate_slices(len(indices), 16 * CHUNK_ENTRIES // len(indices)):
        matrix[batch] = inflation.compute_tile(
            indices[batch], indices, correlations[batch]
        )
    # The controls absorb most of the slow variation, so the residuals give a noisy
    # estimate of it. The pairs whose estimate is too low would become false edges.
    serial_pairs = np.ix_(is_serial, is_serial)
    factors = matrix[serial_pairs]
    matrix[serial_pairs] = np.maximum(factors, factors.mean(), out=factors)
    # A chance coincidence of two runs of outliers remains whole in the residuals.
    if (heavy_tailed := np.flatnonzero(is_serial & has_outliers)).size:
        marginal = VarianceInflation(sample.held, is_serial, sample.gaps)
        pairs = np.ix_(heavy_tailed, heavy_tailed)
        factors = marginal.compute_tile(heavy_tailed, heavy_tailed, correlations[pairs])
        if precision is None:  # Each control uses up one of the effective rows.
            used = len(indices) / sample.n_rows
            factors *= (1 - used) / (1 - used * factors).clip(0.5 * (1 - used))
        matrix[pairs] = np.maximum(matrix[pairs], factors)
    return matrix


def _has_partial_test(measure: BaseCorrelation) -> bool:
    """Return whether the partial correlations derived from ``measure`` have a test."""
    return isinstance(measure, Pearson | Kendall)
