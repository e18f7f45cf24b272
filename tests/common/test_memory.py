"""Peak memory as a job grows, and the refusal of jobs that exceed the limit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sklearn_corrnet as corrnet
from sklearn_corrnet.network._base import BaseFilter
from sklearn_corrnet.utils import _memory


def measure_peak_bytes(function, X):
    """Return the peak allocation of `function(X)`, after compiling its kernels."""
    function(X)
    tracemalloc.start()
    try:
        function(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def limit_memory(monkeypatch):
    """Leave 64 MiB available to the jobs that check their memory."""
    monkeypatch.setattr(_memory, "_get_available_bytes", lambda: 2**26)


def test_memory_of_batch_controls_is_independent_of_category_count(rng):
    X = pd.DataFrame(rng.normal(size=(4000, 10)))
    few, many = (
        measure_peak_bytes(
            corrnet.FactorResidualizer(controls=["batch", "site"]).fit,
            X.assign(
                batch=pd.Categorical(rng.integers(n_categories, size=4000)),
                site=pd.Categorical(rng.integers(n_categories, size=4000)),
            ),
        )
        for n_categories in (5, 500)
    )
    assert many < 2 * few


@pytest.mark.parametrize(
    ("edge_filter", "n_features", "max_matrices"),
    [(corrnet.MSTFilter(), 1200, 3), (corrnet.ThresholdFilter(0), 200, 18)],
    ids=["tree", "complete graph"],
)
def test_covariance_has_quadratic_memory(edge_filter, n_features, max_matrices, rng):
    X = rng.normal(size=(30, n_features))
    peak_bytes = measure_peak_bytes(corrnet.NetworkCovariance(edge_filter).fit, X)
    assert peak_bytes < max_matrices * 8 * n_features**2


@pytest.mark.usefixtures("limit_memory")
def test_rolling_output_is_refused_until_the_step_is_larger(rng):
    X = rng.normal(size=(20_000, 30))
    rolling = corrnet.RollingNetwork(corrnet.MSTFilter(), window=20)
    with pytest.raises(MemoryError, match=r"19,981 windows.*step larger than 1"):
        rolling.fit(X)
    assert len(rolling.set_params(step=1000).fit(X).summary_) == 20


@pytest.mark.usefixtures("limit_memory")
def test_embedding_is_refused_until_constant_columns_are_dropped(rng):
    X = rng.normal(size=(20, 6000)) * (np.arange(6000) % 2)
    with pytest.raises(MemoryError, match="3,000 constant columns"):
        corrnet.copula_embedding(X)
    assert corrnet.copula_embedding(X[:, 1::2]).shape == (3000, 20)


@pytest.mark.usefixtures("limit_memory")
def test_fit_transform_of_a_filter_is_refused_before_the_fit(rng):
    class FailingFilter(BaseFilter):
        def select(self, distances):
            raise AssertionError("The fit has started.")

    with pytest.raises(MemoryError, match="4,000 by 4,000"):
        FailingFilter().fit_transform(rng.normal(size=(20, 4000)))


@pytest.mark.usefixtures("limit_memory")
def test_sparse_frame_stays_sparse_unless_its_fill_value_is_not_zero(rng):
    matrix = sparse.random_array((100_000, 100), density=0.002, rng=rng)
    X = pd.DataFrame.sparse.from_spmatrix(matrix).add_prefix("c")
    X = X.astype(pd.SparseDtype(float, 0))
    actual = corrnet.correlation_matrix(X)
    assert actual.columns.equals(X.columns)
    assert_allclose(actual, corrnet.correlation_matrix(matrix))
    X["missing"] = pd.arrays.SparseArray(np.full(len(X), np.nan))
    with pytest.raises(MemoryError, match="dense float64"):
        corrnet.correlation_matrix(X)
