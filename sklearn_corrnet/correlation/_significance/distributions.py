"""Summaries of each feature's marginal distribution, for the permutation tests.

A *summary* is a vector of ``N_FIELDS`` numbers: some statistics, then a histogram of
the standardized values. The bins have equal widths, so an outlier is alone in its bin,
and indicator variables and small counts are represented exactly.

    N_SAMPLES          the sum of the sample weights of the observed values
    SKEWNESS
    KURTOSIS           the excess kurtosis
    EXPLAINED          the fraction of the variance that lies between the bin means
    LATTICE_STEP       the distance from the modal bin's mean to the nearest other mean
    HAS_TIED_EXTREME   1 if the minimum or the maximum is repeated
    N_OCCUPIED         the number of nonempty bins
    BIN_COUNTS + k     the weighted count of the k-th nonempty bin, in ascending order
    BIN_MEANS + k      the standardized mean of that bin

The summary of a constant feature is all zeros.
"""

import numpy as np

from ...utils._numba import reduction_kernel, reduction_subroutine
from ...utils._storage import visit_column_batches
from ...utils._types import Bools, Floats
from .._sample import Sample

N_BINS = 8
(
    N_SAMPLES,
    SKEWNESS,
    KURTOSIS,
    EXPLAINED,
    LATTICE_STEP,
    HAS_TIED_EXTREME,
    N_OCCUPIED,
    BIN_COUNTS,
) = range(8)
BIN_MEANS = BIN_COUNTS + N_BINS
N_FIELDS = BIN_MEANS + N_BINS

# The z-score above which the skewness pooled over all features is significant.
_MAX_POOLED_SKEWNESS_Z = 3.0
# The z-score above which the skewness of a single feature is significant.
_MAX_FEATURE_SKEWNESS_Z = 4.5
# A smaller skewness indicates ranks: a normal sample is never exactly symmetric.
_SYMMETRY_TOLERANCE = 1e-7
# A feature is dominated by a few rows if its excess kurtosis is above this.
_MIN_DOMINATED_KURTOSIS = 10.0
# The number of those rows, which is about n_samples / kurtosis, is also below this.
_MAX_DOMINANT_ROWS = 32


def describe_distributions(sample: Sample) -> Floats:
    """Summarize each feature's observed values, with shape (n_features, N_FIELDS)."""
    summaries = np.zeros((sample.n_columns, N_FIELDS))
    sample_weight = get_sample_weight(sample)
    visit_column_batches(
        lambda batch, data: _describe_columns(data, sample_weight, summaries[batch]),
        sample.held,
    )
    return summaries


def get_sample_weight(sample: Sample) -> Floats:
    """Return the sample weights, or ones if the sample is unweighted."""
    return np.ones(sample.n_rows) if sample.weights is None else sample.weights


def compute_excess_skewness(summaries: Floats) -> float:
    """Compute the pooled skewness beyond that of normal data. Above 1 is significant.

    Pooling over the features detects non-normality even if ``n_samples`` is too small
    to detect it in any one feature.
    """
    squared_z = _compute_squared_skewness_z(summaries[summaries[:, N_OCCUPIED] > 1])
    pooled_z = (squared_z - 1).sum() / np.sqrt(2 * max(len(squared_z), 1))
    return float(pooled_z / _MAX_POOLED_SKEWNESS_Z)


def is_plausibly_normal(summaries: Floats) -> Bools:
    """Return a mask of the features that pass the single and pooled normality tests."""
    is_normal = _compute_squared_skewness_z(summaries) < _MAX_FEATURE_SKEWNESS_Z**2
    is_normal &= summaries[:, HAS_TIED_EXTREME] == 0
    is_normal &= np.abs(summaries[:, SKEWNESS]) > _SYMMETRY_TOLERANCE
    return is_normal & (abs(compute_excess_skewness(summaries)) < 1)


