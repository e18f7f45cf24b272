"""The `memory` parameter: identical results, shared work and no stale entries."""

import pickle
import shutil
import threading

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import ClusterSelector, CorrelationClustering
from sklearn_corrnet.cluster import _cached_hierarchy, _clustering
from sklearn_corrnet.cluster._hierarchy import LINKAGES
from sklearn_corrnet.correlation import _pearson
from sklearn_corrnet.utils import _cache

CUTS = [{"n_clusters": 3}, {"n_clusters": 7}, {}, {"distance_threshold": 0.5}]


class CountingCovariance(EmpiricalCovariance):
    """A covariance estimator that counts the calls of `fit` across clones."""

    fit_count = 0

    def fit(self, X, y=None):
        CountingCovariance.fit_count += 1
        return super().fit(X, y)


@pytest.fixture(autouse=True)
def cache_small_poolings(monkeypatch):
    monkeypatch.setattr(_clustering, "_MAX_UNCACHED_POOLING_ENTRIES", 0)


def check_cached_fit(memory, X, y=None, sample_weight=None, **params):
    """Assert that a fit with `memory` equals a fit without it, and return it."""
    actual, expected = (
        CorrelationClustering(memory=value, **params).fit(X, y, sample_weight)
        for value in (memory, None)
    )
    assert_array_equal(actual.labels_, expected.labels_)
    assert_array_equal(actual.linkage_matrix_, expected.linkage_matrix_)
    assert_frame_equal(actual.summary(), expected.summary(), check_exact=True)
    assert actual.score(X) == expected.score(X)
    if hasattr(expected, "components_"):
        assert_array_equal(actual.transform(X), expected.transform(X))
    return actual


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("has_missing_values", [False, True])
def test_every_cut_is_identical(
    linkage, has_missing_values, returns, tmp_path, monkeypatch
):
    monkeypatch.setattr(_pearson, "MIN_FLOAT32_FEATURES", 2)
    if has_missing_values:
        returns.iloc[:200, :3] = np.nan
        returns.iloc[:, 5] = 1.0
    for distance in "copula", "absolute":
        for cut in CUTS:
            check_cached_fit(
                tmp_path, returns, linkage=linkage, distance=distance, **cut
            )


def test_changed_parameter_reads_no_stale_entry(returns, tmp_path):
    returns.iloc[:, ::3] *= -1
    returns.iloc[:270, 1] = np.nan
    for params in [
        {},
        {"align_signs": True},
        {"theta": 0.5},
        {"theta": 0.5, "bins": 3},
        {"min_periods": 50},
        {"singletons": ["s2"]},
        {"pooling": "pca"},
        {"min_cluster_size": 6},
        {"correlation": "pearson"},
        {"correlation": "kendall"},
        {"correlation": "partial"},
        {"correlation": EmpiricalCovariance()},
    ]:
        check_cached_fit(tmp_path, returns, n_clusters=4, **params)


def test_changed_input_reads_no_stale_entry(returns, tmp_path, rng):
    X = returns.to_numpy(copy=True)
    check_cached_fit(tmp_path, X)
    X[150, 7] = 1.0  # The same array, changed in place.
    check_cached_fit(tmp_path, X)
    for _ in range(2):
        check_cached_fit(tmp_path, X, sample_weight=rng.integers(3, size=len(X)))
    for y in X[:, 0], X[:, 1]:
        check_cached_fit(tmp_path, X, y, n_clusters=5)
    for other in X[:, ::-1], sparse.csr_array(X.clip(0)), np.corrcoef(X.T):
        check_cached_fit(tmp_path, other)


def test_changed_function_reads_no_stale_entry(returns, tmp_path):
    def make_measure(power):
        return lambda x, y: np.corrcoef(x, y)[0, 1] ** power

    for power in 1, 3:
        check_cached_fit(tmp_path, returns.iloc[:, :8], correlation=make_measure(power))


