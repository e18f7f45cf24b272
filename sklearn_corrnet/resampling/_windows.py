"""The inputs of a rolling fit: windows of observations, or precomputed matrices."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..correlation._autocorrelation import warn_if_random_walk
from ..correlation._sample import Sample
from ..preprocessing._increments import Increments
from ..preprocessing._time_series import check_single_series
from ..utils._dataframes import (
    format_names,
    get_column_names,
    get_library_name,
    wrap_with_narwhals,
)
from ..utils._matrix_input import is_matrix_stack
from ..utils._pipeline import fit_transformers, get_steps
from ..utils._storage import make_read_only
from ..utils._time_index import (
    argsort_time_keys,
    check_time_order,
    describe_order_violation,
    make_time_order_error,
)
from ..utils._types import Data
from ..utils._validation import MIN_SAMPLES, InputKind, Table, validate_table
from ._observations import FitInput, Observations
from ._window_bounds import compute_window_bounds


class Windows:
    """The trailing windows of observations that a ``RollingNetwork`` specifies.

    Attributes
    ----------
    times : Index of shape (n_windows,)
        The label of each window's last row.
    """

    def __init__(self, rolling: Any, X: Data, y: Data, sample_weight: Data) -> None:
        X, times = _split_time_column(X, rolling.time_column)
        self._observations = Observations(X, y, sample_weight, rolling.estimator)
        table = self._observations.table
        sample = Sample.of(table)
        if times is None:
            times = pd.RangeIndex(table.n_rows) if table.index is None else table.index
        _check_increments(rolling.estimator, X, y, replace(table, index=times))
        check_time_order(times, table.library)
        _check_date_columns(table)
        self._starts, self._stops = compute_window_bounds(
            times, rolling.window, rolling.step
        )
        # A random walk may be undetectable in a short window, so test all rows.
        if not isinstance(rolling.estimator, Pipeline):
            warn_if_random_walk(sample)

        self.times = _validate_window_times(times[self._stops - 1])
        self._halflife = rolling.halflife
        cumulative_counts = np.append(0, np.cumsum(self._observations.nonempty_mask))
        n_nonempty = cumulative_counts[self._stops] - cumulative_counts[self._starts]
        self._has_too_few_samples = n_nonempty < MIN_SAMPLES

    @property
    def last_table(self) -> Table:
        """The last window, from which the shape and the feature names are read."""
        return self._observations.table.take_rows(self._get_row_slice(-1))

    def get_fit_input(self, index: int) -> FitInput:
        """Return the arguments of a fit on one window, with its exponential weights."""
        rows = self._get_row_slice(index)
        fit_input = self._observations.get_fit_input(rows)
        if self._has_too_few_samples[index]:
            return make_constant_input(self.last_table, fit_input)
        if self._halflife is None:
            return fit_input
        decay = 0.5 ** (np.arange(rows.stop - rows.start)[::-1] / self._halflife)
        if fit_input.sample_weight is None:
            return fit_input._replace(sample_weight=decay)
        return fit_input._replace(sample_weight=decay * fit_input.sample_weight)

    def get_raw_window(self, index: int) -> Data:
        """Return a copy of one window, in the container type of ``X``."""
        return self._observations.copy_rows(self._get_row_slice(index))

    def _get_row_slice(self, index: int) -> slice:
        """Return the rows of the window at ``index``."""
        return slice(int(self._starts[index]), int(self._stops[index]))


class MatrixSequence:
    """Precomputed matrices in time order, with the interface of ``Windows``.

    Attributes
    ----------
    times : Index of shape (n_windows,)
        The key of each matrix.
    last_table : Table
        The last matrix, from which the shape and the feature names are read.
    """

    def __init__(self, rolling: Any, X: Data) -> None:
        X = convert_to_matrix_mapping(X)
        if not X:
            raise ValueError(
                "With window=None, X must contain at least one correlation matrix; got "
                "an empty mapping."
            )
        keys = list(X)
        times = pd.Index(keys)
        order = argsort_time_keys(times)[:: -rolling.step][::-1]
        self._matrices = [X[keys[index]] for index in order]
        self._is_precomputed_distance = (
            getattr(rolling.estimator, "distance", None) == "precomputed"
        )
        self.times = _validate_window_times(times[order])
        self.last_table = self.get_fit_input(-1).X

    def get_fit_input(self, index: int) -> FitInput:
        """Validate one matrix, and return the arguments of a fit on it."""
        expected: InputKind = (
            "distances" if self._is_precomputed_distance else "observations_or_matrix"
        )
        try:
            table = validate_table(self._matrices[index], expected)
            if not table.is_matrix:
                raise ValueError(
                    "With window=None, each value of X must be a correlation matrix; "
                    f"got observations of shape {table.values.shape}."
                )
        except ValueError as error:
            error.add_note(f"Raised for the matrix at time {self.times[index]}.")
            raise
        return FitInput(table)

    def get_raw_window(self, index: int) -> Data:
        """Return one matrix, without validating or converting it."""
        return self._matrices[index]


def make_constant_input(prototype: Table, fit_input: FitInput) -> FitInput:
    """Replace a window that has too few samples by constant features.

    They are named as in ``prototype``. A fit on them has no edges and no clusters.
    """
    y = fit_input.y
    n_samples = max(2 * MIN_SAMPLES, 0 if y is None else len(y))
    constants = np.tile(np.arange(1.0, prototype.n_columns + 1), (n_samples, 1))
    table = replace(prototype, data=make_read_only(constants.T), encodings={})
    return FitInput(table, y if y is not None and len(y) == n_samples else None)


def is_matrix_sequence(X: Data) -> bool:
    """Return whether ``X`` is a mapping, or a DataFrame indexed by time and feature."""
    if not isinstance(X, pd.DataFrame):
        return isinstance(X, Mapping) and not sparse.issparse(X)
    return is_matrix_stack(X.index, X.columns)


def convert_to_matrix_mapping(X: Data) -> Mapping[Any, Data]:
    """Split pandas' stacked matrices by time, and omit the leading all-NaN ones.

    A mapping is returned unchanged.
    """
    if not isinstance(X, pd.DataFrame):
        return X
    n_time_levels = X.index.nlevels - X.columns.nlevels
    # pandas gives infinity for some windows in which a feature is constant.
    finite = X.mask(np.isinf(X)).droplevel(list(range(n_time_levels)))
    row_times = X.index.droplevel(list(range(n_time_levels, X.index.nlevels)))
    time_indices, times = pd.factorize(row_times)
    first_index = time_indices[np.argmax(finite.notna().any(axis=1))]
    rows_by_time = pd.Series(time_indices).groupby(time_indices).indices
    return {
        times[index]: finite.iloc[rows_by_time[index]]
        for index in range(first_index, len(times))
    }


def _split_time_column(X: Data, time_column: Any) -> tuple[Data, pd.Index | None]:
    """Split off ``time_column``, which also becomes the index of a pandas ``X``."""
    if time_column is None:
        return X, None
    if (
        (names := get_column_names(X)) is None
        or not pd.api.types.is_hashable(time_column)
        or time_column not in names
    ):
        raise ValueError(
            f"time_column must name a column of the DataFrame X; got {time_column!r}."
        )
    if isinstance(X, pd.DataFrame):
        times = pd.Index(X[time_column])
        X = X.set_index(time_column)
    else:
        frame = wrap_with_narwhals(X)
        times = pd.Index(frame[time_column].to_list())
        X = frame.drop(time_column).to_native()
    if times.dtype.kind in "iuf" and not times.is_monotonic_increasing:
        raise make_time_order_error(
            f"time_column={time_column!r}",
            describe_order_violation(times, times),
            get_library_name(X),
        )
    return X, times


def _check_increments(estimator: Any, X: Data, y: Data, table: Table) -> None:
    """Run the checks of an ``Increments`` step on all rows; windows skip some.

    ``table`` is ``X`` with the times as its index, which only pandas input has.
    """
    steps = get_steps(estimator, unwrap_frozen=False)
    for index, step in enumerate(steps):
        if isinstance(step, Increments):
            leading_steps = clone(steps[: index + 1], safe=False)
            fit_transformers(leading_steps, X, y, None, is_subsample=False)
            if index == 0:  # Otherwise an earlier step may have reshaped the rows.
                check_single_series(table)
            return


def _check_date_columns(table: Table) -> None:
    """Raise a ValueError if a column of dates is strictly descending."""
    for index, encoding in table.encodings.items():
        if encoding.kind == "date" and (np.diff(table.values[:, index]) < 0).all():
            name = format_names([table.names[index]])
            raise make_time_order_error(
                f"The column {name} of X", "it is descending", table.library
            )


def _validate_window_times(times: pd.Index) -> pd.Index:
    """Check that the windows' labels are unique, and name a flat index "time"."""
    if not times.is_unique:
        duplicates = format_names(times[times.duplicated()].unique())
        raise ValueError(
            "Windows are labeled by their last row, so those row labels of X must be "
            f"unique, but these are repeated: {duplicates}. Drop the duplicates or, "
            "for a long panel, pivot X to one row per time."
        )
    return times.rename("time") if times.nlevels == 1 else times
