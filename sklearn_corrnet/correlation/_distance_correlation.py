"""Distance correlation (Szekely, Rizzo and Bakirov, 2007), in O(n log n) per pair.

The statistic needs only the row sums of the distance matrices of x and of y, and

    sum_ij |x_i - x_j| |y_i - y_j|  =  2 sum_j x_j (2 L_j - sum_i |y_i - y_j|)

where L_j is the sum of |y_i - y_j| over the rows i that precede j in the order of x.
L_j follows from the count and the sum of the preceding y below y_j, which are stored in
a binary tree over the ranks of y.

The *marginal* of a feature describes it on the pairwise-complete rows, in three arrays:

    row_values[_VALUE, row]      the value minus the median
    row_values[_ROW_SUM, row]    the row sum of the distance matrix
    permutations[_RANK, row]     the rank of a row
    permutations[_ORDER, rank]   the row that has a rank
    sums[_COUNT]                 the number of rows
    sums[_SQUARES]               the sum of the squared distances
    sums[_TOTAL]                 the sum of the distances
    sums[_ROW_SUM_SQUARES]       the sum of the squared row sums
"""

from typing import Any, Self

import numpy as np
from scipy import special

from ..utils._numba import kernel, subroutine
from ..utils._threads import visit_row_batches
from ..utils._types import TIE_TOLERANCE, Floats, Ints
from ._base import BaseCorrelation, Pairs, compute_tile_by_pairs, map_pair_batches
from ._centering import center_columns
from ._sample import Sample
from ._significance.distributions import SKEWNESS, describe_distributions
from ._significance.permutation import compute_permutation_p_values
from ._significance.sparse import SparseFeatures

# Indices into the three arrays of a marginal.
_VALUE, _ROW_SUM = range(2)
_RANK, _ORDER = range(2)
_COUNT, _SQUARES, _TOTAL, _ROW_SUM_SQUARES = range(4)
# Indices of the two estimates of the squared distance correlation.
_BIASED, _UNBIASED = range(2)
# Pairs with at most this many samples are always tested, without screening.
_MAX_UNSCREENED_SAMPLES = 20


class DistanceCorrelation(BaseCorrelation):
    """The pairwise-complete distance correlation.

    If the sample is ``sample_fraction`` of a table's rows, the upward bias, which is
    inversely proportional to the number of rows, is reduced to that of the whole table.
    """

    name = "distance correlation"
    is_signed = False
    has_test = True
    allows_repeated_rows = False
    marks_undefined = True

    def __init__(self, sample_fraction: float = 1.0) -> None:
        self.sample_fraction = sample_fraction

    def prepare(self, sample: Sample) -> Any:
        return _DistanceMarginals(sample)

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        def compute_biased_squares(source: Ints, target: Ints) -> Floats:
            biased, unbiased = prepared.compute_squared_correlations(source, target)
            bias = np.nan_to_num(biased - unbiased, posinf=0, neginf=0)
            return biased - (1 - self.sample_fraction) * bias

        squares = compute_tile_by_pairs(
            compute_biased_squares, row_indices, column_indices
        )
        return np.sqrt(np.where(squares > 1 - TIE_TOLERANCE, 1, squares.clip(0)))

    def cost(self, sample: Sample) -> float:
        return 30.0

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        # The bias of the biased square is at least 1 / n, which the test adds back.
        # In a subsample, only ``sample_fraction`` of the bias is left.
        squared_z = pairs.correlation**2 * (pairs.n_rows.clip(0) + 2)
        z = np.sqrt(squared_z + 1 - self.sample_fraction)
        return np.where(pairs.n_rows > _MAX_UNSCREENED_SAMPLES, z, np.inf)

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        """Apply Shen, Panda and Vogelstein's chi-square test to the unbiased square."""
        sample = prepared.sample
        source, target = pairs.one, pairs.other
        n = pairs.n_rows.clip(1)
        unbiased = map_pair_batches(
            prepared.compute_squared_correlations, source, target, sample.n_rows
        )[_UNBIASED]
        statistic = (n * np.where(np.isfinite(unbiased), unbiased, 0) + 1).clip(0)

        # If a few samples dominate, as with indicator variables and outliers, the
        # statistic is about n r^2 for the Pearson correlation r of the square roots of
        # the deviations from the median, and has the tail of that.
        transformed = sample.with_columns(prepared.compute_sqrt_deviations())
        distributions = describe_distributions(transformed)
        skewness = distributions[:, SKEWNESS]
        heavier_tail_sign = np.where(skewness[source] * skewness[target] < 0, -1, 1)
        equivalent_r = heavier_tail_sign * np.sqrt(statistic / (n + 1)).clip(0, 1)
        permutation_p_values = compute_permutation_p_values(
            distributions, source, target, equivalent_r, n, transformed
        )
        p_values = np.maximum(special.chdtrc(1, statistic), permutation_p_values)

        # Coinciding non-zeros add to the statistic even if their signs differ.
        if (transformed.columns < 0).any():
            magnitudes = sample.with_columns(np.abs(transformed.columns))
            if features := SparseFeatures.from_sample(magnitudes, distributions):
                bounds, _ = features.compute_p_values(source, target, abs(equivalent_r))
                p_values = np.maximum(p_values, bounds)
        return p_values

    def _clone_for_subsamples(self, fraction: float) -> Self:
        return type(self)(fraction)


