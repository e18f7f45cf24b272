"""Tests of the null hypothesis that a partial correlation is 0."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from scipy import special

from ...utils._types import MIN_DENOMINATOR, Floats, Ints
from .._significance.distributions import SKEWNESS, is_dominated_by_few_rows
from .._significance.parametric import (
    compute_serial_p_values,
    compute_t_p_values,
    compute_t_statistic,
)
from .._significance.permutation import compute_permutation_p_values
from .._significance.sparse import SparseFeatures

# The empirical null is fitted to the values whose z-score under it is at most this.
_TRUNCATION_Z = 2.0
# The fraction of its variance that a normal distribution retains if truncated there.
_TRUNCATED_VARIANCE = 0.77374
# The fraction of the information on its variance that it retains.
_TRUNCATED_INFORMATION = 0.25
# The number of fixed-point iterations that fit the empirical null.
_N_ITER = 30
# Larger matrices are subsampled to about this many pairs to fit the empirical null.
_MAX_PAIRS = 2**19
# Larger p-values hardly depend on the marginal distributions, and are not corrected.
_MAX_CORRECTED_P_VALUE = 0.01
# The same limit for a pair with a feature that has few non-zeros.
_MAX_CORRECTED_SPARSE_P_VALUE = 0.1


class SignificanceTest(Protocol):
    """A test of the entries of a correlation matrix."""

    def compute_p_values(self, source: Ints, target: Ints, ddof: int = 0) -> Floats:
        """Compute the two-sided p-values of pairs whose correlation is defined."""

    def compute_z_upper_bounds(self, source: Ints, target: Ints) -> Floats:
        """Compute upper bounds on the absolute z-scores of pairs."""


@dataclass(frozen=True, eq=False)
class StudentTest:
    """Student's t test, with a permutation correction of the small p-values.

    Attributes
    ----------
    correlation : ndarray of shape (n_features, n_features)
    n_samples : ndarray that broadcasts to shape (n_features, n_features)
        The effective sample sizes, less the number of features controlled for.
    summaries : ndarray of shape (n_features, N_FIELDS)
        The result of ``describe_distributions``.
    sparse_features : SparseFeatures or None
    inflation : ndarray of shape (n_features, n_features) or None
        The variance inflation by serial dependence, or None for independent rows.
    residual_variances : ndarray of shape (n_features,), optional
        For partial correlations, the fraction of each feature's variance that the other
        features leave unexplained.
    """

    correlation: Floats
    n_samples: Floats
    summaries: Floats
    sparse_features: SparseFeatures | None
    inflation: Floats | None
    residual_variances: Floats | None = None

    def compute_p_values(self, source: Ints, target: Ints, ddof: int = 0) -> Floats:
        n_samples = self._get_sample_sizes(source, target) - ddof
        test = partial(self._test_independent_rows, source, target)
        if self.inflation is None:
            return test(n_samples)
        return compute_serial_p_values(test, n_samples, self.inflation[source, target])

    def compute_z_upper_bounds(self, source: Ints, target: Ints) -> Floats:
        n_samples = self._get_sample_sizes(source, target)
        return compute_t_statistic(self.correlation[source, target], n_samples - 2)

    def _test_independent_rows(
        self, source: Ints, target: Ints, n_samples: Floats
    ) -> Floats:
        """Compute the p-values of pairs that have ``n_samples`` independent rows."""
        r = self.correlation[source, target].astype(np.float64)
        p_values = compute_t_p_values(r, n_samples - 2)
        needs_correction = p_values < _MAX_CORRECTED_P_VALUE
        if self.sparse_features is not None:
            is_sparse = self.sparse_features.is_sparse
            is_sparse_pair = is_sparse[source] | is_sparse[target]
            needs_correction |= is_sparse_pair & (
                p_values < _MAX_CORRECTED_SPARSE_P_VALUE
            )
        indices = np.flatnonzero(needs_correction)
        p_values[indices] = compute_permutation_p_values(
            self.summaries,
            source[indices],
            target[indices],
            r[indices],
            n_samples[indices],
            sparse_features=self.sparse_features,
        )
        if self.residual_variances is not None:
            is_dominated = is_dominated_by_few_rows(self.summaries)
            indices = indices[
                is_dominated[source[indices]] & is_dominated[target[indices]]
            ]
            p_values[indices] = np.maximum(
                p_values[indices],
                self._test_dominated_pairs(
                    source[indices], target[indices], r[indices], n_samples[indices]
                ),
            )
        return p_values

    def _test_dominated_pairs(
        self, source: Ints, target: Ints, r: Floats, n_samples: Floats
    ) -> Floats:
        """Test partial correlations of features whose variance is in a few rows.

        If each coincides by chance with the same control, their residuals share its
        outliers, and have a large correlation of either sign. So one feature is tested
        as it is against the residual of the other (Draper and Stoneman, 1966), whose
        heavy tail is taken to be on the side of the correlation.
        """
        assert self.residual_variances is not None
        unexplained = np.maximum(
            self.residual_variances[source], self.residual_variances[target]
        )
        unexplained /= np.maximum(1 - r * r, unexplained)  # The partner is no control.
        skewness = self.summaries[:, SKEWNESS]
        sign = np.where(skewness[source] * skewness[target] < 0, -1, 1)
        semipartial = sign * np.abs(r) * np.sqrt(unexplained)
        return compute_permutation_p_values(
            self.summaries, source, target, semipartial, n_samples
        )

    def _get_sample_sizes(self, source: Ints, target: Ints) -> Floats:
        """Return the effective sample size of each pair."""
        return np.broadcast_to(self.n_samples, self.correlation.shape)[source, target]


@dataclass(frozen=True, eq=False)
class EmpiricalNullTest:
    """A test against a null distribution that is fitted to the correlations.

    The null distribution of a shrunk partial correlation has no closed form. As in
    Schaefer and Strimmer (2005), it is modeled as that of a marginal correlation whose
    sample size is fitted to the central values, most of which are null.

    Attributes
    ----------
    correlation : ndarray of shape (n_features, n_features)
    fit_location : bool
        Whether the null may be centered on a value other than 0, as under a constraint.
    marginal_test : StudentTest or None
        A test of the marginal correlation that a pair must also pass. Skewed features
        need it, since two outliers in one row are significant under any normal null.
    inflation : ndarray of shape (n_features, n_features) or None
        The variance inflation by serial dependence. The fitted null absorbs its typical
        value, but not its differences between pairs.
    """

    correlation: Floats
    fit_location: bool
    marginal_test: StudentTest | None
    inflation: Floats | None

    def compute_p_values(self, source: Ints, target: Ints, ddof: int = 0) -> Floats:
        # With few pairs the scale is uncertain, which the t distribution accounts for.
        _, _, n_pairs = self._null_parameters
        degrees_of_freedom = _TRUNCATED_INFORMATION * n_pairs
        z = self.compute_z_upper_bounds(source, target)
        p_values = 2 * special.stdtr(degrees_of_freedom, -z)
        if self.marginal_test is None:
            return p_values
        return np.maximum(
            p_values, self.marginal_test.compute_p_values(source, target, ddof)
        )

    def compute_z_upper_bounds(self, source: Ints, target: Ints) -> Floats:
        location, scale, _ = self._null_parameters
        deviations = _transform_to_normal(self.correlation[source, target]) - location
        if self.inflation is not None:
            deviations /= np.sqrt(self.inflation[source, target])
        return np.abs(deviations) / scale

    @cached_property
    def _null_parameters(self) -> tuple[float, float, int]:
        """The location and scale of the normal null, and the number of pairs used."""
        stride = 1 + self.correlation.size // (2 * _MAX_PAIRS)

        def sample_entries(matrix: Floats) -> Floats:
            rows = range(0, len(matrix), stride)
            return np.concatenate([matrix[row, :row] for row in rows], dtype=np.float64)

        r = sample_entries(self.correlation)
        transformed = _transform_to_normal(r[~np.isnan(r)])
        if not transformed.any():
            return 0.0, np.inf, 1
        location = np.median(transformed) if self.fit_location else 0.0
        deviations = np.abs(transformed - location)
        if self.inflation is not None:
            deviations /= np.sqrt(sample_entries(self.inflation)[~np.isnan(r)])
        deviations.sort()
        sums_of_squares = np.cumsum(deviations**2)
        scale = np.median(deviations) / special.ndtri(0.75)
        for _ in range(_N_ITER):
            count = np.searchsorted(deviations, _TRUNCATION_Z * scale, side="right")
            scale = np.sqrt(sums_of_squares[count - 1] / count / _TRUNCATED_VARIANCE)
        return float(location), scale or np.inf, len(transformed)


def _transform_to_normal(r: Floats) -> Floats:
    """Compute sign(r) sqrt(-log(1 - r^2)), which is normal under the null."""
    return np.copysign(np.sqrt(-np.log(np.maximum(1 - r * r, MIN_DENOMINATOR))), r)
