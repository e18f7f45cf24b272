"""Diagnosis of non-numeric columns, with remedies for the user's dataframe library."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import pandas as pd

from ._categorical import CategoricalEncoding
from ._dataframes import NotNumericError, Remedy, format_names
from ._reporting import warn_user

# Limits the time spent on building an error message.
_MAX_DIAGNOSED_COLUMNS = 100
# Limits the time spent on text that may be numeric, per column.
_MAX_INSPECTED_CATEGORIES = 1000
# Up to this many distinct non-numeric strings may be missing-value markers, like "?".
_MAX_MISSING_VALUE_MARKERS = 4
# A number with symbols or digit grouping, such as "$1,200" or "15%".
_FORMATTED_NUMBER_PATTERN = r"\W*\d+([.,' ]\d{3})*([.,]\d+)?\W*"
# A number with an optional decimal comma, such as "-1,5e3".
_DECIMAL_COMMA_PATTERN = r"\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*"

_DROP = Remedy("drop the column")
_DATES = Remedy(
    "drop the column",
    pandas=", or move it to the index with set_index",
    polars=", or pass its name as the time_column of a RollingNetwork",
)
_DURATIONS = Remedy(
    "convert the durations to numbers",
    pandas=" with column.dt.total_seconds()",
    polars=" with pl.col(name).dt.total_seconds(fractional=True)",
    pyarrow=" with column.cast('int64')",
)
_DECIMAL_COMMAS = Remedy(
    "specify the decimal separator when reading the file",
    pandas=", with decimal=',', or with thousands=',' if its commas separate thousands",
    polars=", with decimal_comma=True, or remove the commas if they separate thousands",
    pyarrow=", with ConvertOptions(decimal_point=',')",
)
_NUMBERS = Remedy(
    "if the values are numeric, convert them",
    pandas=" with pd.to_numeric",
    polars=" with pl.col(name).cast(pl.Float64)",
    pyarrow=" with column.cast('float64')",
)
_MISSING_VALUE_MARKERS = Remedy(
    "if that denotes a missing value, declare it when reading the file",
    pandas=", with na_values, or use pd.to_numeric with errors='coerce'",
    polars=", with null_values, or use pl.col(name).cast(pl.Float64, strict=False)",
    pyarrow=", with ConvertOptions(null_values=...)",
)
_FORMATTED_NUMBERS = Remedy(
    "if the values are formatted numbers, normalize their signs and symbols, and "
    "convert them",
    pandas=" with str.replace and pd.to_numeric",
    polars=" with str.replace_all and cast(pl.Float64)",
)
_CATEGORIES = Remedy(
    "drop identifiers and dates; convert categories to indicator variables, or order "
    "them",
    pandas=", with pd.get_dummies or pd.Categorical(column, categories, ordered=True); "
    "set_index keeps identifiers and dates as row labels",
    polars=", with X.to_dummies(name) or pl.col(name).cast(pl.Enum(categories))",
)


class _Diagnosis(NamedTuple):
    """An example of a column's non-numeric values, and the remedy for them."""

    example: Any
    remedy: Remedy


def make_not_numeric_error(
    encodings: Mapping[Any, CategoricalEncoding], library: str
) -> NotNumericError:
    """Build the error for non-numeric columns, given their encodings by column name."""
    diagnoses = {
        name: _diagnose_column(encoding)
        for name, encoding in list(encodings.items())[:_MAX_DIAGNOSED_COLUMNS]
    }
    hints = _format_diagnoses(diagnoses, library)
    # pandas gives such names to the empty fields of the line that it takes as header.
    if sum(str(name).startswith("Unnamed: ") for name in diagnoses) > 1:
        hints = f"If the file has lines above its header, pass skiprows. {hints}"
    # scikit-learn's estimator checks match "argument must be .* string.* number".
    return NotNumericError(
        f"These columns are not numeric: {format_names(encodings)}. The X argument "
        "must be free of strings, dates and any other value that is not a number. "
        + hints
    )


def warn_if_numeric_text(
    encodings: Mapping[Any, CategoricalEncoding], library: str
) -> None:
    """Warn about the columns that contain numbers as text, given their encodings."""
    diagnoses = {
        name: _diagnose_column(encoding)
        for name, encoding in encodings.items()
        if _is_numeric_text(encoding)
    }
    if diagnoses:
        warn_user(
            "These columns of X contain numbers as text, so they are not treated as "
            f"numeric: {format_names(diagnoses)}. "
            f"{_format_diagnoses(diagnoses, library)} If the values are labels, give "
            "the column a categorical dtype."
        )


def _format_diagnoses(diagnoses: Mapping[Any, _Diagnosis], library: str) -> str:
    """State each distinct remedy once, with a column name and an example value."""
    hints: dict[Remedy, str] = {}
    for name, (example, remedy) in diagnoses.items():
        hints.setdefault(
            remedy, f"{name!r} contains {example!r:.60}: {remedy.format(library)}."
        )
    return " ".join(hints.values())


def _is_numeric_text(encoding: CategoricalEncoding) -> bool:
    """Return whether a text column has numbers, other than only integer labels."""
    if encoding.kind != "text" or encoding.has_categorical_dtype:
        return False
    strings = encoding.categories[:_MAX_INSPECTED_CATEGORIES].astype(str)
    if not strings.str.contains(r"^\W*\d").any():
        return False
    remedy = _diagnose_column(encoding._replace(categories=strings)).remedy
    return remedy is not _CATEGORIES and not (
        encoding.categories.astype(str).str.isdigit().all()
    )


def _diagnose_column(encoding: CategoricalEncoding) -> _Diagnosis:
    """Find the likeliest reason that a column is not numeric."""
    categories = pd.Series(encoding.categories, dtype=object)
    example = next(iter(categories), None)
    if encoding.kind == "date":
        return _Diagnosis(str(example), _DATES)
    if isinstance(example, timedelta):
        return _Diagnosis(str(example), _DURATIONS)
    if encoding.kind == "other" or categories.empty:
        return _Diagnosis(example, _DROP)

    is_unparsable = pd.to_numeric(categories, errors="coerce").isna()
    if not is_unparsable.any():
        return _Diagnosis(
            example, _NUMBERS if isinstance(example, str) else _CATEGORIES
        )
    invalid = categories[is_unparsable].astype(str)
    example = categories[invalid.index[0]]
    if invalid.str.fullmatch(_DECIMAL_COMMA_PATTERN).mean() > 0.5:
        return _Diagnosis(example, _DECIMAL_COMMAS)
    if len(invalid) <= min(_MAX_MISSING_VALUE_MARKERS, len(categories) / 2):
        return _Diagnosis(example, _MISSING_VALUE_MARKERS)
    if invalid.str.fullmatch(_FORMATTED_NUMBER_PATTERN).mean() > 0.5:
        return _Diagnosis(example, _FORMATTED_NUMBERS)
    is_mostly_numeric = len(invalid) < len(categories) / 2
    return _Diagnosis(
        example, _MISSING_VALUE_MARKERS if is_mostly_numeric else _CATEGORIES
    )
