"""Midranks of dense and sparse features: tied values get their average rank."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..utils._numba import kernel
from ..utils._storage import (
    ColumnData,
    SparseColumns,
    make_read_only,
    map_columns,
    visit_column_batches,
)
from ..utils._threads import CHUNK_ENTRIES, generate_slices, visit_row_batches
from ..utils._types import Floats, Ints
from ._sample import Sample


def compute_midranks(data: ColumnData, sorted_out: Floats | None = None) -> Floats:
    """Compute the 1-based midranks within each feature. NaN is preserved.

    ``sorted_out`` receives the sorted values, followed by infinity for each NaN.
    """

    def rank_batch(batch: slice, columns: Floats, ranks: Floats) -> None:
        columns = np.fmin(columns, np.inf)  # NaN would disable the SIMD sort.
        sorted_columns = (
            np.empty_like(columns) if sorted_out is None else sorted_out[batch]
        )
        _fill_midranks(columns, np.argsort(columns), sorted_columns, ranks)

    return map_columns(rank_batch, data)


def rank_sample(sample: Sample) -> Sample:
    """Return a copy of the sample with the midranks of each feature as its values."""
    if isinstance(sample.held, SparseColumns):
        return sample.with_columns(_compute_sparse_midranks(sample.held))
    return sample.with_columns(compute_midranks(sample.held))


def compute_weighted_ranks(ranks: Floats, sample_weight: Floats) -> Floats:
    """Convert midranks to the weight of all smaller values plus half that of ties."""
    result = np.empty(ranks.shape)
    ranks = make_read_only(ranks)
    visit_row_batches(
        lambda batch: _fill_weighted_ranks(ranks[batch], sample_weight, result[batch]),
        ranks.shape,
    )
    return result


def compute_weighted_sparse_ranks(
    ranks: SparseColumns, sample_weight: Floats
) -> SparseColumns:
    """Apply ``compute_weighted_ranks`` to sparse midranks, keeping them sparse."""
    entries = ranks.entries.copy()
    offset = np.empty(len(ranks))

    def convert_batch(batch: slice, dense_ranks: Floats) -> None:
        offset[batch] = (
            (np.sign(ranks.offset[batch, None] - dense_ranks) + 1) @ sample_weight / 2
        )
        indptr = entries.indptr[batch.start : batch.stop + 1]
        entry_features = np.arange(len(dense_ranks)).repeat(np.diff(indptr))
        entry_slice = slice(indptr[0], indptr[-1])
        weighted = (
            compute_weighted_ranks(dense_ranks, sample_weight) - offset[batch, None]
        )
        entry_rows = entries.indices[entry_slice]
        entries.data[entry_slice] = weighted[entry_features, entry_rows]

    visit_column_batches(convert_batch, ranks)
    return SparseColumns(entries, offset)


def compute_integer_ranks(ranks: Floats, sample_weight: Any) -> tuple[Ints, Any]:
    """Convert midranks to integers that can index an array.

    Returns
    -------
    integer_ranks : ndarray of shape (n_features, n_samples)
        Integers below ``n_samples`` with the same order and ties as ``ranks``, or
        ``n_samples`` for a missing value.
    rank_counts : ndarray of shape (n_features, n_samples + 1)
        The total weight of each integer rank, with the dtype of ``sample_weight``.
    """
    integer_ranks = np.empty(ranks.shape, dtype=np.uint32)
    rank_counts = np.zeros((len(ranks), ranks.shape[1] + 1), dtype=sample_weight.dtype)
    ranks = make_read_only(ranks)

    def convert_batch(batch: slice) -> None:
        _fill_integer_ranks(
            ranks[batch], sample_weight, integer_ranks[batch], rank_counts[batch]
        )

    visit_row_batches(convert_batch, integer_ranks.shape)
    return integer_ranks, rank_counts


def search_midranks(sorted_columns: Floats, columns: Floats) -> Floats:
    """Find the midrank of each value of ``columns`` in its feature's sorted values.

    A value that does not occur there gets the number of smaller values plus 1/2.
    """
    ranks = np.empty(columns.shape)

    def search_batch(batch: slice) -> None:
        _bisect_midranks(sorted_columns[batch], columns[batch], ranks[batch])

    visit_row_batches(search_batch, columns.shape)
    return ranks


def lookup_ranked_values(sorted_columns: Floats, counts: Ints, ranks: Floats) -> Floats:
    """Look up the sorted value whose rank is nearest to each of ``ranks``.

    ``counts``, of shape (n_features, 1), is the number of observed values per feature.
    """
    indices = np.minimum(np.fmax(np.rint(ranks), 1), counts).astype(np.intp) - 1
    values = np.take_along_axis(sorted_columns, indices, axis=1)
    values[np.isnan(ranks) | (counts == 0)] = np.nan
    return values


def _compute_sparse_midranks(data: SparseColumns) -> SparseColumns:
    """Rank the stored entries, and shift the positive ones past the implicit zeros."""
    entries = data.entries.copy()
    n_stored = np.diff(data.entries.indptr)
    n_zeros = data.shape[1] - n_stored
    zero_ranks = np.empty(len(data))
    # Features with a similar number of entries are padded with NaN to form an array.
    for batch in _generate_batches_by_length(n_stored):
        offsets = np.arange(max(n_stored[batch[-1]], 1))
        is_stored = offsets < n_stored[batch, None]
        entry_indices = (entries.indptr[batch, None] + offsets)[is_stored]
        values = np.full(is_stored.shape, np.nan)
        values[is_stored] = entries.data[entry_indices]
        n_negative = np.count_nonzero(values < 0, axis=1)
        zero_ranks[batch] = n_negative + (n_zeros[batch] + 1) / 2
        ranks = compute_midranks(values) + (values > 0) * n_zeros[batch, None]
        entries.data[entry_indices] = (ranks - zero_ranks[batch, None])[is_stored]
    return SparseColumns(entries, zero_ranks)


def _generate_batches_by_length(lengths: Ints) -> Iterator[Ints]:
    """Yield batches of indices, sorted by length and within a factor of 2 in length."""
    order = np.argsort(lengths, kind="stable")
    bit_lengths = np.frexp(lengths[order])[1]
    for group in np.split(order, np.flatnonzero(np.diff(bit_lengths)) + 1):
        batch_size = 8 * CHUNK_ENTRIES // (lengths[group[-1]] + 1)
        for batch in generate_slices(len(group), batch_size):
            yield group[batch]


@kernel
def _fill_midranks(
    columns: Floats, sort_orders: Ints, sorted_columns: Floats, ranks: Floats
) -> None:
    """Write the sorted values and the midranks. Infinity marks a missing value."""
    n_samples = columns.shape[1]
    for feature in range(len(columns)):
        order, sorted_values = sort_orders[feature], sorted_columns[feature]
        for index in range(n_samples):
            sorted_values[index] = columns[feature, np.uint64(order[index])]
        start = 0
        while start < n_samples:
            stop = start + 1
            while stop < n_samples and sorted_values[stop] == sorted_values[start]:
                stop += 1
            rank = (start + stop + 1) / 2 if sorted_values[start] < np.inf else np.nan
            while start < stop:
                ranks[feature, np.uint64(order[start])] = rank
                start += 1


@kernel
def _fill_weighted_ranks(ranks: Floats, sample_weight: Floats, result: Floats) -> None:
    """Write the result of ``compute_weighted_ranks``."""
    # Indexed by truncated midrank, or by 0 for a missing value. It contains first the
    # total weight of each rank, and then its weighted rank.
    lookup = np.empty(len(sample_weight) + 1)
    for feature in range(len(ranks)):
        midranks = ranks[feature]
        lookup[:] = 0
        for row in range(len(midranks)):
            index = np.uint64(midranks[row] if midranks[row] == midranks[row] else 0)
            lookup[index] += sample_weight[row]
        lookup[0] = np.nan
        cumulative_weight = 0.0
        for rank in range(1, len(lookup)):
            tied_weight = lookup[rank]
            lookup[rank] = cumulative_weight + tied_weight / 2
            cumulative_weight += tied_weight
        for row in range(len(midranks)):
            index = np.uint64(midranks[row] if midranks[row] == midranks[row] else 0)
            result[feature, row] = lookup[index]


@kernel
def _fill_integer_ranks(
    ranks: Floats, sample_weight: Any, integer_ranks: Ints, rank_counts: Any
) -> None:
    """Write the results of ``compute_integer_ranks``. ``rank_counts`` must be 0."""
    n_samples = ranks.shape[1]
    for feature in range(len(ranks)):
        result, counts = integer_ranks[feature], rank_counts[feature]
        for row in range(n_samples):
            rank = ranks[feature, row]
            result[row] = rank - 1 if rank == rank else n_samples
        for row in range(n_samples):
            counts[result[row]] += sample_weight[row]


@kernel
def _bisect_midranks(sorted_columns: Floats, columns: Floats, ranks: Floats) -> None:
    """Write the result of ``search_midranks``.

    All values of a feature are bisected in lockstep, to avoid branch mispredictions.
    """
    n_sorted = sorted_columns.shape[1]
    lower_bounds = np.empty(columns.shape[1], dtype=np.uint64)
    for feature in range(len(columns)):
        sorted_values, values = sorted_columns[feature], columns[feature]
        lower_bounds[:] = 0
        width = n_sorted
        while width > 1:
            half = np.uint64(width // 2)
            for row in range(len(values)):
                is_above = sorted_values[lower_bounds[row] + half] < values[row]
                lower_bounds[row] += half & -np.uint64(is_above)
            width -= width // 2
        for row in range(len(values)):
            value, lower_bound = values[row], lower_bounds[row]
            start = stop = np.int64(lower_bound) + (sorted_values[lower_bound] < value)
            step = 1
            while step:  # An exponential search finds the end of the ties.
                is_tied = (
                    stop + step <= n_sorted and sorted_values[stop + step - 1] == value
                )
                stop, step = (stop + step, 2 * step) if is_tied else (stop, step // 2)
            ranks[feature, row] = (start + stop + 1) / 2 if value == value else np.nan
