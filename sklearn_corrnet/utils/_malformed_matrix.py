"""Detection of malformed correlation matrices from their values alone.

Saving and loading a matrix can drop rows or labels, add columns, reorder rows or stack
several matrices. One pattern is invariant under all of these: each row has a 1 in the
column of its own feature, and the block formed by those rows and columns is symmetric.

Observations can show the same pattern by chance, especially if they have few distinct
values. Each sign of the pattern is therefore scored by its *evidence*: the negative
logarithm of its probability under the empirical distribution of the table's values.
"""

from typing import Any, Literal

import numpy as np

from ._types import Floats, Ints

type Malformation = Literal["triangular", "stacked", "long_format", "misaligned"]

#: The rounding error of correlations that were computed in float32.
ROUNDING_TOLERANCE = 1e-5

# The evidence above which a table is classified as a matrix.
_EVIDENCE_THRESHOLD = np.log(1e4)
# A lower threshold for square tables, whose prior probability of being one is higher.
_SQUARE_EVIDENCE_THRESHOLD = np.log(500)
# The number of rows or columns inspected, which bounds the cost on large tables.
_MAX_INSPECTED = 48
# The number of extra rows or columns tolerated, such as identifiers and means.
_MAX_EXTRA = 3
# The fraction of a triangle's entries that must be non-zero.
_MIN_TRIANGLE_DENSITY = 0.65
# The tolerance within which two entries stored at full precision match.
_FULL_PRECISION_TOLERANCE = 1e-6
# The tolerance that allows a difference in the last digit of two printed decimals.
_TWO_DECIMALS_TOLERANCE = 0.011
# The assumed fraction of mismatched entries in a nearly symmetric matrix.
_MISMATCH_FRACTION = 0.05


def detect_malformation(values: Floats) -> Malformation | None:
    """Return how a table is a malformed matrix, or None if it does not resemble one."""
    n_rows, n_columns = values.shape
    if _is_long_format(values):
        return "long_format"
    if abs(n_rows - n_columns) <= _MAX_EXTRA and _is_triangular(values):
        return "triangular"
    # The first matrices of a rolling stack are all NaN, so inspect the last rows.
    if _has_correlation_block(values[-_MAX_INSPECTED:]):
        is_stacked = np.count_nonzero(_is_close_to_one(values[:, -1])) > 1
        return "stacked" if is_stacked else "misaligned"
    if n_rows > n_columns and _is_close_to_one(np.fmax.reduce(values[:, -1])):
        last_columns = values[:, -_MAX_INSPECTED:]
        return "misaligned" if _has_correlation_block(last_columns.T) else None
    if n_rows <= n_columns + _MAX_EXTRA and _has_shifted_symmetry(values):
        return "misaligned"
    return None


def has_significant_symmetry(values: Floats) -> bool:
    """Return whether the symmetry of a square table is unlikely to be due to chance."""
    is_nonzero_row = np.nan_to_num(values[: _MAX_INSPECTED * 8]).any(axis=1)
    indices = np.flatnonzero(is_nonzero_row)[:_MAX_INSPECTED]
    block = values[np.ix_(indices, indices)]
    if len(block) < 2 or _is_hankel(block):
        return False
    diagonal = np.nan_to_num(block.diagonal(), nan=np.inf)
    evidence = _compute_symmetry_evidence(block, block)
    # A constant diagonal is further evidence, the more so the rarer its value is.
    if (diagonal == diagonal[0]).all():
        frequency = np.mean(np.nan_to_num(block, nan=np.inf) == diagonal[0])
        evidence -= (len(block) - 1) * np.log(frequency)
    return evidence > _SQUARE_EVIDENCE_THRESHOLD


def _has_correlation_block(values: Floats) -> bool:
    """Return whether rows with a single 1 form a symmetric block with its columns."""
    is_one = _is_close_to_one(values)
    if np.count_nonzero(is_one) < 2:
        return False
    is_one &= ~_is_out_of_range_column(values)
    row_indices = np.flatnonzero(np.count_nonzero(is_one, axis=1) == 1)[::-1]
    column_indices: Ints = is_one[row_indices].argmax(axis=1)
    # In a stack, read from the end, a repeated column belongs to the previous matrix.
    block_size = _count_before_first_duplicate(column_indices)
    row_indices = row_indices[:block_size]
    column_indices = column_indices[:block_size]
    block = values[np.ix_(row_indices, column_indices)]
    if block_size < 2 or not _has_non_integers(block):
        return False

    first_column_indices = np.arange(values.shape[1])[:_MAX_INSPECTED]
    background = values[:, np.union1d(column_indices, first_column_indices)]
    evidence = max(
        _compute_symmetry_evidence(block, background, tolerance, max_probability=0.5)
        for tolerance in (_FULL_PRECISION_TOLERANCE, _TWO_DECIMALS_TOLERANCE)
    )
    # It is further evidence if the ones lie on one diagonal.
    if (np.diff(row_indices) == np.diff(column_indices)).all():
        evidence += (block_size - 2) * np.log(block_size)
    return evidence > _EVIDENCE_THRESHOLD


