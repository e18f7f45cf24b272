"""`max_vif`, against a loop of ordinary regressions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from sklearn_corrnet import ClusterSelector

from ..strategies import seeds


def compute_vifs(X, sample_weight=None):
    """Return 1 / (1 - R^2) of each column's regression on the others."""
    if X.shape[1] == 1:
        return np.ones(1)
    vifs = []
    for index, column in enumerate(X.T):
        others = np.delete(X, index, axis=1)
        model = LinearRegression().fit(others, column, sample_weight)
        vifs.append(1 / (1 - model.score(others, column, sample_weight)))
    return np.array(vifs)


def select_by_vif(X, max_vif, **fit_params):
    """Fit a selector whose threshold drops only exact copies."""
    return ClusterSelector(threshold=1, max_vif=max_vif, correlation="pearson").fit(
        X, **fit_params
    )


@given(seed=seeds, max_vif=st.floats(1.5, 50), is_weighted=st.booleans())
def test_selection_equals_the_regression_loop(seed, max_vif, is_weighted):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(40, 7)) * 10.0 ** rng.uniform(-4, 0, 7)
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 7)) + noise
    weights, kept = rng.uniform(1, 3, 40) if is_weighted else None, np.arange(7)
    while (vifs := compute_vifs(X[:, kept], weights)).max() > max_vif:
        kept = np.delete(kept, vifs.round(9).argmax())
    summary = select_by_vif(X, max_vif, sample_weight=weights).summary().query("kept")
    assert_array_equal(summary.index, kept)
    assert_allclose(summary["vif"], vifs)


def test_total_of_other_columns_is_dropped(rng):
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "z"])
    X = X.assign(total=X.sum(axis=1), name=rng.choice(["x", "y"], 200))
    summary = ClusterSelector(max_vif=10).fit(X).summary()
    assert summary["kept"].tolist() == [True, True, True, False, True]
    assert summary["vif"].notna().tolist() == [True, True, True, False, False]
    assert summary.loc["total", "representative"] in ("a", "b", "z")


def test_more_features_than_samples(rng):
    X = rng.normal(size=(30, 200))
    kept = select_by_vif(X, 5).transform(X)
    assert 10 < kept.shape[1] < 30
    assert compute_vifs(kept).max() <= 5


@pytest.mark.parametrize("fraction", [0.05, 0.5])
def test_vifs_with_missing_values_are_those_of_pairwise_correlations(fraction, rng):
    X = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 20)) + 0.3 * rng.normal(
        size=(200, 20)
    )
    X = pd.DataFrame(X).mask(rng.random(X.shape) < fraction)
    summary = select_by_vif(X, 8).summary().query("kept")
    assert len(summary) >= 4
    assert summary["vif"].between(1, 8).all()
    assert_allclose(summary["vif"], np.linalg.inv(X[summary.index].corr()).diagonal())
