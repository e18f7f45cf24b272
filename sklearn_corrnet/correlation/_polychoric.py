"""Polychoric and polyserial correlations, by two-step maximum likelihood (Olsson 1979).

An ordinal feature is a standard normal variable that is cut at thresholds. The first
step estimates these from the feature's own cumulative proportions. The second maximizes
the likelihood of each pair over its correlation r, by Newton's method in z = atanh(r).

The probability that two features are below the thresholds h and k is Phi(h) Phi(k) at
z = 0, and by Plackett's identity its derivative in z is::

    exp(-((h - k)^2 (1 + e^(2z)) + (h + k)^2 (1 + e^(-2z))) / 8) / (2 pi cosh(z))

Each Newton step integrates this smooth function from the previous z, so that no
bivariate normal distribution function is needed.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..utils._memory import check_memory
from ..utils._numba import kernel, subroutine
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Floats, Ints
from ._base import BaseCorrelation, CorrelationMatrix, Pairs, compute_tile_by_pairs
from ._centering import Scaler
from ._pearson import Pearson
from ._sample import Sample

#: A numeric feature with at most this number of distinct values is ordinal.
MAX_ORDINAL_LEVELS = 10

# The bound on abs(z), for which abs(r) is 0.999 as in lavaan.
_MAX_Z = math.atanh(0.999)
# The lower bounds of a cell's and of a sample's probability, as in lavaan. They limit
# the influence of an outlier in a nearly perfect relation.
_MIN_CELL_PROBABILITY = 2.0**-26
_MIN_SAMPLE_PROBABILITY = 2.0**-52
# The error after a Newton step of this length is about its square.
_STEP_TOLERANCE = 1e-4
_MAX_ITERATIONS = 100
# Three-point Gauss-Legendre quadrature on panels of this width has an error of 1e-10.
_PANEL_WIDTH = 0.125
_NODE_OFFSET = math.sqrt(0.6) / 2


class Polychoric(BaseCorrelation):
    """The correlation of the normal variables that underlie ordinal features.

    A pair with one continuous feature is polyserial, and one with two is Pearson's.
    """

    name = "polychoric correlation"
    has_test = True
    takes_weights = True
    marks_undefined = True

    def prepare(self, sample: Sample) -> OrdinalSample:
        return OrdinalSample(sample)

    def tile(
        self, prepared: OrdinalSample, row_indices: Ints, column_indices: Ints
    ) -> Floats:
        tile = compute_tile_by_pairs(
            prepared.compute_pairs, row_indices, column_indices
        )
        rows = np.flatnonzero(~prepared.is_ordinal[row_indices])
        columns = np.flatnonzero(~prepared.is_ordinal[column_indices])
        if len(rows) and len(columns):
            tile[np.ix_(rows, columns)] = prepared.score_correlations.compute_tile(
                row_indices[rows], column_indices[columns]
            )
        tile[prepared.sample.is_too_short(row_indices, column_indices)] = np.nan
        return tile

    def cost(self, sample: Sample) -> float:
        return 20 + 2e4 / sample.n_rows

    def p_values(self, prepared: OrdinalSample, pairs: Pairs) -> Floats:
        # The score test of r = 0 is the test of Pearson's correlation of the scores.
        scores = prepared.score_correlations
        pairs = pairs._replace(correlation=scores.compute_pairs(pairs.one, pairs.other))
        return scores.measure.p_values(scores.prepared, pairs)


def compute_relative_efficiency(correlations: TiledMatrix) -> float:
    """Return the factor by which discretization reduces the effective sample size.

    Under independence, a polychoric correlation has the variance 1 / (n v_i v_j), where
    v is the variance of a feature's normal scores. Other measures have the factor 1.
    """
    prepared = getattr(correlations, "prepared", None)
    if not isinstance(prepared, OrdinalSample):
        return 1.0
    variances = prepared.compute_score_variances()
    variances = variances[variances > 0]
    return float(variances.mean()) ** 2 if len(variances) else 1.0


class OrdinalSample:
    """The levels and thresholds of the ordinal features of a sample.

    Attributes
    ----------
    sample : Sample
    is_ordinal : ndarray of shape (n_features,)
    """

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.is_ordinal = np.zeros(sample.n_columns, dtype=bool)
        self._weights = (
            np.ones(sample.n_rows) if sample.weights is None else sample.weights
        )
        # A missing value has the code n_levels, which follows that of the last level.
        self._codes = np.zeros((sample.n_columns, sample.n_rows), dtype=np.uint32)
        proportions = []
        for index, column in enumerate(sample.columns):
            levels = np.unique(column)
            n_levels = len(levels) - int(np.isnan(levels[-1]))
            cumulative = np.empty(0)
            if n_levels <= MAX_ORDINAL_LEVELS or sample.is_ordered[index]:
                self.is_ordinal[index] = True
                cumulative = _encode_levels(
                    column.copy(), levels[:n_levels], self._weights, self._codes[index]
                )
            proportions.append(cumulative)
        # Feature j has the n_levels + 1 entries offsets[j]:offsets[j + 1].
        sizes = [len(cumulative) for cumulative in proportions]
        check_memory(
            5 * 8 * math.prod(sorted(sizes)[-2:]),
            f"The polychoric correlation of ordered categories with {max(sizes) - 1:,} "
            "levels",
            "Convert such columns to numbers.",
        )
        self._offsets = np.cumsum([0, *sizes])
        self._proportions = np.concatenate(proportions)
        self._thresholds = special.ndtri(self._proportions)

    def compute_pairs(self, source: Ints, target: Ints) -> Floats:
        """Compute the pairs with an ordinal feature; the others are NaN."""
        result = np.full(len(source), np.nan)
        is_ordinal = self.is_ordinal[source], self.is_ordinal[target]
        ordinal_arrays = self._codes, self._offsets, self._thresholds, self._weights
        if (mask := is_ordinal[0] & is_ordinal[1]).any():
            result[mask] = _compute_polychoric_pairs(
                *ordinal_arrays, self._proportions, source[mask], target[mask]
            )
        if (mask := is_ordinal[0] != is_ordinal[1]).any():
            result[mask] = _compute_polyserial_pairs(
                *ordinal_arrays,
                self._scores,
                np.where(is_ordinal[0], source, target)[mask],
                np.where(is_ordinal[0], target, source)[mask],
            )
        return result

    def compute_score_variances(self) -> Floats:
        """Compute the variance of each feature's scores, which is 1 if continuous."""
        variances = np.ones(len(self.is_ordinal))
        for index in np.flatnonzero(self.is_ordinal).tolist():
            proportions, means = self._describe_levels(index)
            variances[index] = proportions @ means**2
        return variances

    @cached_property
    def score_correlations(self) -> CorrelationMatrix:
        """Pearson's correlations of the normal scores and the continuous features."""
        return CorrelationMatrix(Pearson(), self.sample.with_columns(self._scores))

    @cached_property
    def _scores(self) -> Floats:
        """Standardized continuous features, and each level's conditional mean."""
        scaler = Scaler.from_data(self.sample.columns, self.sample.weights)
        std = np.where(scaler.is_nonconstant, scaler.std, np.inf)
        scores = (self.sample.columns - scaler.mean[:, None]) / std[:, None]
        for index in np.flatnonzero(self.is_ordinal).tolist():
            _, means = self._describe_levels(index)
            scores[index] = np.append(means, np.nan)[self._codes[index]]
        return scores

    def _describe_levels(self, index: int) -> tuple[Floats, Floats]:
        """Return each level's proportion, and the mean of the normal variable in it."""
        entries = slice(*self._offsets[index : index + 2])
        densities = np.exp(-(self._thresholds[entries] ** 2) / 2) / np.sqrt(2 * np.pi)
        proportions = np.diff(self._proportions[entries]).clip(_MIN_SAMPLE_PROBABILITY)
        return proportions, -np.diff(densities) / proportions


