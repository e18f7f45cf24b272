"""Centering that is accurate at any scale and offset, and exact for small integers."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..utils._numba import kernel, reduction_kernel, reduction_subroutine, subroutine
from ..utils._storage import (
    ColumnData,
    SparseColumns,
    map_columns,
    to_dense_array,
    visit_column_batches,
)
from ..utils._threads import CHUNK_ENTRIES, generate_slices
from ..utils._types import MIN_DENOMINATOR, Bools, Floats, Ints

#: The indices along the last axis of ``CenteredColumns.moments``.
COUNT, TOTAL, SQUARES, SHIFT, SCALE, NORM = range(6)
#: The length of that axis.
N_MOMENTS = 6


@dataclass(frozen=True, eq=False)
class CenteredColumns:
    """Features as ``x * scale - shift``, with 0 for NaN and for a constant feature.

    The scale is a power of two and the shift is the mean rounded to a few bits. Counts,
    ranks and indicator variables therefore have exact sums of products, for any row
    order and any tiling. Formulas correct for the small residual mean.

    With sample weights, the shift is the weighted mean, each row is multiplied by the
    square root of its weight, and counts and sums are weighted.

    Attributes
    ----------
    values : ndarray or csr_array of shape (n_features, n_samples)
        A sparse feature keeps its zeros unless they are few. Its mean is then smaller
        than its standard deviation, so correcting for it loses no precision.
    moments : ndarray of shape (n_features, N_MOMENTS)
        Each feature's count, sum and sum of squares after centering; its shift and
        scale; and its norm about the exact mean, which is NaN if it is constant.
    """

    values: Any
    moments: Floats


@dataclass(frozen=True, eq=False)
class Scaler:
    """Each feature's mean and standard deviation, which is 1 if it is constant."""

    mean: Floats
    std: Floats
    is_nonconstant: Bools

    @classmethod
    def from_data(cls, data: ColumnData, sample_weight: Floats | None = None) -> Self:
        """Fit a scaler to data of shape (n_features, n_samples), ignoring NaN."""
        return cls.from_moments(compute_moments(data, sample_weight))

    @classmethod
    def from_moments(cls, moments: Floats) -> Self:
        """Build a scaler from the result of ``compute_moments``."""
        count, total, _, shift, scale, norm = moments.T
        is_nonconstant = ~np.isnan(norm)
        std = np.where(is_nonconstant, norm / np.sqrt(count) / scale, 1.0)
        mean = (shift + total / np.maximum(count, MIN_DENOMINATOR)) / scale
        return cls(mean, std, is_nonconstant)

    def transform(self, columns: Floats) -> Floats:
        """Standardize an array of shape (n_features, n_samples). NaN is preserved."""
        result = columns - self.mean[:, None]
        result /= self.std[:, None]
        return result


def center_columns(
    data: ColumnData, sample_weight: Floats | None = None
) -> CenteredColumns:
    """Center and rescale each feature, as described in ``CenteredColumns``."""
    if isinstance(data, SparseColumns):
        return _center_sparse_columns(data, sample_weight)
    moments = np.empty((len(data), N_MOMENTS))
    sqrt_sample_weight = compute_sqrt_sample_weight(sample_weight)

    def center_batch(batch: slice, columns: Floats, centered: Floats) -> None:
        _center_dense_columns(columns, centered, moments[batch], sqrt_sample_weight)

    return CenteredColumns(map_columns(center_batch, data), moments)


def compute_moments(data: ColumnData, sample_weight: Floats | None = None) -> Floats:
    """Compute the moments of ``center_columns`` without storing the centered values."""
    if isinstance(data, SparseColumns):
        return _center_sparse_columns(data, sample_weight).moments
    moments = np.empty((len(data), N_MOMENTS))
    sqrt_sample_weight = compute_sqrt_sample_weight(sample_weight)

    def fill_moments(batch: slice, columns: Floats) -> None:
        buffer = np.empty(columns.shape)
        _center_dense_columns(columns, buffer, moments[batch], sqrt_sample_weight)

    visit_column_batches(fill_moments, data)
    return moments


def compute_centered_block(
    columns: Floats,
    moments: Floats,
    sqrt_sample_weight: Floats,
    feature_indices: Ints,
    sample_slice: slice,
) -> Floats:
    """Compute a block of the values of ``center_columns`` from known moments."""
    block = np.empty((len(feature_indices), sample_slice.stop - sample_slice.start))
    _fill_centered_block(
        columns, moments, sqrt_sample_weight, feature_indices, sample_slice.start, block
    )
    return block


