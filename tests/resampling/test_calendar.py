"""Tests of Increments on prices, and of windows that are defined by dates."""

from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    BootstrapNetwork,
    CorrelationClustering,
    Increments,
    MSTFilter,
    PMFGFilter,
    RollingNetwork,
)

# Each function converts a frame with a DatetimeIndex, and returns (X, time_column).
DATE_REPRESENTATIONS = {
    "polars datetimes": lambda X: (pl.from_pandas(X.reset_index(names="day")), "day"),
    "polars dates": lambda X: (
        pl.from_pandas(X).with_columns(day=pl.Series(list(X.index.date))),
        "day",
    ),
    "pandas column": lambda X: (X.reset_index(names="day"), "day"),
    "strings": lambda X: (X.set_axis(X.index.strftime("%d/%m/%Y")), None),
    "integers": lambda X: (X.set_axis(X.index.strftime("%Y%m%d").astype(int)), None),
    "Arrow timestamps": lambda X: (
        X.set_axis(X.index.astype("timestamp[s][pyarrow]")),
        None,
    ),
    "Arrow dates": lambda X: (X.set_axis(X.index.astype("date32[pyarrow]")), None),
    "periods": lambda X: (X.to_period("D"), None),
}


@pytest.fixture
def irregular_returns(returns, rng):
    """Returns on business days, with about 5% of the days removed as holidays."""
    return returns[rng.random(300) > 0.05].iloc[:, :8]


@pytest.fixture
def prices(irregular_returns):
    """Prices with a late listing, a delisting and one isolated missing value."""
    prices = 100 * np.exp(irregular_returns.cumsum())
    prices.iloc[:90, 0] = prices.iloc[200:, 1] = prices.iloc[50, 2] = np.nan
    return prices


