"""Validation of the target ``y``, whose columns may be numeric or categorical."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ._dataframes import convert_to_pandas_series, wrap_with_narwhals
from ._reporting import warn_user
from ._types import Data, Floats, Ints
from ._validation import MIN_SAMPLES

# The limit on the number of classes grows with n_samples, but is never below this.
_MIN_CLASS_LIMIT = 20
# Results of pandas' infer_dtype that indicate durations or dates.
_TEMPORAL_DTYPES = ("timedelta", "timedelta64", "datetime", "datetime64", "date")


@dataclass(frozen=True, eq=False)
class TargetColumn:
    """One column of ``y``, as a regression target, a classification target or both.

    A column of integers with few distinct values has both representations.

    Attributes
    ----------
    values : ndarray of shape (n_samples,) or None
        The numeric values, with NaN for missing values.
    class_indices : ndarray of shape (n_samples,) or None
        The class of each sample, numbered from 0, with -1 for missing values.
    """

    values: Floats | None
    class_indices: Ints | None


def validate_target(y: Data, n_samples: int) -> list[TargetColumn]:
    """Convert ``y`` to a list of columns; raise ``ValueError`` if None or invalid."""
    if y is None:
        raise ValueError(
            "keep='target' or cut='target' requires y to be passed, but the target y "
            "is None."
        )
    frame = _convert_to_frame(y)
    if len(frame) != n_samples:
        raise ValueError(
            f"The target y must have the same number of samples as X, {n_samples}; "
            f"got {len(frame)}."
        )
    n_observed = int(frame.notna().any(axis=1).sum())
    min_observed = min(MIN_SAMPLES, n_samples)
    if n_observed < min_observed:
        raise ValueError(
            f"The target y must have at least {min_observed} non-missing samples; "
            f"got {n_observed}."
        )
    return [_validate_target_column(column) for _, column in frame.items()]


def validate_optional_target(y: Data, n_samples: int) -> list[TargetColumn] | None:
    """Convert ``y`` to a list of columns, or return None if it is None or invalid.

    An invalid ``y`` emits a warning instead of raising an error.
    """
    try:
        return None if y is None else validate_target(y, n_samples)
    except ValueError as error:
        warn_user(f"{error} y is ignored; cut='height' ignores it without a warning.")
        return None


def _convert_to_frame(y: Data) -> pd.DataFrame:
    """Convert a 1D or 2D target in any supported container to a pandas dataframe."""
    if isinstance(y, pd.DataFrame | pd.Series | pd.Index | pd.Categorical):
        return pd.DataFrame(y)
    if (wrapped := wrap_with_narwhals(y)) is not None:
        is_series = isinstance(wrapped, nw.Series)
        columns = [wrapped] if is_series else wrapped.iter_columns()
        return pd.DataFrame(dict(enumerate(map(convert_to_pandas_series, columns))))
    if sparse.issparse(y):
        y = y.toarray()
    values = np.asanyarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.dtype.names:
        raise _make_invalid_target_error("a structured array")
    if values.ndim not in (1, 2):
        raise _make_invalid_target_error(f"{values.ndim}D data")
    if np.ma.isMaskedArray(values):
        values = np.array(values.tolist(), dtype=object)  # Masked entries become None.
    return pd.DataFrame(values)


def _validate_target_column(column: pd.Series) -> TargetColumn:
    """Interpret one column of ``y`` as numeric values, class labels or both."""
    column = convert_to_pandas_series(column).reset_index(drop=True)
    observed = column.dropna()
    numeric = _convert_to_float_series(observed)
    if numeric is not None:
        if np.isinf(numeric).any():
            raise _make_invalid_target_error("infinity. Replace it with NaN")
        values = numeric.reindex(column.index).to_numpy()
        max_classes = max(_MIN_CLASS_LIMIT, len(observed) ** 0.5)
        if (numeric % 1).any() or numeric.nunique() > max_classes:
            return TargetColumn(values, None)
        return TargetColumn(values, pd.factorize(values, sort=True)[0])

    # Unless the dtype is object, the first value has the same type as all others.
    for value in observed if observed.dtype == object else observed[:1]:
        if isinstance(value, complex) or not pd.api.types.is_hashable(value):
            raise _make_invalid_target_error(f"values such as {value!r:.60}")
    class_indices, classes = pd.factorize(column)
    if len(classes) > max(_MIN_CLASS_LIMIT, len(observed) / 2):
        raise _make_invalid_target_error(
            f"{len(classes)} distinct values such as {classes[0]!r:.60}"
        )
    return TargetColumn(None, class_indices)


def _convert_to_float_series(observed: pd.Series) -> Any:
    """Convert numbers, durations or dates to floats; return None for other values.

    Durations and dates become the number of seconds since their minimum.
    """
    if isinstance(observed.dtype, pd.CategoricalDtype):
        return None
    if (
        observed.dtype.kind in "mM"
        or pd.api.types.infer_dtype(observed) in _TEMPORAL_DTYPES
    ):
        return pd.to_timedelta(observed - observed.min()).dt.total_seconds()
    if observed.dtype.kind in "biuf" or all(
        isinstance(value, Real | Decimal | np.bool_) for value in observed
    ):
        return observed.astype(np.float64)
    return None


def _make_invalid_target_error(description: str) -> ValueError:
    """Build the error for an unsupported ``y``, given a description of its content."""
    return ValueError(
        "The target y must contain finite numbers, durations or repeated class labels; "
        f"got {description}."
    )
