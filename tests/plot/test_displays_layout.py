"""Tests that each display stays inside its subplot, and that its parts are disjoint."""

import io
import pickle
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.transforms import Bbox
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer

from sklearn_corrnet import ClusterSelector, MSTFilter, PMFGFilter
from sklearn_corrnet.plot import (
    CorrelationMatrixDisplay,
    DendrogramDisplay,
    NetworkDisplay,
)

from .display_utils import agg_backend, get_legend_handles, get_strings  # noqa: F401


@pytest.fixture
def network_factory(returns):
    """A function that plots an MST, by default with groups and a colorbar."""
    mst = MSTFilter().fit(returns)
    groups = [f"sector {index % 5}" for index in range(24)]
    defaults = {"groups": groups, "color": "closeness"}
    return lambda **kwargs: NetworkDisplay.from_estimator(mst, **defaults | kwargs)


def get_bboxes(artists):
    """Return the bounding boxes of the visible artists."""
    return [artist.get_window_extent() for artist in artists if artist.get_visible()]


def get_legend_bboxes(display):
    """Return the bounding boxes of the legends and of the labeled colorbar."""
    cax = display.colorbar_.ax
    colorbar_bboxes = get_bboxes([cax, cax.yaxis.label, *cax.get_yticklabels()])
    return [*get_bboxes(display.legends_), Bbox.union(colorbar_bboxes)]


def get_graph_bbox(display):
    """Return the bounding box of the node centers."""
    centers = display.ax_.transData.transform(display.positions.to_numpy())
    return Bbox([centers.min(axis=0), centers.max(axis=0)])


def assert_disjoint_inside_subplot(bboxes, ax):
    """Assert that the boxes do not overlap, and are in the subplot within a pixel."""
    subplot = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    union = Bbox.union(bboxes)
    assert (union.min >= subplot.min - 1).all()
    assert (union.max <= subplot.max + 1).all()
    assert not any(first.overlaps(second) for first, second in combinations(bboxes, 2))


def assert_valid_network_layout(display):
    """Assert that legends and labels are neither clipped nor overlapping."""
    display.figure_.canvas.draw()
    legends = get_legend_bboxes(display)
    assert_disjoint_inside_subplot([*legends, get_graph_bbox(display)], display.ax_)
    assert_disjoint_inside_subplot([*legends, *get_bboxes(display.texts_)], display.ax_)


@pytest.mark.parametrize("dpi", [72, 200])
@pytest.mark.parametrize("layout", [None, "tight", "constrained", "deferred"])
def test_each_display_stays_inside_its_subplot(layout, dpi):
    X = load_breast_cancer(as_frame=True).data.iloc[:, :14]
    X = X.rename(columns={"mean area": "a name that goes on " * 8})
    selector = ClusterSelector().fit(X)
    pmfg = PMFGFilter().fit(X)
    figure, axes = plt.subplots(
        2, 2, figsize=(11, 8), layout=None if layout == "deferred" else layout
    )
    networks = [
        NetworkDisplay.from_estimator(pmfg, groups=groups, color=X.mean(), ax=ax)
        for groups, ax in [(selector, axes[0, 0]), (list(X), axes[1, 1])]
    ]
    dendrogram = DendrogramDisplay.from_estimator(selector, ax=axes[0, 1])
    heatmap = CorrelationMatrixDisplay.from_estimator(
        selector, X, groups=list(X), ax=axes[1, 0]
    )
    for ax in axes.flat:
        ax.set_title("A title that comes later")
    if layout == "deferred":
        figure.tight_layout()
    figure.set_dpi(dpi)

    for network in networks:
        assert len(get_bboxes(network.texts_)) >= 12
        assert_valid_network_layout(network)
    for display, extra_bboxes in [
        (dendrogram, get_bboxes([dendrogram.ax_.get_legend()])),
        (heatmap, [*get_legend_bboxes(heatmap), heatmap.dendrogram_ax_.bbox]),
    ]:
        ax = display.ax_
        leaf_bboxes = get_bboxes(ax.get_yticklabels())
        assert len(leaf_bboxes) == 14
        cluster_bbox = Bbox.union(get_bboxes(display.cluster_texts_))
        assert_disjoint_inside_subplot(
            [ax.bbox, Bbox.union(leaf_bboxes), cluster_bbox, *extra_bboxes], ax
        )
    ax = heatmap.ax_
    assert_disjoint_inside_subplot(get_bboxes(ax.get_xticklabels()), ax)
    assert_allclose(ax.bbox.width, ax.bbox.height)


