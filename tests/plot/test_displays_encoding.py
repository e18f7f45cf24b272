"""Tests that colors, sizes, widths and their legends encode the correct values."""

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import Normalize, to_hex
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    CorrelationClustering,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import (
    CorrelationMatrixDisplay,
    DendrogramDisplay,
    NetworkDisplay,
)
from sklearn_corrnet.plot._scales import build_norm, compute_ticks, format_ticks
from sklearn_corrnet.plot._style import NEUTRAL_COLOR

from .display_utils import (
    agg_backend,  # noqa: F401
    get_legend_handles,
    get_strings,
    parse_number,
)

plot_network = NetworkDisplay.from_estimator
VIRIDIS = mpl.colormaps["viridis"]


@pytest.fixture
def mst(returns):
    return MSTFilter().fit(returns)


def get_node_colors(display):
    """Return the RGBA face colors of the nodes, which a draw resolves."""
    display.figure_.draw_without_rendering()
    return display.nodes_.get_facecolors()


def test_color_accepts_mapping_sequence_or_centrality(mst, returns):
    values = pd.Series(np.arange(24.0) + 5, returns.columns, name="_price in $ or $")
    for color in values.tolist(), values.to_dict(), values[::-1]:
        display = plot_network(mst, color=color)
        assert_allclose(get_node_colors(display), VIRIDIS(np.linspace(0, 1, 24)))
    title = display.colorbar_.ax.yaxis.label
    assert (title.get_text(), title.get_parse_math()) == (values.name, False)
    assert display.colorbar_.ax.get_ylim() == (5, 28)
    display = plot_network(mst, color="closeness")
    assert_allclose(display.nodes_.get_array(), mst.centrality()["closeness"])
    assert plot_network(mst).colorbar_ is None


def test_values_of_both_signs_use_colormap_centered_on_zero(mst):
    values = np.arange(24.0) - 4
    expected = mpl.colormaps["RdBu_r"](0.5 + values / 38)
    assert_allclose(get_node_colors(plot_network(mst, color=values)), expected)


def test_custom_cmap_and_norm_are_used_without_modification(mst):
    norm = Normalize(vmin=-23)
    values = np.arange(24.0)
    display = plot_network(mst, color=values, cmap="magma", norm=norm)
    expected = mpl.colormaps["magma"]((values + 23) / 46)
    assert_allclose(get_node_colors(display), expected)
    assert norm.vmax is None


def test_missing_values_have_distinct_color_and_size(mst):
    values = {f"s{index}": index for index in range(2, 24)} | {"s1": pd.NA}
    display = plot_network(mst, color=values, size=values)
    colors = list(map(to_hex, get_node_colors(display)))
    areas = display.nodes_.get_sizes()
    assert colors[:2] == [get_legend_handles(display)["no value"].get_color()] * 2
    assert colors[0] not in colors[2:]
    assert 0 < areas[0] == areas[1] < areas[2:].min() / 2
    size_handle = get_legend_handles(display, "value")["no value"]
    assert_allclose(size_handle.get_markersize() ** 2, areas[0])
    assert get_strings(display.texts_)[:2] == ["s23", "s22"]


@pytest.mark.parametrize("value", [0, -3, 0.25])
def test_constant_values_use_middle_color_and_default_size(mst, value):
    display = plot_network(mst, color=[value] * 24, size=[value] * 24)
    assert_allclose(get_node_colors(display), [VIRIDIS(0.5)] * 24, atol=0.01)
    default_areas = plot_network(mst, size=None).nodes_.get_sizes()
    assert_array_equal(display.nodes_.get_sizes(), default_areas)
    assert display.colorbar_.get_ticks().tolist() == [value]
    assert list(map(parse_number, get_legend_handles(display, "value"))) == [value]


def test_outlier_does_not_compress_other_values(mst):
    values = np.append(np.geomspace(1, 1000, 23), 1e6)
    display = plot_network(mst, color=values, size=values)
    assert len(np.unique(get_node_colors(display), axis=0)) > 17
    areas = display.nodes_.get_sizes()
    assert (np.diff(areas) > 0).all()
    assert areas[22] > 2 * areas[0]
    labels = get_strings(display.colorbar_.ax.get_yticklabels())
    assert_allclose(list(map(parse_number, labels)), display.colorbar_.get_ticks())


