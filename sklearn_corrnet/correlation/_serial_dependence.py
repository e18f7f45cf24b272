"""Detection of serially dependent rows, and the effective sample size that they have.

A time series and rows that are sorted by class or subject both have a high lag-1
autocorrelation. Sorted rows are independent noise around a step function, so a table is
a time series only if one of two checks rejects that model:

1. The first differences of such noise have a lag-1 autocorrelation of -1/2, and those
   of an AR(1) process with coefficient phi have (phi - 1) / 2.
2. Measurement noise hides a slow process from the first check. But such a process is
   still autocorrelated after a step function has been fitted to it, and it does not
   jump at the steps.

Arrays have the shape (n_features, n_samples), with NaN for missing values.
"""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Self

import numpy as np
from scipy import fft, linalg

from ..utils._linalg import compute_gram_matrix
from ..utils._numba import reduction_kernel
from ..utils._storage import (
    ColumnData,
    make_read_only,
    to_dense_array,
    visit_column_batches,
)
from ..utils._types import MIN_DENOMINATOR, TIE_DECIMALS, Bools, Floats, Ints
from ._centering import normalize_columns
from ._ranks import compute_midranks
from ._sample import Sample

# A large table is judged on this many evenly spaced features.
_MAX_FEATURES = 64
# It is judged on this many trailing rows.
_MAX_SAMPLES = 2048
# Fewer rows are always taken as independent.
_MIN_SAMPLES = 10
# A smaller autocorrelation changes the variance of a correlation by under 2%.
_MIN_AUTOCORRELATION = 0.1
# Noise around a step function gives an estimated AR(1) coefficient up to this, since
# the estimate is biased by skewness and by undetected jumps.
_COEFFICIENT_THRESHOLD_RANGE = 0.15, 0.22
# The autocorrelation that a drift within sorted classes may have.
_MAX_DRIFT_AUTOCORRELATION = 0.4
# The z-score above which an autocorrelation pooled over the features is significant.
_MIN_POOLED_Z = 4.0
# A mean squared difference between rows above this multiple of the median is a jump.
_MIN_JUMP_RATIO = 6.0
# If this many change points explain the autocorrelation, they separate classes or
# follow a sort key, even if there is some drift between them.
_N_CLASS_BOUNDARIES = 4
# The fraction of a gradual change between two segments that one row can account for.
_MAX_GRADUAL_JUMP = 0.9
# The squared error per feature that a change point must remove, in noise variances.
_CHANGE_POINT_PENALTY = 3.0
# The effective sample size below which a correlation does not inflate Bartlett's sum.
_MIN_FREQUENCIES = 16
# Added to the diagonal of a correlation matrix, in which a constant feature has zeros.
_RIDGE = 1e-9
# If distant rows are equal more often than this, adjacent ones are equal by chance.
_MAX_TIE_FRACTION = 0.05
# The limit on a leverage that is only approximate, because values are missing.
_MAX_LEVERAGE = 0.9


def is_serially_dependent(data: ColumnData, columns: Ints) -> bool:
    """Return whether the typical one of ``columns`` depends on its previous row."""
    if not len(columns) or data.shape[1] < _MIN_SAMPLES:
        return False
    values = _standardize(
        data[:, -_MAX_SAMPLES:][np.sort(_subsample_features(columns))]
    )
    # A constant, or the indicator variable of one sorted class, is no evidence.
    values = values[np.count_nonzero(np.abs(np.diff(values)) > 0, axis=1) > 2]
    if not len(values):
        return False
    scores = _standardize(compute_midranks(values))
    autocorrelations = _compute_lag_correlations(scores)
    autocorrelation = np.median(np.abs(autocorrelations))
    if not _is_autocorrelation_significant(scores, autocorrelations):
        return False

    # Negating every other row turns the coefficient -phi into phi.
    signs = np.where(autocorrelations < 0, -1, 1)[:, None] ** np.arange(values.shape[1])
    coefficient = np.median(_estimate_coefficients_from_differences(values * signs))
    if coefficient > _MAX_DRIFT_AUTOCORRELATION:
        return True

    scores = _standardize(scores * signs)
    change_points = _generate_change_points(_fill_missing(scores))
    boundaries = list(islice(change_points, _N_CLASS_BOUNDARIES))
    residuals = _subtract_segment_means(scores, boundaries)
    remaining = np.median(_compute_lag_correlations(residuals))
    if remaining < min(autocorrelation / 2, _MAX_DRIFT_AUTOCORRELATION):
        return False
    if coefficient > np.clip(autocorrelation / 2, *_COEFFICIENT_THRESHOLD_RANGE):
        return True
    return bool(remaining > _COEFFICIENT_THRESHOLD_RANGE[0]) and _has_gradual_changes(
        scores, [*boundaries, *change_points]
    )


