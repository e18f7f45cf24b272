"""Kendall's tau-b, in O(n log n) per pair, with each feature sorted only once.

As in Knight's method (1966), the rows are sorted by one feature and then by the other,
and the discordant pairs are the remaining inversions. Here the order comes from a
counting sort, and the inversions are counted with bit sets and packed counters instead
of a merge sort.
"""

from functools import partial
from typing import Any

import numpy as np

from ..utils._numba import kernel, subroutine
from ..utils._types import Bools, Floats, Ints
from ._base import BaseCorrelation, Pairs, compute_tile_by_pairs, map_pair_batches
from ._ranks import compute_integer_ranks
from ._sample import Sample
from ._significance.distributions import describe_distributions
from ._significance.parametric import MAX_EXACT_KENDALL_SAMPLES, compute_kendall_test
from ._significance.permutation import compute_permutation_p_values

# Indices of the statistics of a pair of features.
_COUNT = 0  # The number of pairwise-complete rows.
_CONCORDANCE = 1  # Concordant minus discordant pairs of rows.
_TIED_PAIRS = 2  # Pairs of equal values in the source; the target's are next.
_TIED_TRIPLES = 4  # Triples of equal values in the source; the target's are next.
# The number of statistics that tau-b needs.
_N_TAU_STATISTICS = 4
# The number of statistics that the significance test needs.
_N_TEST_STATISTICS = 6

# With unsigned indices, numba omits the check for negative ones.
_ONE = np.uint64(1)
# The bit offset of each digit's counter in a word with three 21-bit counters. The
# largest digit reads the top bit, which is always 0.
_THREE_COUNTER_OFFSETS = np.array([0, 21, 42, 63], dtype=np.uint64)
# The bit offset of each digit's counter in a word with one 63-bit counter.
_SINGLE_COUNTER_OFFSETS = np.array([0, 63], dtype=np.uint64)
# Adding entry d to a word increments the counters of all digits below d.
_COUNTER_INCREMENTS = np.array([0, 1, 1 + 2**21, 1 + 2**21 + 2**42], dtype=np.uint64)