def test_layout_is_updated_after_resize(network_factory):
    display = network_factory()
    display.figure_.savefig(io.BytesIO(), format="pdf", bbox_inches="tight")
    display.figure_.set_size_inches(6, 7)
    assert_valid_network_layout(display)


def test_layout_is_valid_in_insets_and_subfigures(network_factory):
    subfigures = plt.figure(figsize=(12, 5)).subfigures(1, 2)
    assert_valid_network_layout(network_factory(ax=subfigures[1].subplots()))
    parent_ax = subfigures[0].subplots()
    display = network_factory(ax=parent_ax.inset_axes((0.2, 0, 0.8, 0.9)))
    assert_valid_network_layout(display)
    expected = parent_ax.transAxes.transform([(0.2, 0), (1, 0.9)])
    assert_allclose(display.ax_.bbox.get_points(), expected)


def test_long_legend_is_truncated_with_ellipsis(network_factory, returns):
    _, ax = plt.subplots(figsize=(4, 3.4))
    display = network_factory(groups=ClusterSelector().fit(returns), ax=ax)
    assert {"cluster 0", "…", "kept"} < set(get_legend_handles(display))
    assert_valid_network_layout(display)


def test_graph_expands_without_legends(network_factory):
    default, removed, disabled = (
        network_factory(ax=plt.subplots(figsize=(4, 6))[1], color=None, legend=legend)
        for legend in (True, True, False)
    )
    for legend in removed.legends_:
        legend.remove()
    removed.figure_.canvas.draw()
    assert (disabled.legends_, disabled.ax_.get_legend()) == ([], None)
    assert_allclose(get_graph_bbox(removed).extents, get_graph_bbox(disabled).extents)
    assert get_graph_bbox(disabled).width > 1.2 * get_graph_bbox(default).width


def test_user_axis_limits_are_preserved(network_factory):
    display = network_factory()
    x, y = display.positions.loc["s5"]
    limits = display.ax_.axis((x - 0.1, x + 0.1, y - 0.1, y + 0.1))
    display.figure_.set_size_inches(8, 8)
    display.figure_.canvas.draw()
    assert display.ax_.axis() == limits
    assert get_strings(text for text in display.texts_ if text.get_visible()) == ["s5"]


def test_cleared_axes_return_to_original_position(returns):
    figure, ax = plt.subplots()
    original_bbox = ax.bbox.frozen()
    DendrogramDisplay.from_estimator(ClusterSelector().fit(returns), ax=ax)
    assert ax.bbox.width < 0.9 * original_bbox.width
    ax.clear()
    figure.canvas.draw()
    assert_allclose(ax.bbox.extents, original_bbox.extents)


def test_overlapping_labels_are_hidden_unless_n_names_is_set(network_factory, returns):
    labels = [f"the column {name}" for name in returns]
    _, axes = plt.subplots(2, figsize=(3, 2))
    n_default, n_requested = (
        len(get_bboxes(network_factory(labels=labels, n_names=n_names, ax=ax).texts_))
        for n_names, ax in zip([None, 24], axes, strict=True)
    )
    assert 0 < n_default < n_requested == 24


def test_label_without_leader_line_is_nearest_to_its_node():
    pmfg = PMFGFilter("absolute").fit(load_breast_cancer(as_frame=True).data)
    display = NetworkDisplay.from_estimator(pmfg, size=None)
    display.figure_.canvas.draw()
    centers = display.ax_.transData.transform(display.positions.to_numpy())
    n_leader_lines = sum(map(len, display.ax_.collections[-1].get_segments())) // 2
    nearest_nodes = [
        np.hypot(*(centers - centers.clip(bbox.min, bbox.max)).T).argmin()
        for bbox in get_bboxes(display.texts_)
    ]
    is_ambiguous = display.positions.index[nearest_nodes] != get_strings(display.texts_)
    assert is_ambiguous.sum() <= n_leader_lines <= 3


def test_truncated_labels_keep_prefix_and_suffix(returns):
    X = returns.add_prefix("numeric__" + "scaled_" * 20)
    ax = DendrogramDisplay.from_estimator(ClusterSelector().fit(X)).ax_
    labels = get_strings(ax.get_yticklabels())
    assert all(label.startswith("numeric__") and "…" in label for label in labels)
    assert sorted(label.split("_")[-1] for label in labels) == sorted(returns)


def test_unpickled_figure_renders_identically(network_factory):
    original = network_factory().figure_
    images = []
    for figure in original, pickle.loads(pickle.dumps(original)):
        figure.savefig(buffer := io.BytesIO(), format="rgba")
        images.append(np.frombuffer(buffer.getvalue(), np.uint8))
    assert np.array_equal(*images)