def assert_windows_equal(rolling, windows, get_sample_weight=lambda X: None):
    """Assert that a fitted RollingNetwork matches MSTFilter on each of ``windows``."""
    assert rolling.summary_.index.tolist() == [X.index[-1] for X in windows]
    for X in windows[:: 1 + len(windows) // 12]:
        edges = rolling.edges_[rolling.edges_["time"] == X.index[-1]]
        expected = MSTFilter().fit(X, sample_weight=get_sample_weight(X))
        assert_frame_equal(edges.iloc[:, 1:].reset_index(drop=True), expected.edges_)
        assert_frame_equal(rolling.at(X.index[-1]).edges_, expected.edges_)


def test_increments_match_pandas(prices):
    assert_frame_equal(Increments().fit_transform(prices), prices.diff())
    assert_frame_equal(Increments("log").transform(prices), np.log(prices).diff())
    expected = prices / prices.shift() - 1
    assert_frame_equal(Increments("simple").fit(prices).transform(prices), expected)
    assert_allclose(Increments().fit_transform(pl.from_pandas(prices)), prices.diff())


def test_prices_must_be_positive_and_in_time_order(prices):
    with pytest.raises(ValueError, match="must be in ascending time order"):
        Increments().fit(prices.iloc[::-1])
    prices.iloc[7, 4] = 0
    with pytest.raises(ValueError, match=r"'s4'.*X\.where\(X > 0\)"):
        Increments("log").fit(prices)
    log_returns = Increments("log").fit_transform(prices.where(prices > 0))
    assert log_returns["s4"].isna().sum() == 3
    with pytest.warns(UserWarning, match="Increments"):
        MSTFilter().fit(prices)


def test_pipeline_on_prices_with_missing_values_matches_fit_on_returns(prices):
    pipeline = make_pipeline(Increments("log"), PMFGFilter())
    log_returns = np.log(prices).diff()
    assert_frame_equal(
        pipeline.fit(prices)[-1].edges_, PMFGFilter().fit(log_returns).edges_
    )

    actual, expected = (
        BootstrapNetwork(estimator, n_resamples=9, random_state=0).fit(X).edges_
        for estimator, X in ((pipeline, prices), (PMFGFilter(), log_returns))
    )
    assert_frame_equal(actual, expected)

    prices.iloc[100:157] = np.nan
    rolling = RollingNetwork(pipeline, window=60).fit(prices)
    assert_frame_equal(
        rolling.at("2030")[-1].edges_, PMFGFilter().fit(log_returns[-59:]).edges_
    )
    assert rolling.summary_["n_edges"].min() == 0


@pytest.mark.parametrize("time_zone", [None, "America/New_York"])
@pytest.mark.parametrize(
    "window",
    [
        "91D",
        "13W",
        "91 days",
        timedelta(91),
        pd.Timedelta("91D"),
        np.timedelta64(91, "D"),
    ],
)
def test_duration_windows_match_pandas_rolling(window, time_zone, irregular_returns):
    X = irregular_returns.tz_localize(time_zone)
    windows = [
        rows
        for rows in X.rolling("91D")
        if rows.index[-1] - X.index[0] >= timedelta(91)
    ]
    assert_windows_equal(RollingNetwork(MSTFilter(), window=window).fit(X), windows)


@pytest.mark.parametrize("window", [pd.DateOffset(months=3), np.timedelta64(3, "M")])
def test_calendar_month_windows_end_at_month_ends(window, irregular_returns):
    X = irregular_returns
    end_times = X.index.to_series().groupby(X.index.to_period("M")).max()[3:]
    start_times = end_times - pd.DateOffset(months=3)
    windows = [
        X[(X.index > start) & (X.index <= end)]
        for start, end in zip(start_times, end_times, strict=True)
    ]
    rolling = RollingNetwork(MSTFilter(), window=window, step="ME").fit(X)
    assert_windows_equal(rolling, windows)


@pytest.mark.parametrize("frequency", ["ME", "BME", "MS"])
@pytest.mark.parametrize(
    ("window", "n_months"),
    [("6ME", 6), ("6MS", 6), ("2QE", 6), ("1YE", 12), (pd.DateOffset(months=6), 6)],
)
def test_window_of_months_has_that_many_monthly_rows(
    window, n_months, frequency, returns
):
    X = returns.iloc[:40, :3].set_axis(
        pd.date_range("2020", periods=40, freq=frequency)
    )
    windows = [X[stop - n_months : stop] for stop in range(n_months + 1, 41)]
    rolling = RollingNetwork(MSTFilter(), window=window).fit(X)
    for expected, time in zip(windows, rolling.summary_.index, strict=True):
        assert rolling.rows_at(time).index.equals(expected.index)


def test_anchored_window_has_its_calendar_length(returns):
    rolling = RollingNetwork(MSTFilter(), window="1QE", step="ME").fit(returns)
    for time in rolling.summary_.index[:-1]:
        months = pd.period_range(end=time, periods=3, freq="M")
        expected = returns[returns.index.to_period("M").isin(months)]
        assert rolling.rows_at(time).index.equals(expected.index)
    assert str(rolling.summary_.index[-1].date()) == "2021-02-23"
    assert str(rolling.rows_at("2030").index[0].date()) == "2020-11-24"
    for window in "SME", "6M":
        with pytest.raises(ValueError, match="months such as '6ME'"):
            rolling.set_params(window=window).fit(returns)


@pytest.mark.parametrize("time_zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("window", [20, "30D", "2ME"])
@pytest.mark.parametrize(
    "convert", [str, datetime.fromisoformat], ids=["text", "objects"]
)
def test_utc_offsets_give_the_windows_of_their_time_zone(
    convert, window, time_zone, returns
):
    X = returns.iloc[:, :3].tz_localize(time_zone)
    labels = pd.Index([convert(str(time)) for time in X.index])
    expected, actual = (
        RollingNetwork(MSTFilter(), window=window, step="ME").fit(table)
        for table in (X, X.set_axis(labels))
    )
    assert_frame_equal(actual.edges_.iloc[:, 1:], expected.edges_.iloc[:, 1:])
    for time, last_date in [
        ("2020-06-29", "2020-05-29"),
        ("2020-06-30", "2020-06-30"),
        (pd.Timestamp("2020-06-30", tz=time_zone).tz_convert("UTC"), "2020-06-30"),
    ]:
        assert str(actual.rows_at(time).index[-1]).startswith(last_date)


@pytest.mark.parametrize("window", ["20500ms", "20000000001ns"])
def test_window_and_step_may_be_finer_than_the_unit_of_the_index(window, returns):
    X = returns.iloc[:40, :3].set_axis(
        pd.date_range("2020", periods=40, freq="s", unit="s")
    )
    rolling = RollingNetwork(MSTFilter(), window=window, step="500ms").fit(X)
    assert_windows_equal(rolling, [X[stop - 21 : stop] for stop in range(22, 41)])


def test_expanding_windows_with_halflife_match_pandas_ewm(irregular_returns):
    X = irregular_returns
    rolling = RollingNetwork(MSTFilter(), window="expanding", halflife=15).fit(X)
    windows = [X[:stop] for stop in range(20, len(X) + 1)]
    assert_windows_equal(
        rolling, windows, lambda window: 0.5 ** (np.arange(len(window))[::-1] / 15)
    )
    last_edges = rolling.at("2030").edges_
    pairs = pd.MultiIndex.from_frame(last_edges.iloc[:, :2])
    expected = X.ewm(halflife=15).corr().loc[X.index[-1]].stack()
    assert_allclose(last_edges["correlation"], expected[pairs])


@pytest.mark.parametrize("representation", DATE_REPRESENTATIONS)
def test_windows_are_independent_of_date_representation(
    representation, irregular_returns
):
    X, time_column = DATE_REPRESENTATIONS[representation](irregular_returns)
    params = {"window": "60D", "step": "W"}
    expected = RollingNetwork(MSTFilter(), **params).fit(irregular_returns)
    actual = RollingNetwork(MSTFilter(), time_column=time_column, **params).fit(X)
    assert_frame_equal(actual.edges_.iloc[:, 1:], expected.edges_.iloc[:, 1:])
    assert_frame_equal(actual.at("2020-08-11").edges_, expected.at("2020-08-11").edges_)


def test_window_lookup_accepts_any_date_type(irregular_returns):
    rolling = RollingNetwork(MSTFilter(), window=40, step="ME")
    rolling.fit(irregular_returns.tz_localize("Asia/Tokyo"))
    for time in (
        "2020-07-19",
        date(2020, 7, 30),
        np.datetime64("2020-07-01"),
        pd.Timestamp("2020-07-04", tz="UTC"),
    ):
        assert rolling.rows_at(time).index[-1].month == 6
    with pytest.raises(KeyError, match="No window ends at or before"):
        rolling.at("2020-01-15")
    with pytest.raises(ValueError, match="needs dates"):
        rolling.fit(irregular_returns.to_numpy())


def test_stacked_matrices_from_pandas_are_accepted(irregular_returns):
    X = irregular_returns
    expected = RollingNetwork(MSTFilter(), window=50).fit(X)
    rolling = RollingNetwork(MSTFilter(), window=None)
    assert_frame_equal(rolling.fit(X.rolling(50).corr()).edges_, expected.edges_)
    assert len(rolling.fit(X.ewm(span=30).corr()).summary_) == len(X) - 1
    rolling.fit(X.groupby([X.index.year, X.index.quarter]).corr())
    assert_frame_equal(
        rolling.at((2020, 2)).edges_, MSTFilter().fit(X["2020-04":"2020-06"]).edges_
    )


def test_centrality_and_metrics_match_separate_fits(irregular_returns):
    X = irregular_returns
    metrics = {
        "start_time": lambda fitted, window: window.index[0],
        "max_correlation": lambda fitted, window: fitted.edges_["correlation"].max(),
    }
    rolling = RollingNetwork(PMFGFilter(), window=50, step=60, metrics=metrics).fit(X)
    for time, summary in rolling.summary_.iterrows():
        window = X[:time].tail(50)
        expected = PMFGFilter().fit(window)
        assert_frame_equal(
            rolling.centrality_.loc[time], expected.centrality(), check_names=False
        )
        assert summary[["start_time", "max_correlation"]].tolist() == [
            window.index[0],
            expected.edges_["correlation"].max(),
        ]

    metrics = {"cluster_count": lambda fitted, window: fitted.n_clusters_}
    rolling.set_params(estimator=CorrelationClustering(3), metrics=metrics).fit(X)
    assert (rolling.summary_["cluster_count"] == 3).all()
    assert not hasattr(rolling, "centrality_")
