"""Validation of ``X``, and the ``Table`` class that represents validated input."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from ._categorical import (
    NUMERIC_AND_TEXT_KINDS,
    NUMERIC_KINDS,
    CategoricalEncoding,
    ColumnKind,
    convert_encoding,
)
from ._conversion import (
    convert_to_numeric,
    validate_sample_weight,
)
from ._dataframes import (
    Remedy,
    format_names,
    get_column_names,
    get_library_name,
    get_row_index,
    make_container,
    wrap_with_narwhals,
)
from ._diagnosis import make_not_numeric_error, warn_if_numeric_text
from ._matrix_input import FISHER_Z_REMEDY, check_not_malformed_matrix, extract_matrix
from ._storage import (
    ColumnData,
    SparseColumns,
    compute_missing_mask,
    is_all_finite,
    make_read_only,
    optimize_storage,
    take_samples,
    to_dense_array,
)
from ._types import Bools, Data, Floats, Ints

#: What a caller expects ``X`` to contain; see ``validate_table``.
type InputKind = Literal[
    "observations_or_matrix", "observations", "new_samples", "distances"
]

#: The minimum number of samples from which a correlation is computed.
MIN_SAMPLES = 3

# The field separators of common text files, other than the default comma.
_SEPARATORS = ";\t|"


@dataclass(frozen=True, eq=False)
class Table:
    """Validated input: numeric data with its labels and its original container type.

    Attributes
    ----------
    data : ndarray or SparseColumns of shape (n_features, n_samples)
        The values as float64, with NaN for missing values. An array is read-only,
        because it may share memory with the input.
    column_names : Index of shape (n_features,) or None
        The column names, if the input was a dataframe.
    index : Index of shape (n_samples,) or None
        The row labels, if the input had a pandas index.
    library : str
        The name of the input's dataframe library, or "numpy".
    dtype : type
        The dtype of outputs: float32 for float32 input, and float64 otherwise.
    encodings : mapping of int to CategoricalEncoding
        The encodings of the non-numeric columns, by column index.
    sample_weight : ndarray of shape (n_samples,) or None
        The sample weights. Samples with zero weight are all NaN in ``data``.
    is_complete : bool
        Whether ``data`` is known to have no missing values.
    is_matrix : bool
        Whether ``data`` is a correlation or distance matrix, of shape
        (n_features, n_features), instead of observations.
    is_float32 : ndarray of shape (n_features,) or None
        Whether each column of the input had dtype float32; None if none had.
    is_subsample : bool
        Whether this is a window or a resample of validated observations, which may
        be degenerate by chance.
    """

    data: ColumnData
    column_names: pd.Index | None
    index: pd.Index | None
    library: str
    dtype: type
    encodings: Mapping[int, CategoricalEncoding] = field(default_factory=dict)
    sample_weight: Floats | None = None
    is_complete: bool = False
    is_matrix: bool = False
    is_float32: Bools | None = None
    is_subsample: bool = False

    @property
    def n_columns(self) -> int:
        """The number of features."""
        return self.data.shape[0]

    @property
    def n_rows(self) -> int:
        """The number of samples."""
        return self.data.shape[1]

    @property
    def values(self) -> Floats:
        """The data as a dense (n_samples, n_features) array, in any memory order."""
        return (self.data if isinstance(self.data, np.ndarray) else self.columns).T

    @cached_property
    def columns(self) -> Floats:
        """The data as a C-contiguous array of shape (n_features, n_samples)."""
        return to_dense_array(self.data)

    @cached_property
    def names(self) -> pd.Index:
        """The column names, or the column indices if the input had no names."""
        return (
            pd.RangeIndex(self.n_columns)
            if self.column_names is None
            else self.column_names
        )

    @property
    def feature_names(self) -> Any:
        """The value of ``feature_names_in_``; None unless all names are strings."""
        if self.column_names is None or self.column_names.inferred_type != "string":
            return None
        return np.array(self.column_names, dtype=object)

    def compute_missing_mask(self) -> Bools | None:
        """Return a new mask of the missing values in ``data``, or None if complete."""
        return None if self.is_complete else compute_missing_mask(self.data)

    def take_columns(self, column_indices: Ints) -> Self:
        """Return a table with the selected features. Valid for observations only."""
        column_names = (
            None if self.column_names is None else self.column_names[column_indices]
        )
        old_indices = column_indices.tolist() if self.encodings else []
        encodings = {
            new_index: self.encodings[old_index]
            for new_index, old_index in enumerate(old_indices)
            if old_index in self.encodings
        }
        data = optimize_storage(self.data[column_indices])
        is_float32 = (
            None if self.is_float32 is None else self.is_float32[column_indices]
        )
        return replace(
            self,
            data=data,
            column_names=column_names,
            encodings=encodings,
            is_float32=is_float32,
        )

    def take_rows(self, row_indices: slice | Ints) -> Self:
        """Return a table with the selected samples, and without a row index."""
        sample_weight = (
            None if self.sample_weight is None else self.sample_weight[row_indices]
        )
        subsample = type(self)(
            data=optimize_storage(take_samples(self.data, row_indices)),
            column_names=self.column_names,
            index=None,
            library=self.library,
            dtype=self.dtype,
            encodings=self.encodings,
            sample_weight=sample_weight,
            is_complete=self.is_complete,
            is_float32=self.is_float32,
            is_subsample=True,
        )
        # Shares the cached property: recomputing it would slow down small windows.
        vars(subsample)["names"] = self.names
        return subsample

    def sort_by_name(self) -> tuple[Self, Ints]:
        """Return the table with features sorted by name, and their original indices."""
        if self.column_names is None:
            return self, np.arange(self.n_columns)
        names = self.column_names.tolist()
        order = np.argsort(
            names if self.column_names.dtype.kind in "iuf" else [*map(repr, names)]
        )
        return self.take_columns(order), order

    def find_unsupported_columns(
        self, supported_kinds: Collection[ColumnKind]
    ) -> list[int]:
        """Return the indices of non-numeric columns not of ``supported_kinds``."""
        return [
            column_index
            for column_index, encoding in self.encodings.items()
            if encoding.kind not in supported_kinds
        ]

    def reject_columns(self, column_indices: list[int]) -> None:
        """Raise ``NotNumericError`` for the given non-numeric columns, if any."""
        if column_indices:
            encodings = self._get_named_encodings(column_indices)
            raise make_not_numeric_error(encodings, self.library)

    def warn_if_numeric_text(self) -> None:
        """Warn about text columns that contain numbers, such as "1.5" and "#DIV/0!"."""
        if self.encodings and not self.is_subsample:
            encodings = self._get_named_encodings(list(self.encodings))
            warn_if_numeric_text(encodings, self.library)

    def align_encodings(
        self,
        fitted_encodings: Mapping[int, CategoricalEncoding],
        ignored_indices: Collection[int] = (),
    ) -> Self:
        """Return the table with each column represented as it was in ``fit``.

        A column has category codes if it is in ``fitted_encodings``, and otherwise
        numeric values. Text that was numeric in ``fit`` is left for ``reject_columns``.
        """
        converted_columns = {}
        encodings = dict(self.encodings)
        for index in sorted(
            {*encodings, *fitted_encodings}.difference(ignored_indices)
        ):
            encoding, fitted_encoding = (
                encodings.get(index),
                fitted_encodings.get(index),
            )
            if encoding and fitted_encoding:
                if encoding.categories.equals(fitted_encoding.categories):
                    encodings[index] = fitted_encoding
                    continue
            elif (
                encoding
                and encoding.kind != "ordered"
                and encoding.numeric_categories is None
            ):
                continue
            converted_columns[index] = convert_encoding(
                self.columns[index],
                encodings.pop(index, None),
                fitted_encoding,
                self.names[[index]].tolist()[0],
                self.is_float32 is not None and bool(self.is_float32[index]),
            )
            if fitted_encoding:
                encodings[index] = fitted_encoding
        if not converted_columns:
            return replace(self, encodings=encodings) if encodings else self
        data = self.columns.copy()
        data[list(converted_columns)] = list(converted_columns.values())
        return replace(self, data=make_read_only(data), encodings=encodings)

    def with_sample_weight(self, sample_weight: Data) -> Self:
        """Validate ``sample_weight`` and return the weighted table; None is a no-op."""
        if sample_weight is None:
            return self
        if self.is_matrix:
            raise ValueError(
                "X is a matrix of correlations or distances and has no samples, so "
                "sample_weight must be None. Pass sample_weight to the step that "
                "receives the observations."
            )
        sample_weight = validate_sample_weight(sample_weight, self.n_rows)
        data = self.data
        if not sample_weight.all():
            data = make_read_only(np.where(sample_weight > 0, self.values.T, np.nan))
        is_complete = self.is_complete and data is self.data
        return replace(
            self, data=data, sample_weight=sample_weight, is_complete=is_complete
        )

    def to_input_container(self) -> Data:
        """Return a dense copy in the input's container, for third-party estimators."""
        return self.wrap_output(self.values.copy(), self.column_names, self.index)

    def wrap_output(self, values: Floats, column_names: Any, index: Any = None) -> Data:
        """Return ``values`` with the output dtype, in the input's container type."""
        return make_container(
            self.library, values.astype(self.dtype, copy=False), column_names, index
        )

    def _get_named_encodings(
        self, column_indices: list[int]
    ) -> dict[Any, CategoricalEncoding]:
        """Return the encodings of the given non-numeric columns, by column name."""
        names = self.names[column_indices].tolist()
        return dict(
            zip(names, map(self.encodings.__getitem__, column_indices), strict=True)
        )


