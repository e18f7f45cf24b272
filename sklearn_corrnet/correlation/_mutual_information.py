"""Mutual information, on the scale of a correlation.

Numeric features are discretized into equal-frequency bins, and categorical features are
used as they are. In a contingency table, even independent features have positive
mutual information, and a unique identifier has the maximum. So its exact mean under
permutation is subtracted, as in adjusted mutual information (Vinh, Epps and Bailey,
2010), and an excess within the random variation about that mean is ignored.

In this module, entropies and mutual information are in nats, multiplied by the number
of pairwise-complete samples.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from ..utils._numba import kernel, subroutine
from ..utils._threads import visit_row_batches
from ..utils._types import MIN_DENOMINATOR, TIE_TOLERANCE, Floats, Ints
from ._base import BaseCorrelation, Pairs, compute_tile_by_pairs, map_pair_batches
from ._sample import Sample
from ._significance.distributions import describe_distributions
from ._significance.sparse import SparseFeatures

# The minimum number of bins of a numeric feature.
_MIN_BINS = 3
# The maximum number of bins of a numeric feature.
_MAX_BINS = 32
# Information counts only beyond this many standard deviations under permutation.
_N_STANDARD_DEVIATIONS = 1.5
# From this expected cell count on, a series expansion replaces the exact sum.
_MIN_EXPECTED_FOR_SERIES = 5.0
# Degrees of freedom added to the mean of the G statistic. In a sparse contingency table
# that mean is far below the nominal degrees of freedom, but the tail is heavy.
_EXTRA_DEGREES_OF_FREEDOM = 5.0
# Relabeling the categories gives several equally extreme contingency tables.
_N_EQUIVALENT_TABLES = 4.0

# Indices of the statistics of a pair of features.
COUNT = 0  # The number of pairwise-complete samples.
INFORMATION = 1  # The unadjusted mutual information.
MIN_ENTROPY = 2  # The smaller marginal entropy, which bounds the information.
NULL_MEAN = 3  # The mean of the information under permutation.
NULL_VARIANCE = 4  # Its approximate variance under permutation.
DEGREES_OF_FREEDOM = 5  # The nominal degrees of freedom of the contingency table.
LOG_PROBABILITY = 6  # The log probability of the table under permutation.
_N_STATISTICS = 7

# Indices into ``log_table``, whose rows tabulate k log k and log k! for each count k.
_XLOGX, _LOG_FACTORIAL = range(2)


class MutualInformation(BaseCorrelation):
    """sqrt(1 - exp(-2 I)), as a fraction of the maximum that the entropies allow.

    If the sample is ``sample_fraction`` of a table's rows, it gets the number of bins
    of the whole table.
    """

    name = "mutual information"
    is_signed = False
    has_test = True
    on_ranks = True
    takes_text = True
    allows_repeated_rows = False
    marks_undefined = True

    def __init__(self, sample_fraction: float = 1.0) -> None:
        self.sample_fraction = sample_fraction

    def prepare(self, sample: Sample) -> Any:
        return _DiscretizedSample(sample, self._choose_n_bins(sample))

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        def compute_pairs(source: Ints, target: Ints) -> Floats:
            return _convert_to_correlation(prepared.compute_statistics(source, target))

        return compute_tile_by_pairs(compute_pairs, row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 2 + 500 / sample.n_rows

    def noise_level(self, sample: Sample) -> float:
        degrees_of_freedom = (self._choose_n_bins(sample) - 1) ** 2
        statistic = special.chdtri(degrees_of_freedom, 0.5 / sample.n_columns**2)
        excess = max(statistic - degrees_of_freedom, 0)
        return (excess / sample.typical_overlap()) ** 0.5

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        return np.where(pairs.correlation > 0, np.inf, 1.9)

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        """Apply a mean-matched G test, bounded below by the table's probability."""
        statistics = map_pair_batches(
            prepared.compute_statistics, pairs.one, pairs.other, prepared.n_samples
        )
        null_mean = 2 * statistics[NULL_MEAN]
        degrees_of_freedom = np.minimum(
            null_mean + _EXTRA_DEGREES_OF_FREEDOM, statistics[DEGREES_OF_FREEDOM]
        )
        g_statistic = 2 * statistics[INFORMATION] * pairs.n_rows / statistics[COUNT]
        scale = (null_mean / degrees_of_freedom).clip(1)
        p_values = special.chdtrc(degrees_of_freedom, g_statistic.clip(0) / scale)
        lower_bounds = _N_EQUIVALENT_TABLES * np.exp(statistics[LOG_PROBABILITY])
        p_values = np.maximum(p_values, lower_bounds)

        # If rare categories coincide, any other coincidence of them is as extreme.
        sample = prepared.sample
        if features := SparseFeatures.from_sample(
            sample, describe_distributions(sample)
        ):
            indicators = replace(features, values=np.ones(len(features.values)))
            # A few coincidences give this measure a far higher value than Pearson's.
            lower_bounds, _ = indicators.compute_p_values(
                pairs.one, pairs.other, pairs.correlation**2
            )
            p_values = np.maximum(p_values, lower_bounds)
        return p_values

    def _clone_for_subsamples(self, fraction: float) -> Self:
        return type(self)(fraction)

    def _choose_n_bins(self, sample: Sample) -> int:
        """Choose about the cube root of the typical pairwise-complete sample size."""
        n_samples = sample.typical_overlap() / self.sample_fraction
        return min(max(round(n_samples ** (1 / 3)), _MIN_BINS), _MAX_BINS)