@kernel
def _encode_levels(
    column: Floats, levels: Floats, weights: Floats, codes: Ints
) -> Floats:
    """Fill ``codes``, and return the cumulative proportions of the levels, from 0."""
    n_levels = len(levels)
    cumulative = np.zeros(n_levels + 2)
    for row in range(len(column)):
        # A binary search for the first level that is not below the value, or NaN.
        code, n_candidates = 0, n_levels + 1
        while n_candidates > 1:
            half = n_candidates // 2
            code += half * (not levels[code + half - 1] >= column[row])
            n_candidates -= half
        codes[row] = code
        cumulative[code + 1] += weights[row]
    for level in range(n_levels):
        cumulative[level + 1] += cumulative[level]
    for level in range(n_levels):
        cumulative[level + 1] /= cumulative[n_levels]
    return cumulative[: n_levels + 1]


@kernel
def _compute_polychoric_pairs(
    codes: Ints,
    offsets: Ints,
    thresholds: Floats,
    weights: Floats,
    proportions: Floats,
    source: Ints,
    target: Ints,
) -> Floats:
    """Compute the correlation of each pair of ordinal features."""
    result = np.empty(len(source))
    for pair in range(len(source)):
        first, second = source[pair], target[pair]
        rows = slice(offsets[first], offsets[first + 1])
        columns = slice(offsets[second], offsets[second + 1])
        # The last row and the last column count the missing values.
        counts = np.zeros((rows.stop - rows.start, columns.stop - columns.start))
        for sample in range(len(weights)):
            counts[codes[first, sample], codes[second, sample]] += weights[sample]
        is_resolved, result[pair] = _resolve_monotonic_table(counts)
        if not is_resolved:
            result[pair] = _fit_table(
                counts,
                thresholds[rows],
                thresholds[columns],
                proportions[rows],
                proportions[columns],
            )
    return result