class TooFewSamplesError(ValueError):
    """Raised when there are too few samples to compute a correlation."""


def validate_table(
    X: Data,
    expected_input: InputKind = "observations_or_matrix",
    supported_kinds: Collection[ColumnKind] = NUMERIC_KINDS,
    *,
    is_subsample: bool = False,
) -> Table:
    """Validate ``X`` and convert it to a ``Table``, unless it is one already.

    Parameters
    ----------
    X : array-like, sparse matrix, dataframe or Table
        Observations of shape (n_samples, n_features), or a matrix of shape
        (n_features, n_features).
    expected_input : str, default="observations_or_matrix"
        - "observations_or_matrix": observations or a correlation matrix.
        - "observations": observations; a correlation matrix raises an error.
        - "new_samples": any number of samples, as in ``transform``, without matrix
          detection.
        - "distances": a distance matrix.
    supported_kinds : collection of ColumnKind, default=NUMERIC_KINDS
        The kinds of non-numeric column that are accepted.
    is_subsample : bool, default=False
        Whether ``X`` derives from a subset of validated observations. If so, any
        resemblance to a malformed correlation matrix is ignored.

    Returns
    -------
    table : Table
        The validated input.
    """
    table = X if isinstance(X, Table) else _build_table(X, expected_input, is_subsample)
    table.reject_columns(table.find_unsupported_columns(supported_kinds))
    if supported_kinds == NUMERIC_AND_TEXT_KINDS:
        table.warn_if_numeric_text()
    if expected_input == "distances" and not table.is_matrix:
        raise ValueError(
            "distance='precomputed' needs a square, symmetric distance matrix, "
            f"but X, of shape {table.n_rows, table.n_columns}, is not one."
        )
    if expected_input == "observations" and table.is_matrix:
        raise ValueError(
            "X is a correlation matrix, but this step requires observations of shape "
            "(n_samples, n_features)."
        )
    return table


