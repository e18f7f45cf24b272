"""Distinguishing a correlation or distance matrix from observations."""

import numpy as np
import pandas as pd

from ._dataframes import Remedy
from ._malformed_matrix import (
    ROUNDING_TOLERANCE,
    Malformation,
    detect_malformation,
    has_significant_symmetry,
)
from ._threads import generate_slices, map_in_threads
from ._types import Floats

#: The largest relative asymmetry of a matrix that is accepted as symmetric.
SYMMETRY_TOLERANCE = 1e-6
#: The remedy for input that may contain Fisher-transformed correlations.
FISHER_Z_REMEDY = "If X contains Fisher's z, pass np.tanh(X), with 1 on the diagonal"

# A correlation matrix with at most this asymmetry is used without symmetrization.
_NEGLIGIBLE_ASYMMETRY = 1e-15
# Larger distances could overflow in later computations.
_MAX_DISTANCE = 1e100
# The side of the square tiles in which a matrix is compared with its transpose.
_TILE_SIZE = 256

_GENERAL_REMEDY = "Pass the observations, or the full correlation matrix"
# Each message completes the sentence "X looks like ...".
_MALFORMATION_MESSAGES: dict[Malformation, Remedy] = {
    "triangular": Remedy(
        f"one triangle of a matrix. {_GENERAL_REMEDY}: if X has a row and a column for "
        "each feature, and 0 on the diagonal and in the other triangle, that is "
        "X + X.T + np.eye(len(X))",
        polars=", after X = X.to_numpy()",
        pyarrow=", after X = np.asarray(X)",
    ),
    "stacked": Remedy(
        "a stack of correlation matrices. RollingNetwork with window=None accepts a "
        "mapping from time to matrix. Otherwise pass the observations, or one matrix",
        pandas=", such as X.loc[time]",
    ),
    "long_format": Remedy(
        f"a matrix in long format, with one row per pair. {_GENERAL_REMEDY}",
        pandas=", which X.pivot reconstructs",
        polars=", which X.pivot reconstructs",
    ),
    "misaligned": Remedy(
        "a matrix or a slice of one, but it is not symmetric, or its rows are not "
        "aligned with its columns. Cross-validation splits rows, so it requires "
        f"observations. {_GENERAL_REMEDY}",
        pandas=". Read a file with index_col=0 if its first column contains names, and "
        "with header=None if it has no header. Drop empty columns with "
        "X.dropna(axis=1, how='all'). Give rows and columns the same labels, and "
        "select a subset with X.loc[names, names]. Remove a small asymmetry with "
        "(X + X.T) / 2",
        polars=". Drop any column of row names, and read a file without a header with "
        "has_header=False",
        pyarrow=". Drop any column of row names",
    ),
}


def extract_matrix(
    values: Floats,
    index: pd.Index | None,
    column_names: pd.Index | None,
    *,
    expects_distances: bool,
    is_subsample: bool,
    library: str,
) -> Floats | None:
    """Return the input as a symmetric matrix, or None if it contains observations.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_features)
        The values of the input.
    index, column_names : Index or None
        The row and column labels of the input.
    expects_distances : bool
        Whether a matrix must contain distances instead of correlations.
    is_subsample : bool
        Whether the input derives from a subset of validated observations. If so, any
        resemblance to an invalid correlation matrix is ignored.
    library : str
        The dataframe library for which error messages give remedies.

    Returns
    -------
    matrix : ndarray of shape (n_features, n_features) or None
        The matrix, with its rows in the order of its columns.

    Raises
    ------
    ValueError
        If the input is a malformed matrix, or a matrix of another kind.
    """
    has_matrix_labels = _has_matrix_labels(index, column_names)
    n_rows = len(values)
    is_lenient = is_subsample and not expects_distances
    is_square = n_rows == values.shape[1] and (
        n_rows > 1 or has_matrix_labels or expects_distances
    )
    if is_square and (not has_matrix_labels or _has_same_labels(index, column_names)):
        matrix = values
        if (
            index is not None
            and _has_same_labels(index, column_names)
            and not index.equals(column_names)
        ):
            matrix = values[index.get_indexer(column_names)]
        asymmetry, minimum, maximum = _compute_asymmetry_and_range(matrix)
        if asymmetry <= SYMMETRY_TOLERANCE:
            max_magnitude = max(-minimum, maximum)
            if expects_distances:
                _check_distance_matrix(matrix.diagonal(), minimum, maximum)
            elif _is_correlation_matrix(matrix.diagonal(), max_magnitude):
                if (
                    not has_matrix_labels
                    and minimum == 0
                    and _is_indicator_table(matrix, is_lenient)
                ):
                    return None
            elif not is_lenient and (
                has_matrix_labels or has_significant_symmetry(matrix)
            ):
                raise _make_not_correlation_error(matrix.diagonal(), max_magnitude)
            else:
                return None
            if asymmetry > _NEGLIGIBLE_ASYMMETRY or (expects_distances and asymmetry):
                return (matrix + matrix.T) / 2
            return (
                matrix.T if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)
            )

    if is_subsample:
        return None
    if is_matrix_stack(index, column_names) and not isinstance(
        column_names, pd.RangeIndex
    ):
        check_not_malformed_matrix(values, library, "stacked")
    check_not_malformed_matrix(
        values, library, "misaligned" if has_matrix_labels else None
    )
    return None