def is_dominated_by_few_rows(summaries: Floats) -> Bools:
    """Return a mask of the features that have most of their variance in a few rows."""
    return summaries[:, KURTOSIS] > np.maximum(
        summaries[:, N_SAMPLES] / _MAX_DOMINANT_ROWS, _MIN_DOMINATED_KURTOSIS
    )


def _compute_squared_skewness_z(summaries: Floats) -> Floats:
    """Compute each squared skewness, divided by its expectation under normality."""
    n = summaries[:, N_SAMPLES].clip(3)
    return summaries[:, SKEWNESS] ** 2 * (n + 1) * (n + 3) / (6 * (n - 2))


@reduction_kernel
def _describe_columns(data: Floats, sample_weight: Floats, summaries: Floats) -> None:
    """Write the summary of each feature in ``data`` to ``summaries``."""
    for column in range(len(data)):
        describe_pairwise_complete(
            data[column], data[column], sample_weight, summaries[column]
        )


@reduction_subroutine
def describe_pairwise_complete(
    x: Floats, y: Floats, sample_weight: Floats, summary: Floats
) -> None:
    """Write the summary of ``x`` to ``summary``, omitting rows where x or y is NaN."""
    minimum, maximum = np.inf, -np.inf
    for row in range(len(x)):
        if y[row] == y[row]:
            minimum = x[row] if x[row] < minimum else minimum
            maximum = x[row] if x[row] > maximum else maximum
    for field in range(N_FIELDS):
        summary[field] = 0
    if not minimum < maximum:
        return

    # Values are scaled to [0, 1]. Halving first keeps the range from overflowing.
    n_samples = total = n_extremes = 0.0
    scale = 0.5 / (maximum / 2 - minimum / 2)
    for row in range(len(x)):
        if x[row] == x[row] and y[row] == y[row]:
            scaled = x[row] * scale - minimum * scale
            bin_index = max(min(int(scaled * N_BINS), N_BINS - 1), 0)
            summary[BIN_COUNTS + bin_index] += sample_weight[row]
            summary[BIN_MEANS + bin_index] += sample_weight[row] * scaled
            n_samples += sample_weight[row]
            total += sample_weight[row] * scaled
            n_extremes += (x[row] == minimum) + (x[row] == maximum)

    mean = total / n_samples
    sum_squares = sum_cubes = sum_fourth_powers = 0.0
    for row in range(len(x)):
        is_complete = x[row] == x[row] and y[row] == y[row]
        deviation = x[row] * scale - minimum * scale - mean if is_complete else 0.0
        square = sample_weight[row] * deviation * deviation
        sum_squares += square
        sum_cubes += square * deviation
        sum_fourth_powers += square * deviation * deviation
    std = np.sqrt(sum_squares / n_samples)
    summary[N_SAMPLES] = n_samples
    summary[HAS_TIED_EXTREME] = n_extremes > 2
    summary[SKEWNESS] = sum_cubes / (sum_squares * std)
    summary[KURTOSIS] = n_samples * sum_fourth_powers / (sum_squares * sum_squares) - 3

    # Standardize the bin means, and move the nonempty bins to the front.
    n_occupied = 0
    modal_count = modal_mean = 0.0
    for bin_index in range(N_BINS):
        count = summary[BIN_COUNTS + bin_index]
        if count > 0:
            bin_mean = (summary[BIN_MEANS + bin_index] / count - mean) / std
            summary[BIN_COUNTS + n_occupied] = count
            summary[BIN_MEANS + n_occupied] = bin_mean
            summary[EXPLAINED] += count * bin_mean * bin_mean / n_samples
            if count > modal_count:
                modal_count, modal_mean = count, bin_mean
            n_occupied += 1
    summary[N_OCCUPIED] = n_occupied
    summary[LATTICE_STEP] = np.inf
    for bin_index in range(n_occupied):
        if summary[BIN_MEANS + bin_index] != modal_mean:
            summary[LATTICE_STEP] = min(
                summary[LATTICE_STEP], abs(summary[BIN_MEANS + bin_index] - modal_mean)
            )
