"""Tests of the content and the input validation of each display."""

import subprocess
import sys
from itertools import combinations

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import (
    CorrelationMatrixDisplay,
    DendrogramDisplay,
    NetworkDisplay,
    RollingDisplay,
    SpectrumDisplay,
)

from .display_utils import agg_backend, get_strings  # noqa: F401


def test_network_encodes_groups_sizes_and_signs(returns):
    X = returns * np.resize([1, 1, -1], 24)
    pmfg = PMFGFilter("absolute").fit(X)
    clustering = CorrelationClustering(4).fit(returns)
    _, ax = plt.subplots()
    display = NetworkDisplay.from_estimator(
        pmfg, groups=clustering, size="betweenness", ax=ax
    )
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    colors = [tuple(color) for color in display.nodes_.get_facecolors()]
    assert_array_equal(pd.factorize(pd.Series(colors))[0], clustering.labels_)
    areas, betweenness = display.nodes_.get_sizes(), pmfg.centrality()["betweenness"]
    assert np.corrcoef(areas, betweenness)[0, 1] == pytest.approx(1)
    is_dashed = [dashes is not None for _, dashes in display.edges_.get_linestyles()]
    assert is_dashed == (pmfg.edges_["correlation"] < 0).tolist()
    expected = [*(f"cluster {label}" for label in range(4)), "negative correlation"]
    assert get_strings(ax.get_legend().get_texts()) == expected

    assert NetworkDisplay.from_estimator(pmfg).positions.equals(display.positions)
    mst_display = NetworkDisplay.from_estimator(
        MSTFilter().fit(X), layout=display.positions[::-1]
    )
    assert mst_display.positions.equals(display.positions)


@pytest.mark.parametrize("layout", ["force", "planar"])
def test_node_labels_do_not_overlap(layout):
    pmfg = PMFGFilter().fit(load_breast_cancer(as_frame=True).data.iloc[:, :28])
    display = NetworkDisplay.from_estimator(pmfg, layout=layout)
    display.figure_.draw_without_rendering()
    bboxes = [text.get_window_extent() for text in display.texts_]
    assert len(bboxes) == 28
    assert not any(first.overlaps(second) for first, second in combinations(bboxes, 2))


def test_large_network_labels_highest_degree_nodes():
    pmfg = PMFGFilter().fit(make_hcbm(random_state=0)[0])
    display = NetworkDisplay.from_estimator(pmfg)
    labeled_nodes = list(map(int, get_strings(display.texts_)))
    degrees = pmfg.centrality()["degree"]
    assert degrees[labeled_nodes].tolist() == degrees.nlargest(25).tolist()


def test_heatmap_is_ordered_centered_and_outlined(returns):
    X = returns.iloc[:, :12]
    clustering = CorrelationClustering(3).fit(X)
    display = CorrelationMatrixDisplay.from_estimator(clustering, X)
    expected = X.iloc[:, clustering.order_].corr("spearman")
    assert_allclose(display.im_.get_array(), expected)
    assert display.im_.get_clim() == (-1, 1)
    assert get_strings(display.ax_.get_yticklabels()) == list(expected)
    cell_values = list(map(float, get_strings(display.texts_)))
    assert_allclose(cell_values, expected.stack(), atol=0.005)
    for outline, names in zip(
        display.ax_.patches, clustering.clusters_.values(), strict=True
    ):
        start = int(outline.get_x() + 0.5)
        assert set(expected.index[start : start + outline.get_width()]) == set(names)


def test_heatmap_scales_colors_to_partial_correlations(returns):
    pipeline = make_pipeline(PartialCorrelation(), MSTFilter("absolute")).fit(returns)
    for args in [pipeline[0]], [pipeline, returns]:
        display = CorrelationMatrixDisplay.from_estimator(*args)
        assert_allclose(display.matrix, pipeline[0].partial_correlation_)
        assert display.title == "partial correlation"
        assert -1 < display.im_.norm.vmin == -display.im_.norm.vmax


def test_dendrogram_matches_scipy(returns):
    clustering = CorrelationClustering(4, distance="squared", linkage="average")
    display = DendrogramDisplay.from_estimator(clustering.fit(returns))
    expected = hierarchy.dendrogram(
        clustering.linkage_matrix_, labels=list(returns), no_plot=True
    )
    assert get_strings(display.ax_.get_yticklabels()) == expected["ivl"]
    segments = np.stack(
        [expected["dcoord"], (np.array(expected["icoord"]) - 5) / 10], axis=2
    )
    segments = segments[np.argsort(segments[:, 1, 0])]
    assert_allclose(display.branches_.get_segments(), segments)
    height = display.cut_line_.get_xdata()[0]
    assert hierarchy.fcluster(clustering.linkage_matrix_, height, "distance").max() == 4
    assert "r²" in display.ax_.get_xlabel()


def test_dendrogram_draws_chain_deeper_than_recursion_limit():
    loadings = np.linspace(0.9, 0.1, 1500)
    matrix = np.maximum(np.outer(loadings, loadings), np.eye(1500))
    display = DendrogramDisplay.from_estimator(
        CorrelationClustering(linkage="single").fit(matrix)
    )
    display.figure_.canvas.draw()
    assert len(display.branches_.get_segments()) == 1499