class Kendall(BaseCorrelation):
    """The pairwise-complete Kendall tau-b."""

    name = "Kendall correlation"
    has_test = True
    on_ranks = True
    marks_undefined = True

    def prepare(self, sample: Sample) -> Any:
        return _SortedSample(sample)

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        def compute_tau(source: Ints, target: Ints) -> Floats:
            statistics = prepared.compute_statistics(source, target, _N_TAU_STATISTICS)
            n = statistics[_COUNT]
            n_row_pairs = n * (n - 1) / 2
            source_untied = n_row_pairs - statistics[_TIED_PAIRS]
            target_untied = n_row_pairs - statistics[_TIED_PAIRS + 1]
            untied_product = source_untied * target_untied
            is_undefined = (untied_product == 0) | (n < prepared.sample.min_periods)
            untied_product[is_undefined] = np.nan
            return (statistics[_CONCORDANCE] / np.sqrt(untied_product)).clip(-1, 1)

        return compute_tile_by_pairs(compute_tau, row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 30.0

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        # Ties only increase the variance of tau-b, which is at least 4 / (9 n).
        z = 1.5 * np.abs(pairs.correlation) * np.sqrt(pairs.n_rows.clip(0))
        return np.where(pairs.n_rows > MAX_EXACT_KENDALL_SAMPLES, z, np.inf)

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        sample = prepared.sample
        statistics = map_pair_batches(
            partial(prepared.compute_statistics, n_statistics=_N_TEST_STATISTICS),
            pairs.one,
            pairs.other,
            sample.n_rows,
        )
        n = statistics[_COUNT]
        tied_pairs = statistics[_TIED_PAIRS:_TIED_TRIPLES]
        tied_triples = statistics[_TIED_TRIPLES:]
        ddof_correction = np.sqrt((pairs.n_rows - 1).clip(0) / (n - 1))
        concordance = statistics[_CONCORDANCE] * ddof_correction
        p_values, z = compute_kendall_test(n, concordance, tied_pairs, tied_triples)

        # With more ties, z and its tail approach those of Spearman's correlation.
        tied_indices = np.flatnonzero(tied_pairs.any(axis=0))
        equivalent_r = (z / np.sqrt(n - 1)).clip(-1, 1)
        permutation_p_values = compute_permutation_p_values(
            describe_distributions(sample),
            pairs.one[tied_indices],
            pairs.other[tied_indices],
            equivalent_r[tied_indices],
            n[tied_indices],
            sample,
        )
        p_values[tied_indices] = np.maximum(
            p_values[tied_indices], permutation_p_values
        )
        return p_values


class _SortedSample:
    """A ranked sample with the sort order and the minimum ranks of each feature.

    The minimum rank of a value is the number of smaller values, which is where its ties
    start in the sort order. It is ``n_samples`` for a missing value.
    """

    def __init__(self, ranked_sample: Sample) -> None:
        self.sample = ranked_sample
        integer_ranks, rank_counts = compute_integer_ranks(
            ranked_sample.columns, np.ones(ranked_sample.n_rows, np.int32)
        )
        self._is_nonconstant: Bools = np.count_nonzero(rank_counts[:, :-1], axis=1) > 1
        tie_starts = np.cumsum(rank_counts, axis=1, dtype=np.uint32)
        tie_starts -= rank_counts.view(np.uint32)
        tie_starts[:, -1] = ranked_sample.n_rows
        self._min_ranks = np.take_along_axis(tie_starts, integer_ranks, axis=1)
        self._sort_orders = np.argsort(self._min_ranks).astype(np.uint32)

    def compute_statistics(
        self, source: Ints, target: Ints, n_statistics: int
    ) -> Floats:
        """Compute the first statistics of each pair, as (n_statistics, n_pairs)."""
        statistics = np.zeros((n_statistics, len(source)))
        _fill_statistics(
            statistics,
            source,
            target,
            self._min_ranks,
            self._sort_orders,
            self._is_nonconstant,
        )
        return statistics


@kernel
def _fill_statistics(
    statistics: Floats,
    source: Ints,
    target: Ints,
    min_ranks: Ints,
    sort_orders: Ints,
    is_nonconstant: Bools,
) -> None:
    """Write the sample count, the concordance and the tie counts of each pair.

    With x the source and y the target, ``sequence`` has two successive contents:

    1. The pairwise-complete rows sorted by (y, x), with unused slots between them. An
       entry is twice the minimum rank of x, plus 1 if y ties with the previous entry.
    2. The distinct ranks of x in the same order, without unused slots. Its inversions
       are the discordant pairs.

    ``tie_counts[0]`` and ``tie_counts[1]`` count the rows seen so far with each minimum
    rank of x and of y. The statistics of a pair with a constant feature remain 0.
    """
    n_samples = min_ranks.shape[1]
    unused = np.uint64(2 * n_samples)
    sequence = np.empty(n_samples, dtype=np.uint32)
    tie_counts = np.empty((2, n_samples), dtype=np.uint32)
    words = np.empty(n_samples // 64 + 1, dtype=np.uint64)

    for pair in range(len(source)):
        if not (is_nonconstant[source[pair]] and is_nonconstant[target[pair]]):
            continue
        x_ranks, x_order = min_ranks[source[pair]], sort_orders[source[pair]]
        y_ranks = min_ranks[target[pair]]
        result = statistics[:, pair]
        sequence[:] = unused
        tie_counts[:] = 0

        x_ties = y_ties = joint_ties = run_length = np.uint64(0)
        for row in x_order:
            x_rank, y_rank = x_ranks[row], y_ranks[row]
            if x_rank < n_samples and y_rank < n_samples:
                n_seen = tie_counts[1, y_rank]
                tie_counts[1, y_rank] = n_seen + _ONE
                y_ties += n_seen
                sequence[y_rank + n_seen] = x_rank + x_rank + np.uint64(n_seen > 0)

        # Tied values of x get successive ranks, so that they form no inversion.
        count = np.uint64(0)
        previous = unused
        for index in range(n_samples):
            entry = np.uint64(sequence[index])
            if entry < unused:
                run_length = (run_length + _ONE) * np.uint64(entry == previous | _ONE)
                joint_ties += run_length
                n_seen = tie_counts[0, entry >> _ONE]
                tie_counts[0, entry >> _ONE] = n_seen + _ONE
                x_ties += n_seen
                sequence[count] = (entry >> _ONE) + n_seen
                count += _ONE
                previous = entry

        n_untied = count * (count - 1.0) / 2 - x_ties - y_ties + joint_ties
        result[_COUNT] = count
        result[_CONCORDANCE] = n_untied - 2 * _count_inversions(sequence[:count], words)
        result[_TIED_PAIRS] = x_ties
        result[_TIED_PAIRS + 1] = y_ties
        for member in range(len(result) - _TIED_TRIPLES):
            n_ranks = n_samples if result[_TIED_PAIRS + member] else 0
            for n_tied in tie_counts[member, :n_ranks]:
                if n_tied > 2:
                    n_triples = n_tied * (n_tied - 1.0) * (n_tied - 2) / 6
                    result[_TIED_TRIPLES + member] += n_triples


@subroutine
def _count_inversions(ranks: Ints, words: Ints) -> float:
    """Count the inversions in a sequence of distinct ranks below ``64 * len(words)``.

    An inversion is counted at the most significant digit in which its ranks differ. The
    lowest six bits form one digit, for which ``words`` is a bit set of the ranks seen.
    """
    total = np.uint64(0)
    shift = np.uint64(6)
    words[:] = 0
    for rank in ranks:
        bit, word = rank & np.uint64(63), words[rank >> shift]
        total += _count_bits(word >> bit)
        words[rank >> shift] = word | (_ONE << bit)

    while 1 << np.int64(shift) < 64 * len(words):
        # Counter d of words[prefix] counts the ranks with that prefix and a digit > d.
        words[:] = 0
        digit_bits = np.uint64(2)
        counter_mask = np.uint64(2**21 - 1)
        counter_offsets = _THREE_COUNTER_OFFSETS
        if 3 << np.int64(shift) > counter_mask:  # Millions of rows overflow 21 bits.
            digit_bits = _ONE
            counter_mask = np.uint64(2**63 - 1)
            counter_offsets = _SINGLE_COUNTER_OFFSETS
        for rank in ranks:
            prefix = rank >> (shift + digit_bits)
            digit, word = (rank >> shift) - (prefix << digit_bits), words[prefix]
            total += (word >> counter_offsets[digit]) & counter_mask
            words[prefix] = word + _COUNTER_INCREMENTS[digit]
        shift += digit_bits
    return float(total)


@subroutine
def _count_bits(word: np.uint64) -> np.uint64:
    """Count the set bits of a word. LLVM compiles this idiom to one instruction."""
    word -= (word >> _ONE) & np.uint64(0x5555555555555555)
    two_bit_mask = np.uint64(0x3333333333333333)
    word = (word & two_bit_mask) + ((word >> np.uint64(2)) & two_bit_mask)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)