@subroutine
def _resolve_monotonic_table(counts: Floats) -> tuple[bool, float]:
    """Handle a table whose likelihood has no maximum inside (-1, 1).

    Return True and the correlation if a feature is constant, or if the levels match one
    to one. Any other table without discordant, or without concordant, samples is mixed
    in place with the table of independence, which keeps its margins. That moves half a
    sample to its empty cells, as in lavaan, but at most half of their expected count.
    """
    n_rows, n_columns = counts.shape[0] - 1, counts.shape[1] - 1
    row_sums, column_sums = np.zeros(n_rows), np.zeros(n_columns)
    is_increasing = is_decreasing = True
    n_cells, n_used_rows, n_used_columns, total = 0, 0, 0, 0.0
    min_column, max_column = n_columns, -1  # Those occupied in the earlier rows.
    for i in range(n_rows):
        first_column, last_column = n_columns, -1
        for j in range(n_columns):
            if counts[i, j] > 0:
                first_column, last_column = min(first_column, j), j
                n_cells += 1
                n_used_rows += row_sums[i] == 0
                n_used_columns += column_sums[j] == 0
                row_sums[i] += counts[i, j]
                column_sums[j] += counts[i, j]
        is_increasing &= first_column >= max_column
        is_decreasing &= last_column <= min_column
        min_column = min(min_column, first_column)
        max_column = max(max_column, last_column)
        total += row_sums[i]
    if n_used_rows < 2 or n_used_columns < 2:
        return True, np.nan
    if not (is_increasing or is_decreasing):
        return False, 0.0
    if n_cells == n_used_rows == n_used_columns:
        return True, 1.0 if is_increasing else -1.0
    expected_in_empty = 0.0
    for i in range(n_rows):
        for j in range(n_columns):
            if counts[i, j] == 0:
                expected_in_empty += row_sums[i] * column_sums[j] / total
    fraction = 0.5 / max(expected_in_empty, 1.0)
    for i in range(n_rows):
        for j in range(n_columns):
            expected = row_sums[i] * column_sums[j] / total
            counts[i, j] += fraction * (expected - counts[i, j])
    return False, 0.0


@subroutine
def _fit_table(
    counts: Floats,
    row_thresholds: Floats,
    column_thresholds: Floats,
    row_proportions: Floats,
    column_proportions: Floats,
) -> float:
    """Return the correlation that maximizes the likelihood of a contingency table."""
    n_rows, n_columns = counts.shape[0] - 1, counts.shape[1] - 1
    # The distribution function at each pair of thresholds, and two derivatives in z.
    corners = np.zeros((3, n_rows + 1, n_columns + 1))
    for i in range(n_rows + 1):
        for j in range(n_columns + 1):
            corners[0, i, j] = row_proportions[i] * column_proportions[j]
    z, bounds = 0.0, (-_MAX_Z, _MAX_Z)
    for _ in range(_MAX_ITERATIONS):
        _evaluate_corners(corners, row_thresholds, column_thresholds, z, 0.0)
        slope, curvature = 0.0, 0.0
        for i in range(n_rows):
            for j in range(n_columns):
                probability = _compute_cell(corners, 0, i, j)
                ratio = _compute_cell(corners, 1, i, j)
                ratio /= max(probability, _MIN_CELL_PROBABILITY)
                second = _compute_cell(corners, 2, i, j)
                second /= max(probability, _MIN_CELL_PROBABILITY)
                slope += counts[i, j] * ratio
                curvature += counts[i, j] * (
                    second - ratio**2 * (probability > _MIN_CELL_PROBABILITY)
                )
        step, bounds, is_converged = _take_newton_step(z, slope, curvature, bounds)
        if is_converged:
            return math.tanh(z + step)
        n_panels = math.ceil(abs(step) / _PANEL_WIDTH)
        width = step / n_panels
        for index in range(3 * n_panels):
            panel, node = index // 3, index % 3 - 1
            _evaluate_corners(
                corners,
                row_thresholds,
                column_thresholds,
                z + width * (panel + 0.5 + node * _NODE_OFFSET),
                width * (5 if node else 8) / 18,
            )
        z += step
    return math.tanh(z)