class _DiscretizedSample:
    """Each value's category, numbered from 1, or 0 if the value is missing."""

    def __init__(self, ranked_sample: Sample, n_bins: int) -> None:
        n_features, self.n_samples = ranked_sample.columns.shape
        self.sample = ranked_sample
        self._categories = np.empty((n_features, self.n_samples), dtype=np.uint32)
        self._n_categories = np.empty(n_features, dtype=np.int64)
        max_categories = np.where(ranked_sample.is_text, self.n_samples, n_bins)

        def discretize_batch(batch: slice) -> None:
            _discretize_ranks(
                ranked_sample.columns[batch],
                max_categories[batch],
                self._categories[batch],
                self._n_categories[batch],
            )

        visit_row_batches(discretize_batch, self._categories.shape)
        counts = np.arange(self.n_samples + 1.0)
        self._log_table = np.stack(
            [special.xlogy(counts, counts), special.gammaln(counts + 1)]
        )

    def compute_statistics(self, source: Ints, target: Ints) -> Floats:
        """Compute each pair's statistics, of shape (7, n_pairs); NaN if undefined."""
        statistics = np.full((_N_STATISTICS, len(source)), np.nan)
        _fill_statistics(
            statistics,
            source,
            target,
            self._categories,
            self._n_categories,
            self._log_table,
            self.sample.min_periods,
        )
        return statistics


def _convert_to_correlation(statistics: Floats) -> Floats:
    """Convert the statistics of some pairs to chance-adjusted values in [0, 1]."""

    def adjust_for_chance(information: Floats) -> Floats:
        excess = (information - statistics[NULL_MEAN]).clip(0)
        squared_threshold = _N_STANDARD_DEVIATIONS**2 * statistics[NULL_VARIANCE]
        return np.sqrt((excess**2 - squared_threshold).clip(0))

    # Normalizing gives a duplicate feature the value 1. The lower limit on the
    # denominator prevents amplifying the noise of a feature with nearly unique values.
    min_entropy = statistics[MIN_ENTROPY]
    upper_bound = np.maximum(adjust_for_chance(min_entropy), min_entropy / 2)
    information = adjust_for_chance(statistics[INFORMATION])
    fraction = information / np.maximum(upper_bound, MIN_DENOMINATOR)
    exponent = -2 * min_entropy / statistics[COUNT]
    squares = np.expm1(exponent * fraction) / np.expm1(exponent)
    return np.sqrt(
        np.where(squares > 1 - TIE_TOLERANCE, 1, np.where(squares < 1e-9, 0, squares))
    )


@kernel
def _discretize_ranks(
    ranks: Floats, max_categories: Ints, categories: Ints, n_categories: Ints
) -> None:
    """Write each value's category and each feature's number of categories.

    A feature with at most ``max_categories`` distinct values gets one category for each
    of them. Any other feature is cut into that many equal-frequency bins.
    """
    n_samples = ranks.shape[1]
    counts = np.empty(n_samples + 1, np.int64)  # Indexed by label.
    for feature in range(len(ranks)):
        labels = categories[feature]
        n_observed = n_distinct = 0
        counts[:] = 0
        for row in range(n_samples):
            rank = ranks[feature, row]
            labels[row] = rank if rank == rank else 0
            n_observed += rank == rank
            n_distinct += rank == rank and counts[labels[row]] == 0
            counts[labels[row]] += 1
        n_bins = max_categories[feature]
        if n_distinct > n_bins:
            counts[:] = 0
            for row in range(n_samples):
                if labels[row]:
                    bin_index = int((ranks[feature, row] - 0.5) * n_bins / n_observed)
                    labels[row] = 1 + bin_index
                counts[labels[row]] += 1

        # From here on, ``counts`` maps a label to its category.
        counts[0] = n_categories[feature] = 0
        for label in range(1, n_samples + 1):
            if counts[label]:
                n_categories[feature] += 1
                counts[label] = n_categories[feature]
        for row in range(n_samples):
            labels[row] = counts[labels[row]]


