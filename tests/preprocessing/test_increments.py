"""Increments on panels and on misaligned calendars, and the remedies of its errors."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import BootstrapNetwork, Increments, MSTFilter, RollingNetwork

# Each function converts a panel that is indexed by (ticker, date).
PANEL_LAYOUTS = {
    "ticker and date": lambda X: X,
    "date and ticker": lambda X: X.swaplevel().sort_index(),
    "date and number": lambda X: (
        X.rename({"A": 10001, "B": 10002}).swaplevel().sort_index()
    ),
    "number and date": lambda X: X.rename({"A": 10001, "B": 10002}),
    "year and number": lambda X: (
        X.set_axis(
            pd.MultiIndex.from_product(
                [[1, 2], range(1900, 2000)], names=["ticker", "year"]
            )
        )
        .swaplevel()
        .sort_index()
    ),
    "no dates": lambda X: X.set_axis(
        pd.MultiIndex.from_product([["A", "B"], range(100)], names=["ticker", "step"])
    ),
}


@pytest.fixture
def prices(returns):
    return np.exp(returns.iloc[:100, :4].cumsum()).rename_axis("date")


@pytest.fixture
def panel(prices):
    return pd.concat({"A": prices, "B": 50 / prices}, names=["ticker"])


@pytest.mark.parametrize("layout", PANEL_LAYOUTS)
def test_long_panel_raises_and_both_remedies_difference_within_entities(layout, panel):
    X = PANEL_LAYOUTS[layout](panel)
    with pytest.raises(ValueError, match=r"one row per time.*unstack.*groupby"):
        Increments().fit(X)
    expected = X.groupby("ticker").diff()
    assert_frame_equal(
        Increments().transform(X.unstack("ticker")), expected.unstack("ticker")
    )
    actual = X.groupby("ticker", group_keys=False).apply(Increments().transform)
    assert_frame_equal(actual, expected)


def test_repeated_labels_raise_until_the_index_is_reset(panel, prices):
    for X in panel.droplevel("ticker").sort_index(), panel.droplevel("date"):
        with pytest.raises(ValueError, match="row labels are repeated"):
            Increments().transform(X)
    ticks = prices.set_axis(prices.index[::2].repeat(2))
    with pytest.raises(ValueError, match=r"reset_index\(drop=True\)"):
        Increments().fit(ticks)
    assert_allclose(Increments().transform(ticks.reset_index(drop=True)), prices.diff())


def test_empty_lines_of_a_file_are_reported_as_invalid_times(prices):
    X = prices.set_axis(prices.index.where(np.arange(100) % 30 > 0))
    with pytest.raises(ValueError, match=r"not valid times: NaT\. Drop"):
        Increments().fit(X)


def test_remedy_for_a_polars_panel_is_valid(panel):
    X = pl.from_pandas(panel.reset_index())
    with pytest.raises(
        ValueError, match=r"'date' repeats.*X.pivot\(entity, index=time\)"
    ):
        Increments().fit(X)
    pipeline = make_pipeline(Increments(), MSTFilter())
    rolling = RollingNetwork(pipeline, window=40, step=40, time_column="date")
    with pytest.raises(ValueError, match="one row per time"):
        rolling.fit(X.sort("date").drop("ticker"))
    actual = Increments().transform(X.pivot("ticker", index="date").drop("date"))
    assert_allclose(actual, panel.unstack("ticker").diff())


@pytest.mark.parametrize("names", [None, ["date", "date"], ["Year", "Month"]])
def test_levels_that_subdivide_a_time_are_one_series(names, prices):
    months = pd.date_range("2000", periods=100, freq="MS")
    X = prices.set_axis(
        pd.MultiIndex.from_arrays([months.year, months.month], names=names)
    )
    assert_frame_equal(Increments().fit_transform(X), X.diff())


def test_exchanges_in_two_time_zones_raise_until_labeled_by_date(prices):
    sources = [
        prices.iloc[:, :2].drop(prices.index[5::15]).tz_localize("Asia/Tokyo"),
        prices.iloc[:, 2:].drop(prices.index[10::15]).tz_localize("America/New_York"),
    ]
    with pytest.raises(ValueError, match=r"'s0', 's1', 's2', 's3'.*index\.date"):
        Increments().fit(pd.concat(sources, axis=1, sort=True))
    X = pd.concat(
        [source.set_axis(source.index.date) for source in sources], axis=1, sort=True
    )
    actual = Increments().fit_transform(X)
    assert actual.count().min() > 80
    assert_allclose(actual, prices.diff().where(actual.notna().to_numpy()))


@pytest.mark.parametrize(
    "estimator",
    [
        Increments(),
        RollingNetwork(make_pipeline(Increments(), MSTFilter()), window=20),
        BootstrapNetwork(make_pipeline(Increments(), MSTFilter())),
    ],
    ids=["alone", "rolling", "bootstrap"],
)
def test_weekly_series_among_daily_ones_raises(estimator, prices):
    X = prices.assign(s1=prices["s1"].where(prices.index.day_of_week == 4))
    with pytest.raises(ValueError, match=r"calendar of its rows: 's1'\."):
        estimator.fit(X)


def test_remedies_for_a_weekly_series_are_valid(prices):
    X = prices.assign(s1=prices["s1"].where(prices.index.day_of_week == 4))[:-2]
    expected = X.dropna().diff()
    with pytest.raises(ValueError, match=r"resample\('W'\)\.last"):
        Increments().fit(X)
    assert_allclose(Increments().transform(X.resample("W").last()), expected)
    with pytest.raises(ValueError, match="group_by_dynamic"):
        Increments().fit(pl.from_pandas(X))
    weeks = pl.from_pandas(X.reset_index()).group_by_dynamic("date", every="1w")
    weekly = weeks.agg(pl.all().drop_nulls().last()).drop("date")
    assert_allclose(Increments().transform(weekly), expected)


def test_randomly_missing_prices_are_accepted(returns, rng):
    X = returns.cumsum().mask(rng.random(returns.shape) < 0.6)
    assert_frame_equal(Increments().fit_transform(X), X.diff())


def test_remedy_for_nonpositive_polars_prices_is_valid(prices):
    prices.iloc[7, 1] = 0
    X = pl.from_pandas(prices)
    with pytest.raises(ValueError, match=r"pl\.when"):
        Increments("log").fit(X)
    actual = Increments("log").transform(X.select(pl.when(pl.all() > 0).then(pl.all())))
    assert_allclose(actual, np.log(prices.where(prices > 0)).diff())
