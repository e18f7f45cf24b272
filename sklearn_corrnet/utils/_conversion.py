"""Conversion of arrays, dataframes, sparse matrices and sample weights to numbers.

Missing values become NaN, and non-numeric columns become category codes.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ._categorical import CategoricalEncoding, encode_column
from ._dataframes import NotNumericError, convert_to_array, convert_to_pandas_series
from ._matrix_input import SYMMETRY_TOLERANCE
from ._storage import (
    ColumnData,
    SparseColumns,
    check_dense_memory,
    make_read_only,
    optimize_storage,
    to_dense_array,
)
from ._types import Bools, Data, Floats

# Values of dtype.kind: Boolean, signed integer, unsigned integer and floating point.
_NUMERIC_DTYPE_KINDS = "biuf"
# Elements of an object column that convert to a float or to NaN.
_NUMERIC_SCALAR_TYPES = (Real, Decimal, np.bool_, type(None), type(pd.NA))


class ConvertedData(NamedTuple):
    """The numeric form of ``X``.

    Attributes
    ----------
    data : ndarray or SparseColumns of shape (n_features, n_samples)
        The values as float64. An array is read-only, and may share memory with ``X``.
    encodings : dict of int to CategoricalEncoding
        The encodings of the non-numeric columns, by column index.
    is_float32 : ndarray of shape (n_features,)
        Whether each column of ``X`` has dtype float32.
    """

    data: ColumnData
    encodings: dict[int, CategoricalEncoding]
    is_float32: Bools


def convert_to_numeric(X: Data) -> ConvertedData:
    """Convert ``X`` to float64 column data, and encode its non-numeric columns."""
    if isinstance(X, pd.DataFrame):
        return _convert_pandas_frame(X)
    if isinstance(X, nw.DataFrame):
        return _convert_narwhals_frame(X)
    if not sparse.issparse(X):
        return _convert_array_like(X)
    if X.ndim != 2:
        return _convert_array_like(X.toarray())  # Raises the error for its shape.
    is_float32 = np.full(X.shape[1], X.dtype == np.float32)
    return ConvertedData(_convert_sparse_matrix(X), {}, is_float32)


def validate_sample_weight(sample_weight: Data, n_samples: int) -> Floats:
    """Return a float64 copy of ``sample_weight``, of shape (n_samples,).

    Raises ``ValueError`` unless the weights are finite, non-negative and not all zero.
    """
    array = convert_to_array(sample_weight)
    if array.shape != (n_samples,):
        raise ValueError(
            f"sample_weight must have shape ({n_samples},), one weight per sample of "
            f"X; got shape {array.shape}."
        )
    data, encodings, _ = convert_to_numeric(array[:, None])
    sample_weight = to_dense_array(data)[0].copy()
    if encodings:
        raise ValueError(f"sample_weight must be numeric; got dtype {array.dtype}.")
    is_valid = np.isfinite(sample_weight) & (sample_weight >= 0)
    if not is_valid.all():
        index = is_valid.argmin()
        raise ValueError(
            "sample_weight must be finite and non-negative; got "
            f"{sample_weight[index]} at index {index}."
        )
    if not sample_weight.any():
        raise ValueError(
            "sample_weight must contain at least one non-zero weight; got only zeros."
        )
    return sample_weight


def make_sample_weight_kwargs(sample_weight: Data) -> dict[str, Data]:
    """Return the keyword arguments that pass ``sample_weight`` to a ``fit`` method.

    They are empty for None, so that estimators without that parameter still work.
    """
    return {} if sample_weight is None else {"sample_weight": sample_weight}


def compute_effective_sample_size(sample_weight: Floats) -> float:
    """Compute Kish's effective sample size, ``sum(w)**2 / sum(w**2)``."""
    scaled_weight = sample_weight / sample_weight.max()  # Prevents overflow.
    return float(scaled_weight.sum() ** 2 / (scaled_weight @ scaled_weight))