def check_min_samples(n_samples: int) -> None:
    """Raise ``TooFewSamplesError`` if ``n_samples`` is below ``MIN_SAMPLES``."""
    if n_samples < MIN_SAMPLES:
        raise TooFewSamplesError(
            f"X has {n_samples} sample(s), excluding rows with only missing values, "
            f"but a correlation requires at least {MIN_SAMPLES} samples."
        )


def _build_table(X: Data, expected_input: InputKind, is_subsample: bool) -> Table:
    """Convert user input to a ``Table``, and detect whether it is a matrix."""
    index = get_row_index(X)
    if (frame := wrap_with_narwhals(X)) is not None and len(frame.shape) == 2:
        X = frame
    library = get_library_name(X)
    column_names = _validate_column_names(X)
    data, encodings, is_float32 = convert_to_numeric(X)
    table = Table(
        data,
        column_names,
        index,
        library,
        np.float32 if is_float32.all() else np.float64,
        encodings,
        is_complete=isinstance(data, SparseColumns) or is_all_finite(data),
        is_float32=is_float32 if is_float32.any() else None,
        is_subsample=is_subsample,
    )
    if isinstance(data, SparseColumns):
        return table

    _check_separator(table)
    _check_not_empty(table)
    _check_no_infinity(table)
    if expected_input == "new_samples":
        return table
    if encodings:
        if len(encodings) < table.n_columns and not is_subsample:
            _check_numeric_columns_are_not_matrix(table)
        return table
    matrix = extract_matrix(
        table.values,
        index,
        column_names,
        expects_distances=expected_input == "distances",
        is_subsample=is_subsample,
        library=library,
    )
    if matrix is None:
        return table
    return replace(
        table, data=make_read_only(matrix.T), index=column_names, is_matrix=True
    )


