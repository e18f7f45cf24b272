"""The permutation test of features in which most rows have the same value.

Subtract that value from each feature, and call the other rows its *non-zeros*. Then
sum(x y) has a term for each of the k rows where both are non-zero, and

    P(sum(x y) >= t)  =  sum over k of  P(k) P(k random products sum to at least t).

P(k) is hypergeometric, and it is the factor that can be tiny. The second factor is
estimated from random matchings of the non-zeros, whose prefixes serve for every k. The
observed matching counts as one of them, as in any valid Monte Carlo test. A histogram
cannot replace this: with a few terms, the individual values decide the tail.

The random numbers are the same for every pair, and the values are sorted, so the result
depends neither on the order of the rows nor on that of the features.
"""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from ...utils._numba import kernel, subroutine
from ...utils._storage import to_dense_array
from ...utils._threads import CHUNK_ENTRIES, generate_slices
from ...utils._types import Bools, Floats, Ints
from .._centering import normalize_columns
from .._sample import Sample
from .distributions import BIN_COUNTS, BIN_MEANS, N_OCCUPIED, N_SAMPLES

# With more common non-zeros, observed or expected, the saddlepoint is accurate.
_MAX_OVERLAP = 32
# The limit on the k in the sum, beyond which P(k) is negligible.
_MAX_TERMS = 2 * _MAX_OVERLAP
# The number of matchings between two checks of the stopping rule.
_MATCHINGS_PER_ROUND = 32
# The limit on the number of matchings of a pair.
_MAX_MATCHINGS = 1024
# Sampling stops at this relative standard error.
_RELATIVE_TOLERANCE = 0.15
# It also stops below this probability, on whose precision no decision depends.
_MIN_PROBABILITY = 1e-15
# The relative difference up to which two correlations count as the same statistic.
_MAX_TIGHT_DIFFERENCE = 0.05