def test_size_legend_matches_node_areas(mst):
    display = plot_network(mst, size=np.arange(24) - 12)
    areas = display.nodes_.get_sizes()
    handles = get_legend_handles(display, "value")
    assert areas.min() > 0
    assert (np.diff(areas) > 0).all()
    assert list(map(parse_number, handles)) == [10, 0, -10]
    handle_areas = [handle.get_markersize() ** 2 for handle in handles.values()]
    assert_allclose(handle_areas, areas[[22, 12, 2]])


@given(st.lists(st.integers(-(10**6), 10**6), min_size=1), st.integers(-12, 12))
def test_ticks_are_distinct_and_within_range(integers, exponent):
    values = np.array(integers) * 10.0**exponent
    vmin, vmax = values.min(), values.max()
    ticks = compute_ticks(build_norm(values, vmin, vmax, 10), vmin, vmax, 4)
    labels = format_ticks(ticks)
    tolerance = 1e-9 * (vmax - vmin)
    assert 1 <= len(set(labels)) == len(ticks) <= 4
    assert_allclose(ticks.clip(vmin, vmax), ticks, atol=tolerance)
    assert_allclose(list(map(parse_number, labels)), ticks, rtol=0.005, atol=tolerance)


def test_groups_use_equal_area_markers_if_color_is_set(mst):
    groups = [*"abc" * 7, None, None, None]
    display = plot_network(mst, groups=groups, color=np.arange(24))
    assert_allclose(get_node_colors(display), VIRIDIS(np.linspace(0, 1, 24)))
    paths = display.nodes_.get_paths()
    handles = get_legend_handles(display)
    assert [handle.get_marker() for handle in handles.values()] == [*"s^Do"]
    assert list(handles) == [*"abc", "other"]
    assert [len(path.vertices) for path in paths[:21]] == [5, 4, 5] * 7
    grid = np.mgrid[-1:1:400j, -1:1:400j].reshape(2, -1).T
    areas = [4 * path.contains_points(grid).mean() for path in paths[:3]]
    assert_allclose(areas, np.pi / 4, rtol=0.02)


def test_minus_one_is_noise_only_among_cluster_labels(mst):
    display = plot_network(mst, groups=np.resize([-1, 0, 1], 24))
    assert list(get_legend_handles(display)) == ["0", "1", "other"]
    assert to_hex(get_node_colors(display)[0]) == NEUTRAL_COLOR
    display = plot_network(mst, groups=np.resize([-1, 1], 24))
    assert list(get_legend_handles(display)) == ["-1", "1"]


def test_group_colors_are_independent_of_feature_subset(mst, returns):
    groups = dict(zip(returns, np.repeat([*"abcd"], 6), strict=True))
    subset_display = plot_network(MSTFilter().fit(returns.iloc[:, 12:]), groups=groups)
    expected = get_node_colors(plot_network(mst, groups=groups))[12:]
    assert_array_equal(get_node_colors(subset_display), expected)
    assert list(get_legend_handles(subset_display)) == ["c", "d"]


@pytest.mark.parametrize("steps", [[], [PartialCorrelation()]], ids=["all", "partial"])
def test_edge_widths_match_legend(steps, returns):
    pipeline = make_pipeline(*steps, PMFGFilter("absolute")).fit(returns)
    display = plot_network(pipeline)
    correlations = pipeline[-1].edges_["correlation"]
    strengths = correlations.abs().to_numpy()[::-1]
    widths = np.array(display.edges_.get_linewidths())[::-1]
    assert (np.diff(widths) > 0).all()
    assert widths[-1] > 4 * widths[0]
    title = "|correlation|" if correlations.min() < 0 else "correlation"
    handles = get_legend_handles(display, title)
    assert len(handles) >= 2
    for label, handle in handles.items():
        assert_array_equal(
            widths > handle.get_linewidth(), strengths > parse_number(label)
        )


