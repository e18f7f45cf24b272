"""Spearman correlation, with each pair ranked on its pairwise-complete rows.

Each feature is sorted once. Its ranks on the rows where a second feature is observed
follow in O(n): subtract the rows where the second feature is missing from the count of
each value, and take the cumulative sum of the counts.
"""

from typing import Any

import numpy as np

from ..utils._numba import reduction_kernel
from ..utils._storage import SparseColumns
from ..utils._tiled_matrix import take_sorted
from ..utils._types import Bools, Floats, Ints
from ._centering import (
    CenteredColumns,
    compute_centered_block,
    compute_moments,
    compute_sqrt_sample_weight,
)
from ._pearson import CenteredSample, Pearson, clip_correlation
from ._ranks import (
    compute_integer_ranks,
    compute_weighted_ranks,
    compute_weighted_sparse_ranks,
)
from ._sample import Sample, compress_mask

# The relative variation that rounding in the subtraction of sample weights can leave in
# a constant feature.
_CONSTANT_TOLERANCE = 1e-13


class Spearman(Pearson):
    """The Pearson correlation of pairwise-complete midranks."""

    name = "Spearman correlation"
    on_ranks = True

    def prepare(self, sample: Sample) -> Any:
        if sample.gaps is not None:
            return _IncompleteRankedSample(sample)
        data, sample_weight = sample.held, sample.weights
        if sample_weight is not None:
            sample = sample.with_columns(
                compute_weighted_sparse_ranks(data, sample_weight)
                if isinstance(data, SparseColumns)
                else compute_weighted_ranks(sample.columns, sample_weight)
            )
        return super().prepare(sample)

    def cost(self, sample: Sample) -> float:
        return super().cost(sample) if sample.gaps is None else 2.0


class _IncompleteRankedSample(CenteredSample):
    """A ranked sample with missing values, whose pairs are reranked where necessary.

    Only the ranks are stored. Centered and integer ranks are derived for each tile.
    """

    def __init__(self, sample: Sample) -> None:
        assert sample.gaps is not None
        self._unweighted_ranks = sample.columns
        self._missing_patterns = sample.gap_patterns()
        self._missing_indptr, self._missing_rows = compress_mask(sample.gaps)
        self._sqrt_sample_weight = compute_sqrt_sample_weight(sample.weights)
        self._sample_weight: Any = np.ones(sample.n_rows, dtype=np.int32)
        if sample.weights is not None:
            self._sample_weight = sample.weights
            sample = sample.with_columns(
                compute_weighted_ranks(sample.columns, sample.weights)
            )
        moments = compute_moments(sample.held, sample.weights)
        super().__init__(sample, CenteredColumns(None, moments))

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        patterns = self._missing_patterns
        is_same_pattern = patterns[row_indices, None] == patterns[column_indices]
        is_too_short = self.sample.is_too_short(row_indices, column_indices)

        # Pairs with the same missing pattern need no reranking.
        tile = np.zeros(is_same_pattern.shape)
        row_mask, column_mask = is_same_pattern.any(axis=1), is_same_pattern.any(axis=0)
        if row_mask.all() and column_mask.all():
            tile = super().compute_tile(row_indices, column_indices)
        elif row_mask.any():
            tile[np.ix_(row_mask, column_mask)] = super().compute_tile(
                row_indices[row_mask], column_indices[column_mask]
            )
        tile[is_too_short] = np.nan

        rerank_mask = ~(is_same_pattern | is_too_short)
        if rerank_mask.any():
            features = np.union1d(row_indices, column_indices)
            integer_ranks, rank_counts = compute_integer_ranks(
                take_sorted(self._unweighted_ranks, features), self._sample_weight
            )
            _rerank_pairs(
                tile,
                rerank_mask,
                features,
                features.searchsorted(row_indices),
                features.searchsorted(column_indices),
                integer_ranks,
                rank_counts,
                self._sample_weight,
                self._missing_indptr,
                self._missing_rows,
            )
        return tile

    def _get_centered_block(self, feature_indices: Ints, sample_slice: slice) -> Floats:
        return compute_centered_block(
            self.sample.columns,
            self._centered.moments,
            self._sqrt_sample_weight,
            feature_indices,
            sample_slice,
        )


@reduction_kernel
def _rerank_pairs(
    tile: Floats,
    rerank_mask: Bools,
    features: Ints,
    row_indices: Ints,
    column_indices: Ints,
    integer_ranks: Ints,
    rank_counts: Any,
    sample_weight: Any,
    missing_indptr: Ints,
    missing_rows: Ints,
) -> None:
    """Write the pairwise-complete Spearman correlation where ``rerank_mask`` is True.

    ``row_indices`` and ``column_indices`` index ``features``, ``integer_ranks`` and
    ``rank_counts``. ``features`` maps them to the indices of ``missing_indptr``.
    """
    n_samples = integer_ranks.shape[1]
    counts = np.empty(n_samples + 1, dtype=rank_counts.dtype)
    # For each integer rank, twice the centered pairwise-complete rank, which is an
    # integer if the sample weights are. The last entry, for missing values, remains 0.
    centered_ranks = np.zeros((2, n_samples + 1), dtype=rank_counts.dtype)

    for i in range(len(row_indices)):
        for j in range(len(column_indices)):
            source, target = np.uint64(row_indices[i]), np.uint64(column_indices[j])
            if not rerank_mask[i, j]:
                continue
            if j < i < len(column_indices) and (
                row_indices[j] == column_indices[j]
                and row_indices[i] == column_indices[i]
            ):
                tile[i, j] = tile[j, i]
                continue

            variation_product = 1.0
            for member in range(2):
                for rank in range(n_samples + 1):
                    counts[rank] = rank_counts[source, rank]
                start = missing_indptr[features[target]]
                stop = missing_indptr[features[target] + 1]
                for row in missing_rows[start:stop]:
                    counts[integer_ranks[source, row]] -= sample_weight[row]
                total_count = counts[0] - counts[0]  # Zero, in the dtype of counts.
                for rank in range(n_samples):
                    total_count += counts[rank]
                offset = -total_count
                for rank in range(n_samples):
                    centered_ranks[member, rank] = offset + counts[rank]
                    offset += 2 * counts[rank]
                variation = 0.0
                for rank in range(n_samples):
                    value = np.float64(centered_ranks[member, rank])
                    variation += counts[rank] * value * value
                tolerance = _CONSTANT_TOLERANCE * float(total_count) ** 3
                variation_product *= variation if variation > tolerance else np.nan
                source, target = target, source

            covariation = 0.0
            for index in range(n_samples):
                value = np.float64(
                    centered_ranks[0, integer_ranks[source, index]]
                    * sample_weight[index]
                )
                covariation += value * centered_ranks[1, integer_ranks[target, index]]
            tile[i, j] = clip_correlation(covariation / np.sqrt(variation_product))
