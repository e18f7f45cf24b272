"""Tests of the extraction of correlations from the estimators of rolling windows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_corrnet import (
    BootstrapNetwork,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
)
from sklearn_corrnet.plot._estimators import compute_estimator_correlations


@pytest.mark.parametrize(
    "transformers",
    [[], [FunctionTransformer()], [PartialCorrelation(0.1)], [PMFGFilter()]],
    ids=str,
)
def test_subsample_may_resemble_malformed_matrix(transformers, rng):
    X = rng.normal(size=(16, 8))
    X[8:] = np.cov(rng.normal(size=(8, 30)))
    window = X[8:]
    rolling = RollingNetwork(
        make_pipeline(*transformers, MSTFilter()), window=8, step=8
    ).fit(X)
    fitted = rolling.at(rolling.summary_.index[-1])
    with pytest.raises(ValueError, match="matrix"):
        compute_estimator_correlations(fitted, window)

    actual = compute_estimator_correlations(fitted, window, is_subsample=True)
    # Duplicated rows have the same correlations, and do not form a square matrix.
    expected = compute_estimator_correlations(fitted, np.vstack([window, window]))
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        MSTFilter(correlation="spearman"),
        make_pipeline(PartialCorrelation(), MSTFilter()),
        make_pipeline(PMFGFilter(), MSTFilter()),
        make_pipeline(PartialCorrelation(), FunctionTransformer(abs), MSTFilter()),
    ],
    ids=["spearman", "partial", "filtered", "transformed"],
)
def test_is_subsample_does_not_change_values(estimator, is_weighted, returns):
    rolling = RollingNetwork(
        estimator, window=300, halflife=50 if is_weighted else None
    )
    fitted = rolling.fit(returns).at(returns.index[-1])
    weights = 0.5 ** (np.arange(300)[::-1] / 50) if is_weighted else None
    actual = compute_estimator_correlations(fitted, returns, weights, is_subsample=True)
    expected = compute_estimator_correlations(fitted, returns, weights)
    assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("is_resampled", [False, True])
def test_frozen_matrix_step_is_applied_to_subsample(is_resampled, returns):
    frozen = FrozenEstimator(PartialCorrelation().fit(returns[:150]))
    window = returns[150:]
    estimator = make_pipeline(frozen, MSTFilter())
    if is_resampled:
        estimator = BootstrapNetwork(estimator, n_resamples=2, random_state=0)
    estimator.fit(window)
    actual = compute_estimator_correlations(estimator, window, is_subsample=True)
    assert_allclose(actual, frozen.transform(window))