def test_spectrum_shows_eigenvalues_and_marchenko_pastur_edge(returns):
    eigenvalues = np.linalg.eigvalsh(returns.corr())[::-1]
    edge = (1 + (24 / 300) ** 0.5) ** 2
    residualizer = FactorResidualizer(6).fit(returns)
    for display, expected in [
        (
            SpectrumDisplay.from_data(returns, kind="share"),
            np.append(eigenvalues, edge) / 24,
        ),
        (SpectrumDisplay.from_estimator(residualizer, returns), [*eigenvalues, edge]),
        (SpectrumDisplay.from_estimator(residualizer), [*eigenvalues[:6], edge]),
    ]:
        signal, noise, edge_line = (line.get_ydata() for line in display.ax_.lines)
        assert len(signal) == 4
        assert_allclose([*signal, *noise, edge_line[0]], expected)


@pytest.mark.parametrize(
    "convert_index",
    [
        lambda index: index,
        lambda index: index.astype(str),
        lambda index: index.to_period("D"),
    ],
    ids=["datetime", "string", "period"],
)
def test_rolling_panels_show_summary_columns(convert_index, returns):
    rolling = RollingNetwork(MSTFilter(), window=50, step=10)
    rolling.fit(returns.set_axis(convert_index(returns.index)))
    _, (_, ax) = plt.subplots(1, 2)
    display = RollingDisplay.from_estimator(rolling, ax=ax)
    display.figure_.canvas.draw()
    assert (display.ax_, len(display.axes_)) == (ax, 6)
    for panel, line in zip(display.axes_, display.lines_, strict=True):
        column = panel.get_title("left").replace(" ", "_")
        assert_array_equal(line.get_ydata(), rolling.summary_[column])


def test_labels_are_not_parsed_as_mathtext(returns):
    names = ["<b>x", "</script>", "$a_b$", r"$\nonsense{$", "_hidden"]
    X = returns.iloc[:, :5].set_axis(names, axis=1)
    clustering = CorrelationClustering(2).fit(X)
    for display, n_occurrences in [
        (NetworkDisplay.from_estimator(MSTFilter().fit(X), groups=names), 2),
        (CorrelationMatrixDisplay.from_estimator(clustering, X), 2),
        (DendrogramDisplay.from_estimator(clustering), 1),
    ]:
        display.figure_.canvas.draw()
        texts = [
            text
            for text in display.figure_.findobj(mpl.text.Text)
            if text.get_text() in names and text.get_visible()
        ]
        assert sorted(get_strings(texts)) == sorted(names * n_occurrences)
        assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("n_features", [1, 2, 5])
def test_degenerate_structures_have_finite_axis_limits(n_features, returns):
    X = returns.iloc[:, :n_features].assign(s0=1.0)
    edgeless = ThresholdFilter(0.99).fit(X)
    clustering = CorrelationClustering().fit(X)
    for display in [
        NetworkDisplay.from_estimator(edgeless, layout="planar", size="eigenvector"),
        CorrelationMatrixDisplay.from_estimator(edgeless),
        CorrelationMatrixDisplay.from_estimator(clustering, X),
        DendrogramDisplay.from_estimator(clustering),
        SpectrumDisplay.from_data(X),
    ]:
        display.figure_.canvas.draw()
        assert np.isfinite(display.ax_.axis()).all()


def test_invalid_arguments_raise_informative_errors(returns):
    mst = MSTFilter().fit(returns)
    with pytest.raises(NotFittedError):
        NetworkDisplay.from_estimator(MSTFilter())
    for estimator, kwargs, message in [
        (CorrelationClustering().fit(returns), {}, "estimator must be a filter"),
        (ThresholdFilter(0).fit(returns), {"layout": "planar"}, "not planar"),
        (mst, {"groups": [1, 2]}, "each of the 24 features; got 2 entries"),
        (mst, {"labels": {"other": "x"}}, "contains none of the names"),
        (mst, {"layout": {"other": (0, 0)}}, "no position for any"),
        (mst, {"layout": {"s0": (0, 0, 0)}}, r"finite \(x, y\); .* for 's0'"),
        (mst, {"color": "red"}, "color, if a string, must be one of 'degree'"),
        (mst, {"color": list(returns)}, "got 's0' for 's0'.*use groups"),
        (mst, {"size": {"s3": np.inf}}, "size must be finite; got inf for 's3'"),
        (mst, {"size": [None] * 24}, "size must contain at least one number"),
        (mst, {"size": np.ones((24, 2))}, r"24 features; got shape \(24, 2\)"),
        (mst, {"color": "degree", "norm": "log"}, "norm must be"),
        (mst, {"edge_range": 1}, r"must be \(low, high\)"),
        (mst, {"edge_range": (1, 0)}, r"edge_range\[1\] must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            NetworkDisplay.from_estimator(estimator, **kwargs)
    with pytest.raises(ValueError, match=r"[Pp]ass X"):
        CorrelationMatrixDisplay.from_estimator(CorrelationClustering().fit(returns))


def test_import_error_without_matplotlib_names_the_extra():
    script = "import sys; sys.modules['matplotlib'] = None; import sklearn_corrnet.plot"
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert 'pip install ".[plot]"' in process.stderr.splitlines()[-1]
