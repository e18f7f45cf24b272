"""Custom measures and filters, including the manual's, work like built-in ones."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline

import sklearn_corrnet as corrnet
from sklearn_corrnet import BaseCorrelation, BaseFilter, correlation_matrix, plot
from sklearn_corrnet.base import Partition, Settings, Structure
from sklearn_corrnet.metrics import stability_score

from ..manual import ROOT, run_page
from ..references import compute_pairwise_correlation, list_edges


@pytest.fixture(scope="module")
def manual_namespace():
    """The global variables that the code in docs/extending.md defines."""
    return run_page(ROOT / "docs" / "extending.md")


@pytest.fixture
def custom_filter(manual_namespace):
    """The manual's filter, with the manual's measure."""
    measure = manual_namespace["LowerTail"](0.2)
    return manual_namespace["NearestNeighbours"](correlation=measure)


def test_callable_measure_equals_pandas(returns, rng):
    n_calls = 0

    def compute_cosine(x, y):
        nonlocal n_calls
        n_calls += 1
        return x @ y / np.sqrt((x @ x) * (y @ y))

    X = returns.mask(rng.random(returns.shape) < 0.2)
    X.iloc[10:, 3] = np.nan
    actual = correlation_matrix(X, compute_cosine)
    assert n_calls == 23 * 22 / 2  # Once per defined pair.
    assert_allclose(actual, X.corr(compute_cosine, 20).mask(np.eye(24) > 0, 1))


def test_custom_measure_supports_tiles_and_undefined_pairs(
    manual_namespace, returns, rng, use_small_tiles
):
    X = returns.mask(rng.random(returns.shape) < 0.1).to_numpy(copy=True)
    X[10:, 3] = np.nan
    X[:, 4] = 1.81
    is_in_tail = np.where(np.isnan(X), np.nan, np.nanquantile(X, 0.1, axis=0) >= X)
    expected = compute_pairwise_correlation(
        is_in_tail, lambda x, y: 2 * x @ y / sum(x + y), 20
    )
    use_small_tiles(5, 7)
    assert_allclose(correlation_matrix(X, manual_namespace["LowerTail"]()), expected)


def test_custom_filter_equals_kneighbors_graph(
    manual_namespace, returns, use_small_tiles
):
    use_small_tiles(5, 7)
    fitted = manual_namespace["NearestNeighbours"]().fit(returns)
    expected = kneighbors_graph(returns.T, 3, metric="correlation").toarray()
    assert_array_equal(fitted.adjacency_.toarray() != 0, expected + expected.T > 0)
    assert fitted.edges_["distance"].is_monotonic_increasing


def test_custom_filter_works_in_pipeline_and_grid_search(custom_filter, returns):
    pipeline = make_pipeline(corrnet.CopulaRankTransformer(), custom_filter)
    actual_edges = list_edges(pipeline.fit(returns)[-1])
    assert actual_edges == list_edges(clone(custom_filter).fit(returns))
    param_grid = {"n_neighbours": [1, 5, 15], "correlation__quantile": [0.01, 0.3]}
    search = GridSearchCV(custom_filter, param_grid, cv=2).fit(returns)
    assert search.best_params_ == {"n_neighbours": 5, "correlation__quantile": 0.3}


def test_custom_measure_works_in_clustering(custom_filter, returns):
    labels = [
        corrnet.CorrelationClustering(4, correlation=measure).fit(returns).labels_
        for measure in (custom_filter.correlation, "auto")
    ]
    assert adjusted_rand_score(*labels) == 1


def test_custom_filter_works_in_resamplers(custom_filter, returns):
    rolling = corrnet.RollingNetwork(custom_filter, window=200, step=200).fit(returns)
    assert list_edges(rolling) == list_edges(custom_filter.fit(returns.iloc[100:]))
    bootstrap = corrnet.BootstrapNetwork(custom_filter, n_resamples=20, random_state=0)
    assert 0.5 < bootstrap.fit(returns).edges_["reliability"].mean() < 1
    assert stability_score(custom_filter, returns.iloc[100:]) == 1


def test_custom_filter_and_measure_work_in_all_plots(custom_filter, returns):
    plt.switch_backend("agg")
    custom_filter.fit(returns)
    measure = custom_filter.correlation
    clustering = FrozenEstimator(
        corrnet.CorrelationClustering(4, correlation=measure).fit(returns)
    )
    rolling = corrnet.RollingNetwork(custom_filter, window=200, step=50).fit(returns)

    network = plot.NetworkDisplay.from_estimator(custom_filter, groups=clustering)
    assert len(network.edges_.get_segments()) == len(custom_filter.edges_)
    for estimator in custom_filter, clustering:
        heatmap = plot.CorrelationMatrixDisplay.from_estimator(estimator, returns)
        assert heatmap.title == "lower tail dependence"
        assert_allclose(heatmap.matrix, correlation_matrix(returns, measure))
    dendrogram = plot.DendrogramDisplay.from_estimator(clustering)
    assert len(dendrogram.branches_.get_paths()) == 23
    spectrum = plot.SpectrumDisplay.from_estimator(custom_filter, returns)
    assert len(spectrum.eigenvalues) == 24
    assert len(plot.RollingDisplay.from_estimator(rolling).summary) == 3
    for estimator in custom_filter, rolling:
        assert "lower tail dependence" in plot.explore(estimator).html
    plt.close("all")


def test_threshold_filter_uses_only_the_measures_own_p_values(custom_filter, returns):
    with pytest.raises(ValueError, match="Give a threshold"):
        corrnet.ThresholdFilter(correlation=custom_filter.correlation).fit(returns)

    class MeasureWithTest(type(custom_filter.correlation)):
        """A measure for which only consecutive features are significant."""

        has_test = True

        def p_values(self, prepared, pairs):
            return np.where(pairs.other == pairs.one + 1, 0, 1 - 1 / pairs.n_rows)

    estimator = corrnet.ThresholdFilter(correlation=MeasureWithTest())
    actual_edges = sorted(list_edges(estimator.fit(returns.to_numpy())))
    assert actual_edges == [(index, index + 1) for index in range(23)]


@pytest.mark.parametrize(
    ("compute_tile", "message"),
    [
        (lambda rows, columns: np.zeros(3), "tile of shape"),
        (lambda rows, columns: np.add.outer(rows, columns), r"must lie in \[-1, 1\]"),
        (lambda rows, columns: np.subtract.outer(rows, columns) / 99, "not symmetric"),
    ],
)
def test_invalid_tile_raises_an_error_that_names_the_measure(
    compute_tile, message, returns
):
    class InvalidMeasure(BaseCorrelation):
        def tile(self, prepared, row_indices, column_indices):
            return compute_tile(row_indices, column_indices)

    with pytest.raises(ValueError, match=f"InvalidMeasure.*{message}"):
        corrnet.MSTFilter(correlation=InvalidMeasure()).fit(returns)


def test_result_of_select_is_normalized_and_validated(returns):
    def fit_with_selection(*selection):
        class ConstantFilter(BaseFilter):
            def select(self, distances):
                return selection

        return ConstantFilter().fit(returns.assign(s2=1.0))

    # An edge, its duplicate, a self-loop, and a pair with the constant feature s2.
    fitted = fit_with_selection([1, 0, 3, 2], [0, 1, 3, 4], {"note": [7, 7, 8, 9]})
    edges = fitted.edges_[["source", "target", "note"]]
    assert edges.to_numpy().tolist() == [["s0", "s1", 7]]
    assert fit_with_selection([], []).edges_.empty
    for selection in ([0], [24]), ([-1], [2]), ([0.5], [1]), ([0, 1], [2]):
        with pytest.raises(ValueError, match="select must return"):
            fit_with_selection(*selection)


def test_any_estimator_with_a_structure_works_in_bootstrap_and_selector(returns):
    class SkewnessClustering(BaseEstimator):
        """Clusters the features by the sign of their skewness."""

        def fit(self, X, y=None):
            self.names_ = X.columns
            self.labels_ = pd.factorize(X.skew() > 0)[0]
            return self

        def structure(self):
            return Structure(self.names_, Settings(), partition=Partition(self.labels_))

    bootstrap = corrnet.BootstrapNetwork(SkewnessClustering(), n_resamples=5)
    assert len(bootstrap.fit(returns).cluster_stability_) == 2
    selector = corrnet.ClusterSelector(SkewnessClustering())
    assert selector.fit(returns).get_support().sum() == 2