class _DistanceMarginals:
    """A sample with the marginal of each feature on all of its observed rows."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        n_features, n_samples = sample.columns.shape
        self._columns = center_columns(sample.columns).values
        if sample.gaps is not None:
            self._columns[sample.gaps] = np.nan
        self._sort_orders = np.empty((n_features, n_samples), dtype=np.uint32)
        self._row_values, self._permutations, self._sums = _allocate_marginals(
            n_features, n_samples
        )

        def fill_batch(batch: slice) -> None:
            self._sort_orders[batch] = np.argsort(np.fmin(self._columns[batch], np.inf))
            _fill_marginals(
                self._columns[batch],
                self._sort_orders[batch],
                self._row_values[batch],
                self._permutations[batch],
                self._sums[batch],
            )

        visit_row_batches(fill_batch, (n_features, n_samples))
        self._missing_patterns = sample.gap_patterns()

    def compute_sqrt_deviations(self) -> Floats:
        """Compute the signed square root of each value's deviation from the median."""
        deviations = np.where(
            np.isnan(self._columns), np.nan, self._row_values[:, _VALUE]
        )
        return np.sign(deviations) * np.sqrt(np.abs(deviations))

    def compute_squared_correlations(self, source: Ints, target: Ints) -> Floats:
        """Compute the biased and the unbiased squares, of shape (2, n_pairs)."""
        result = np.empty((2, len(source)))
        _fill_squared_correlations(
            result,
            source,
            target,
            self._columns,
            self._sort_orders,
            self._missing_patterns,
            self._row_values,
            self._permutations,
            self._sums,
            self.sample.min_periods,
        )
        return result


@subroutine
def _allocate_marginals(n_features: int, n_samples: int) -> tuple[Floats, Ints, Floats]:
    """Allocate ``row_values``, ``permutations`` and ``sums`` for several features."""
    row_values = np.empty((n_features, 2, n_samples))
    permutations = np.empty((n_features, 2, n_samples + 1), dtype=np.uint32)
    return row_values, permutations, np.empty((n_features, 4))


@kernel
def _fill_marginals(
    columns: Floats,
    sort_orders: Ints,
    row_values: Floats,
    permutations: Ints,
    sums: Floats,
) -> None:
    """Write the marginal of each feature on all of its observed rows."""
    for feature in range(len(columns)):
        _fill_marginal(
            columns[feature],
            columns[feature],
            sort_orders[feature],
            row_values[feature],
            permutations[feature],
            sums[feature],
        )


