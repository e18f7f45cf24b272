"""Operations on user input that preserve its container type.

The supported containers are arrays, sparse matrices, pandas objects and the dataframes
that narwhals supports. pandas bypasses narwhals, to preserve its row index and
non-string column names.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import validate_data
lazy import polars as pl
lazy import pyarrow as pa

from ._types import Data, Floats, Ints

_PANDAS_TYPES = (pd.DataFrame, pd.Series)


class NotNumericError(ValueError, TypeError):
    """Raised for input that cannot be converted to a numeric array.

    It has two base classes because scikit-learn expects ``ValueError`` in some cases
    and ``TypeError`` in others.
    """


class Remedy(NamedTuple):
    """Advice for an error message, and its continuation for each dataframe library."""

    text: str
    pandas: str = ""
    polars: str = ""
    pyarrow: str = ""

    def format(self, library: str) -> str:
        """Return the advice for ``library``. Users of arrays get that for pandas."""
        return self.text + getattr(
            self, "pandas" if library == "numpy" else library, ""
        )


def format_names(names: Iterable[Any], max_names: int = 10) -> str:
    """Join the reprs of at most ``max_names`` names, for an error message."""
    # Index.tolist converts NumPy scalars to Python scalars, whose reprs are shorter.
    name_list = pd.Index(list(names), tupleize_cols=False).tolist()
    n_omitted = len(name_list) - max_names
    suffix = f" and {n_omitted} more" if n_omitted > 0 else ""
    return ", ".join(map(repr, name_list[:max_names])) + suffix


def wrap_with_narwhals(X: Data) -> Any:
    """Wrap a non-pandas dataframe or series with narwhals; return None for other input.

    Columns in which an Arrow table stores a pandas index are dropped.
    """
    if isinstance(X, (np.ndarray, list, *_PANDAS_TYPES)):
        return None
    if isinstance(X, nw.DataFrame):
        return X
    if _is_record_batch(X):  # narwhals supports only Arrow's tables.
        X = pa.table(X)
    wrapped = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise NotNumericError(
            "X must be an eager dataframe; got a lazy frame. Pass X.collect()."
        )
    if index_columns := _get_arrow_index_columns(X):
        wrapped = wrapped.drop(index_columns)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def get_row_index(X: Data) -> pd.Index | None:
    """Return the index of a pandas dataframe, or of an Arrow table made from one."""
    if index_columns := _get_arrow_index_columns(X):
        return X.select(index_columns).to_pandas().index
    return X.index if isinstance(X, pd.DataFrame) else None


def get_column_names(X: Data) -> pd.Index | None:
    """Return the column names of a dataframe, or None for other input."""
    if isinstance(X, pd.DataFrame):
        return X.columns
    frame = wrap_with_narwhals(X)
    return pd.Index(frame.columns) if isinstance(frame, nw.DataFrame) else None


def get_library_name(X: Data) -> str:
    """Return the name of a dataframe's library, or "numpy" for other input."""
    if isinstance(X, pd.DataFrame):
        return "pandas"
    frame = wrap_with_narwhals(X)
    return frame.implementation.value if isinstance(frame, nw.DataFrame) else "numpy"


def make_container(
    library: str, values: Floats, column_names: Any, index: Any = None
) -> Data:
    """Wrap ``values`` in a dataframe of ``library``; for "numpy", return them as is.

    Only pandas uses ``index``. Other libraries get ``column_names`` as strings, and
    null for NaN, because their aggregations skip only null.
    """
    if library == "numpy":
        return values
    if library == "pandas":
        return pd.DataFrame(values, index=index, columns=column_names, copy=False)
    backend: Any = library
    names = range(values.shape[1]) if column_names is None else column_names
    # Unlike a schema, a dict may have "" as a name.
    columns = dict(zip(map(str, names), values.T, strict=True))
    if library == "polars":  # Three times as fast as fill_nan on a wide frame.
        return pl.DataFrame(columns, nan_to_null=True)
    frame = nw.from_dict(columns, backend=backend)
    if np.isnan(values.min(initial=0)):
        frame = frame.select(nw.all().fill_nan(None))
    return frame.to_native()


def convert_to_library(X: Data, library: str) -> Data:
    """Convert a dataframe to "pandas" or "polars", preserving its column dtypes."""
    if get_library_name(X) == library:
        return X
    frame = nw.from_native(X) if isinstance(X, pd.DataFrame) else wrap_with_narwhals(X)
    if library == "polars":
        return frame.to_polars()
    if frame.implementation.is_pyarrow():
        columns = map(convert_to_pandas_series, frame.iter_columns())
        return pd.DataFrame(dict(zip(frame.columns, columns, strict=True)))
    return frame.to_pandas()


