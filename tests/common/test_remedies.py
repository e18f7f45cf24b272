"""Each remedy that an error gives a user of polars or Arrow, or for a separator."""

import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import csv

from sklearn_corrnet import (
    ClusterSelector,
    MSTFilter,
    RollingNetwork,
    correlation_matrix,
)

PANDAS_ADVICE = r"pd\.|set_index|reset_index|sort_index|index_col|na_values|\.loc"


@pytest.fixture
def X(returns):
    return returns.iloc[:60, :3].reset_index(drop=True)


def read_arrow(text, **options):
    return csv.read_csv(io.BytesIO(text.encode()), **options)


def check_remedy(X_invalid, advice, X_fixed, X_expected):
    """Assert that the error contains `advice`, and that `X_fixed` is read correctly."""
    with pytest.raises(ValueError, match=re.escape(advice)) as exc_info:
        correlation_matrix(X_invalid)
    if not isinstance(X_invalid, pd.DataFrame):
        assert not re.search(PANDAS_ADVICE, str(exc_info.value))
    assert_allclose(correlation_matrix(X_fixed), X_expected.corr(), atol=1e-9)


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_separator(separator, X):
    text = X.to_csv(sep=separator, index=False)
    for index_column in None, 0:
        check_remedy(
            pd.read_csv(io.StringIO(text), index_col=index_column),
            f"sep={separator!r}",
            pd.read_csv(io.StringIO(text), sep=separator),
            X,
        )
    X_fixed = pl.read_csv(text.encode(), separator=separator)
    check_remedy(pl.read_csv(text.encode()), f"separator={separator!r}", X_fixed, X)
    X_fixed = read_arrow(text, parse_options=csv.ParseOptions(delimiter=separator))
    check_remedy(read_arrow(text), f"delimiter={separator!r}", X_fixed, X)


def test_semicolons_with_decimal_commas_do_not_pass_as_one_numeric_column(X):
    text = X.to_csv(sep=";", decimal=",", index=False, float_format="%.5f")
    with pytest.raises(ValueError, match="sep=';'"):
        ClusterSelector().fit(pd.read_csv(io.StringIO(text)))
    assert correlation_matrix(X[["s0"]].add_suffix(";a")).shape == (1, 1)


def test_title_above_the_header(X):
    text = "Returns,,\n" + X.to_csv(index=False)
    X_fixed = pd.read_csv(io.StringIO(text), skiprows=1)
    check_remedy(pd.read_csv(io.StringIO(text)), "skiprows", X_fixed, X)


def test_decimal_commas(X):
    text = X.to_csv(sep=";", decimal=",", index=False).encode()
    X_fixed = pl.read_csv(text, separator=";", decimal_comma=True)
    check_remedy(pl.read_csv(text, separator=";"), "decimal_comma=True", X_fixed, X)
    options = {"parse_options": csv.ParseOptions(delimiter=";")}
    X_fixed = read_arrow(
        text.decode(), convert_options=csv.ConvertOptions(decimal_point=","), **options
    )
    check_remedy(read_arrow(text.decode(), **options), "decimal_point=','", X_fixed, X)


def test_thousands_separators(X):
    X = (X * 1e6).round()
    text = X.to_csv(index=False, float_format="{:,.0f}".format)
    X_fixed = pd.read_csv(io.StringIO(text), thousands=",")
    check_remedy(pd.read_csv(io.StringIO(text)), "thousands=','", X_fixed, X)


def test_missing_value_marker(X):
    X.loc[7, "s1"] = np.nan
    text = X.to_csv(index=False, na_rep="#DIV/0!")
    X_invalid = pl.read_csv(text.encode())
    check_remedy(
        X_invalid, "null_values", pl.read_csv(text.encode(), null_values="#DIV/0!"), X
    )
    X_fixed = X_invalid.with_columns(pl.col("s1").cast(pl.Float64, strict=False))
    check_remedy(X_invalid, "strict=False", X_fixed, X)
    X_fixed = read_arrow(
        text, convert_options=csv.ConvertOptions(null_values=["#DIV/0!"])
    )
    check_remedy(read_arrow(text), "ConvertOptions(null_values", X_fixed, X)


def test_numbers_as_text(X):
    strings = X.astype(str)
    check_remedy(strings, "pd.to_numeric", strings.apply(pd.to_numeric), X)
    frame = pl.from_pandas(strings)
    check_remedy(frame, "cast(pl.Float64)", frame.cast(pl.Float64), X)
    table = pa.Table.from_pandas(strings)
    X_fixed = pa.table({name: table[name].cast("float64") for name in X})
    check_remedy(table, "cast('float64')", X_fixed, X)


def test_formatted_numbers(X):
    X = X.round(4)
    strings = X.map("{:.2%}".format)
    X_fixed = strings.apply(lambda column: pd.to_numeric(column.str.replace("%", "")))
    check_remedy(strings, "str.replace", X_fixed, X)
    frame = pl.from_pandas(strings)
    X_fixed = frame.select(pl.all().str.replace_all("%", "").cast(pl.Float64))
    check_remedy(frame, "str.replace_all", X_fixed, X)


def test_durations(X):
    X = X.round(6)
    durations = X.apply(pd.to_timedelta, unit="s")
    X_fixed = durations.apply(lambda column: column.dt.total_seconds())
    check_remedy(durations, "dt.total_seconds()", X_fixed, X)
    frame = pl.from_pandas(durations)
    X_fixed = frame.select(pl.all().dt.total_seconds(fractional=True))
    check_remedy(frame, "total_seconds(fractional=True)", X_fixed, X)
    table = pa.Table.from_pandas(durations)
    X_fixed = pa.table({name: table[name].cast("int64") for name in X})
    check_remedy(table, "cast('int64')", X_fixed, X)


def test_polars_categories(X):
    categories = ["low", "high"]
    frame = pl.from_pandas(X).with_columns(s0=np.where(X["s0"] > 0, "high", "low"))
    X_fixed = frame.with_columns(pl.col("s0").cast(pl.Enum(categories)))
    check_remedy(frame, "pl.Enum", X_fixed, X.assign(s0=X["s0"] > 0))
    X_expected = pd.concat([X["s0"] > 0, X["s0"] <= 0, X[["s1", "s2"]]], axis=1)
    check_remedy(frame, "to_dummies", frame.to_dummies("s0"), X_expected)


def test_polars_matrix(X):
    frame = pl.read_csv(X.corr().to_csv().encode())
    check_remedy(frame, "Drop any column of row names", frame.drop(""), X)
    text = X.corr().to_csv(index=False, header=False).encode()
    check_remedy(
        pl.read_csv(text), "has_header=False", pl.read_csv(text, has_header=False), X
    )


def test_polars_times(returns):
    frame = pl.from_pandas(returns.rename_axis("day").reset_index()).reverse()
    rolling = RollingNetwork(MSTFilter(), window=100, step=100)
    expected = rolling.fit(returns).edges_["correlation"]
    with pytest.raises(ValueError, match="time_column"):
        rolling.fit(frame.sort("day"))
    with pytest.raises(ValueError, match=r"X\.sort\(name\)") as exc_info:
        rolling.set_params(time_column="day").fit(frame)
    assert not re.search(PANDAS_ADVICE, str(exc_info.value))
    assert_allclose(rolling.fit(frame.sort("day")).edges_["correlation"], expected)
