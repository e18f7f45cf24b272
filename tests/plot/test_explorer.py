"""Tests of the explorer's payload and input validation. They need no browser."""

import json
import re
import zlib
from base64 import b64decode

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CopulaRankTransformer,
    CorrelationClustering,
    FactorResidualizer,
    Increments,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import explore
from sklearn_corrnet.plot._explorer import explore as explore_module
from sklearn_corrnet.plot._explorer.encoding import quantize_correlations


def extract_payload(explorer):
    """Parse the JSON data that is embedded in the explorer's HTML."""
    return json.loads(re.search(r'application/json">(.*?)</script>', explorer.html)[1])


def decode_array(encoded):
    """Decompress and unshuffle an array of the payload."""
    dtype = np.dtype(encoded["dtype"])
    shuffled = np.frombuffer(zlib.decompress(b64decode(encoded["base64"])), np.uint8)
    return shuffled.reshape(dtype.itemsize, -1).T.copy().view(dtype).ravel()


def decode_heatmaps(explorer):
    """Return the correlation matrix that the page shows for each window."""
    payload, heatmaps = extract_payload(explorer), []
    for chunk in payload["chunks"]:
        zigzag = decode_array(chunk["cells"]).view(np.uint16).astype(int)
        deltas = np.where(zigzag % 2, -(zigzag + 1) // 2, zigzag // 2)
        rows = deltas.reshape(len(chunk["edgeOffsets"]) - 1, -1).cumsum(axis=0)
        for row in rows.astype(np.int16):
            quantized = np.where(row == payload["missingSentinel"], np.nan, row)
            matrix = squareform(quantized / 10 ** payload["decimals"], checks=False)
            np.fill_diagonal(matrix, 1)
            heatmaps.append(pd.DataFrame(matrix, payload["names"], payload["names"]))
    return heatmaps


def assert_equals_rounded(actual, expected, decimals=3):
    """Assert that ``actual`` equals ``expected`` rounded to ``decimals``."""
    assert_allclose(actual, np.round(expected, decimals), atol=1e-12)


def compute_weighted_pearson(X, sample_weight):
    """Compute the weighted Pearson correlation matrix with ``np.cov``."""
    covariance = np.cov(X.T, aweights=sample_weight)
    variances = covariance.diagonal()
    return covariance / np.sqrt(np.outer(variances, variances))


def test_quantization_matches_python_rounding_near_ties():
    values = np.arange(-10_000, 10_001, 5) / 10_000
    actual = [f"{n / 1000:z.3f}" for n in quantize_correlations(values, 3).tolist()]
    assert actual == [f"{value:z.3f}" for value in values.tolist()]


def test_small_correlations_have_four_decimals(rng):
    X = pd.DataFrame(rng.normal(size=(5000, 6)))
    (heatmap,) = decode_heatmaps(explore(MSTFilter().fit(X), X=X))
    assert_equals_rounded(heatmap, X.corr(), decimals=4)


PIPELINE_STEPS = {
    "spearman": [PMFGFilter(correlation="spearman")],
    "kendall": [MSTFilter(correlation="kendall")],
    "mutual_information": [MSTFilter(correlation="mutual_information")],
    "copula": [MSTFilter("copula", theta=0.5)],
    "significance": [ThresholdFilter()],
    "partial": [ThresholdFilter(correlation="partial")],
    "ranks": [CopulaRankTransformer(), PartialCorrelation(), PMFGFilter("absolute")],
    "residuals": [Increments(), FactorResidualizer(controls="s0"), MSTFilter()],
    "selector": [ClusterSelector(threshold=0.55), StandardScaler(), MSTFilter()],
    "two_filters": [PMFGFilter(), MSTFilter()],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("steps", PIPELINE_STEPS.values(), ids=PIPELINE_STEPS)
def test_x_must_be_equivalent_to_training_data(steps, dtype, returns, rng):
    X = returns.mask(rng.random(returns.shape) < 0.02)
    X.iloc[:150, 3] = np.nan
    X = X.astype(np.float32).astype(dtype)
    fitted = make_pipeline(*steps).fit(X)
    network = fitted[-1].structure().network
    reordered = X.iloc[:, ::-1].assign(unused="a")
    for X_equivalent in X.astype(float), X.astype(np.float32), reordered:
        (heatmap,) = decode_heatmaps(explore(fitted, X=X_equivalent))
        actual = heatmap.to_numpy()[network.source, network.target]
        assert_equals_rounded(actual, network.correlation)
    with pytest.raises(ValueError, match=r"X contradicts \d+ of the \d+ fitted edges"):
        explore(fitted, X=X.iloc[10:])


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.from_pandas])
def test_samples_and_correlation_matrix_are_interchangeable(convert_frame, returns):
    reordered = returns[returns.columns[::-1]]
    for X_train in returns, returns.corr():
        fitted = MSTFilter().fit(convert_frame(X_train))
        for X in reordered, reordered.corr():
            (heatmap,) = decode_heatmaps(explore(fitted, X=convert_frame(X)))
            assert_equals_rounded(heatmap, returns.corr())


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_mismatch_error_names_the_edge(value, returns):
    fitted, matrix = MSTFilter().fit(returns), returns.corr()
    source, target = fitted.edges_.loc[5, ["source", "target"]]
    matrix.loc[source, target] = matrix.loc[target, source] = value
    with pytest.raises(ValueError, match=f"1 of the 23 .* '{source}' and '{target}'"):
        explore(fitted, X=matrix)