def _validate_column_names(X: Data) -> pd.Index | None:
    """Return the column names of ``X``, if any; raise ``ValueError`` for duplicates."""
    column_names = get_column_names(X)
    if column_names is not None and not column_names.is_unique:
        duplicates = column_names[column_names.duplicated()].unique()
        raise ValueError(
            "The column names of X must be unique; got duplicates: "
            f"{format_names(duplicates)}. Results are reported by name, so rename or "
            "drop the duplicate columns."
        )
    return column_names


def _check_separator(table: Table) -> None:
    """Raise ``ValueError`` if the table is a file that was not split into its fields.

    The header is then one name, and the separator occurs in it and in the first row.
    """
    if table.column_names is None or table.n_columns > 1 or not table.n_rows:
        return
    header = [*table.column_names]
    first_row = [
        encoding.categories[0]
        for encoding in table.encodings.values()
        if len(encoding.categories)
    ]
    if table.index is not None:
        header += table.index.names
        first_row += table.index[:1].to_frame().iloc[0].tolist()
    for separator in _SEPARATORS:
        if all(
            any(isinstance(field, str) and separator in field for field in fields)
            for fields in (header, first_row)
        ):
            remedy = Remedy(
                "Specify it when reading the file",
                pandas=f", with sep={separator!r}",
                polars=f", with separator={separator!r}",
                pyarrow=f", with ParseOptions(delimiter={separator!r})",
            )
            raise ValueError(
                f"X has {table.n_columns} column(s), and its header and first row "
                f"contain the separator {separator!r}. {remedy.format(table.library)}."
            )


def _check_not_empty(table: Table) -> None:
    """Raise ``ValueError``, in scikit-learn's wording, for 0 samples or 0 features."""
    shape = table.values.shape
    for count, axis_name in zip(shape, ["sample(s)", "feature(s)"], strict=True):
        if count == 0:
            raise ValueError(
                f"X has 0 {axis_name} (shape={shape}) while a minimum of 1 is required."
            )


def _check_no_infinity(table: Table) -> None:
    """Raise ``ValueError``, naming the columns, if the table contains infinity."""
    values = table.values
    if not table.is_complete and np.isinf(values).any():
        if np.isinf(values.diagonal()).all() and len(values) == table.n_columns > 1:
            raise ValueError(
                f"X is a matrix with infinity on its diagonal. {FISHER_Z_REMEDY}."
            )
        names = table.names[np.isinf(values).any(axis=0)]
        raise ValueError(
            f"These columns of X contain infinity: {format_names(names)}. If it "
            "represents a missing value, as after a division by zero, replace it with "
            "NaN."
        )


def _check_numeric_columns_are_not_matrix(table: Table) -> None:
    """Raise ``ValueError`` if a table with non-numeric columns is a malformed matrix.

    This typically happens when the row labels of a matrix were parsed as a column.
    """
    numeric_values = np.delete(table.values, list(table.encodings), axis=1)
    try:
        check_not_malformed_matrix(numeric_values, table.library)
    except ValueError as error:
        encodings = table._get_named_encodings(list(table.encodings))
        raise ValueError(
            f"{error} {make_not_numeric_error(encodings, table.library)}"
        ) from None
