"""The biweight midcorrelation, as in WGCNA (Langfelder and Horvath, 2012).

The *score* of a value is u (1 - u^2)^2 for abs(u) < 1 and 0 otherwise, where u is its
deviation from the median in units of 9 median absolute deviations (MAD). The
correlation is the cosine similarity of two features' scores. A feature whose MAD is 0
is centered on its mean instead, and is not weighted.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ..utils._numba import reduction_kernel, reduction_subroutine, subroutine
from ..utils._threads import limit_blas_threads, visit_row_batches
from ..utils._tiled_matrix import take_sorted
from ..utils._types import Floats, Ints
from ._base import BaseCorrelation, CorrelationMatrix, Pairs
from ._centering import COUNT, N_MOMENTS, NORM, CenteredColumns, center_columns
from ._pearson import CenteredSample, Pearson, clip_correlation
from ._sample import Sample

# A value this many MADs from the median, or more, has zero weight.
_TUNING_CONSTANT = 9.0

# The arguments ``center, scale, damping`` of ``_compute_score``.
type _BiweightParameters = tuple[float, float, float]


class Bicor(BaseCorrelation):
    """The pairwise-complete biweight midcorrelation."""

    name = "biweight midcorrelation"
    has_test = True
    has_embedding = True
    marks_undefined = True

    def prepare(self, sample: Sample) -> Any:
        return _BiweightSample(sample)

    def tile(self, prepared: Any, row_indices: Ints, column_indices: Ints) -> Floats:
        return prepared.compute_tile(row_indices, column_indices)

    def cost(self, sample: Sample) -> float:
        return 0.04 if sample.gaps is None else 2.0

    def embed(self, prepared: Any) -> Floats:
        return np.nan_to_num(prepared.scores)

    def dot_products(self, prepared: Any) -> Any:
        return prepared.dot_products

    def largest_z(self, prepared: Any, pairs: Pairs) -> Floats:
        pearson = prepared.pearson_matrix
        tile = pearson.compute_tile(pairs.one[:, 0], pairs.other)
        return Pearson().largest_z(pearson.prepared, pairs._replace(correlation=tile))

    def p_values(self, prepared: Any, pairs: Pairs) -> Floats:
        pearson = prepared.pearson_matrix
        values = pearson.compute_pairs(pairs.one, pairs.other)
        return Pearson().p_values(pearson.prepared, pairs._replace(correlation=values))


class _BiweightSample:
    """A sample with the unit-norm biweight ``scores`` of its features."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.scores = np.empty(sample.columns.shape)

        def score_batch(batch: slice) -> None:
            columns = sample.columns[batch]
            _fill_scores(columns, np.sort(columns), self.scores[batch])

        visit_row_batches(score_batch, self.scores.shape)
        if sample.gaps is not None:
            self._columns = np.where(
                sample.gaps, np.nan, center_columns(sample.columns).values
            )
            self._sort_orders = np.argsort(self._columns).astype(np.uint32)
            self._missing_patterns = sample.gap_patterns()

    @cached_property
    def dot_products(self) -> CenteredSample:
        """The scores, with moments for which Pearson's formula gives their cosine."""
        moments = np.zeros((len(self.scores), N_MOMENTS))
        moments[:, COUNT] = self.sample.n_rows
        moments[:, NORM] = 1
        return CenteredSample(self.sample, CenteredColumns(self.scores, moments))

    @cached_property
    def pearson_matrix(self) -> CorrelationMatrix:
        """The Pearson correlations of the scores, which are the test statistics.

        Centered on their medians, even independent features correlate if skewed.
        """
        missing_mask = self.sample.gaps
        scores = np.nan_to_num(self.scores)
        if missing_mask is not None:
            scores = np.where(missing_mask, np.nan, scores)
        return CorrelationMatrix(Pearson(), self.sample.with_columns(scores))

    def compute_tile(self, row_indices: Ints, column_indices: Ints) -> Floats:
        """Compute a tile of biweight midcorrelations."""
        sample = self.sample
        with limit_blas_threads(len(row_indices) * len(column_indices) * sample.n_rows):
            tile = (
                take_sorted(self.scores, row_indices)
                @ take_sorted(self.scores, column_indices).T
            )
        if sample.gaps is not None or sample.n_rows < sample.min_periods:
            tile[sample.is_too_short(row_indices, column_indices)] = np.nan
        if sample.gaps is not None:
            _recompute_incomplete_pairs(
                tile,
                row_indices,
                column_indices,
                self._columns,
                self._sort_orders,
                self._missing_patterns,
            )
        _clip_tile(tile)
        return tile


@reduction_kernel
def _clip_tile(tile: Floats) -> None:
    """Apply ``clip_correlation`` to each entry of a tile, in place."""
    for i in range(len(tile)):
        tile_row = tile[i]
        for j in range(len(tile_row)):
            tile_row[j] = clip_correlation(tile_row[j])


