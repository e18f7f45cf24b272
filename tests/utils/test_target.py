"""Supported and unsupported types of the target `y`."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_corrnet import ClusterSelector, CorrelationClustering

# Each function derives a target of another type from a continuous target.
VALID_TARGETS = {
    "list": lambda y: y.tolist(),
    "durations": lambda y: pd.to_timedelta(y, unit="D"),
    "NumPy durations": lambda y: pd.to_timedelta(y, unit="D").to_numpy(),
    "decimals": lambda y: [Decimal(str(value)) for value in y],
    "missing values": lambda y: np.where(np.arange(len(y)) % 9, y, np.nan),
    "masked": lambda y: np.ma.masked_equal(np.where(np.arange(len(y)) % 9, y, 99), 99),
    "strings": lambda y: np.array(["low", "middle", "high"])[
        np.digitize(y, [-0.5, 0.5])
    ],
    "strings with NaN": lambda y: pd.Series(np.where(y > 0, "a", "b")).mask(y > 2),
    "categorical": lambda y: pd.qcut(y, 4),
    "nullable boolean": lambda y: pd.Series(y > 0, dtype="boolean").mask(y > 2),
    "polars": lambda y: pl.Series(y),
    "two columns": lambda y: pd.DataFrame(
        {"value": y, "label": np.where(y > 0, "a", "b")}
    ),
}
INVALID_TARGETS = {
    "structured array": lambda y: np.rec.fromarrays([y > 0, np.abs(y)]),
    "unique ids": lambda y: [f"id{index}" for index in range(len(y))],
    "sets": lambda y: pd.Series([{value > 0} for value in y]),
    "infinity": lambda y: np.r_[np.inf, y[1:]],
    "all NaN": lambda y: y * np.nan,
}


@pytest.fixture
def regression_data(rng):
    """A target `y` and three noisy copies `X`; feature 1 has the least noise."""
    y = rng.normal(size=800)
    X = y[:, None] + rng.normal(size=(800, 3)) * [0.35, 0.02, 0.35]
    return X, y


@pytest.mark.parametrize("target_type", VALID_TARGETS)
def test_valid_target_selects_best_predictor(target_type, regression_data):
    X, y_continuous = regression_data
    y = VALID_TARGETS[target_type](y_continuous)
    selector = ClusterSelector(keep="target", cut="height").fit(X, y)
    assert selector.get_support(indices=True).tolist() == [1]
    assert CorrelationClustering().fit(X, y).cut_ == "target"


@pytest.mark.parametrize("target_type", INVALID_TARGETS)
def test_invalid_target_raises_if_required_and_warns_otherwise(
    target_type, regression_data
):
    X, y_continuous = regression_data
    y = INVALID_TARGETS[target_type](y_continuous)
    for estimator in (
        ClusterSelector(keep="target"),
        CorrelationClustering(cut="target"),
    ):
        with pytest.raises(ValueError, match="The target y"):
            estimator.fit(X, y)
    for estimator in ClusterSelector(), CorrelationClustering():
        with pytest.warns(UserWarning, match="y is ignored"):
            actual = estimator.fit_transform(X, y)
        assert_array_equal(actual, estimator.fit_transform(X))