def check_not_malformed_matrix(
    values: Floats, library: str, malformation_from_labels: Malformation | None = None
) -> None:
    """Raise ``ValueError`` if the values or labels indicate a malformed matrix.

    A malformation detected in ``values`` overrides ``malformation_from_labels``.
    """
    if malformation := detect_malformation(values) or malformation_from_labels:
        message = _MALFORMATION_MESSAGES[malformation].format(library)
        raise ValueError(f"X looks like {message}.")


def is_matrix_stack(index: pd.Index | None, column_names: pd.Index | None) -> bool:
    """Return whether the rows are labeled (time, feature), as by ``rolling().corr``."""
    if index is None or column_names is None or index.nlevels <= column_names.nlevels:
        return False
    inner_index = index.droplevel(list(range(index.nlevels - column_names.nlevels)))
    return (
        inner_index[-len(column_names) :].equals(column_names)
        and inner_index.isin(column_names).all()
    )


def _has_matrix_labels(index: pd.Index | None, column_names: pd.Index | None) -> bool:
    """Return whether the labels of one axis are a subset of those of the other.

    Only strings and tuples count: integer labels often coincide for observations.
    """
    if index is None or column_names is None or not isinstance(index[0], str | tuple):
        return False
    row_labels = set(index.tolist())
    column_labels = set(column_names.tolist())
    return row_labels <= column_labels or column_labels <= row_labels


def _has_same_labels(index: pd.Index | None, column_names: pd.Index | None) -> bool:
    """Return whether the rows and the columns have the same labels, in any order."""
    if index is None or column_names is None:
        return False
    if index.equals(column_names):
        return True
    return set(index.tolist()) == set(column_names.tolist())


def _compute_asymmetry_and_range(matrix: Floats) -> tuple[float, float, float]:
    """Return the relative asymmetry, minimum and maximum of a square matrix.

    The asymmetry is infinite if NaN is not placed symmetrically. The range always
    includes 0, ignores NaN, and covers only the tiles on and below the diagonal.
    """
    tile_slices = generate_slices(len(matrix), _TILE_SIZE)

    def summarize_strip(strip_index: int) -> tuple[float, float, float]:
        """Return the absolute asymmetry and the range of one row of tiles."""
        asymmetry = minimum = maximum = 0.0
        row_slice = tile_slices[strip_index]
        for column_slice in tile_slices[: strip_index + 1]:
            lower_tile = matrix[row_slice, column_slice]
            upper_tile = matrix[column_slice, row_slice].T
            with np.errstate(invalid="ignore", over="ignore"):
                differences = np.abs(lower_tile - upper_tile)
            max_difference = differences.max()
            if np.isnan(max_difference):
                if np.array_equal(np.isnan(lower_tile), np.isnan(upper_tile)):
                    max_difference = np.fmax.reduce(differences, None, initial=0.0)
                else:
                    max_difference = np.inf
            asymmetry = max(asymmetry, max_difference)
            minimum = np.fmin.reduce(lower_tile, None, initial=minimum)
            maximum = np.fmax.reduce(lower_tile, None, initial=maximum)
        return asymmetry, minimum, maximum

    asymmetries, minima, maxima = np.transpose(
        map_in_threads(summarize_strip, range(len(tile_slices)))
    )
    minimum, maximum = minima.min(), maxima.max()
    # A scale below 1 keeps a square table of tiny observations from testing symmetric.
    min_scale = min(max(-minimum, maximum), 1.0) or 1.0
    scale = np.fmax.reduce(np.abs(matrix.diagonal()), initial=min_scale)
    with np.errstate(over="ignore"):
        return asymmetries.max() / scale, minimum, maximum


