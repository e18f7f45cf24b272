"""Tests of how RollingNetwork parses row labels as times, and validates their order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import MSTFilter, RollingNetwork

ORDER_MESSAGE = "must be in ascending time order"
DAYS = pd.bdate_range("2019-11-04", periods=90)
MONTHS = pd.date_range("1995-01-01", periods=90, freq="MS")
INTRADAY_TIMES = pd.date_range("2020-03-02", periods=90, freq="10min")
DAY_FORMATS = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%A %d %B %Y",
    "%d%b%Y",
]
MONTH_FORMATS = ["%Y-%m", "%B %Y", "%m/%Y"]
TIME_LABELS = {
    **{date_format: DAYS.strftime(date_format) for date_format in DAY_FORMATS},
    **{
        f"monthly {date_format}": MONTHS.strftime(date_format)
        for date_format in MONTH_FORMATS
    },
    "intraday": INTRADAY_TIMES.strftime("%d %b %Y %H:%M"),
    "time of day": pd.Index(INTRADAY_TIMES.time),
    "integers": DAYS.strftime("%Y%m%d").astype(int),
    "floats": DAYS.strftime("%Y%m%d").astype(float),
    "integer months": MONTHS.strftime("%Y%m").astype(int),
    "years": pd.Index(range(1930, 2020)),
    "epoch seconds": DAYS.as_unit("s").astype(int),
    "quarters": pd.period_range("1990", periods=90, freq="Q").astype(str),
    "weeks": pd.date_range("2020-01-06", periods=90, freq="7D").strftime("%G-W%V"),
    "dates": pd.Index(DAYS.date),
    "time zone aware": DAYS.tz_localize("Asia/Tokyo"),
    "UTC offsets": DAYS.shift(60).tz_localize("Europe/Berlin").astype(str),
    "Arrow timestamps": DAYS.astype("timestamp[s][pyarrow]"),
    "Arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "Arrow text": DAYS.astype(str).astype(pd.ArrowDtype(pa.string())),
    "categories": pd.CategoricalIndex(DAYS.strftime("%d/%m/%Y")),
    "year and month": pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month]),
    "name and day": pd.MultiIndex.from_product([["fund"], DAYS]),
}


@pytest.fixture
def rolling():
    return RollingNetwork(MSTFilter(), window=30, step=30)


@pytest.mark.parametrize("label_type", TIME_LABELS)
def test_ascending_times_are_accepted_and_descending_times_raise(
    label_type, rolling, returns
):
    labels = TIME_LABELS[label_type]
    X = returns.iloc[:90].set_axis(labels)
    assert rolling.fit(X).summary_.index.tolist() == labels[29::30].tolist()
    with pytest.raises(ValueError, match=ORDER_MESSAGE):
        rolling.fit(X.iloc[::-1])


@pytest.mark.parametrize("label_type", TIME_LABELS)
def test_mapping_is_sorted_by_time(label_type, returns):
    keys = TIME_LABELS[label_type].tolist()
    matrices = dict.fromkeys(keys[::-1], returns.iloc[:, :3].corr())
    rolling = RollingNetwork(MSTFilter(), window=None).fit(matrices)
    assert rolling.summary_.index.tolist() == keys


def test_keys_with_ambiguous_order_raise(returns):
    matrices = dict.fromkeys(["02/01/2020", "01/03/2020", "03/02/2020"], returns.corr())
    with pytest.raises(ValueError, match="ambiguous day and month"):
        RollingNetwork(MSTFilter(), window=None).fit(matrices)


@pytest.mark.parametrize(
    ("dates", "date_format"),
    [
        (DAYS, "%d.%m.%y"),
        (DAYS, "%m/%d/%y"),
        (DAYS, "%d-%b-%y"),
        (DAYS, "%d%m%Y"),
        (DAYS, "%Y年%m月%d日"),
        (MONTHS, "%b-%y"),
        (MONTHS, "%d/%m/%Y"),
        (INTRADAY_TIMES, "%d/%m/%Y %H:%M"),
    ],
)
def test_unreadable_dates_raise_until_converted(dates, date_format, rolling, returns):
    X = returns.iloc[:90].set_axis(dates.strftime(date_format))
    with pytest.raises(ValueError, match=r"look like dates.*explicit format"):
        rolling.fit(X)
    X.index = pd.to_datetime(X.index, format=date_format)
    assert rolling.fit(X).summary_.index.tolist() == dates[29::30].tolist()


@pytest.mark.parametrize("index", [0, 7, 88])
def test_order_error_names_first_unsorted_labels(index, rolling, returns):
    labels = DAYS.astype(str).tolist()
    labels[index], labels[index + 1] = labels[index + 1], labels[index]
    message = f"{index} and {index + 1} are '{labels[index]}', '{labels[index + 1]}'"
    with pytest.raises(ValueError, match=message):
        rolling.fit(returns.iloc[:90].set_axis(labels))


def test_remedy_in_order_error_restores_time_order(rolling, returns):
    X = returns.set_axis(returns.index.strftime("%d-%b-%Y"))
    X = X.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"pd\.to_datetime.*sort_index"):
        rolling.fit(X)
    X.index = pd.to_datetime(X.index, format="%d-%b-%Y")
    assert np.allclose(
        rolling.fit(X.sort_index()).summary_.iloc[1:],
        rolling.fit(returns).summary_.iloc[1:],
    )


@pytest.mark.parametrize(
    "labels",
    [
        range(89, -1, -1),
        [f"T{index}" for index in range(90)],
        [f"{1001 + index % 9}-{index}" for index in range(90)],
        [f"sample {index}" for index in range(90)],
        10**4 + np.arange(90) * 37 % 90,
    ],
)
def test_labels_that_are_not_times_may_be_unsorted(labels, rolling, returns):
    assert len(rolling.fit(returns.iloc[:90].set_axis(labels)).summary_) == 3


def test_descending_date_column_raises(returns):
    X = pl.from_pandas(returns.rename_axis("day").reset_index())
    drop_dates = make_column_transformer(("drop", ["day"]), remainder="passthrough")
    pipeline = make_pipeline(drop_dates, MSTFilter())
    rolling = RollingNetwork(pipeline, window=100, step=100)
    assert len(rolling.fit(X).summary_) == 3
    with pytest.raises(ValueError, match=f"'day' of X {ORDER_MESSAGE}"):
        rolling.fit(X.reverse())


def test_unsorted_numeric_time_column_raises(rolling, returns):
    X = returns.assign(tick=np.arange(300)[::-1])
    with pytest.raises(ValueError, match=f"'tick' {ORDER_MESSAGE}.* 299, 298"):
        rolling.set_params(time_column="tick").fit(X)