@subroutine
def _evaluate_corners(
    corners: Floats,
    row_thresholds: Floats,
    column_thresholds: Floats,
    z: float,
    quadrature_weight: float,
) -> None:
    """Set both derivatives at ``z``, and add a multiple of the first to the values."""
    growth, decay = math.exp(2 * z), math.exp(-2 * z)
    scale = 1 / (math.pi * math.sqrt(growth + 2 + decay))
    r = (growth - 1) / (growth + 1)
    for i in range(1, len(row_thresholds) - 1):
        for j in range(1, len(column_thresholds) - 1):
            difference = (row_thresholds[i] - column_thresholds[j]) ** 2 / 8
            total = (row_thresholds[i] + column_thresholds[j]) ** 2 / 8
            density = scale * math.exp(-difference * (1 + growth) - total * (1 + decay))
            if density > 0:  # Not so at a threshold that rounding made infinite.
                log_slope = 2 * (total * decay - difference * growth) - r
                corners[0, i, j] += quadrature_weight * density
                corners[1, i, j], corners[2, i, j] = density, density * log_slope
            else:
                corners[1, i, j] = corners[2, i, j] = 0.0


@subroutine
def _compute_cell(corners: Floats, order: int, i: int, j: int) -> float:
    """Return the derivative of the given order of the probability of cell (i, j)."""
    upper = corners[order, i + 1, j + 1] - corners[order, i + 1, j]
    return upper - (corners[order, i, j + 1] - corners[order, i, j])


@subroutine
def _take_newton_step(
    z: float, slope: float, curvature: float, bounds: Any
) -> tuple[float, tuple[float, float], bool]:
    """Return a step toward the maximum, the bracket of that, and whether it is final.

    A step that would leave the bracket, or that is not uphill, becomes a bisection.
    """
    lower, upper = (z, bounds[1]) if slope >= 0 else (bounds[0], z)
    if curvature < 0:
        step = min(max(-slope / curvature, -1.0), 1.0)
        if lower <= z + step <= upper:
            return step, (lower, upper), abs(step) < _STEP_TOLERANCE
    step = (lower + upper) / 2 - z
    return step, (lower, upper), abs(step) < _STEP_TOLERANCE**2


@kernel
def _compute_polyserial_pairs(
    codes: Ints,
    offsets: Ints,
    thresholds: Floats,
    weights: Floats,
    scores: Floats,
    ordinal: Ints,
    continuous: Ints,
) -> Floats:
    """Compute the correlation of each pair of an ordinal and a continuous feature.

    Given the value x, a threshold t has the normal quantile t cosh(z) - x sinh(z).
    """
    result = np.full(len(ordinal), np.nan)
    for pair in range(len(ordinal)):
        feature = ordinal[pair]
        cuts = thresholds[offsets[feature] : offsets[feature + 1]]
        levels, values = codes[feature], scores[continuous[pair]]
        if not _is_pair_nonconstant(scores[feature], values):
            continue
        z, bounds = 0.0, (-_MAX_Z, _MAX_Z)
        for _ in range(_MAX_ITERATIONS):
            cosh, sinh = math.cosh(z), math.sinh(z)
            slope, curvature = 0.0, 0.0
            for row in range(len(values)):
                level, x = np.int64(levels[row]), values[row]
                if level == len(cuts) - 1 or math.isnan(x):
                    continue
                # The nearer tail avoids cancellation.
                side = 1.0 if cuts[level] * cosh < x * sinh else -1.0
                lower = _evaluate_threshold(cuts[level], x, cosh, sinh, side)
                upper = _evaluate_threshold(cuts[level + 1], x, cosh, sinh, side)
                probability = upper[0] - lower[0]
                if probability > _MIN_SAMPLE_PROBABILITY:
                    ratio = (upper[1] - lower[1]) / probability
                    second = (upper[2] - lower[2]) / probability
                    slope += weights[row] * ratio
                    curvature += weights[row] * (second - ratio**2)
            step, bounds, is_converged = _take_newton_step(z, slope, curvature, bounds)
            z += step
            if is_converged:
                break
        result[pair] = math.tanh(z)
    return result


@subroutine
def _is_pair_nonconstant(first: Floats, second: Floats) -> bool:
    """Return whether both features vary on their pairwise-complete samples."""
    reference, first_varies, second_varies = -1, False, False
    for row in range(len(first)):
        if not math.isnan(first[row] + second[row]):
            reference = row if reference < 0 else reference
            first_varies |= first[row] != first[reference]
            second_varies |= second[row] != second[reference]
            if first_varies and second_varies:
                return True
    return False


@subroutine
def _evaluate_threshold(
    threshold: float, x: float, cosh: float, sinh: float, side: float
) -> tuple[float, float, float]:
    """Return the probability below a threshold given x, and two derivatives in z.

    If ``side`` is -1, the probability is reduced by 1.
    """
    if math.isinf(threshold):
        return side if side * threshold > 0 else 0.0, 0.0, 0.0
    quantile, velocity = threshold * cosh - x * sinh, threshold * sinh - x * cosh
    density = math.exp(-(quantile**2) / 2) / math.sqrt(2 * math.pi)
    probability = side * math.erfc(-side * quantile / math.sqrt(2)) / 2
    return probability, density * velocity, density * quantile * (1 - velocity**2)
