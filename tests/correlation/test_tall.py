"""Tests of data with so many samples that they are processed in batches."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sklearn_corrnet import CorrelationClustering, MSTFilter, correlation_matrix
from sklearn_corrnet.correlation._spectrum import Spectrum

N_SAMPLES = 40_000


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_pearson_is_accurate_if_pilot_samples_are_unrepresentative(
    order, is_weighted, rng
):
    X_unscaled = rng.normal(size=(N_SAMPLES, 7)) + rng.normal(size=(N_SAMPLES, 1))
    X_unscaled[:, 1] = np.arange(N_SAMPLES) == 1
    X_unscaled[:, 2] = np.arange(N_SAMPLES) % (N_SAMPLES // 512 + 1) > 0
    X_unscaled[:, 3] = 0.1
    X_unscaled[:, 4] = X_unscaled[:, 4].round()
    X_unscaled[1, 5] = 1e150
    X = np.array(X_unscaled * [1e300, 1e-300, 1, 1, 1, 1e150, 1], order=order)
    X[:, 4] += 1e12
    repeats = rng.integers(1, 4, N_SAMPLES) if is_weighted else np.ones(N_SAMPLES, int)
    X_repeated = X_unscaled.repeat(repeats, axis=0) / [1, 1, 1, 1, 1, 1e150, 1]
    expected = pd.DataFrame(X_repeated).corr().to_numpy(copy=True)
    expected[3, 3] = 1

    sample_weight = repeats if is_weighted else None
    actual = correlation_matrix(X, sample_weight=sample_weight)
    assert_allclose(actual, expected, atol=1e-12)
    edges = MSTFilter().fit(X, sample_weight=sample_weight).edges_
    assert_allclose(edges["correlation"], expected[edges["source"], edges["target"]])


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_mixed_missing_patterns_match_pandas(method, rng):
    X = rng.normal(size=(N_SAMPLES, 9)) + rng.normal(size=(N_SAMPLES, 1))
    X = pd.DataFrame(X).round(1)
    X.iloc[0] = np.nan
    X.iloc[:-99, 1] = np.nan
    X.iloc[::3, 2:4] = np.nan
    X.iloc[-90:, 4] = np.nan
    actual = correlation_matrix(np.ascontiguousarray(X), method)
    assert_allclose(actual, X.corr(method, min_periods=20), atol=1e-12)


@pytest.mark.parametrize("shape", [(400, 30), (30, 400)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_clusters_and_eigenvalues_are_independent_of_batch_size(
    shape, is_weighted, monkeypatch, rng
):
    n_samples, n_features = shape
    X = rng.normal(size=shape)
    X += rng.normal(size=(n_samples, 3))[:, np.arange(n_features) % 3]
    X[rng.random(shape) < 0.05] = np.nan
    X[3:, 4] = np.nan
    X[:, 5] = 1
    sample_weight = 1 + rng.random(n_samples) if is_weighted else None
    expected = CorrelationClustering().fit(X, sample_weight=sample_weight)
    expected_eigenvalues = Spectrum.from_data(X.T).eigenvalues

    monkeypatch.setattr(
        "sklearn_corrnet.correlation._spectrum._ENTRIES_PER_BATCH", 1000
    )
    monkeypatch.setattr(
        "sklearn_corrnet.cluster._membership._BATCH_ENTRIES", 2 * n_samples
    )
    actual = CorrelationClustering().fit(X, sample_weight=sample_weight)
    assert_frame_equal(actual.summary(), expected.summary())
    actual_eigenvalues = Spectrum.from_data(X.T).eigenvalues
    assert_allclose(actual_eigenvalues, expected_eigenvalues, atol=1e-10)