@subroutine
def _fill_marginal(
    x: Floats,
    y: Floats,
    x_order: Ints,
    row_values: Floats,
    permutations: Ints,
    sums: Floats,
) -> None:
    """Write the marginal of ``x`` on the rows where ``y`` is also observed."""
    values, row_sums = row_values[_VALUE], row_values[_ROW_SUM]
    ranks, order = permutations[_RANK], permutations[_ORDER]
    count = 0
    for row in x_order:
        order[np.uint64(count)] = row
        count += x[row] + y[row] == x[row] + y[row]

    median = x[order[count // 2]] if count else 0.0
    value_sum = sum_of_squares = 0.0
    for row in order[:count]:
        values[row] = value = x[row] - median
        value_sum += value
        sum_of_squares += value * value

    prefix_sum = distance_sum = row_sum_squares = 0.0
    for rank in range(count):
        row = order[np.uint64(rank)]
        row_sum = values[row] * (2 * rank - count) + value_sum - 2 * prefix_sum
        ranks[row] = rank
        row_sums[row] = row_sum
        prefix_sum += values[row]
        distance_sum += row_sum
        row_sum_squares += row_sum**2
    sums[_COUNT] = count
    sums[_SQUARES] = 2 * (count * sum_of_squares - value_sum * value_sum)
    sums[_TOTAL] = distance_sum
    sums[_ROW_SUM_SQUARES] = row_sum_squares


@kernel
def _fill_squared_correlations(
    result: Floats,
    source: Ints,
    target: Ints,
    columns: Floats,
    sort_orders: Ints,
    missing_patterns: Ints,
    all_row_values: Floats,
    all_permutations: Ints,
    all_sums: Floats,
    min_periods: int,
) -> None:
    """Write each pair's biased and unbiased squared distance correlation.

    The precomputed marginals are valid for a pair with equal missing patterns. For any
    other pair, both are recomputed on the pairwise-complete rows.
    """
    pairwise_marginals = _allocate_marginals(2, columns.shape[1])
    tree = np.empty(4 * columns.shape[1] + 4)
    for pair in range(len(source)):
        x, y = source[pair], target[pair]
        row_values, permutations, sums = all_row_values, all_permutations, all_sums
        if missing_patterns[x] != missing_patterns[y]:
            row_values, permutations, sums = pairwise_marginals
            for member in range(2):
                _fill_marginal(
                    columns[x],
                    columns[y],
                    sort_orders[x],
                    row_values[member],
                    permutations[member],
                    sums[member],
                )
                x, y = y, x
            x, y = 0, 1
        x_sums, y_sums = sums[x], sums[y]
        n = sums[x, _COUNT]
        if n < min_periods or x_sums[_TOTAL] == 0 or y_sums[_TOTAL] == 0:
            result[_BIASED, pair] = result[_UNBIASED, pair] = np.nan
            continue
        distance_products, row_sum_products = _sum_distance_products(
            row_values[x],
            row_values[y],
            permutations[x, _ORDER, : int(n)],
            permutations[y, _RANK],
            tree,
        )
        for is_unbiased in range(2):
            # The coefficients of double centering, or of U-centering if unbiased.
            coefficients = (
                2 / (n - 2 * is_unbiased),
                1 / ((n - is_unbiased) * (n - 2 * is_unbiased)),
            )
            covariation = (
                distance_products
                - coefficients[0] * row_sum_products
                + coefficients[1] * x_sums[_TOTAL] * y_sums[_TOTAL]
            )
            x_variation = _compute_distance_variation(x_sums, coefficients)
            y_variation = _compute_distance_variation(y_sums, coefficients)
            result[is_unbiased, pair] = covariation / np.sqrt(x_variation * y_variation)


@subroutine
def _compute_distance_variation(
    sums: Floats, coefficients: tuple[float, float]
) -> float:
    """Compute the sum of squared centered distances; 0 if it is rounding error."""
    row_centered = sums[_SQUARES] - coefficients[0] * sums[_ROW_SUM_SQUARES]
    variation = row_centered + coefficients[1] * sums[_TOTAL] ** 2
    return variation if variation > TIE_TOLERANCE * sums[_SQUARES] else 0.0


@subroutine
def _sum_distance_products(
    x: Floats, y: Floats, x_order: Ints, y_ranks: Ints, tree: Floats
) -> tuple[float, float]:
    """Sum the products of two features' distances, and those of their row sums.

    ``x`` and ``y`` are the ``row_values`` of two marginals. A node of ``tree`` stores
    the count and the sum of the values in its left subtree. On its path to the root, a
    value reads the nodes that it reaches from the right, and is added to the others.
    """
    low_bit = np.uint64(1)
    depth = 0
    while 1 << depth < len(x_order):
        depth += 1
    tree[: 2 << depth] = 0
    distance_products = row_sum_products = prefix_sum = 0.0
    for x_rank in range(len(x_order)):
        row = x_order[x_rank]
        value = y[_VALUE, row]
        node = np.uint64(y_ranks[row]) + np.uint64(1 << depth)
        count_below = sum_below = 0.0
        for _ in range(depth):
            is_right_child = np.float64(np.int64(node & low_bit))
            parent_offset = node & ~low_bit
            count, total = tree[parent_offset], tree[parent_offset + low_bit]
            count_below += is_right_child * count
            sum_below += is_right_child * total
            tree[parent_offset] = count + (1 - is_right_child)
            tree[parent_offset + low_bit] = total + (1 - is_right_child) * value
            node >>= low_bit
        # L_j in the module docstring.
        prefix_distance = (
            value * (2 * count_below - x_rank) + prefix_sum - 2 * sum_below
        )
        distance_products += x[_VALUE, row] * (2 * prefix_distance - y[_ROW_SUM, row])
        row_sum_products += x[_ROW_SUM, row] * y[_ROW_SUM, row]
        prefix_sum += value
    return 2 * distance_products, row_sum_products