def convert_to_pandas_series(column: Any) -> pd.Series:
    """Convert a narwhals series or an Arrow-backed pandas one to a plain pandas series.

    Categoricals keep their categories and order. Only Arrow input needs pyarrow.
    """
    if isinstance(column, pd.Series):
        if not isinstance(column.dtype, pd.ArrowDtype):
            return column
        return _convert_arrow_array(pa.array(column)).rename(column.name)
    if column.implementation.is_pyarrow():
        return _convert_arrow_array(column.to_native()).rename(column.name)
    if column.dtype.is_numeric():
        return pd.Series(column.cast(nw.Float64).to_numpy(), name=column.name)
    values = pd.Series(column.to_list(), name=column.name, dtype=object)
    if nw.is_ordered_categorical(column):
        categories = column.cat.get_categories().to_list()
        return values.astype(pd.CategoricalDtype(categories, ordered=True))
    return values.astype("category") if column.dtype == nw.Categorical else values


def convert_to_array(X: Data) -> Any:
    """Convert ``X`` to an array, with dtype object if it mixes numbers and strings."""
    if (frame := wrap_with_narwhals(X)) is not None:
        return frame.to_numpy()
    values = np.asanyarray(X)
    is_coerced_to_string = isinstance(X, list | tuple) and values.dtype.kind in "US"
    return np.array(X, dtype=object) if is_coerced_to_string else values


def take_rows(X: Data, row_indices: slice | Ints) -> Data:
    """Select rows of a table or a target by position, preserving the container type."""
    if isinstance(X, _PANDAS_TYPES):
        return X.iloc[row_indices]
    if sparse.issparse(X):
        return X.tocsr()[row_indices]
    frame = wrap_with_narwhals(X)
    if frame is None:
        return convert_to_array(X)[row_indices]
    return frame[row_indices].to_native()


def take_optional_rows(y: Data, row_indices: slice | Ints) -> Data:
    """Select rows of ``y`` by position, or return None if ``y`` is None."""
    return None if y is None else take_rows(y, row_indices)


def take_columns(X: Data, column_indices: Ints) -> Data:
    """Select columns of a table by position, preserving the container type."""
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, column_indices]
    if sparse.issparse(X):
        return X.tocsr()[:, column_indices]
    frame = wrap_with_narwhals(X)
    if frame is None:
        return convert_to_array(X)[:, column_indices]
    return frame[:, column_indices].to_native()


def permute_column_rows(X: Data, column_indices: Ints, permutation: Ints) -> Data:
    """Return a copy of ``X`` with the rows permuted in ``column_indices`` only."""
    permuted = take_rows(take_columns(X, column_indices), permutation)
    if isinstance(X, pd.DataFrame):
        result = X.copy()
        result.isetitem(column_indices.tolist(), permuted.set_axis(X.index))
    elif sparse.issparse(X):
        # Assignment to sparse columns is slow, so append the new ones and select.
        stacked_indices = np.arange(X.shape[1])
        stacked_indices[column_indices] = X.shape[1] + np.arange(len(column_indices))
        result = sparse.hstack([X, permuted], format="csr")[:, stacked_indices]
    elif (frame := wrap_with_narwhals(X)) is not None:
        permuted_columns = wrap_with_narwhals(permuted).iter_columns()
        result = frame.with_columns(permuted_columns).to_native()
    else:
        result = np.array(X, subok=True)
        result[:, column_indices] = permuted
    return result


def check_feature_names(estimator: Any, X: Data) -> None:
    """Raise scikit-learn's errors unless ``X`` has the features seen in ``fit``."""
    fitted_names = getattr(estimator, "names_in_", None)
    input_names = get_column_names(X)
    if fitted_names is not None and input_names is not None:
        if fitted_names.equals(input_names):
            return
        if not all(isinstance(name, str) for name in [*fitted_names, *input_names]):
            # scikit-learn compares only string names.
            raise ValueError(
                "The feature names should match those that were passed during fit, "
                f"in the same order. Expected {format_names(fitted_names)}; got "
                f"{format_names(input_names)}."
            )
    # Other dimensions are left to validate_table, whose error explains how to reshape.
    if not hasattr(X, "shape") or len(X.shape) == 2:
        if (frame := wrap_with_narwhals(X)) is not None:
            X = frame.to_native()  # Without the columns that store a pandas index.
        validate_data(estimator, X, reset=False, skip_check_array=True)


def _convert_arrow_array(array: Any) -> pd.Series:
    """Convert an Arrow array, which may be chunked, to a pandas series."""
    if not pa.types.is_dictionary(array.type):
        return array.to_pandas()
    # to_pandas fails on a dictionary of intervals, or one that contains null.
    array = pa.chunked_array([array] if isinstance(array, pa.Array) else array)
    array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    codes, categories = pd.factorize(array.dictionary.to_pandas())
    indices = array.indices.cast("int64").fill_null(-1).to_numpy()
    dtype = pd.CategoricalDtype(categories, array.type.ordered)
    return pd.Series(
        pd.Categorical.from_codes(np.append(codes, -1)[indices], dtype=dtype)
    )


def _is_record_batch(X: Data) -> bool:
    """Return whether ``X`` is an Arrow ``RecordBatch``, without importing pyarrow."""
    return type(X).__module__.startswith("pyarrow") and isinstance(X, pa.RecordBatch)


def _get_arrow_index_columns(X: Data) -> list[str]:
    """Return the names of the columns in which an Arrow table stores a pandas index."""
    if not (nw.dependencies.is_pyarrow_table(X) or _is_record_batch(X)):
        return []
    index_columns = (X.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in index_columns if name in X.column_names]