def _has_shifted_symmetry(values: Floats) -> bool:
    """Return whether a table is symmetric once a few leading columns are skipped.

    This detects any symmetric matrix that lacks its first row or has extra columns.
    """
    for shift in range(_MAX_EXTRA):
        if shift + 1 < values.shape[1] and len(values) > 2:
            order = min(len(values), values.shape[1] - shift)
            # Entries near the diagonal may all be rounded to 1, so sample with a step.
            step = -(-order // _MAX_INSPECTED)
            block = values[:order:step, shift : shift + order : step]
            if not (block[0, 1:] == block[1:, 0]).any() or _is_hankel(block):
                continue
            if _compute_symmetry_evidence(block, block) > 2 * _EVIDENCE_THRESHOLD:
                return True
    return False


def _compute_symmetry_evidence(
    block: Floats,
    background: Floats,
    tolerance: float = _FULL_PRECISION_TOLERANCE,
    max_probability: float = 1,
) -> float:
    """Compute the log-likelihood ratio of a square block being symmetric, clipped at 0.

    Under the null hypothesis, an entry matches its transposed entry with the
    probability of drawing a value within ``tolerance`` from ``background``, capped at
    ``max_probability``. Pairs in which both entries are 0 or NaN are ignored.
    """
    upper_indices = np.triu_indices(len(block), 1)
    upper = np.nan_to_num(block[upper_indices])
    lower = np.nan_to_num(block.T[upper_indices])
    scaled_tolerance = tolerance * min(np.abs(upper).max(initial=0), 1)
    is_informative = (upper != 0) | (lower != 0)
    matched = upper[is_informative & (np.abs(upper - lower) <= scaled_tolerance)]
    if not matched.size:
        return 0.0

    sorted_background = np.sort(background[np.isfinite(background)])
    n_close = np.searchsorted(sorted_background, matched + scaled_tolerance, "right")
    n_close -= np.searchsorted(sorted_background, matched - scaled_tolerance)
    # Subtracting 2 excludes the matching pair itself.
    probabilities = np.maximum(
        (n_close - 2) / max(len(sorted_background) - 2, 1),
        _estimate_min_match_probability(upper, sorted_background, tolerance),
    )
    n_mismatched = is_informative.sum() - len(matched)
    match_evidence = np.log(
        (1 - _MISMATCH_FRACTION) / np.minimum(probabilities, max_probability)
    ).sum()
    return max(match_evidence + n_mismatched * np.log(_MISMATCH_FRACTION), 0.0)


def _estimate_min_match_probability(
    values: Floats, background: Floats, tolerance: float
) -> float:
    """Estimate a lower bound on the probability that two ``values`` match by chance.

    The bound is higher for integers and for values with at most three decimals.
    """
    scale = np.abs(values).max()
    if scale >= 1 and not _has_non_integers(values):
        return max(1 / (float(np.ptp(background)) + 1), 0.02)
    is_rounded = (np.abs(values.round(3) - values) < 1e-7 * scale).all()
    return max(5 * tolerance, 0.02 if is_rounded else 1e-5)


def _is_triangular(values: Floats) -> bool:
    """Return whether a table is one triangle of a matrix, with 0 or NaN in the other.

    Empty rows and columns are ignored. So are, in a second attempt, the columns that
    cannot contain correlations.
    """
    if (np.abs(values[:3, -2:]) > 0).all() and (np.abs(values[-3:, :4]) > 0).all():
        return False  # Both off-diagonal corners are non-zero.
    is_nonzero = np.nan_to_num(values) != 0
    all_columns_mask = np.ones(values.shape[1], dtype=bool)
    for column_mask in all_columns_mask, ~_is_out_of_range_column(values):
        row_indices = np.flatnonzero(is_nonzero[:, column_mask].any(axis=1))
        block_index = np.ix_(row_indices, column_mask & is_nonzero.any(axis=0))
        pattern = is_nonzero[block_index]
        order = len(row_indices)
        if (
            order < 2
            or pattern.shape != (order, order)
            or order < len(values) - _MAX_EXTRA
        ):
            continue
        is_one_sided = not (np.triu(pattern, 1).any() and np.tril(pattern, -1).any())
        is_dense = pattern.sum() > max(
            _MIN_TRIANGLE_DENSITY * order * (order + 1) / 2, order
        )
        if is_one_sided and is_dense and _has_non_integers(values[block_index]):
            return True
    return False


def _is_long_format(values: Floats) -> bool:
    """Return whether a table is ``matrix.stack().reset_index()``, labeled by number."""
    if values.shape[1] != 3 or not values[0, 2] == values[-1, 2] == 1:
        return False
    source, target, correlation = values.T
    is_diagonal = source == target
    return bool(
        is_diagonal[0]
        and (correlation[is_diagonal] == 1).all()
        and _has_non_integers(correlation[~is_diagonal])
        and not _is_out_of_range_column(values)[2]
    )


def _is_close_to_one(values: Any) -> Any:
    """Return, elementwise, whether ``values`` equal 1 up to rounding error."""
    return np.abs(values - 1) <= ROUNDING_TOLERANCE


def _is_out_of_range_column(values: Floats) -> Any:
    """Return, for each column, whether it has a value outside [-1, 1]."""
    return (np.abs(values) > 1 + ROUNDING_TOLERANCE).any(axis=0)


def _is_hankel(block: Floats) -> bool:
    """Return whether each row is the previous one shifted left by one position.

    Lagged copies of a time series form such a block, which is symmetric.
    """
    return len(block) > 2 and np.array_equal(
        block[1:, :-1], block[:-1, 1:], equal_nan=True
    )


def _has_non_integers(values: Floats) -> bool:
    """Return whether any value differs from an integer by more than rounding error."""
    return bool((np.abs(values - values.round()) > ROUNDING_TOLERANCE).any())


def _count_before_first_duplicate(values: Ints) -> int:
    """Return the length of the longest prefix of ``values`` without duplicates."""
    first_indices = np.sort(np.unique(values, return_index=True)[1])
    return int(np.count_nonzero(first_indices == np.arange(len(first_indices))))