@reduction_kernel
def _fill_scores(columns: Floats, sorted_columns: Floats, scores: Floats) -> None:
    """Write unit-norm biweight scores: 0 if missing, NaN for a constant feature."""
    for feature in range(len(columns)):
        values = columns[feature]
        sorted_values = sorted_columns[feature]
        result = scores[feature]
        count = 0
        for row in range(len(sorted_values)):
            count += sorted_values[row] == sorted_values[row]
        center, scale, damping = _fit_biweight(sorted_values, count)
        sum_of_squares = 0.0
        for row in range(len(values)):
            score = _compute_score(values[row], center, scale, damping)
            result[row] = score if values[row] == values[row] else 0.0
            sum_of_squares += result[row] * result[row]
        inverse_norm = 1 / np.sqrt(sum_of_squares)
        for row in range(len(values)):
            result[row] *= inverse_norm


@reduction_kernel
def _recompute_incomplete_pairs(
    tile: Floats,
    row_indices: Ints,
    column_indices: Ints,
    columns: Floats,
    sort_orders: Ints,
    missing_patterns: Ints,
) -> None:
    """Recompute pairs with different missing patterns on pairwise-complete rows."""
    buffer = np.empty(columns.shape[1] + 1)
    for i in range(len(row_indices)):
        for j in range(len(column_indices)):
            source = min(row_indices[i], column_indices[j])
            target = max(row_indices[i], column_indices[j])
            is_same_pattern = missing_patterns[source] == missing_patterns[target]
            if is_same_pattern or np.isnan(tile[i, j]):
                continue
            if j < i < len(column_indices) and (
                row_indices[j] == column_indices[j]
                and row_indices[i] == column_indices[i]
            ):
                tile[i, j] = tile[j, i]
                continue
            x, y = columns[source], columns[target]
            x_center, x_scale, x_damping = _fit_pairwise_biweight(
                x, y, sort_orders[source], buffer
            )
            y_center, y_scale, y_damping = _fit_pairwise_biweight(
                y, x, sort_orders[target], buffer
            )
            product_sum = x_squares = y_squares = 0.0
            for row in range(len(x)):
                is_complete = x[row] + y[row] == x[row] + y[row]
                x_score = (
                    _compute_score(x[row], x_center, x_scale, x_damping)
                    if is_complete
                    else 0.0
                )
                y_score = (
                    _compute_score(y[row], y_center, y_scale, y_damping)
                    if is_complete
                    else 0.0
                )
                product_sum += x_score * y_score
                x_squares += x_score * x_score
                y_squares += y_score * y_score
            tile[i, j] = product_sum / np.sqrt(x_squares * y_squares)


@reduction_subroutine
def _fit_pairwise_biweight(
    x: Floats, y: Floats, x_order: Ints, buffer: Floats
) -> _BiweightParameters:
    """Fit the biweight of ``x`` on the rows where ``y`` is also observed."""
    count = np.uint64(0)
    for row in x_order:
        buffer[count] = x[row]
        count += np.uint64(x[row] + y[row] == x[row] + y[row])
    return _fit_biweight(buffer, int(np.int64(count)))


@reduction_subroutine
def _fit_biweight(sorted_values: Floats, count: int) -> _BiweightParameters:
    """Compute the center, scale and damping of ``sorted_values[:count]``.

    The damping is 1, or 0 if the MAD is 0. All three are NaN for constant values.
    """
    if count == 0 or sorted_values[0] == sorted_values[count - 1]:
        return np.nan, np.nan, np.nan
    lower_middle, upper_middle = (count - 1) // 2, count // 2
    median = sorted_values[lower_middle] / 2 + sorted_values[upper_middle] / 2
    lower_deviation = _select_deviation(sorted_values, count, median, lower_middle)
    upper_deviation = _select_deviation(sorted_values, count, median, upper_middle)
    twice_mad = lower_deviation + upper_deviation
    if twice_mad > 0:
        return median, 2 / _TUNING_CONSTANT / twice_mad, 1.0
    value_range = sorted_values[count - 1] - sorted_values[0]
    total = 0.0
    for index in range(count):
        total += (sorted_values[index] - median) / value_range
    return median + total / count * value_range, 1 / value_range, 0.0


@subroutine
def _select_deviation(
    sorted_values: Floats, count: int, median: float, rank: int
) -> float:
    """Return the absolute deviation from the median that has this 0-based rank.

    The ``rank + 1`` nearest values are contiguous, so bisection finds their start.
    """
    low, high = 0, count - rank - 1
    while low < high:
        start = (low + high) // 2
        if (
            sorted_values[start] < median
            and median - sorted_values[start]
            >= sorted_values[start + rank + 1] - median
        ):
            low = start + 1
        else:
            high = start
    return max(median - sorted_values[low], sorted_values[low + rank] - median)


@subroutine
def _compute_score(value: float, center: float, scale: float, damping: float) -> float:
    """Compute u max(1 - damping u^2, 0)^2, where u = (value - center) scale."""
    u = (value - center) * scale
    sqrt_biweight = 1 - damping * u * u
    return 0.0 if sqrt_biweight <= 0 else u * sqrt_biweight * sqrt_biweight