def _is_diagonal_close_to(diagonal: Floats, value: float) -> bool:
    """Return whether each entry is NaN or within rounding error of ``value``."""
    return not np.any(np.abs(diagonal - value) > ROUNDING_TOLERANCE)


def _is_correlation_matrix(diagonal: Floats, max_magnitude: float) -> bool:
    """Return whether a symmetric matrix has a unit diagonal and entries in [-1, 1]."""
    return (
        _is_diagonal_close_to(diagonal, 1) and max_magnitude <= 1 + ROUNDING_TOLERANCE
    )


def _is_indicator_table(matrix: Floats, is_subsample: bool) -> bool:
    """Return whether an apparent correlation matrix is a table of 0/1 observations.

    Such a table can be symmetric with a unit diagonal by chance. A matrix of all ones
    counts as observations only if ``is_subsample`` is True.
    """
    first_tile = matrix[:_TILE_SIZE, :_TILE_SIZE]
    if not np.isin(first_tile, [0, 1]).all():
        return False
    # Perfect correlation is transitive; indicator variables have no such constraint.
    is_transitive = np.array_equal(first_tile @ first_tile > 0, first_tile > 0)
    if is_transitive:
        return is_subsample and bool(first_tile.all())
    return not has_significant_symmetry(matrix)


def _make_not_correlation_error(diagonal: Floats, max_magnitude: float) -> ValueError:
    """Build the error for a symmetric matrix that is not a correlation matrix."""
    if _is_diagonal_close_to(diagonal, 1):
        details = (
            f"an entry of magnitude {max_magnitude:.6g}, outside [-1, 1]. "
            f"{_GENERAL_REMEDY}. {FISHER_Z_REMEDY}"
        )
    elif not np.any(np.abs(diagonal) > ROUNDING_TOLERANCE * max_magnitude):
        details = (
            "a zero diagonal. If X contains correlations, restore the unit diagonal "
            "with X + np.eye(len(X)), or for an array with np.fill_diagonal(X, 1). If "
            "it is a distance matrix, the filters and CorrelationClustering accept it "
            f"with distance='precomputed'. {FISHER_Z_REMEDY}"
        )
    else:
        details = (
            f"a diagonal that is not 1, like a covariance matrix. {_GENERAL_REMEDY}: "
            "X / np.sqrt(np.outer(np.diag(X), np.diag(X)))"
        )
        if _is_diagonal_close_to(diagonal, float(np.nanmax(diagonal))):
            details += f". {FISHER_Z_REMEDY}"
    return ValueError(
        f"X is a symmetric matrix but not a correlation matrix: it has {details}."
    )


def _check_distance_matrix(diagonal: Floats, minimum: float, maximum: float) -> None:
    """Raise ``ValueError`` unless the diagonal is 0 and the entries are in range."""
    if maximum > _MAX_DISTANCE:
        raise ValueError(
            f"The distances in X must be at most {_MAX_DISTANCE}, since larger ones "
            f"would overflow; got {maximum:.6g}. Rescale X."
        )
    tolerance = ROUNDING_TOLERANCE * max(maximum, 1)
    if np.any(np.abs(diagonal) > tolerance) or minimum < -tolerance:
        violation = (
            f"an entry of {minimum:.6g}"
            if minimum < -tolerance
            else f"a diagonal entry of {np.nanmax(diagonal):.6g}"
        )
        raise ValueError(
            "distance='precomputed' needs a distance matrix, with a zero diagonal and "
            f"no negative entry, but X has {violation}. For a correlation matrix, "
            "choose another distance."
        )