@kernel
def _fill_statistics(
    statistics: Floats,
    source: Ints,
    target: Ints,
    categories: Ints,
    n_categories: Ints,
    log_table: Floats,
    min_periods: int,
) -> None:
    """Write the statistics of each defined pair from its contingency table."""
    n_samples = categories.shape[1]
    buffer = np.empty(5 * n_samples + 64, np.uint32)
    marginal_counts = np.empty((2, n_samples + 1), np.int64)
    multiplicities = np.zeros((2, n_samples + 1), np.int64)
    for pair in range(len(source)):
        x, y = categories[source[pair]], categories[target[pair]]
        x_counts = marginal_counts[0, : n_categories[source[pair]] + 1]
        y_counts = marginal_counts[1, : n_categories[target[pair]] + 1]
        x_counts[:] = 0
        y_counts[:] = 0
        if len(x_counts) * len(y_counts) <= len(buffer) - n_samples:
            cell_xlogx, cell_log_factorials = _count_dense_table(
                x, y, x_counts, y_counts, buffer, log_table
            )
        else:
            cell_xlogx, cell_log_factorials = _count_sparse_table(
                x, y, x_counts, y_counts, buffer, log_table
            )

        n = x_counts[1:].sum()
        x_entropy, x_log_factorials, n_x_categories = _summarize_marginal(
            x_counts[1:], n, log_table
        )
        y_entropy, y_log_factorials, n_y_categories = _summarize_marginal(
            y_counts[1:], n, log_table
        )
        if n >= min_periods and min(n_x_categories, n_y_categories) > 1:
            result = statistics[:, pair]
            result[COUNT] = n
            result[MIN_ENTROPY] = min(x_entropy, y_entropy)
            result[INFORMATION] = (
                x_entropy + y_entropy + cell_xlogx - log_table[_XLOGX, n]
            )
            result[NULL_MEAN], result[NULL_VARIANCE] = _compute_null_moments(
                x_counts[1:], y_counts[1:], n, multiplicities, log_table
            )
            result[DEGREES_OF_FREEDOM] = (n_x_categories - 1) * (n_y_categories - 1)
            result[LOG_PROBABILITY] = (
                x_log_factorials
                + y_log_factorials
                - cell_log_factorials
                - log_table[_LOG_FACTORIAL, n]
            )


@subroutine
def _count_dense_table(
    x: Ints, y: Ints, x_counts: Ints, y_counts: Ints, buffer: Ints, log_table: Floats
) -> tuple[float, float]:
    """Sum k log k and log k! over the cells of a contingency table, using ``buffer``.

    The marginal counts are added to ``x_counts`` and ``y_counts``.
    """
    width = np.uint32(len(y_counts))
    buffer[: len(x_counts) * len(y_counts)] = 0
    # In a single loop, the reads of x and y can wait on the increments before them,
    # which is up to three times as slow, depending on the addresses of the arrays.
    cell_indices = buffer[len(buffer) - len(x) :]
    for row in range(len(x)):
        cell_indices[row] = x[row] * width + y[row]
    for cell_index in cell_indices:
        buffer[cell_index] += np.uint32(1)
    xlogx_sum = log_factorial_sum = 0.0
    for i in range(1, len(x_counts)):
        for j in range(1, len(y_counts)):
            count = buffer[np.uint64(i * len(y_counts) + j)]
            x_counts[i] += count
            y_counts[j] += count
            xlogx_sum += log_table[_XLOGX, count]
            log_factorial_sum += log_table[_LOG_FACTORIAL, count]
    return xlogx_sum, log_factorial_sum


@subroutine
def _count_sparse_table(
    x: Ints, y: Ints, x_counts: Ints, y_counts: Ints, buffer: Ints, log_table: Floats
) -> tuple[float, float]:
    """Sum k log k and log k! over the cells of a contingency table too large to store.

    The values of ``y`` are grouped by ``x`` and counted one group at a time. The
    marginal counts are added to ``x_counts`` and ``y_counts``.
    """
    for row in range(len(x)):
        if x[row] and y[row]:
            x_counts[x[row]] += 1
            y_counts[y[row]] += 1
    grouped_y = buffer[: len(x)]
    cell_offset = len(x) + len(x_counts)
    group_ends = buffer[len(x) : cell_offset]
    cell_counts = buffer[cell_offset : cell_offset + len(y_counts)]
    cell_counts[:] = 0
    group_ends[0] = 0
    for i in range(1, len(x_counts)):
        group_ends[i] = group_ends[i - 1] + x_counts[i - 1]
    for row in range(len(x)):
        if x[row] and y[row]:
            grouped_y[group_ends[x[row]]] = y[row]
            group_ends[x[row]] += 1
    xlogx_sum = log_factorial_sum = 0.0
    for i in range(1, len(x_counts)):
        for j in grouped_y[group_ends[i - 1] : group_ends[i]]:
            cell_counts[j] += 1
        for j in grouped_y[group_ends[i - 1] : group_ends[i]]:
            xlogx_sum += log_table[_XLOGX, cell_counts[j]]
            log_factorial_sum += log_table[_LOG_FACTORIAL, cell_counts[j]]
            cell_counts[j] = 0
    return xlogx_sum, log_factorial_sum