def compute_sqrt_sample_weight(sample_weight: Floats | None) -> Floats:
    """Compute the square roots of sample weights, or an empty array for None."""
    return np.empty(0) if sample_weight is None else np.sqrt(sample_weight)


def standardize_columns(
    data: ColumnData, sample_weight: Floats | None = None
) -> tuple[Scaler, Floats]:
    """Compute a fitted ``Scaler`` and ``normalize_columns(data)`` in one pass."""
    moments = np.empty((len(data), N_MOMENTS))
    sqrt_sample_weight = compute_sqrt_sample_weight(sample_weight)

    def normalize_batch(batch: slice, columns: Floats, normalized: Floats) -> None:
        _center_dense_columns(columns, normalized, moments[batch], sqrt_sample_weight)
        residual_mean, inverse_norm = compute_normalization(moments[batch])
        if sample_weight is None:
            normalized -= residual_mean[:, None]
            if moments[batch, COUNT].min() < columns.shape[1]:
                normalized[np.isnan(columns)] = 0
        normalized *= inverse_norm[:, None]

    normalized = map_columns(normalize_batch, data)
    return Scaler.from_moments(moments), normalized


def normalize_columns(data: ColumnData, sample_weight: Floats | None = None) -> Floats:
    """Scale features to zero mean and unit norm; NaN and constant features become 0."""
    return standardize_columns(data, sample_weight)[1]


def assemble_moments(
    count: float, total: Floats, sum_of_squares: Floats, shift: Floats, scale: Floats
) -> Floats:
    """Build the moments array of features without missing values from their sums."""
    variation = sum_of_squares - total**2 / count
    norm = np.sqrt(np.where(variation > 0, variation, np.nan))
    return np.column_stack(
        [np.full(len(norm), count), total, sum_of_squares, shift, scale, norm]
    )


def compute_normalization(moments: Floats) -> tuple[Floats, Floats]:
    """Compute each feature's residual mean and inverse norm (0 if it is constant)."""
    norm = moments[:, NORM]
    residual_mean = moments[:, TOTAL] / np.maximum(moments[:, COUNT], MIN_DENOMINATOR)
    return residual_mean, np.where(norm == norm, 1 / norm, 0.0)


def _center_dense_columns(
    columns: Floats, centered: Floats, moments: Floats, sqrt_sample_weight: Floats
) -> None:
    """Write the values and moments of ``CenteredColumns``, weighted if necessary."""
    _run_centering(columns, centered, moments)
    if len(sqrt_sample_weight):
        _run_weighting(columns, centered, moments, sqrt_sample_weight)


