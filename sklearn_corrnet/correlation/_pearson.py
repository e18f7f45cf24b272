"""The pairwise-complete Pearson correlation.

Missing values are stored as 0, so one matrix product gives the sum of products of every
pair. If two features have different missing patterns, the rows where one is missing are
then subtracted from the count, sum and sum of squares of the other, in time
proportional to the number of missing values. If a feature is mostly missing, those sums
are accumulated over its few observed rows instead.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ..utils._numba import kernel, subroutine
from ..utils._screening import (
    MAX_FLOAT32_SAMPLES,
    MIN_FLOAT32_FEATURES,
    Float32GramMatrix,
)
from ..utils._storage import SparseColumns
from ..utils._threads import visit_row_batches
from ..utils._tiled_matrix import take_sorted
from ..utils._types import MIN_DENOMINATOR, Floats, Ints
from ._base import MAX_TILE_SIZE, BaseCorrelation, Pairs
from ._centering import (
    COUNT,
    N_MOMENTS,
    NORM,
    SQUARES,
    TOTAL,
    CenteredColumns,
    apply_sample_weight,
    center_columns,
    compute_sqrt_sample_weight,
    fill_centered_columns,
    normalize_columns,
)
from ._products import (
    MAX_SAMPLES_PER_PRODUCT,
    compute_dense_products,
    compute_paired_products,
    compute_sparse_products,
    compute_tall_products,
)
from ._sample import Sample, compress_mask
from ._significance.distributions import describe_distributions
from ._significance.parametric import compute_t_statistic
from ._significance.permutation import compute_permutation_p_values

# A larger absolute correlation differs from 1 only by rounding error.
_PERFECT_CORRELATION_THRESHOLD = 1 - 1e-14
# If the pairwise-complete rows contain a smaller fraction of a feature's variation,
# subtraction would lose precision, so the pair is recomputed from those rows.
_MIN_VARIATION_FRACTION = 2e-3
# The number of features in a block that fits in the CPU cache.
_BLOCK_FEATURES = 64
# The number of samples in that block.
_BLOCK_SAMPLES = 512


class Pearson(BaseCorrelation):
    """The pairwise-complete Pearson correlation."""

    name = "Pearson correlation"
    has_test = True
    has_embedding = True
    takes_weights = True
    marks_undefined = True

    def prepare(self, sample: Sample) -> Any:
        if sample.gaps is not None:
            return _IncompleteSample(sample)
        is_tall = (
            sample.n_rows > MAX_SAMPLES_PER_PRODUCT
            and sample.n_columns <= MAX_TILE_SIZE
        )
        if is_tall and isinstance(sample.held, np.ndarray):
            product_sums, moments = compute_tall_products(sample.held, sample.weights)
            return _TallSample(sample, product_sums, moments)
        return CenteredSample(sample)

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        return prepared.compute_tile(row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        if isinstance(sample.held, SparseColumns):
            return (sample.held.entries.nnz / sample.held.size) ** 2 + 1e-4
        if sample.gaps is not None:
            return 0.1
        # The samples of tall data are split into short batches for the threads.
        return 0.04 * min(MAX_SAMPLES_PER_PRODUCT / sample.n_rows, 1)

    def dot_products(self, prepared: Any) -> Any:
        return prepared

    def embed(self, prepared: Any) -> Floats:
        return normalize_columns(prepared.sample.held, prepared.sample.weights)

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        return compute_t_statistic(pairs.correlation, pairs.n_rows - 2)

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        sample = prepared.sample
        return compute_permutation_p_values(
            describe_distributions(sample),
            pairs.one,
            pairs.other,
            pairs.correlation,
            pairs.n_rows,
            sample,
        )


class CenteredSample:
    """A centered sample that computes Pearson correlations from dot products.

    The results are valid for pairs of features with the same missing pattern.
    """

    def __init__(self, sample: Sample, centered: CenteredColumns | None = None) -> None:
        self.sample = sample
        self._centered = centered or center_columns(sample.held, sample.weights)
        # A weighted count is not a number of samples, so _mask_short_pairs checks that.
        self._min_count = (
            float(sample.min_periods) if sample.weights is None else MIN_DENOMINATOR
        )

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute a tile of correlations."""
        tile = self._compute_product_tile(row_indices, column_indices)
        _normalize_tile(
            tile, row_indices, column_indices, self._centered.moments, self._min_count
        )
        return self._mask_short_pairs(tile, row_indices, column_indices)

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        """Compute the correlations of some pairs. No value may be missing."""
        result = self._compute_paired_products(source, target)
        _normalize_pairs(result, source, target, self._centered.moments)
        return result if self._has_enough_samples else np.full(len(source), np.nan)

    def build_float32_approximation(self) -> Float32GramMatrix | None:
        """Build the correlation matrix in float32; None if unsupported or no faster."""
        values, moments = self._centered.values, self._centered.moments
        n_features, n_samples = self.sample.held.shape
        is_applicable = (
            isinstance(values, np.ndarray)
            and n_features >= MIN_FLOAT32_FEATURES
            and n_samples <= MAX_FLOAT32_SAMPLES
            and self._has_enough_samples
        )
        if not is_applicable:
            return None
        vectors = np.empty(values.shape, dtype=np.float32)
        is_unweighted = self.sample.weights is None

        def fill_batch(batch: slice) -> None:
            _fill_float32_vectors(
                values[batch], moments[batch], is_unweighted, vectors[batch]
            )

        visit_row_batches(fill_batch, values.shape)
        return Float32GramMatrix(vectors)

    @property
    def _has_enough_samples(self) -> bool:
        return self.sample.n_rows >= self.sample.min_periods

    def _mask_short_pairs(
        self, tile: Floats, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        """Set weighted pairs with fewer than ``min_periods`` samples to NaN."""
        if self.sample.weights is not None:
            tile[self.sample.is_too_short(row_indices, column_indices)] = np.nan
        return tile

    def _compute_product_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute a tile of dot products of the centered features."""
        values = self._centered.values
        if sparse.issparse(values):
            return compute_sparse_products(values, row_indices, column_indices)
        return compute_dense_products(
            self._get_centered_block, self.sample.n_rows, row_indices, column_indices
        )

    def _compute_paired_products(self, source: Ints, target: Ints) -> Floats:
        """Compute the dot product of the centered features of each pair."""
        return compute_paired_products(self._centered.values, source, target)

    def _get_centered_block(self, feature_indices: Ints, sample_slice: slice) -> Floats:
        """Return the centered values of some features on a slice of the samples."""
        return take_sorted(self._centered.values[:, sample_slice], feature_indices)


class _TallSample(CenteredSample):
    """A tall sample that stores its small Gram matrix instead of centered values."""

    def __init__(self, sample: Sample, product_sums: Floats, moments: Floats) -> None:
        super().__init__(sample, CenteredColumns(None, moments))
        self._product_sums = product_sums

    def _compute_product_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        return self._product_sums[np.ix_(row_indices, column_indices)]

    def _compute_paired_products(self, source: Ints, target: Ints) -> Floats:
        return self._product_sums[source, target]


class _IncompleteSample(CenteredSample):
    """A sample with missing values, normalized by pairwise-complete moments.

    The *correction rows* of a feature are those where it is missing or, if it is mostly
    missing, those where it is observed.
    """

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample, center_columns(sample.columns, sample.weights))
        self._is_mostly_missing = 2 * sample.counts < sample.n_rows
        self._sqrt_sample_weight = compute_sqrt_sample_weight(sample.weights)
        self._correction_indptr, self._correction_rows = compress_mask(
            sample.gaps ^ self._is_mostly_missing[:, None]
        )

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        tile = self._compute_product_tile(row_indices, column_indices)
        source_moments = self._compute_pairwise_moments(row_indices, column_indices)
        target_moments = (
            source_moments
            if np.array_equal(row_indices, column_indices)
            else self._compute_pairwise_moments(column_indices, row_indices)
        )
        _normalize_incomplete_tile(
            tile,
            row_indices,
            column_indices,
            source_moments,
            target_moments,
            self._centered.moments,
            self.sample.columns,
            self._sqrt_sample_weight,
            self._min_count,
        )
        return self._mask_short_pairs(tile, row_indices, column_indices)

    def _compute_pairwise_moments(self, features: Ints, partners: Ints) -> Floats:
        """Compute the moments of ``features`` where each of ``partners`` is observed.

        The result is indexed as ``[partner, COUNT | TOTAL | SQUARES, feature]``.
        """
        pairwise_moments = np.empty((len(partners), 3, len(features)))
        pairwise_moments[:] = self._centered.moments[features, :3].T
        pairwise_moments[self._is_mostly_missing[partners]] = 0
        indptr = self._correction_indptr
        if (indptr[partners + 1] > indptr[partners]).any():
            _apply_correction_rows(
                pairwise_moments,
                features,
                partners,
                np.where(self._is_mostly_missing[partners], 1.0, -1.0),
                self._centered.values,
                self.sample.columns,
                self._sqrt_sample_weight,
                indptr,
                self._correction_rows,
            )
        return pairwise_moments


@subroutine
def clip_correlation(correlation: float) -> float:
    """Clip to [-1, 1], and round a value within rounding error of 1 or -1 to it."""
    if abs(correlation) > _PERFECT_CORRELATION_THRESHOLD:
        return 1.0 if correlation > 0 else -1.0
    return correlation


@subroutine
def _compute_correlation(
    product_sum: float, total_product: float, inverse_count: float, inverse_norms: float
) -> float:
    """Compute r from sum(x y), sum(x) sum(y), 1 / n and 1 / (norm(x) norm(y))."""
    covariation = product_sum - total_product * inverse_count
    return clip_correlation(covariation * inverse_norms)


@kernel
def _normalize_tile(
    tile: Floats,
    row_indices: Ints,
    column_indices: Ints,
    moments: Floats,
    min_count: float,
) -> None:
    """Convert a tile of dot products to correlations, in place."""
    y_totals = np.empty(len(column_indices))
    y_inverse_norms = np.empty(len(column_indices))
    for j in range(len(column_indices)):
        y_moments = moments[column_indices[j]]
        y_totals[j] = y_moments[TOTAL]
        y_inverse_norms[j] = (
            1 / y_moments[NORM] if y_moments[COUNT] >= min_count else np.nan
        )
    for i in range(len(row_indices)):
        x_moments, tile_row = moments[row_indices[i]], tile[i]
        x_total = x_moments[TOTAL]
        inverse_count = 1 / x_moments[COUNT]
        x_inverse_norm = (
            1 / x_moments[NORM] if x_moments[COUNT] >= min_count else np.nan
        )
        for j in range(len(column_indices)):
            tile_row[j] = _compute_correlation(
                tile_row[j],
                x_total * y_totals[j],
                inverse_count,
                x_inverse_norm * y_inverse_norms[j],
            )


@kernel
def _normalize_pairs(
    product_sums: Floats, source: Ints, target: Ints, moments: Floats
) -> None:
    """Convert the dot products of some pairs to correlations, in place."""
    for pair in range(len(product_sums)):
        x_moments, y_moments = moments[source[pair]], moments[target[pair]]
        product_sums[pair] = _compute_correlation(
            product_sums[pair],
            x_moments[TOTAL] * y_moments[TOTAL],
            1 / x_moments[COUNT],
            (1 / x_moments[NORM]) * (1 / y_moments[NORM]),
        )


@kernel
def _fill_float32_vectors(
    centered: Floats, moments: Floats, is_unweighted: bool, vectors: Floats
) -> None:
    """Write each feature as a zero-mean unit vector, or as NaN if it is constant."""
    for feature in range(len(centered)):
        feature_moments = moments[feature]
        values, vector = centered[feature], vectors[feature]
        # Weighted centering leaves no residual mean.
        mean = feature_moments[TOTAL] / feature_moments[COUNT] if is_unweighted else 0.0
        inverse_norm = 1 / feature_moments[NORM]
        for row in range(len(values)):
            vector[row] = (values[row] - mean) * inverse_norm


@kernel
def _apply_correction_rows(
    pairwise_moments: Floats,
    features: Ints,
    partners: Ints,
    signs: Floats,
    centered: Floats,
    columns: Floats,
    sqrt_sample_weight: Floats,
    indptr: Ints,
    correction_rows: Ints,
) -> None:
    """Add each partner's correction rows, times its sign, to the features' moments.

    The data is transposed one block at a time, so that the innermost loop reads one row
    of many features contiguously. ``cursors`` points at each partner's first correction
    row after the blocks processed so far.
    """
    # Without the padding, all values of a feature would map to one cache set.
    block = np.empty((_BLOCK_SAMPLES, _BLOCK_FEATURES + 8))
    for first_feature in range(0, len(features), _BLOCK_FEATURES):
        block_features = features[first_feature : first_feature + _BLOCK_FEATURES]
        cursors = indptr[partners]
        for first_row in range(0, centered.shape[1], _BLOCK_SAMPLES):
            for j in range(len(block_features)):
                values = centered[block_features[j], first_row:]
                raw_values = columns[block_features[j], first_row:]
                for k in range(min(_BLOCK_SAMPLES, len(values))):
                    block[k, j] = values[k] + 0 * raw_values[k]  # NaN if missing.

            for i in range(len(partners)):
                sign = signs[i]
                counts = pairwise_moments[i, COUNT, first_feature:]
                totals = pairwise_moments[i, TOTAL, first_feature:]
                squares = pairwise_moments[i, SQUARES, first_feature:]
                cursor, stop = cursors[i], indptr[partners[i] + 1]
                while (
                    cursor < stop
                    and correction_rows[cursor] < first_row + _BLOCK_SAMPLES
                ):
                    row = np.uint64(correction_rows[cursor] - first_row)
                    cursor += 1
                    sqrt_weight = (
                        sqrt_sample_weight[first_row + np.int64(row)]
                        if len(sqrt_sample_weight)
                        else 1.0
                    )
                    for j in range(len(block_features)):
                        is_observed = block[row, j] == block[row, j]
                        value = block[row, j] if is_observed else 0.0
                        counts[j] += (
                            sign * sqrt_weight * sqrt_weight if is_observed else 0.0
                        )
                        totals[j] += sign * sqrt_weight * value
                        squares[j] += sign * value * value
                cursors[i] = cursor


@kernel
def _normalize_incomplete_tile(
    tile: Floats,
    row_indices: Ints,
    column_indices: Ints,
    source_moments: Floats,
    target_moments: Floats,
    moments: Floats,
    columns: Floats,
    sqrt_sample_weight: Floats,
    min_count: float,
) -> None:
    """Convert a tile of dot products to pairwise-complete correlations, in place.

    The pairwise-complete moments of entry (i, j) are ``source_moments[j, :, i]`` and
    ``target_moments[i, :, j]``. A pair for which they lost too much precision by
    subtraction is recomputed from ``columns``.
    """
    for i in range(len(row_indices)):
        x_squares = moments[row_indices[i], SQUARES]
        for j in range(len(column_indices)):
            y_squares = moments[np.uint64(column_indices[j]), SQUARES]
            count = target_moments[i, COUNT, j]
            if (
                (count < min_count and not len(sqrt_sample_weight))
                or x_squares == 0
                or y_squares == 0
            ):
                tile[i, j] = np.nan
                continue
            inverse_count = 1 / count
            x_total = source_moments[j, TOTAL, i]
            y_total = target_moments[i, TOTAL, j]
            x_variation = (
                source_moments[j, SQUARES, i] - x_total * x_total * inverse_count
            )
            y_variation = (
                target_moments[i, SQUARES, j] - y_total * y_total * inverse_count
            )
            weighted_count_limit = (
                _MIN_VARIATION_FRACTION * moments[row_indices[i], COUNT]
            )
            if (
                (count > weighted_count_limit or not len(sqrt_sample_weight))
                and x_variation > _MIN_VARIATION_FRACTION * x_squares
                and y_variation > _MIN_VARIATION_FRACTION * y_squares
            ):
                covariation = tile[i, j] - x_total * y_total * inverse_count
                tile[i, j] = clip_correlation(
                    covariation / np.sqrt(x_variation * y_variation)
                )
            else:
                tile[i, j] = _compute_two_pass_correlation(
                    columns[row_indices[i]],
                    columns[column_indices[j]],
                    sqrt_sample_weight,
                )


@subroutine
def _compute_two_pass_correlation(
    x: Floats, y: Floats, sqrt_sample_weight: Floats
) -> float:
    """Compute Pearson's r after centering ``x`` and ``y`` on pairwise-complete rows."""
    pair = np.empty((2, len(x)))
    for row in range(len(x)):
        is_complete = x[row] == x[row] and y[row] == y[row]
        pair[0, row] = x[row] if is_complete else np.nan
        pair[1, row] = y[row] if is_complete else np.nan
    centered = np.empty((2, len(x)))
    moments = np.empty((2, N_MOMENTS))
    fill_centered_columns(pair, centered, moments)
    if len(sqrt_sample_weight):
        apply_sample_weight(pair, centered, moments, sqrt_sample_weight)

    covariation = -moments[0, TOTAL] * moments[1, TOTAL] / moments[0, COUNT]
    for row in range(len(x)):
        covariation += centered[0, row] * centered[1, row]
    return clip_correlation(covariation / (moments[0, NORM] * moments[1, NORM]))
