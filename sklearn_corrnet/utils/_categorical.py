"""Encoding of non-numeric columns, and conversion between two encodings."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ._dataframes import format_names
from ._types import Floats

#: The kind of a non-numeric column. "text" includes unordered categoricals.
type ColumnKind = Literal["ordered", "text", "date", "other"]

#: Kinds whose category codes can be used as numbers.
NUMERIC_KINDS: tuple[ColumnKind, ...] = ("ordered",)
#: Kinds for computations that also accept unordered categories.
NUMERIC_AND_TEXT_KINDS: tuple[ColumnKind, ...] = ("ordered", "text")
#: Kinds for callers that pass columns through, or check their kinds later.
ALL_KINDS: tuple[ColumnKind, ...] = ("ordered", "text", "date", "other")

# Results of pandas' infer_dtype that indicate dates.
_DATE_DTYPES = ("datetime64", "datetime", "date", "period")


class CategoricalEncoding(NamedTuple):
    """The encoding of a column that is stored as category codes.

    Attributes
    ----------
    kind : {"ordered", "text", "date", "other"}
        The kind of the original values.
    categories : Index of shape (n_categories,)
        Code ``i`` represents ``categories[i]``.
    has_categorical_dtype : bool
        Whether the column's dtype declares that the values are categories.
    """

    kind: ColumnKind
    categories: pd.Index
    has_categorical_dtype: bool = False

    @property
    def numeric_categories(self) -> Floats | None:
        """The categories as floats, or None unless they are numbers."""
        categories = self.categories.infer_objects()
        if self.kind == "other" or categories.dtype.kind not in "biuf":
            return None
        return categories.to_numpy(dtype=np.float64)


def encode_column(column: pd.Series) -> tuple[Floats, CategoricalEncoding]:
    """Return a column's category codes, with NaN for missing values, and encoding."""
    kind: ColumnKind
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical:
        kind = "ordered" if column.dtype.ordered else "text"
        codes = column.cat.codes.to_numpy()
        categories = column.cat.categories
    elif pd.api.types.infer_dtype(column) in _DATE_DTYPES:
        kind = "date"
        codes, categories = pd.factorize(column, sort=True)
    elif column.dtype.kind in "OSU" and _has_only_hashable_values(column):
        codes, categories = pd.factorize(column)
        has_text = any(isinstance(category, str | bytes) for category in categories)
        kind = "text" if has_text else "other"
    else:
        # Only the missing values and one example, for error messages, are recorded.
        kind = "other"
        codes = np.where(column.isna(), -1, 0)
        categories = pd.Index(column.dropna().iloc[:1])
    encoding = CategoricalEncoding(kind, categories, is_categorical)
    return np.where(codes < 0, np.nan, codes), encoding


def decode_column(codes: Floats, category_values: Floats) -> Floats:
    """Look up the entry of ``category_values`` for each code, preserving NaN."""
    # Index -1 selects the appended NaN.
    return np.append(category_values, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]


def convert_encoding(
    values: Floats,
    encoding: CategoricalEncoding | None,
    fitted_encoding: CategoricalEncoding | None,
    column_name: Any,
    is_float32: bool,
) -> Floats:
    """Convert a column from ``encoding`` to ``fitted_encoding``, preserving NaN.

    An encoding of None denotes a numeric column. Equal original values give equal
    results, whatever their dtype. Raises ``ValueError`` for a value that
    ``fitted_encoding`` cannot represent.
    """
    fitted_numbers = fitted_encoding.numeric_categories if fitted_encoding else None
    if encoding is None:
        if fitted_numbers is not None and not pd.Index(fitted_numbers).is_unique:
            raise ValueError(
                f"Column {column_name!r} of X must be categorical, as it was in fit, "
                "because float64 cannot distinguish its categories; got numbers."
            )
        codes, numbers = pd.factorize(values)
        values = np.where(codes < 0, np.nan, codes)
        encoding = CategoricalEncoding("ordered", pd.Index(numbers))
    numbers = encoding.numeric_categories
    if fitted_encoding is None:
        if numbers is None:
            raise ValueError(
                f"Column {column_name!r} of X was numeric in fit, but contains the "
                f"categories {format_names(encoding.categories)}. Convert them to the "
                "numbers that represented them in fit."
            )
        return decode_column(values, numbers)

    categories, fitted_categories = encoding.categories, fitted_encoding.categories
    are_integers = (
        categories.dtype.kind in "iu" and fitted_categories.dtype.kind in "iu"
    )
    if numbers is not None and fitted_numbers is not None and not are_integers:
        # Compare at the lower of the two precisions, unless that merges categories.
        is_float32 |= np.float32 in (categories.dtype, fitted_categories.dtype)
        dtype = np.float32 if is_float32 else np.float64
        if (rounded := pd.Index(fitted_numbers.astype(dtype))).is_unique:
            categories, fitted_categories = pd.Index(numbers.astype(dtype)), rounded
    # With dtype object, a number does not match an interval that contains it.
    code_map = fitted_categories.astype(object).get_indexer(categories.astype(object))
    converted = decode_column(values, code_map)
    if (is_unseen := converted < 0).any():
        unseen = encoding.categories[np.unique(values[is_unseen]).astype(int)]
        raise ValueError(
            f"Column {column_name!r} of X contains categories that were not seen in "
            f"fit: {format_names(unseen)}. Pass values among those of fit, "
            f"{format_names(fitted_encoding.categories)}, or fit on samples that "
            "include the new ones."
        )
    return converted


def _has_only_hashable_values(column: pd.Series) -> bool:
    """Return whether all values are hashable, as ``pd.factorize`` requires."""
    return column.dtype != object or all(map(pd.api.types.is_hashable, column))
