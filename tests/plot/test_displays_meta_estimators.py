"""Tests of the displays of a ClusterSelector and of a BootstrapNetwork."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PMFGFilter,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import (
    CorrelationMatrixDisplay,
    DendrogramDisplay,
    NetworkDisplay,
    SpectrumDisplay,
)

from .display_utils import agg_backend, get_legend_handles, get_strings  # noqa: F401


def make_bootstrap(estimator):
    """Wrap an estimator in a small, seeded bootstrap."""
    return BootstrapNetwork(estimator, n_resamples=20, random_state=0)


def get_marked_labels(display):
    """Return the leaf labels that have a marker, and assert that only they are bold."""
    texts = display.ax_.get_yticklabels()
    marked_texts = [texts[row] for row in display.kept_marks_.get_ydata()]
    assert marked_texts == [text for text in texts if text.get_fontweight() == "bold"]
    return set(get_strings(marked_texts))


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["alone", "last"])
def test_kept_features_are_marked(steps, returns):
    pipeline = make_pipeline(*steps, ClusterSelector(threshold=0.4)).fit(returns)
    expected = set(pipeline.get_feature_names_out())
    assert len(expected) == 4
    mst = MSTFilter().fit(returns.iloc[:, ::-1])
    for display in [
        DendrogramDisplay.from_estimator(pipeline),
        CorrelationMatrixDisplay.from_estimator(pipeline, returns),
        CorrelationMatrixDisplay.from_estimator(mst, groups=pipeline),
    ]:
        assert get_marked_labels(display) == expected

    display = NetworkDisplay.from_estimator(mst, groups=pipeline, n_names=4)
    is_kept = display.positions.index.isin(expected)
    assert_array_equal(display.kept_marks_.get_offsets(), display.positions[is_kept])
    assert (display.kept_marks_.get_sizes() > display.nodes_.get_sizes()[is_kept]).all()
    assert set(get_strings(display.texts_)) == expected
    cluster_labels = [f"cluster {label}" for label in range(4)]
    assert list(get_legend_handles(display)) == [*cluster_labels, "kept"]


def test_features_kept_by_supervised_selection_are_marked(returns):
    selector = ClusterSelector(threshold=0.4).fit(returns, returns.s0 - returns.s1)
    actual = get_marked_labels(DendrogramDisplay.from_estimator(selector))
    assert {"s0", "s1"} < actual == set(selector.get_feature_names_out())


@pytest.mark.parametrize("is_frame", [True, False])
def test_text_columns_of_selector_are_excluded(is_frame, returns):
    X = returns.copy()
    X.insert(2, "town", np.resize(["Ayr", "Ely"], 300))
    names = list(X if is_frame else map(str, range(25)))
    X = X if is_frame else X.to_numpy()
    selector = ClusterSelector(threshold=0.4).fit(X)
    heatmap = CorrelationMatrixDisplay.from_estimator(selector, X)
    assert_allclose(heatmap.matrix, returns.corr("spearman"))
    expected = set(np.array(names)[selector.support_]) - {names[2]}
    assert get_marked_labels(heatmap) == expected
    spectrum = SpectrumDisplay.from_estimator(selector, X)
    assert_allclose(spectrum.eigenvalues, np.linalg.eigvalsh(returns.corr())[::-1])


def test_large_dendrogram_labels_only_kept_features():
    X, _ = make_hcbm(200, 400, branching=[4], correlations=[0, 0.9], random_state=0)
    selector = ClusterSelector().fit(X)
    ax = DendrogramDisplay.from_estimator(selector).ax_
    labeled_features = list(map(int, get_strings(ax.get_yticklabels())))
    assert sorted(labeled_features) == np.flatnonzero(selector.support_).tolist()
    assert selector.clustering_.order_[ax.get_yticks()].tolist() == labeled_features


def test_bootstrap_edges_encode_reliability(returns):
    bootstrap = make_bootstrap(PMFGFilter()).fit(returns)
    edges = bootstrap.edges_
    endpoints = edges["source"], edges["target"]
    display = NetworkDisplay.from_estimator(bootstrap)
    segments = np.stack([display.positions.loc[names] for names in endpoints], axis=1)
    assert_allclose(display.edges_.get_segments(), segments)
    handles = get_legend_handles(display, "reliability")
    min_width, max_width = (handles[label].get_linewidth() for label in "01")
    assert max_width > 4 * min_width
    expected = min_width + (max_width - min_width) * edges["reliability"]
    assert_allclose(display.edges_.get_linewidths(), expected)

    matrix = CorrelationMatrixDisplay.from_estimator(bootstrap).matrix
    source, target = (returns.columns.get_indexer(names) for names in endpoints)
    assert_array_equal(matrix[source, target], edges["reliability"])
    assert np.isfinite(matrix).sum() == 2 * len(edges)


def test_bootstrap_cluster_labels_include_stability(returns):
    bootstrap = make_bootstrap(CorrelationClustering(6)).fit(returns)
    assert bootstrap.cluster_stability_.min() < 0.9
    expected = [
        f"{label} ({stability:.0%})"
        for label, stability in bootstrap.cluster_stability_.items()
    ]
    dendrogram = DendrogramDisplay.from_estimator(bootstrap)
    assert get_strings(dendrogram.cluster_texts_) == expected
    network = NetworkDisplay.from_estimator(MSTFilter().fit(returns), groups=bootstrap)
    assert list(get_legend_handles(network)) == [f"cluster {text}" for text in expected]

    heatmap = CorrelationMatrixDisplay.from_estimator(bootstrap)
    names = get_strings(heatmap.ax_.get_yticklabels())
    assert_array_equal(
        heatmap.im_.get_array(), bootstrap.co_occurrence_.loc[names, names]
    )
    assert (heatmap.title, heatmap.im_.get_clim()) == ("co-occurrence", (0, 1))


def test_bootstrap_between_nested_pipelines_is_unwrapped(returns):
    X = returns.assign(s3=1.0)
    inner = make_pipeline(VarianceThreshold(), FactorResidualizer(1), MSTFilter())
    pipeline = make_pipeline(StandardScaler(), make_bootstrap(inner)).fit(X)
    X_nonconstant = X.drop(columns="s3")
    network = NetworkDisplay.from_estimator(pipeline)
    assert list(network.positions.index) == list(X_nonconstant)
    residuals = FactorResidualizer(1).fit_transform(X_nonconstant.to_numpy())
    heatmap = CorrelationMatrixDisplay.from_estimator(pipeline, X)
    assert_allclose(heatmap.matrix, np.corrcoef(residuals.T))


def test_unsupported_estimators_raise_informative_errors(returns):
    with pytest.raises(NotFittedError):
        NetworkDisplay.from_estimator(make_bootstrap(MSTFilter()))
    with pytest.raises(ValueError, match="pass them as groups"):
        NetworkDisplay.from_estimator(ClusterSelector().fit(returns))
    with pytest.raises(ValueError, match="a CorrelationClustering"):
        DendrogramDisplay.from_estimator(make_bootstrap(MSTFilter()).fit(returns))