def test_edge_range_fixes_width_scale(returns):
    for X in returns[:30], returns[30:]:
        mst = MSTFilter().fit(X)
        display = plot_network(mst, edge_range=(0, 1))
        handles = get_legend_handles(display, "correlation")
        min_width, max_width = (handles[label].get_linewidth() for label in "01")
        expected = min_width + (max_width - min_width) * mst.edges_["correlation"]
        assert_allclose(display.edges_.get_linewidths(), expected)


def test_edge_width_decreases_with_precomputed_distance(returns):
    display = plot_network(MSTFilter("precomputed").fit(1 - returns.corr()))
    assert (np.diff(display.edges_.get_linewidths()) < 0).all()
    assert len(get_legend_handles(display, "distance")) >= 2


def test_reused_layout_places_new_nodes_near_correlated_nodes(returns):
    new_names = ["s0", "s7", "s23"]
    original = plot_network(PMFGFilter().fit(returns.drop(columns=new_names))).positions
    layout = original.copy()
    positions = plot_network(PMFGFilter().fit(returns), layout=layout).positions
    assert layout.equals(original)
    assert positions.drop(new_names).equals(original)
    assert not positions.duplicated().any()
    for name in new_names:
        distances = ((original - positions.loc[name]) ** 2).sum(axis=1)
        most_correlated = returns.corr()[name].drop(new_names).idxmax()
        assert distances[most_correlated] < distances.median()


def test_cluster_labels_are_centered_on_their_rows(returns, rng):
    X = returns.assign(noise=rng.normal(size=300))
    clustering = CorrelationClustering(5, min_cluster_size=2).fit(X)
    labels = clustering.labels_[clustering.order_]
    assert -1 in labels
    expected = {
        str(label): np.flatnonzero(labels == label).mean() for label in range(4)
    }
    dendrogram = DendrogramDisplay.from_estimator(clustering)
    heatmap = CorrelationMatrixDisplay.from_estimator(clustering, X)
    for display in dendrogram, heatmap:
        actual = {text.get_text(): text.xy[1] for text in display.cluster_texts_}
        assert actual == expected
    strip_colors = heatmap.strip_.get_array()[:, 0]
    network = plot_network(MSTFilter().fit(X), groups=clustering)
    node_colors = get_node_colors(network)[clustering.order_]
    assert list(map(to_hex, strip_colors)) == list(map(to_hex, node_colors))


def test_labels_of_many_clusters_do_not_overlap():
    clustering = CorrelationClustering(300).fit(make_hcbm(50, 600, random_state=0)[0])
    display = DendrogramDisplay.from_estimator(clustering)
    display.figure_.draw_without_rendering()
    intervals = sorted(
        tuple(text.get_window_extent().intervaly) for text in display.cluster_texts_
    )
    assert len(intervals) > 30
    assert (np.diff(np.ravel(intervals)) > 0).all()
    largest_cluster = np.bincount(clustering.labels_).argmax()
    assert str(largest_cluster) in get_strings(display.cluster_texts_)


def test_color_strip_shows_group_of_each_row(returns):
    groups = pd.Series([*"xyz" * 8], returns.columns)[1:]
    display = CorrelationMatrixDisplay.from_estimator(
        CorrelationClustering(4).fit(returns), returns, groups=groups
    )
    display.figure_.draw_without_rendering()
    handles = get_legend_handles(display)
    names = get_strings(display.ax_.get_yticklabels())
    expected = [handles[groups.get(name, "other")].get_color() for name in names]
    assert list(map(to_hex, display.strip_.get_array()[:, 0])) == expected
    strip, image = display.strip_.get_window_extent(), display.im_.get_window_extent()
    assert_allclose(strip.intervaly, image.intervaly)
    assert display.dendrogram_ax_.bbox.x1 < strip.x0 < strip.x1 < image.x0


def test_heatmap_applies_sample_weight(returns, rng):
    sample_weight = rng.integers(1, 4, 300)
    mst = MSTFilter().fit(returns, sample_weight=sample_weight)
    display = CorrelationMatrixDisplay.from_estimator(
        mst, returns, sample_weight=sample_weight
    )
    expected = np.corrcoef(returns.values.repeat(sample_weight, 0).T)
    assert_allclose(display.matrix, expected)
    with pytest.raises(ValueError, match="X is None"):
        CorrelationMatrixDisplay.from_estimator(mst, sample_weight=sample_weight)