def find_serial_features(data: ColumnData) -> Bools:
    """Return a mask of the features to treat as time series.

    It contains all features if the typical one is serially dependent. Otherwise it is
    empty, unless at least two features are so beyond doubt.
    """
    n_features = len(data)
    autocorrelations, z_scores = np.zeros((2, n_features))
    is_sort_key = np.zeros(n_features, dtype=bool)

    def describe_batch(batch: slice, columns: Floats) -> None:
        _describe_lags(
            columns, autocorrelations[batch], z_scores[batch], is_sort_key[batch]
        )

    visit_column_batches(describe_batch, data[:, -_MAX_SAMPLES:])
    # In this order, a subsample of the features is independent of the column order.
    measured = np.argsort(autocorrelations)
    measured = measured[autocorrelations[measured] != 0]
    is_autocorrelated = np.abs(autocorrelations) > _MIN_AUTOCORRELATION
    # The count avoids the ranking of most tables of independent rows.
    n_candidates = np.count_nonzero(is_autocorrelated & (z_scores > 1.5))
    if 3 * n_candidates > len(measured) and is_serially_dependent(data, measured):
        return np.ones(n_features, dtype=bool)
    z_scores[is_sort_key | ~is_autocorrelated] = 0
    # The largest of n_features normal z-scores is about sqrt(2 log(n_features)).
    is_significant = z_scores > np.sqrt(2 * np.log(n_features)) + 1.5
    is_serial = np.zeros(n_features, dtype=bool)
    for has_sign in autocorrelations > 0, autocorrelations < 0:
        significant = measured[(is_significant & has_sign)[measured]]
        is_minority = 1 < len(significant) <= max(len(measured) // 2, 2)
        if is_minority and is_serially_dependent(data, significant):
            is_serial |= has_sign & (z_scores > 2)
    return is_serial


class VarianceInflation:
    """The factor by which serial dependence increases the variance of a correlation.

    By Bartlett's formula it is the sum, over all lags, of the product of the two
    features' autocorrelations. That equals a dot product of their periodograms, so no
    lag needs to be truncated and no model needs to be fitted.

    Parameters
    ----------
    data : ndarray or SparseColumns of shape (n_features, n_samples)
    is_serial : ndarray of shape (n_features,)
        The factor is 1 for any pair with a feature outside this mask.
    missing_mask : ndarray of shape (n_features, n_samples), optional
    leverages : ndarray of shape (n_samples // 2,), optional
        The leverage of each frequency, if ``data`` contains the residuals of a
        regression of each feature on the others.
    """

    def __init__(
        self,
        data: ColumnData,
        is_serial: Bools,
        missing_mask: Bools | None = None,
        leverages: Floats | None = None,
    ) -> None:
        self._n_samples = n_samples = data.shape[1]
        self._is_serial = is_serial
        self._missing_mask = missing_mask
        self._periodograms = np.empty((len(data), n_samples // 2), dtype=np.float32)
        self._is_repeated = np.empty((len(data), n_samples - 1), dtype=bool)

        def transform_batch(batch: slice, columns: Floats) -> None:
            self._is_repeated[batch] = _find_forward_filled_values(columns)
            power = np.abs(fft.rfft(normalize_columns(columns))[:, 1:]) ** 2
            power /= n_samples
            if leverages is not None:
                power = _restore_fitted_power(power, leverages)
            # Each frequency stands for two, except the Nyquist frequency.
            power[:, : (n_samples - 1) // 2] *= np.sqrt(2)
            self._periodograms[batch] = power * np.sqrt(n_samples - 1)

        visit_column_batches(transform_batch, data)

    @classmethod
    def from_residuals(
        cls, sample: Sample, is_serial: Bools, precision: Floats | None = None
    ) -> Self:
        """Estimate the factors of partial correlations, which correlate residuals.

        ``precision`` is the regularized inverse of the correlation matrix. Without it,
        each feature is regressed on the others by least squares.
        """
        scores = normalize_columns(sample.held)
        if precision is not None:
            return cls(precision @ scores, is_serial, sample.gaps)
        gram = compute_gram_matrix(scores)
        gram[np.diag_indices_from(gram)] += _RIDGE
        residuals = linalg.solve(gram, scores, overwrite_a=True, assume_a="pos")
        products = (fft.rfft(scores).conj() * fft.rfft(residuals)).real
        leverages = products[:, 1:].sum(axis=0) / sample.n_rows
        if sample.gaps is not None:
            residuals[sample.gaps] = np.nan
            # Only the observed part of a sinusoid can be fitted.
            leverages = (leverages / (1 - sample.gaps.mean())).clip(max=_MAX_LEVERAGE)
        return cls(residuals, is_serial, sample.gaps, leverages)

    def compute_tile(
        self,
        row_indices: Ints,
        column_indices: Ints,
        correlations: Floats,
        is_linear: bool = True,
    ) -> Floats:
        """Compute the factors, which are at least 1, of a tile of ``correlations``.

        Pass ``is_linear=False`` for a measure that detects any dependence. To it, two
        slow features look related even if their frequencies differ, so the factor is at
        least that of the faster feature with an independent copy of itself.
        """
        # In float64, the result does not depend on the shape of the tile.
        source = self._periodograms[row_indices].astype(float)
        target = self._periodograms[column_indices].astype(float)
        factors = self._remove_shared_errors(source @ target.T, correlations)
        if not is_linear:
            own_factors = np.minimum.outer(
                np.vecdot(source, source), np.vecdot(target, target)
            )
            factors = np.fmax(factors, self._remove_shared_errors(own_factors, 1.0))
        excess = np.fmax(factors - 1, 0)
        if self._missing_mask is not None:
            excess *= self._compute_missing_correction(row_indices, column_indices)
        source_repeats = self._is_repeated[row_indices]
        target_repeats = self._is_repeated[column_indices]
        if source_repeats.any() and target_repeats.any():
            # Bartlett's formula misses that two features can change on the same rows.
            n_repeats = source_repeats.astype(float) @ target_repeats.astype(float).T
            excess = np.maximum(excess, n_repeats / (self._n_samples - n_repeats))
        is_serial = self._is_serial[row_indices, None] & self._is_serial[column_indices]
        return 1 + excess * is_serial

    def _remove_shared_errors(
        self, sums: Floats, correlations: Floats | float
    ) -> Floats:
        """Correct Bartlett's sums for the sampling errors that periodograms share.

        Those of correlated features multiply the sum by 1 + r^2, unless so few
        frequencies have all the power that normalization cancels them.
        """
        fraction = (1 - _MIN_FREQUENCIES * sums / self._n_samples).clip(0)
        return sums / (1 + fraction * correlations**2)

    def _compute_missing_correction(
        self, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        """Correct for the missing values that two features have in common.

        A missing value attenuates a periodogram's autocorrelations. If both features
        miss it, their product is attenuated twice instead of once.
        """
        assert self._missing_mask is not None
        source, target = (
            (~self._missing_mask[indices]).astype(np.float32)
            for indices in (row_indices, column_indices)
        )

        def compute_overlap_ratio(source: Floats, target: Floats) -> Floats:
            expected = np.outer(source.sum(axis=1) + 1, target.sum(axis=1) + 1)
            return (source @ target.T + 1) / expected

        return compute_overlap_ratio(
            source[:, 1:] * source[:, :-1], target[:, 1:] * target[:, :-1]
        ).clip(max=1) / compute_overlap_ratio(source, target)


def resolve_serial_features(sample: Sample, correct: bool | str) -> Bools:
    """Return the mask of the features that ``correct_autocorrelation`` applies to."""
    if isinstance(correct, str):
        return find_serial_features(sample.held)
    return np.full(sample.n_columns, correct)


def choose_block_size(data: ColumnData) -> int:
    """Choose the block size of the circular bootstrap of correlations.

    It is 1 for independent rows. Otherwise it minimizes the mean squared error of the
    bootstrap variance (Politis and White, 2004), if the products of two features follow
    an AR(1) process with the typical variance inflation.
    """
    is_serial = find_serial_features(data)
    if not is_serial.any():
        return 1
    n_samples = data.shape[1]
    inflation = estimate_typical_inflation(data, is_serial)
    mean_lag = (inflation - 1 / inflation) / 2
    return int(
        np.clip(np.ceil(np.cbrt(1.5 * n_samples * mean_lag**2)), 1, n_samples // 4)
    )


def estimate_typical_inflation(data: ColumnData, is_serial: Bools) -> float:
    """Estimate the mean variance inflation of the pairs of serial features."""
    values = to_dense_array(data[_subsample_features(np.flatnonzero(is_serial))])
    scores = normalize_columns(compute_midranks(values))
    scores = scores[scores.any(axis=1)]
    if len(scores) < 2:
        return 1.0
    indices = np.arange(len(scores))
    inflation = VarianceInflation(scores, np.ones(len(scores), dtype=bool))
    factors = inflation.compute_tile(indices, indices, scores @ scores.T)
    return float(factors[np.triu_indices(len(scores), 1)].mean())


@reduction_kernel
def _describe_lags(
    columns: Floats, autocorrelations: Floats, z_scores: Floats, is_monotonic: Bools
) -> None:
    """Write each feature's lag-1 autocorrelation, its abs(z), and its monotonicity.

    The results of a constant feature remain 0.
    """
    for feature in range(len(columns)):
        values = columns[feature]
        count = total = 0.0
        for row in range(len(values)):
            count += values[row] == values[row]
            total += values[row] / len(values) if values[row] == values[row] else 0.0
        mean = total / count * len(values)
        deviation = 0.0
        for row in range(len(values)):
            deviation += abs(values[row] - mean) if values[row] == values[row] else 0.0
        scale = 1 / deviation  # It keeps the fourth powers from overflowing.

        variation = covariation = squared_products = n_rises = n_falls = 0.0
        for row in range(len(values) - 1):
            is_observed = values[row] + values[row + 1] == values[row] + values[row + 1]
            previous = (values[row] - mean) * scale if is_observed else 0.0
            current = (values[row + 1] - mean) * scale if is_observed else 0.0
            variation += (previous * previous + current * current) / 2
            covariation += previous * current
            squared_products += (previous * current) ** 2
            n_rises += values[row + 1] > values[row]
            n_falls += values[row + 1] < values[row]
        if n_rises + n_falls > 0 and squared_products > 0:
            autocorrelations[feature] = covariation / variation
            # Self-normalization keeps two adjacent outliers from being significant.
            z_scores[feature] = abs(covariation) / np.sqrt(squared_products)
            is_monotonic[feature] = min(n_rises, n_falls) == 0


def _find_forward_filled_values(columns: Floats) -> Bools:
    """Mark the values that equal the previous one, in features with few other ties."""
    lag = columns.shape[1] // 2
    tie_fractions = np.mean(
        columns[:, lag:] == columns[:, :-lag], axis=1, keepdims=True
    )
    return (columns[:, 1:] == columns[:, :-1]) & (tie_fractions < _MAX_TIE_FRACTION)


def _restore_fitted_power(power: Floats, leverages: Floats) -> Floats:
    """Rescale periodograms of residuals, so that Bartlett's formula applies to them.

    Least squares shrinks frequency f by h_f = 1 - leverage, and most where the controls
    are strongest. The residuals therefore look less autocorrelated than the errors,
    whose power is that of the residuals times c / h_f^2. The constant c is such that
    the factor is 1 for white noise.
    """
    mean_leverage = leverages.mean()
    scale = (1 - mean_leverage) * (1 - np.mean(leverages**2) / mean_leverage)
    # A feature is not among its own controls.
    return power * np.sqrt(scale) / (1 - leverages + power).clip(_RIDGE)


def _subsample_features(features: Ints) -> Ints:
    """Return at most ``_MAX_FEATURES`` evenly spaced entries of ``features``."""
    return features[:: -(-len(features) // _MAX_FEATURES)]


def _standardize(data: ColumnData) -> Floats:
    """Scale the features to zero mean and unit norm, and preserve NaN."""
    values = to_dense_array(data)
    return make_read_only(normalize_columns(values) + 0 * values)


def _fill_missing(values: Floats) -> Floats:
    """Replace NaN by 0."""
    return np.where(np.isnan(values), 0, values)


def _compute_lag_correlations(scores: Floats) -> Floats:
    """Compute the lag-1 autocorrelation of centered features on the observed pairs."""
    squares = scores**2
    variation = _fill_missing(squares[:, 1:] + squares[:, :-1]).sum(axis=1) / 2
    covariation = _fill_missing(scores[:, 1:] * scores[:, :-1]).sum(axis=1)
    return covariation / variation.clip(MIN_DENOMINATOR)


def _compute_pooled_standard_error(scores: Floats) -> float:
    """Compute the standard error of the mean lag-1 autocorrelation under independence.

    Correlated features give correlated estimates, so they count as fewer.
    """
    filled = normalize_columns(scores)
    n_observed = np.count_nonzero(~np.isnan(scores)) / len(scores)
    return float(np.sqrt(np.mean((filled @ filled.T) ** 2) / n_observed))


def _is_autocorrelation_significant(scores: Floats, autocorrelations: Floats) -> bool:
    """Return whether the median autocorrelation is both significant and relevant."""
    # The estimate has a bias of -1 / n_samples under independence.
    median = abs(np.median(autocorrelations) + 1 / scores.shape[1])
    threshold = _MIN_POOLED_Z * _compute_pooled_standard_error(scores)
    # The limit is the threshold of a single feature, for a few rows of similar ones.
    threshold = min(threshold, 3 / np.sqrt(scores.shape[1]))
    return bool(median > max(threshold, _MIN_AUTOCORRELATION))


def _estimate_coefficients_from_differences(values: Floats) -> Floats:
    """Estimate each feature's AR(1) coefficient from its first differences."""
    differences = np.diff(values).round(TIE_DECIMALS)
    row_distances = _fill_missing(differences**2).sum(axis=0)
    is_jump = row_distances > _MIN_JUMP_RATIO * np.median(row_distances)
    differences[:, is_jump] = np.nan
    # Ranks make the estimate robust to outliers, and to the remaining jumps.
    scores = _standardize(compute_midranks(differences))
    return 1 + 2 * _compute_lag_correlations(scores)


def _has_gradual_changes(scores: Floats, change_points: list[int]) -> bool:
    """Return whether the features move both within the segments and between them."""
    residuals = _subtract_segment_means(scores, change_points)
    # Subtracting the means of segments of independent rows makes the estimate negative.
    autocorrelation = _compute_lag_correlations(residuals).mean()
    if autocorrelation < 2 * _compute_pooled_standard_error(residuals):
        return False
    jumps = _fill_missing(np.diff(scores))
    steps = _fill_missing(np.diff(scores - residuals))
    return bool(np.vdot(jumps, steps) <= _MAX_GRADUAL_JUMP * np.vdot(steps, steps))


def _generate_change_points(values: Floats) -> Iterator[int]:
    """Yield the change points of binary segmentation, by decreasing gain.

    The gain is the decrease of the squared error, summed over the features.
    """
    noise_variance = np.mean(np.diff(values) ** 2) / 2
    min_gain = noise_variance * (
        _CHANGE_POINT_PENALTY * len(values) + 2 * np.log(values.shape[1])
    )
    sums = np.cumsum(np.pad(values.T, [(1, 0), (0, 0)]), axis=0)
    heap: list[tuple[float, int, int, int]] = []

    def push_best_split(start: int, stop: int) -> None:
        fractions = np.arange(1, stop - start) / (stop - start)
        partial_sums = sums[start + 1 : stop] - sums[start]
        deviations = partial_sums - np.outer(fractions, sums[stop] - sums[start])
        gains = (deviations**2).sum(axis=1) / (fractions * (1 - fractions))
        if (gain := gains.max(initial=0) / (stop - start)) > min_gain:
            heapq.heappush(heap, (-gain, start, start + 1 + int(gains.argmax()), stop))

    push_best_split(0, values.shape[1])
    while heap:
        _, start, split, stop = heapq.heappop(heap)
        yield split
        push_best_split(start, split)
        push_best_split(split, stop)


def _subtract_segment_means(scores: Floats, change_points: list[int]) -> Floats:
    """Return the residuals of the step function with these change points."""
    starts = np.sort([0, *change_points])
    sums = np.add.reduceat(_fill_missing(scores), starts, axis=1)
    counts = np.add.reduceat(~np.isnan(scores), starts, axis=1, dtype=float)
    lengths = np.diff(starts, append=scores.shape[1])
    return scores - (sums / counts.clip(1)).repeat(lengths, axis=1)