def test_heatmap_uses_sample_weight_of_fit(returns, rng):
    sample_weight = rng.exponential(size=len(returns))
    expected = compute_weighted_pearson(returns, sample_weight)
    for estimator in MSTFilter(), BootstrapNetwork(MSTFilter(), n_resamples=2):
        fitted = estimator.fit(returns, sample_weight=sample_weight)
        for X in returns, pd.DataFrame(expected, columns=returns.columns):
            (heatmap,) = decode_heatmaps(explore(fitted, X=X))
            assert_equals_rounded(heatmap, expected)
        with pytest.raises(ValueError, match="contradicts"):
            explore(fitted, X=returns[::-1])


def test_heatmap_uses_halflife_of_window(returns):
    sample_weight = 0.5 ** (np.arange(300)[::-1] / 30)
    rolling = RollingNetwork(MSTFilter(), window=300, halflife=30)
    (heatmap,) = decode_heatmaps(explore(rolling.fit(returns)))
    assert_equals_rounded(heatmap, compute_weighted_pearson(returns, sample_weight))

    rolling.set_params(estimator=make_pipeline(PartialCorrelation(), MSTFilter()))
    (heatmap,) = decode_heatmaps(explore(rolling.fit(returns)))
    expected = PartialCorrelation().fit_transform(returns, sample_weight=sample_weight)
    assert_equals_rounded(heatmap, expected)


def test_each_window_has_a_heatmap_even_if_all_values_are_missing(returns):
    returns.iloc[100:160] = np.nan
    rolling = RollingNetwork(MSTFilter(), window=40, step=20).fit(returns)
    heatmaps = decode_heatmaps(explore(rolling))
    for time, heatmap in zip(rolling.summary_.index, heatmaps, strict=True):
        expected = rolling.rows_at(time).corr().mask(np.eye(24, dtype=bool), 1)
        assert_equals_rounded(heatmap, expected)


@pytest.mark.parametrize("halflife", [None, 20])
def test_window_may_resemble_a_malformed_matrix(halflife, rng):
    X = rng.normal(size=(16, 8))
    X[8:] = np.cov(rng.normal(size=(8, 30)))
    rolling = RollingNetwork(MSTFilter(), window=8, step=8, halflife=halflife).fit(X)
    sample_weight = halflife and 0.5 ** (np.arange(8)[::-1] / halflife)
    heatmap = decode_heatmaps(explore(rolling))[1]
    assert_equals_rounded(heatmap, compute_weighted_pearson(X[8:], sample_weight))


def test_rolling_pipeline_validates_x(returns):
    prices = returns.cumsum()
    rolling = RollingNetwork(MSTFilter(), window=100, step=50)
    fitted = FrozenEstimator(make_pipeline(Increments(), rolling).fit(prices))
    assert explore(fitted, X=prices[prices.columns[::-1]]).html == explore(fitted).html
    with pytest.raises(ValueError, match="contradicts"):
        explore(fitted, X=returns)
    with pytest.raises(ValueError, match="the 5 fitted windows; got 3"):
        explore(fitted, X=prices.iloc[100:])


def test_rolling_network_with_time_column(returns):
    rolling = RollingNetwork(MSTFilter(), window=150, step=150, time_column="day")
    X = pl.from_pandas(returns.rename_axis("day").reset_index())
    heatmaps = decode_heatmaps(explore(rolling.fit(X), X=X))
    assert_equals_rounded(heatmaps[1], returns[150:].corr())


def test_feature_names_can_be_tuples(returns):
    returns.columns = pd.MultiIndex.from_product([list("ba"), range(12)])
    rolling = RollingNetwork(MSTFilter(), window=150, step=150).fit(returns)
    explorer = explore(rolling, labels={("b", 1): "second"}, X=returns)
    assert extract_payload(explorer)["labels"][:2] == ["('b', 0)", "second"]