def _convert_sparse_matrix(X: Any) -> ColumnData:
    """Copy a sparse matrix to float64 column data of shape (n_features, n_samples).

    The result is dense if ``X`` contains NaN or infinity, if it is symmetric and so
    may be a correlation matrix, or if dense storage is more efficient.
    """
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported; X has dtype {X.dtype}.")
    entries = sparse.csr_array(X.T, dtype=np.float64, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    data = SparseColumns(entries, np.zeros(X.shape[1]))
    if not np.isfinite(entries.data).all() or _is_symmetric(entries):
        return to_dense_array(data)
    return optimize_storage(data)


def _is_symmetric(entries: sparse.csr_array) -> bool:
    """Return whether a sparse matrix is non-zero and symmetric within tolerance."""
    if entries.shape[0] != entries.shape[1] or not entries.nnz:
        return False
    return abs(entries - entries.T).max() <= SYMMETRY_TOLERANCE * abs(entries).max()


def _convert_array_like(X: Data) -> ConvertedData:
    """Convert a 2D array or nested sequence to numbers; masked entries become NaN."""
    # NumPy recurses into any object with a length, and never terminates on an AnnData.
    is_array_like = hasattr(type(X), "__array__") or isinstance(
        X, Sequence | memoryview
    )
    if not is_array_like or isinstance(X, str | bytes) or hasattr(type(X), "to_df"):
        raise NotNumericError(
            "X must be an array-like, a sparse matrix or a dataframe; got type "
            f"{type(X).__name__}. Pass X.to_df() for an AnnData, pd.DataFrame(X) for a "
            "dict of columns, or pd.read_csv(X) for a file."
        )
    values = np.asarray(convert_to_array(X))
    if values.ndim != 2:
        raise ValueError(
            f"X must be 2D, of shape (n_samples, n_features); got {values.ndim} "
            "dimension(s). Reshape your data with X.reshape(-1, 1) for a single "
            "feature, or X.reshape(1, -1) for a single sample."
        )
    if isinstance(X, list | tuple) and np.ma.isMaskedArray(X[0]):
        X = np.ma.array(X)
    if np.ma.is_masked(X):
        fill_value: Any = np.nan if values.dtype.kind in _NUMERIC_DTYPE_KINDS else None
        values = np.where(X.mask, fill_value, values)
    if values.dtype.kind not in _NUMERIC_DTYPE_KINDS:
        return _convert_pandas_frame(pd.DataFrame(values, dtype=values.dtype))
    return _cast_to_float64(
        values, np.full(values.shape[1], values.dtype == np.float32)
    )


def _cast_to_float64(values: Any, is_float32: Bools) -> ConvertedData:
    """Wrap a numeric array of shape (n_samples, n_features), copying it if needed."""
    if values.dtype != np.float64:
        check_dense_memory(values.shape)
    data = make_read_only(values.astype(np.float64, copy=False).T)
    return ConvertedData(data, {}, is_float32)


def _convert_pandas_frame(X: pd.DataFrame) -> ConvertedData:
    """Convert a pandas dataframe to floats, encoding its non-numeric columns."""
    column_dtypes = X.dtypes.to_numpy()
    dtypes = set(column_dtypes)
    float32_dtypes = {
        dtype
        for dtype in dtypes
        if dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize == 4
    }
    is_float32 = _find_dtypes(column_dtypes, float32_dtypes)
    if not all(dtype.kind in _NUMERIC_DTYPE_KINDS for dtype in dtypes):
        columns = (column for _, column in X.items())
        return _convert_mixed_columns(columns, X.shape, is_float32)
    if X.size and all(map(_is_sparse_with_zeros, dtypes)):
        # SciPy needs one dtype, which pandas does not find for integers and Booleans.
        X = X if len(dtypes) == 1 else X.astype(pd.SparseDtype(np.float64, 0))
        return ConvertedData(_convert_sparse_matrix(X.sparse.to_coo()), {}, is_float32)
    if dtypes != {np.dtype(np.float64)}:
        check_dense_memory(X.shape)
    if all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return _cast_to_float64(X.to_numpy(np.float64), is_float32)
    return _cast_to_float64(X.to_numpy(np.float64, na_value=np.nan), is_float32)


def _is_sparse_with_zeros(dtype: Any) -> bool:
    """Return whether ``dtype`` is a ``SparseDtype`` whose fill value is 0."""
    return (
        isinstance(dtype, pd.SparseDtype)
        and pd.notna(dtype.fill_value)
        and dtype.fill_value == 0
    )


def _find_dtypes(column_dtypes: Any, dtypes: set[Any]) -> Bools:
    """Return the mask of the columns whose dtype is among ``dtypes``."""
    if not dtypes:
        return np.zeros(len(column_dtypes), dtype=bool)
    return np.array([dtype in dtypes for dtype in column_dtypes])


def _convert_narwhals_frame(frame: Any) -> ConvertedData:
    """Convert a narwhals dataframe to floats, encoding its non-numeric columns."""
    column_dtypes = frame.schema.dtypes()
    dtypes = set(column_dtypes)
    is_float32 = _find_dtypes(column_dtypes, dtypes & {nw.Float32()})
    if not dtypes or not all(
        dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes
    ):
        return _convert_mixed_columns(frame.iter_columns(), frame.shape, is_float32)
    if dtypes != {nw.Float64()}:
        check_dense_memory(frame.shape)
    # to_numpy gives objects for the other dtypes. It rounds 64-bit integers, which
    # Arrow refuses to cast if they exceed 2**53.
    if cast_dtypes := dtypes - {nw.Float64(), nw.Float32(), nw.Int64(), nw.UInt64()}:
        frame = frame.with_columns(nw.selectors.by_dtype(cast_dtypes).cast(nw.Float64))
    return _cast_to_float64(frame.to_numpy(), is_float32)


def _convert_mixed_columns(
    columns: Iterable[Any], shape: tuple[int, int], is_float32: Bools
) -> ConvertedData:
    """Convert pandas or narwhals series of any dtypes, encoding non-numeric ones."""
    check_dense_memory(shape)
    data = np.empty(shape[::-1])
    encodings = {}
    for index, column in enumerate(map(convert_to_pandas_series, columns)):
        if column.dtype.kind == "c":
            raise ValueError(
                f"Complex data not supported; column {column.name!r} has dtype "
                f"{column.dtype}."
            )
        if column.dtype.kind in _NUMERIC_DTYPE_KINDS:
            data[index] = column.to_numpy(dtype=np.float64, na_value=np.nan)
        elif _has_only_numeric_values(column):
            data[index] = column.astype(object).where(column.notna(), np.nan)
        else:
            data[index], encodings[index] = encode_column(column)
    return ConvertedData(make_read_only(data), encodings, is_float32)


def _has_only_numeric_values(column: pd.Series) -> bool:
    """Return whether each value is a number or missing; categories are not numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.isna().all())
    return all(isinstance(value, _NUMERIC_SCALAR_TYPES) for value in column.dropna())