@dataclass(frozen=True, eq=False)
class SparseFeatures:
    """The non-zeros of the features that have a majority value, in CSR format.

    Attributes
    ----------
    indptr : ndarray of shape (n_features + 1,)
        Any other feature has no entries.
    rows, values : ndarray of shape (n_entries,)
        The entries of each feature, in increasing order of value.
    missing_mask : ndarray of shape (n_features, n_samples), or (0, n_samples)
    """

    indptr: Ints
    rows: Ints
    values: Floats
    missing_mask: Bools

    @property
    def is_sparse(self) -> Bools:
        """The mask of the features that have a majority value."""
        return np.diff(self.indptr) > 0

    @classmethod
    def from_sample(cls, sample: Sample, summaries: Floats) -> Self | None:
        """Collect the non-zeros; None if no feature has a majority value."""
        max_counts = summaries[:, BIN_COUNTS:BIN_MEANS].max(axis=1)
        candidates = np.flatnonzero(
            (2 * max_counts > summaries[:, N_SAMPLES]) & (summaries[:, N_OCCUPIED] > 1)
        )
        counts = np.zeros(sample.n_columns + 1, dtype=np.int64)
        rows, values = [], []
        for batch in generate_slices(len(candidates), CHUNK_ENTRIES // sample.n_rows):
            features = candidates[batch]
            columns = to_dense_array(sample.held[features])
            n_observed = sample.counts[features, None]
            medians = np.take_along_axis(np.sort(columns), n_observed // 2, axis=1)
            is_nonzero = (columns < medians) | (columns > medians)
            is_nonzero &= 2 * is_nonzero.sum(axis=1, keepdims=True) < n_observed
            indices, batch_rows = np.nonzero(is_nonzero)
            # Scaling keeps the products from overflowing.
            scores = normalize_columns(columns)
            zeros = scores[np.arange(len(scores)), (columns == medians).argmax(axis=1)]
            batch_values = scores[indices, batch_rows] - zeros[indices]
            order = np.lexsort([batch_values, indices])
            rows.append(batch_rows[order].astype(np.uint32))
            values.append(batch_values[order])
            counts[features + 1] = is_nonzero.sum(axis=1)
        if not counts.any():
            return None
        no_missing = np.zeros((0, sample.n_rows), dtype=bool)
        missing_mask = no_missing if sample.gaps is None else sample.gaps
        return cls(counts.cumsum(), np.hstack(rows), np.hstack(values), missing_mask)

    def compute_p_values(
        self, source: Ints, target: Ints, correlation: Floats
    ) -> tuple[Floats, Bools]:
        """Compute lower bounds on the two-sided permutation p-values of some pairs.

        ``correlation`` is the statistic under test, which can be another measure or a
        partial correlation. The pair is tested if its own Pearson correlation accounts
        for at least half of it, and otherwise gets only the least possible p-value.

        Returns
        -------
        p_values : ndarray of shape (n_pairs,)
        is_tight : ndarray of shape (n_pairs,)
            Whether the pair was tested and the two correlations are nearly equal, so
            that the bound is the p-value itself.
        """
        p_values = np.zeros(len(source))
        is_tight = np.zeros(len(source), dtype=bool)
        _fill_p_values(
            p_values,
            is_tight,
            source,
            target,
            correlation,
            self.indptr,
            self.rows,
            self.values,
            self.missing_mask,
        )
        return p_values, is_tight


@kernel
def _fill_p_values(
    p_values: Floats,
    is_tight: Bools,
    source: Ints,
    target: Ints,
    correlation: Floats,
    indptr: Ints,
    rows: Ints,
    values: Floats,
    missing_mask: Bools,
) -> None:
    """Write the results of ``SparseFeatures.compute_p_values``."""
    n_rows = missing_mask.shape[1]
    nonzeros = np.empty((2, n_rows))  # Those on the pairwise-complete rows.
    x_by_row = np.zeros(n_rows)
    counts = np.empty(2, np.int64)
    probabilities = np.empty(_MAX_TERMS + 1)
    for pair in range(len(source)):
        x, y = source[pair], target[pair]
        if indptr[x] == indptr[x + 1] and indptr[y] == indptr[y + 1]:
            continue
        n = n_rows
        for row in range(n_rows if len(missing_mask) else 0):
            n -= missing_mask[x, row] | missing_mask[y, row]

        overlap = 0
        statistic = 0.0
        variation_product = total_product = 1.0
        for member in range(2):
            feature, partner = (y, x) if member else (x, y)
            count = n_tied = 0
            total = squares = 0.0
            arrangement_probability = 1.0
            for entry in range(indptr[feature], indptr[feature + 1]):
                row, value = rows[entry], values[entry]
                if len(missing_mask) and missing_mask[partner, row]:
                    continue
                is_tied = count > 0 and value == nonzeros[member, count - 1]
                n_tied = n_tied + 1 if is_tied else 1
                arrangement_probability *= n_tied / (n - count)
                nonzeros[member, count] = value
                count += 1
                total += value
                squares += value * value
                if member:
                    overlap += x_by_row[row] != 0
                    statistic += x_by_row[row] * value
                else:
                    x_by_row[row] = value
            counts[member] = count
            total_product *= total
            variation_product *= squares - total * total / n
            # No permutation test gives less, whatever the other feature is.
            if count:
                p_values[pair] = max(p_values[pair], arrangement_probability)
        for entry in range(indptr[x], indptr[x + 1]):
            x_by_row[rows[entry]] = 0

        r = (statistic - total_product / n) / np.sqrt(variation_product)
        expected_overlap = counts[0] * counts[1] / n
        if max(overlap, expected_overlap) <= _MAX_OVERLAP and (
            r / correlation[pair] > 0.5
        ):
            first = _choose_first_feature(nonzeros, counts)
            probability = _estimate_tail_probability(
                nonzeros[first, : counts[first]],
                nonzeros[1 - first, : counts[1 - first]],
                n,
                overlap,
                statistic,
                1.0 if r > 0 else -1.0,
                probabilities,
            )
            p_values[pair] = min(max(p_values[pair], 2 * probability), 1.0)
            is_tight[pair] = abs(r / correlation[pair] - 1) < _MAX_TIGHT_DIFFERENCE


@subroutine
def _choose_first_feature(nonzeros: Floats, counts: Ints) -> int:
    """Return 0 or 1, by a rule that is the same for (x, y) and (y, x)."""
    if counts[0] != counts[1]:
        return int(counts[0] > counts[1])
    for index in range(counts[0]):
        if abs(nonzeros[0, index] - nonzeros[1, index]) > 1e-9:
            return int(nonzeros[0, index] > nonzeros[1, index])
    return 0


@subroutine
def _estimate_tail_probability(
    x: Floats,
    y: Floats,
    n: int,
    overlap: int,
    statistic: float,
    sign: float,
    probabilities: Floats,
) -> float:
    """Estimate P(sign * sum(x y) >= sign * statistic) under permutation of n rows.

    ``x`` and ``y`` are the non-zeros, of which ``overlap`` coincide, and ``x`` is the
    shorter. They and ``probabilities`` are overwritten.
    """
    a, b = len(x), len(y)
    n_terms = 0
    log_constant = lgamma(a + 1.0) + lgamma(b + 1.0) - lgamma(n + 1.0)
    log_constant += lgamma(n - a + 1.0) + lgamma(n - b + 1.0)
    for k in range(min(a, _MAX_TERMS) + 1):
        n_terms = k
        probabilities[k] = np.exp(
            log_constant
            - lgamma(k + 1.0)
            - lgamma(a - k + 1.0)
            - lgamma(b - k + 1.0)
            - lgamma(max(n - a - b + k + 1.0, 0.0))
        )
        if k > overlap and probabilities[k] < probabilities[overlap] / _MAX_MATCHINGS:
            break

    threshold = sign * statistic - 1e-9  # The features have unit norm.
    state = np.uint64(1)
    total = probabilities[overlap]
    if x[0] == x[a - 1] and y[0] == y[b - 1]:  # All matchings are equivalent.
        total = 0.0
        for k in range(n_terms + 1):
            total += probabilities[k] * (sign * k * x[0] * y[0] >= threshold)
        return total
    squares = total * total
    n_matchings = 1
    while n_matchings < _MAX_MATCHINGS:
        for _ in range(_MATCHINGS_PER_ROUND):
            product_sum = 0.0
            estimate = probabilities[0] * (threshold <= 0)
            for k in range(n_terms):
                # One step of a Fisher-Yates shuffle of each, from Knuth's MMIX LCG.
                state = state * np.uint64(6364136223846793005) + np.uint64(1)
                i = k + (np.int64(state >> np.uint64(40)) * (a - k) >> 24)
                j = k + ((np.int64(state >> np.uint64(16)) & 0xFFFFFF) * (b - k) >> 24)
                x[k], x[i] = x[i], x[k]
                y[k], y[j] = y[j], y[k]
                product_sum += sign * x[k] * y[k]
                estimate += probabilities[k + 1] * (product_sum >= threshold)
            total += estimate
            squares += estimate * estimate
        n_matchings += _MATCHINGS_PER_ROUND
        variance = squares - total * total / n_matchings
        if (
            variance < (_RELATIVE_TOLERANCE * total) ** 2
            or total < _MIN_PROBABILITY * n_matchings
        ):
            break
    return total / n_matchings