@subroutine
def _summarize_marginal(
    counts: Ints, n: int, log_table: Floats
) -> tuple[float, float, int]:
    """Compute the entropy, the sum of log k! and the number of nonempty categories."""
    entropy = log_table[_XLOGX, n]
    log_factorial_sum = 0.0
    n_nonempty = 0
    for count in counts:
        entropy -= log_table[_XLOGX, count]
        log_factorial_sum += log_table[_LOG_FACTORIAL, count]
        n_nonempty += count > 0
    return entropy, log_factorial_sum, n_nonempty


@subroutine
def _group_equal_counts(counts: Ints, multiplicities: Ints) -> Ints:
    """Overwrite the start of ``counts`` with its distinct values, and return those.

    The number of occurrences of each is added to ``multiplicities[count]``.
    """
    n_distinct = 0
    for count in counts:
        if multiplicities[count] == 0:
            counts[n_distinct] = count
            n_distinct += 1
        multiplicities[count] += 1
    return counts[:n_distinct]


@subroutine
def _compute_null_moments(
    x_counts: Ints, y_counts: Ints, n: int, multiplicities: Ints, log_table: Floats
) -> tuple[float, float]:
    """Compute the information's mean and approximate variance under permutation.

    A cell's term depends only on its marginal counts. Those sum to ``n``, so fewer than
    sqrt(2 n) of them are distinct, however many categories there are. The counts are
    overwritten, and ``multiplicities`` is all zeros before and after.
    """
    x_distinct = _group_equal_counts(x_counts, multiplicities[0])
    y_distinct = _group_equal_counts(y_counts, multiplicities[1])
    mean = variance = 0.0
    for a in x_distinct:
        for b in y_distinct:
            cell_mean, cell_variance = _compute_cell_moments(a, b, n, log_table)
            n_cells = multiplicities[0, a] * multiplicities[1, b]
            mean += n_cells * cell_mean
            variance += n_cells * cell_variance
        multiplicities[0, a] = 0
    for b in y_distinct:
        multiplicities[1, b] = 0
    return mean, variance


@subroutine
def _compute_cell_moments(
    a: int, b: int, n: int, log_table: Floats
) -> tuple[float, float]:
    """Compute the mean and approximate variance of k log(k / E[k]) under permutation.

    The cell count k is hypergeometric, with marginal counts ``a`` and ``b`` of ``n``.
    """
    if a == 0 or b == 0:
        return 0.0, 0.0
    p, q = a / n, b / n
    expected_count = p * b
    degrees_of_freedom = (1 - p) * (1 - q)
    # The variance is 1/2 per degree of freedom for a large expected count. For a small
    # one, it comes from the pairs of samples that fall in the same cell.
    n_sample_pairs = p * q * (a - 1) * (b - 1)
    variance = degrees_of_freedom * n_sample_pairs / (1 + 2 * expected_count**2)
    if expected_count >= _MIN_EXPECTED_FOR_SERIES:
        # The central moments of k, divided by its mean.
        second_moment = degrees_of_freedom * n / (n - 1)
        third_moment = second_moment * (1 - 2 * p) * (1 - 2 * q)
        correction = (second_moment**2 / 4 - third_moment / 6) / expected_count
        return second_moment / 2 + correction, variance

    log_factorial = log_table[_LOG_FACTORIAL]
    k = max(a + b - n, 0)
    remainder = n - a - b
    probability = np.exp(
        log_factorial[a]
        + log_factorial[b]
        + log_factorial[n - a]
        + log_factorial[n - b]
        - log_factorial[n]
        - log_factorial[k]
        - log_factorial[a - k]
        - log_factorial[b - k]
        - log_factorial[remainder + k]
    )
    mean = -expected_count * np.log(expected_count)
    while probability > 1e-9 or k < expected_count:
        mean += probability * log_table[_XLOGX, k]
        probability *= (a - k) * (b - k) / ((k + 1) * (remainder + k + 1))
        k += 1
    return mean, variance
