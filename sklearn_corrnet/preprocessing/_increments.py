"""First differences and returns of time series."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ..utils._categorical import ALL_KINDS, NUMERIC_KINDS
from ..utils._dataframes import Remedy, format_names
from ..utils._estimator import TableTransformer
from ..utils._parameters import check_option
from ..utils._time_index import check_time_order
from ..utils._types import Data
from ..utils._validation import Table, validate_table
from ._time_series import check_common_calendar, check_single_series

_NONPOSITIVE_REMEDY = Remedy(
    "If those encode missing values, replace them",
    pandas=" with X.where(X > 0)",
    polars=" with X.select(pl.when(pl.all() > 0).then(pl.all()))",
)


class Increments(TableTransformer):
    """Convert time series, such as prices, to changes between consecutive samples.

    The transformer is stateless, and preserves the number of samples and their index.
    The first sample is NaN, and so is a value that follows a missing value. The samples
    must be in chronological order, with one row per time. A long panel raises an error,
    and so do features whose values are seldom in consecutive rows, such as a weekly
    series among daily ones.

    Parameters
    ----------
    kind : {"difference", "log", "simple"}, default="difference"
        Computes x - previous, log(x / previous) or x / previous - 1. "log" and "simple"
        require positive values.

    Examples
    --------
    >>> from sklearn_corrnet import Increments
    >>> Increments("simple").fit_transform([[100], [150], [75]]).ravel()
    array([ nan,  0.5, -0.5])
    """

    def __init__(self, kind: str = "difference") -> None:
        self.kind = kind

    def fit(self, X: Data, y: Any = None) -> Self:
        """Validate ``X``, and record its features.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        self._fit_table(self._validate_fit_input(X))
        return self

    def fit_transform(self, X: Data, y: Any = None) -> Data:
        """Fit and transform ``X``, validating it only once.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
        """
        table = self._validate_fit_input(X)
        self._fit_table(table)
        return self._compute_increments(table)

    def transform(self, X: Data) -> Data:
        """Compute the increments of ``X``.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
        """
        is_fitted = self.__sklearn_is_fitted__()
        table = (
            self._validate_new_data(X, ALL_KINDS)
            if is_fitted
            else validate_table(X, "new_samples", ALL_KINDS)
        )
        self._check_time_series(table)
        return self._compute_increments(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _fit_table(self, table: Table, y: Any = None) -> None:
        """Fit on validated input."""
        self._check_time_series(table)
        self._set_input_features(table)

    def _check_time_series(self, table: Table) -> None:
        """Check the times, the column types, and that ``kind`` allows the values."""
        check_option("kind", self.kind, ["difference", "log", "simple"])
        check_single_series(table)
        table.reject_columns(table.find_unsupported_columns(NUMERIC_KINDS))
        if table.index is not None:
            check_time_order(table.index, table.library)
        check_common_calendar(table)
        if self.kind == "difference":
            return
        has_nonpositive = (table.values <= 0).any(axis=0)
        if has_nonpositive.any():
            raise ValueError(
                f"X must be positive when kind={self.kind!r}, but these columns have "
                f"values of 0 or less: {format_names(table.names[has_nonpositive])}. "
                f"{_NONPOSITIVE_REMEDY.format(table.library)}. For rates and "
                "spreads, use kind='difference'."
            )

    def _compute_increments(self, table: Table) -> Data:
        """Compute the increments of ``table``, in the container type of the input."""
        values = table.values
        increments = np.empty_like(values)
        increments[0] = np.nan
        np.subtract(values[1:], values[:-1], out=increments[1:])
        if self.kind != "difference":
            increments[1:] /= values[:-1]
        if self.kind == "log":
            np.log1p(increments, out=increments)
        is_fitted = self.__sklearn_is_fitted__()
        names = self._get_output_names(table) if is_fitted else table.column_names
        return self._wrap_output(table, increments, names, table.index)