def _center_sparse_columns(
    data: SparseColumns, sample_weight: Floats | None
) -> CenteredColumns:
    """Rescale sparse features, and center only those whose mean is dominant."""
    entries = data.entries
    n_samples = data.shape[1]
    row_weights = np.ones(n_samples) if sample_weight is None else sample_weight
    count = row_weights.sum()
    sqrt_sample_weight = np.sqrt(row_weights)
    n_stored = np.diff(entries.indptr)

    def replace_entries(values: Floats) -> sparse.csr_array:
        return sparse.csr_array((values, entries.indices, entries.indptr), data.shape)

    max_abs = replace_entries(np.abs(entries.data)).max(axis=1).toarray().ravel()
    scale = np.ldexp(1.0, -np.frexp(max_abs)[1].clip(-1000, 1000))
    scaled = replace_entries(entries.data * np.repeat(scale, n_stored))
    if sample_weight is not None:
        scaled.data *= sqrt_sample_weight[entries.indices]
    total = scaled @ sqrt_sample_weight
    sum_of_squares = replace_entries(scaled.data**2).sum(axis=1)
    moments = assemble_moments(count, total, sum_of_squares, data.offset * scale, scale)

    # Correcting for a mean that is most of the sum of squares would lose precision.
    is_dense = 2 * total**2 / count > sum_of_squares
    if not is_dense.any():
        return CenteredColumns(scaled, moments)
    dense_indices = np.flatnonzero(is_dense)
    sparse_indices = np.flatnonzero(~is_dense)
    blocks = [scaled[sparse_indices]]
    for batch in generate_slices(len(dense_indices), CHUNK_ENTRIES // n_samples):
        indices = dense_indices[batch]
        centered = center_columns(to_dense_array(data[indices]), sample_weight)
        moments[indices] = centered.moments
        blocks.append(sparse.csr_array(centered.values))
    order = np.argsort(np.append(sparse_indices, dense_indices))
    return CenteredColumns(sparse.vstack(blocks, format="csr")[order], moments)


@kernel
def _fill_centered_block(
    columns: Floats,
    moments: Floats,
    sqrt_sample_weight: Floats,
    feature_indices: Ints,
    first_row: int,
    block: Floats,
) -> None:
    """Write the centered values of some features, from ``first_row`` on."""
    for i in range(len(feature_indices)):
        feature = feature_indices[i]
        values, result = columns[feature, first_row:], block[i]
        shift, scale = moments[feature, SHIFT], moments[feature, SCALE]
        for row in range(len(result)):
            value = values[row] * scale - shift
            result[row] = value if value == value else 0.0
        for row in range(len(result) if len(sqrt_sample_weight) else 0):
            result[row] *= sqrt_sample_weight[first_row + row]


@reduction_kernel
def _run_centering(columns: Floats, centered: Floats, moments: Floats) -> None:
    """Run ``fill_centered_columns`` as compiled code from Python."""
    fill_centered_columns(columns, centered, moments)


@reduction_kernel
def _run_weighting(
    columns: Floats, centered: Floats, moments: Floats, sqrt_sample_weight: Floats
) -> None:
    """Run ``apply_sample_weight`` as compiled code from Python."""
    apply_sample_weight(columns, centered, moments, sqrt_sample_weight)


@reduction_subroutine
def fill_centered_columns(columns: Floats, centered: Floats, moments: Floats) -> None:
    """Write the unweighted values and moments of ``CenteredColumns``."""
    for feature in range(len(columns)):
        values, result = columns[feature], centered[feature]
        minimum, maximum = np.inf, -np.inf
        count = 0
        for row in range(len(values)):
            minimum = values[row] if values[row] < minimum else minimum
            maximum = values[row] if values[row] > maximum else maximum
            count += values[row] == values[row]
        shift = minimum if count else 0.0
        scale = 1.0

        if minimum < maximum:
            scale = 1 / _round_to_power_of_two(max(-minimum, maximum))
            for row in range(len(values)):
                result[row] = values[row] * scale if values[row] == values[row] else 0.0
            total = 0.0
            for row in range(len(values)):
                total += result[row]
            step = _round_to_power_of_two(maximum * scale - minimum * scale) / 1024
            shift = np.rint(total / count / step) * step
            shift = min(max(shift, minimum * scale), maximum * scale)
        for row in range(len(values)):
            is_used = minimum < maximum and values[row] == values[row]
            result[row] = result[row] - shift if is_used else 0.0

        total = sum_of_squares = 0.0
        for row in range(len(values)):
            total += result[row]
            sum_of_squares += result[row] * result[row]
        feature_moments = moments[feature]
        feature_moments[COUNT] = count
        feature_moments[TOTAL] = total
        feature_moments[SQUARES] = sum_of_squares
        feature_moments[SHIFT] = shift
        feature_moments[SCALE] = scale
        variation = sum_of_squares - total * total / count
        feature_moments[NORM] = np.sqrt(variation) if variation > 0 else np.nan


@reduction_subroutine
def apply_sample_weight(
    columns: Floats, centered: Floats, moments: Floats, sqrt_sample_weight: Floats
) -> None:
    """Convert the output of ``fill_centered_columns`` to its weighted form in place."""
    for feature in range(len(columns)):
        values, result = columns[feature], centered[feature]
        feature_moments = moments[feature]
        count = total = sum_of_squares = 0.0
        for row in range(len(values)):
            weight = (
                sqrt_sample_weight[row] * sqrt_sample_weight[row]
                if values[row] == values[row]
                else 0.0
            )
            count += weight
            total += weight * result[row]
        mean = total / count if count else 0.0

        total = 0.0
        for row in range(len(values)):
            sqrt_weight = sqrt_sample_weight[row] if values[row] == values[row] else 0.0
            result[row] = sqrt_weight * (result[row] - mean)
            total += sqrt_weight * result[row]
            sum_of_squares += result[row] ** 2
        feature_moments[COUNT] = count
        feature_moments[TOTAL] = total
        feature_moments[SQUARES] = sum_of_squares
        variation = sum_of_squares - total * total / count
        feature_moments[SHIFT] += mean
        feature_moments[NORM] = np.sqrt(variation) if variation > 0 else np.nan


@subroutine
def _round_to_power_of_two(magnitude: float) -> float:
    """Return a power of two near ``magnitude`` whose reciprocal is also finite."""
    return math.ldexp(1.0, min(max(math.frexp(magnitude)[1], -1000), 1000))