def test_unpicklable_measure_is_not_cached(returns, tmp_path):
    lock = threading.Lock()

    def correlate(x, y):
        with lock:
            return np.corrcoef(x, y)[0, 1] ** power

    for power in 1, 3:  # noqa: B007
        check_cached_fit(tmp_path, returns.iloc[:, :8], correlation=correlate)


@pytest.mark.parametrize("is_selector", [False, True])
def test_correlations_and_trees_are_computed_once(
    is_selector, returns, tmp_path, monkeypatch
):
    linkages, build_hierarchy = [], _cached_hierarchy.build_hierarchy

    def record_linkage(distances, linkage, *arguments):
        linkages.append(linkage)
        return build_hierarchy(distances, linkage, *arguments)

    monkeypatch.setattr(_cached_hierarchy, "build_hierarchy", record_linkage)
    monkeypatch.setattr(CountingCovariance, "fit_count", 0)
    grid = {
        "distance": ["absolute", "squared"],
        "linkage": ["ward", "single"],
        "n_clusters": [2, 3, 4],
    }
    for params in ParameterGrid(grid):
        clustering = CorrelationClustering(
            correlation=CountingCovariance(), memory=tmp_path, **params
        )
        estimator = (
            ClusterSelector(clustering=clustering) if is_selector else clustering
        )
        estimator.fit(returns)
    assert CountingCovariance.fit_count == 1
    assert linkages == ["ward", "single"] * 2


def test_selector_does_not_share_discounted_trees(returns, tmp_path):
    returns.iloc[:250, :6] = np.nan
    clustering = check_cached_fit(tmp_path, returns, distance_threshold=0.7)
    actual, expected = (
        ClusterSelector(clustering=clone(clustering).set_params(memory=memory)).fit(
            returns
        )
        for memory in (tmp_path, None)
    )
    assert_frame_equal(actual.summary(), expected.summary(), check_exact=True)
    assert_array_equal(
        actual.clustering_.linkage_matrix_, expected.clustering_.linkage_matrix_
    )


def test_parallel_pipeline_search_has_identical_scores(returns, tmp_path):
    grid = {
        "correlationclustering__linkage": ["ward", "average"],
        "correlationclustering__n_clusters": [2, 4],
    }
    actual, expected = (
        GridSearchCV(
            make_pipeline(CorrelationClustering(cut="height", memory=memory), Ridge()),
            grid,
            cv=2,
            n_jobs=n_jobs,
        )
        .fit(returns, returns["s0"])
        .cv_results_["mean_test_score"]
        for memory, n_jobs in [(str(tmp_path), 2), (None, None)]
    )
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("options", [{"compress": True}, {"mmap_mode": "r+"}], ids=str)
def test_fitted_attributes_do_not_alias_the_cache(options, returns, tmp_path):
    memory = joblib.Memory(tmp_path / "cache", verbose=0, **options)
    for _ in range(3):
        clustering = check_cached_fit(memory, returns)
        clustering.linkage_matrix_[:] = 0
    expected = clustering.transform(returns)
    shutil.rmtree(tmp_path / "cache")
    restored = pickle.loads(pickle.dumps(clustering))
    assert_array_equal(restored.transform(returns), expected)


def test_oversize_matrix_is_not_stored(returns, tmp_path, monkeypatch):
    monkeypatch.setattr(_cache, "_MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(_cache, "_MAX_STORED_BYTES", 0)
    X = np.tile(returns, 4)
    check_cached_fit(tmp_path, X, n_clusters=4)
    sizes = [path.stat().st_size for path in tmp_path.rglob("*.pkl")]
    assert max(sizes) < 8 * X.shape[1] ** 2


def test_cache_hit_repeats_the_random_walk_warning(returns, tmp_path):
    for _ in range(2):
        with pytest.warns(UserWarning, match="random walk"):
            CorrelationClustering(memory=tmp_path).fit(returns.cumsum())