def test_precomputed_windows_can_have_different_features(returns):
    matrices = {"a": returns.iloc[:150, 2:].corr(), "b": returns.iloc[150:].corr()}
    rolling = RollingNetwork(MSTFilter(), window=None).fit(matrices)
    heatmaps = decode_heatmaps(explore(rolling, X=matrices))
    for heatmap, matrix in zip(heatmaps, matrices.values(), strict=True):
        assert_equals_rounded(heatmap.loc[matrix.index, matrix.columns], matrix)
    assert heatmaps[0].loc["s0", "s2":].drop("s0").isna().all()
    with pytest.raises(ValueError, match="the 2 fitted windows; got no matrix for 'b'"):
        explore(rolling, X={"a": matrices["a"]})
    with pytest.raises(ValueError, match="the 2 fitted windows; got a single table"):
        explore(rolling, X=returns)


def test_precomputed_windows_can_be_a_stacked_frame(returns):
    stacked = returns.groupby(returns.index.year).corr()
    rolling = RollingNetwork(MSTFilter(), window=None).fit(stacked)
    heatmaps = decode_heatmaps(explore(rolling, X=stacked))
    assert_equals_rounded(heatmaps[1], stacked.loc[2021])


def test_color_by_centrality_has_values_for_each_window(returns):
    rolling = RollingNetwork(MSTFilter(), window=100, step=100).fit(returns)
    payload = extract_payload(explore(rolling, color="closeness"))
    attribute = payload["nodeAttributes"][payload["colorScale"]["attributeIndex"]]
    actual = decode_array(attribute["values"])
    assert_array_equal(actual, rolling.centrality_["closeness"])


def test_summary_series_are_the_numeric_columns(returns):
    metrics = {
        "text": lambda *_: "text",
        "all_missing": lambda *_: np.nan,
        "n_samples": lambda _, X: len(X) if X.index[0].month > 1 else None,
    }
    rolling = RollingNetwork(MSTFilter(), window=100, step=100, metrics=metrics)
    series = {
        entry["name"]: decode_array(entry["values"])
        for entry in extract_payload(explore(rolling.fit(returns)))["summarySeries"]
    }
    assert list(series) == list(rolling.summary_.columns.drop("text"))
    assert_array_equal(series["n_samples"], [np.nan, 100, 100])


@pytest.mark.parametrize("estimator", [PMFGFilter(), ThresholdFilter()], ids=str)
def test_nodes_move_little_between_windows_and_stay_separated(estimator):
    X, _ = make_hcbm(260, 150, random_state=0)
    rolling = RollingNetwork(estimator, window=60, step=5).fit(X)
    chunks = extract_payload(explore(rolling))["chunks"]
    layouts = np.concatenate([decode_array(chunk["coordinates"]) for chunk in chunks])
    layouts = layouts.reshape(41, 150, 2)
    assert np.linalg.norm(np.diff(layouts, axis=0), axis=2).max() < 0.05
    for layout in layouts:
        assert pdist(layout).min() > 0.3 / np.sqrt(150)


def test_page_size_extrapolates_to_under_60_megabytes_for_263_windows():
    n_windows = 18
    X, _ = make_hcbm(126 + 5 * (n_windows - 1), 466, random_state=0)
    explorer = explore(RollingNetwork(PMFGFilter(), window=126, step=5).fit(X))
    assert len(explorer.html) / n_windows < 60e6 / 263


@pytest.mark.parametrize(
    ("limit_name", "count"),
    [
        ("MAX_FEATURES", 24),
        ("MAX_EDGES_PER_WINDOW", 23),
        ("MAX_TOTAL_CELLS", 3 * 24**2),
        ("MAX_TOTAL_EDGES", 3 * 23),
    ],
)
def test_size_limits_are_inclusive(limit_name, count, returns, monkeypatch):
    rolling = RollingNetwork(MSTFilter(), window=100, step=100).fit(returns)
    monkeypatch.setattr(explore_module, limit_name, count)
    explore(rolling)
    monkeypatch.setattr(explore_module, limit_name, count - 1)
    with pytest.raises(ValueError, match=f"at most {count - 1:,} .* got {count:,}"):
        explore(rolling)


def test_more_than_5000_features_raise(rng):
    with pytest.raises(ValueError, match="at most 5,000 features; got 5,001"):
        explore(MSTFilter().fit(rng.normal(size=(9, 5001))))


def test_unfitted_estimators_and_clusterers_raise(returns):
    clustering = CorrelationClustering(3)
    for estimator in (
        clustering,
        RollingNetwork(clustering, window=200, step=50),
        BootstrapNetwork(clustering, n_resamples=2),
    ):
        with pytest.raises(NotFittedError):
            explore(estimator)
        with pytest.raises(ValueError, match="needs a filter"):
            explore(estimator.fit(returns))


def test_unknown_centrality_name_raises(returns):
    with pytest.raises(ValueError, match="color, if a string"):
        explore(MSTFilter().fit(returns), color="red")


def test_save_writes_the_html_attribute(returns, tmp_path):
    explorer = explore(MSTFilter().fit(returns), labels={"s0": "株式"})
    explorer.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == explorer.html
