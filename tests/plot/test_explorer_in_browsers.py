"""End-to-end tests of the explorer's page in Chromium and Firefox."""

import html
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

from sklearn_corrnet import (
    BootstrapNetwork,
    MSTFilter,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
    distance_matrix,
)
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import Explorer, explore

from .browsers import Chromium, launch_chromium, launch_firefox, wait_until
from .jupyter_lab import serve_notebook

#: Feature names with HTML markup, template placeholders or non-ASCII characters.
SPECIAL_NAMES = [
    "<b>x",
    "</script>",
    "$payload",
    "<!--<script>",
    "a &amp; b",
    "${z}",
    "株式",
]
#: Selects the heatmap's row labels.
ROW_LABELS = "#heatmap .labels span:not([style*='-90deg'])"
#: Selects the heatmap's column labels, which are rotated.
COLUMN_LABELS = "#heatmap .labels span[style*='-90deg']"
#: The code that the JupyterLab test runs.
NOTEBOOK_CELL = """
from sklearn.datasets import load_wine
from sklearn_corrnet import MSTFilter
from sklearn_corrnet.plot import explore
X = load_wine(as_frame=True).data
explore(MSTFilter().fit(X), X=X)
"""


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """A running browser, shared by the tests of this module."""
    if request.param == "chromium":
        launcher = launch_chromium()
    else:
        launcher = launch_firefox(tmp_path_factory.mktemp("firefox"))
    with launcher as instance:
        yield instance


@pytest.fixture
def open_page(browser, tmp_path):
    """A function that opens ``explore(*args, **kwargs)`` and returns the browser.

    The teardown asserts that the page raised no error and made no request.
    """

    def open_explorer(*args, **kwargs):
        browser.open_explorer(explore(*args, **kwargs), tmp_path)
        return browser

    yield open_explorer
    assert browser.get_errors_and_requests() == []


@pytest.fixture
def path_matrix():
    """The correlation matrix of a path a-b-c-d with edges 0.9, -0.5 and -0.2."""
    edge_correlations = np.array([0.9, -0.5, -0.2])
    matrix = np.eye(4)
    for i, j in combinations(range(4), 2):
        matrix[i, j] = matrix[j, i] = edge_correlations[i:j].prod()
    return pd.DataFrame(matrix, list("abcd"), list("abcd"))


def format_expected_neighbors(fitted, node):
    """Return "<neighbor> <correlation>" for the edges of ``node``, strongest first."""
    items = [(name, edge["correlation"]) for name, edge in fitted.graph_[node].items()]
    items.sort(key=lambda item: -abs(item[1]))
    return [f"{name} {correlation:.3f}" for name, correlation in items]


def locate_cell(page, row_label, column_label):
    """Return (x, y) of a heatmap cell whose row and column are both labeled."""
    x, _ = page.get_center(COLUMN_LABELS, column_label)
    _, y = page.get_center(ROW_LABELS, row_label)
    return x, y


def locate_nodes(page, names):
    """Return [x, y] of each node by name, and leave no node selected."""
    centers = {name: np.array(page.search_node(name)) for name in names}
    page.click_element("#clear-selection")
    return centers


def test_search_matches_names_and_labels_and_lists_edges(open_page, returns):
    returns[["s3", "s8"]] *= -1
    fitted = PMFGFilter("absolute").fit(returns)
    page = open_page(fitted, X=returns, labels={"s23": "Société Générale"})

    page.search_node("S1")
    assert page.get_texts("#details h2") == ["s1"]
    assert page.get_texts("#network .labels .selected") == ["s1"]
    assert page.get_texts("#neighbors li") == format_expected_neighbors(fitted, "s1")
    assert any(" -0." in text for text in page.get_texts("#neighbors li"))
    x, _ = page.get_center(".cell-outline.column")
    _, y = page.get_center(".cell-outline.row")
    assert page.read_tooltip(x, y) == ["s1", "s1", "Pearson correlation 1.000"]
    non_neighbors = returns.corr()["s1"].drop(["s1", *fitted.graph_["s1"]])
    strongest = non_neighbors.abs().idxmax()
    expected = f"{strongest} {non_neighbors[strongest]:.3f}"
    assert page.get_texts("#non-neighbors li")[0] == expected

    for query in "s23", "generale soc":
        page.search_node(query)
        assert page.get_texts("#details h2") == ["Société Générale"]
    page.press_keys("s", "2", "ArrowDown")
    assert page.get_texts("#matches [aria-selected=true]") == ["s20 "]
    page.click_element("#match-2")
    assert page.get_texts("#details h2") == ["s21"]
    page.press_keys(*"nothing", "Enter")
    assert page.get_texts("#matches li") == ["No column matches"]


def test_node_is_selected_by_mouse_touch_and_keyboard(open_page, path_matrix):
    page = open_page(MSTFilter("absolute").fit(path_matrix), X=path_matrix)
    centers = locate_nodes(page, "abcd")

    def get_selected_label():
        return "".join(page.get_texts("#details h2"))

    page.click_point(*centers["a"])
    assert get_selected_label() == "a"
    page.tap_point(*centers["c"])
    assert get_selected_label() == "c"
    page.click_point(*locate_cell(page, "d", "a"))
    assert get_selected_label() == "d"
    page.click_element("#neighbors button")
    assert get_selected_label() == "c"
    page.press_keys("Tab", "Tab", "Enter")  # The first Tab focuses the clear button.
    assert get_selected_label() == "b"
    page.press_keys("Escape")
    assert get_selected_label() == ""

    page.click_point(*centers["b"])
    page.press_keys("ArrowRight" if centers["a"][0] > centers["b"][0] else "ArrowLeft")
    assert get_selected_label() == "a"


def test_edges_scale_with_strength_and_hide_with_their_group(open_page, path_matrix):
    fitted = MSTFilter("absolute").fit(path_matrix)
    page = open_page(fitted, groups=["x", "y", "y", "z"])
    centers = locate_nodes(page, "abcd")
    midpoints = [(centers[u] + centers[v]) / 2 for u, v in ["ab", "bc", "cd"]]

    def sum_midpoint_alphas():
        """Return the total opacity of the pixels around each edge's midpoint."""
        return [
            sum(alpha for *_, alpha in page.get_pixels("#network", x, y, radius=7))
            for x, y in midpoints
        ]

    def get_edge_counts():
        return page.get_texts("#edge-count-legend span")

    strong, medium, weak = sum_midpoint_alphas()
    assert strong > 2 * medium > 3 * weak > 0
    lines = page.read_tooltip(*midpoints[1])
    assert lines == ["b", "c", "correlation -0.500", "distance 0.5"]
    assert get_edge_counts() == ["1 positive edge", "2 negative edges"]

    page.click_element("#group-legend button", "x")
    assert [alpha > 0 for alpha in sum_midpoint_alphas()] == [False, True, True]
    assert get_edge_counts() == ["2 negative edges"]
    page.click_element("#group-legend button", "z")
    assert [alpha > 0 for alpha in sum_midpoint_alphas()] == [False, True, False]
    assert page.read_tooltip(*centers["d"]) == []
    page.search_node("a")
    assert get_edge_counts() == ["1 positive edge", "1 negative edge"]


def test_heatmap_distinguishes_zero_missing_and_unknown(open_page, path_matrix):
    for row, column, value in ("a", "c", 0), ("a", "d", np.nan), ("b", "d", 0.12349):
        path_matrix.loc[row, column] = path_matrix.loc[column, row] = value
    fitted = MSTFilter("absolute").fit(path_matrix)
    page = open_page(fitted, X=path_matrix)
    for pair, text, alpha in ("ac", "0.000", 255), ("ad", "missing", 0):
        point = locate_cell(page, *pair)
        assert page.read_tooltip(*point) == [*pair, f"correlation {text}"]
        assert page.get_pixels("#heatmap", *point)[0][3] == alpha
    # Rounding twice, through 0.1235, would give 0.124.
    assert page.read_tooltip(*locate_cell(page, "d", "b"))[2] == "correlation 0.123"

    page = open_page(fitted)
    assert page.read_tooltip(*locate_cell(page, "a", "c"))[2] == "correlation unknown"
    lines = page.read_tooltip(*locate_cell(page, "b", "a"))
    assert lines[2:] == ["correlation 0.900", "connected by an edge"]


def test_color_and_size_accept_numeric_values(open_page, path_matrix):
    color = pd.Series({"a": 1, "b": 3, "c": 2}, name="<i>beta")
    fitted = MSTFilter("absolute").fit(path_matrix)
    page = open_page(fitted, color=color, size=[0, 0, 0, 9])
    centers = locate_nodes(page, "abcd")
    for name, fraction in ("a", 0.0), ("b", 1.0), ("c", 0.5):
        (actual,) = page.get_pixels("#network", *centers[name])
        assert_allclose(actual, colormaps["viridis"](fraction, bytes=True), atol=2)
    assert page.read_tooltip(*centers["d"]) == ["d", "<i>beta missing", "size 9"]
    largest_diameter = page.get_boxes(".node-outline")[0]["width"]
    page.move_mouse(*centers["a"])
    assert page.get_boxes(".node-outline")[0]["width"] < largest_diameter - 6
    assert {"<i>beta13", "no value"} <= set(page.get_texts("#scale-legend > span"))


def test_zoom_adds_labels_and_tooltips_show_them_untruncated(open_page):
    X, _ = make_hcbm(100, 400, random_state=0)
    labels = [f"a long name that says very little, of column {i}" for i in range(400)]
    page = open_page(PMFGFilter().fit(X), labels=labels, X=X)
    initial_texts = page.get_texts("#network .labels span")
    center = page.search_node("column 399")
    page.click_element("#clear-selection")
    for _ in range(3):
        page.scroll_wheel(*center, -200)
    zoomed_texts = page.get_texts("#network .labels span")
    assert set(zoomed_texts) - set(initial_texts)
    assert all("…" in text for text in zoomed_texts)
    assert_allclose(page.search_node("column 399"), center, atol=4)
    assert page.get_texts("#network .labels .selected")[0].endswith("399")
    assert page.read_tooltip(*center)[0] == f"{labels[399]} (399)"
    destination = np.add(center, [20, -15])
    page.drag_mouse(center, destination)
    assert_allclose(page.get_center(".node-outline.selected"), destination, atol=4)

    page.click_element("#heatmap")
    page.press_keys("Escape", *"+" * 7)
    row_labels = page.get_boxes(ROW_LABELS)
    assert len(row_labels) in (14, 15, 16)  # All 400 / 1.6**7 visible rows.
    full_label, _ = page.read_tooltip(*row_labels[3]["center"])[0].split(" (")
    assert full_label in labels
    assert full_label.endswith(row_labels[3]["text"].split("…")[1])


def test_markup_in_user_text_is_escaped(open_page, returns):
    X = returns.iloc[:, : len(SPECIAL_NAMES)].set_axis(SPECIAL_NAMES, axis=1)
    matrices = {"<b>first": X[:150].corr(), "</script>second": X[150:].corr()}
    metrics = {"<img src=x>": lambda *_: 1}
    rolling = RollingNetwork(PMFGFilter(), window=None, metrics=metrics).fit(matrices)
    page = open_page(rolling, groups=SPECIAL_NAMES, X=matrices)
    for selector in (
        "#network .labels span",
        "#group-legend .truncated",
        "#top-nodes .truncated",
    ):
        assert sorted(page.get_texts(selector)) == sorted(SPECIAL_NAMES)
    assert page.read_tooltip(*page.search_node("<b>"))[:2] == ["<b>x", "<b>x"]
    assert page.get_texts("#date")[0] in matrices
    assert page.get_texts("#summary-select")[0].endswith("<img src=x>")
    count_injected = "() => document.querySelectorAll('img, b:not([id])').length"
    assert page.run_after_paint(count_injected) == 0


def test_timeline_controls_update_edges_heatmap_and_series(open_page, returns):
    returns.iloc[:130, 5] = np.nan
    rolling = RollingNetwork(MSTFilter(), window=100, step=2).fit(returns)
    times, page = rolling.summary_.index, open_page(rolling)
    page.search_node("s1")

    def assert_window_displayed(window_index):
        time = times[window_index]
        wait_until(lambda: page.get_texts("#date") == [str(time.date())])
        expected_neighbors = format_expected_neighbors(rolling.at(time), "s1")
        assert page.get_texts("#neighbors li") == expected_neighbors
        expected_cell = f"{rolling.rows_at(time).corr().loc['s5', 's17']:.3f}"
        actual_cell = page.read_tooltip(*locate_cell(page, "s5", "s17"))[2].split()[-1]
        assert actual_cell == expected_cell.replace("nan", "missing")
        assert page.get_texts("#timeline-controls b") == [
            f"{rolling.summary_.loc[time, 'mean_distance']:.4g}",
            f"{rolling.centrality_.loc[(time, 's1'), 'strength']:.4g}",
        ]

    assert_window_displayed(-1)
    page.click_element("#previous")
    assert_window_displayed(-2)
    page.click_element("#time-series")
    page.click_element("#slider")
    assert_window_displayed(50)
    page.press_keys("Home")
    assert_window_displayed(0)
    page.click_element("#next")
    assert_window_displayed(1)
    assert page.get_texts("#time-series .date")[:2] == ["Jun 2020", "Jul 2020"]

    page.click_element("#play")
    wait_until(lambda: page.get_texts("#date")[0] > str(times[2].date()))
    page.click_element("#play")
    index = int(page.run_after_paint("() => document.getElementById('slider').value"))
    assert_window_displayed(index)
    page.run_after_paint("() => document.getElementById('summary-select').focus()")
    page.press_keys(*"diam")
    expected_diameter = rolling.summary_["diameter"].iloc[index]
    assert page.get_texts("#summary-value") == [str(expected_diameter)]


def test_bootstrap_edges_show_reliability(open_page, returns):
    fitted = BootstrapNetwork(MSTFilter(), n_resamples=10, random_state=0).fit(returns)
    source, target, edge = next(iter(fitted.estimator_.graph_.edges(data=True)))
    edges = fitted.edges_.set_index(["source", "target"])
    reliability = edges.loc[(source, target), "reliability"]
    page = open_page(fitted, X=returns)
    page.search_node(source)
    expected = f"{target} {reliability:.0%} {edge['correlation']:.3f}"
    assert expected in page.get_texts("#neighbors li")


def test_precomputed_distances_are_listed_without_a_heatmap(open_page, returns):
    source, target, edge = next(iter(MSTFilter().fit(returns).graph_.edges(data=True)))
    page = open_page(MSTFilter("precomputed").fit(distance_matrix(returns)))
    page.search_node(source)
    assert f"{target} {edge['distance']:.4g}" in page.get_texts("#neighbors li")
    assert page.get_boxes("#heatmap") == []


def test_dense_network_reports_omitted_edges(open_page):
    X, _ = make_hcbm(100, 220, random_state=0)
    page = open_page(ThresholdFilter(n_edges=220 * 219 // 2).fit(X))
    assert page.get_texts("#edge-count-legend span")[-1] == "the strongest of 24,090"
    page.search_node("7")
    page.run_after_paint("() => document.querySelector('.show-all').click()")
    assert len(page.get_texts("#neighbors li")) == 219


@pytest.mark.parametrize("n_features", [1, 2, 5])
def test_network_without_edges(open_page, rng, n_features):
    X = rng.normal(size=(50, n_features))
    page = open_page(RollingNetwork(ThresholdFilter(threshold=0.99), window=50).fit(X))
    page.search_node("0")
    assert page.get_texts("#edge-count-legend span") == ["no edges"]
    assert page.get_texts("#date") == ["49"]


def test_panes_fit_each_viewport_size(browser, returns, tmp_path):
    rolling = RollingNetwork(MSTFilter(), window=100, step=20).fit(returns)
    explorer = explore(rolling, groups=[f"group {i % 9}" for i in range(24)])
    # An iframe sets the viewport, because a Firefox window has a minimum width.
    iframe = (
        f'<iframe style="border: 0" srcdoc="{html.escape(explorer.html)}"></iframe>'
    )
    wrapper = Explorer(f'<meta charset="utf-8"><title></title><main>{iframe}')
    browser.open_explorer(wrapper, tmp_path)
    first_label = "frames[0].document.querySelector('#network .labels span')"
    wait_until(lambda: browser.run_after_paint(f"() => Boolean({first_label})"))

    def measure_element(selector):
        """Return the bounds and the content width of an element in the iframe."""
        return browser.run_after_paint(
            """(selector) => {
                const element = frames[0].document.querySelector(selector);
                const {left, right, top, bottom} = element.getBoundingClientRect();
                const contentWidth = element.width ?? element.scrollWidth;
                return {left, right, top, bottom, contentWidth};
            }""",
            selector,
        )

    # The timeline is not among these, because the panes may scroll behind it.
    selectors = "header", "#network", "#network-legends", "#details", "#heatmap"
    for width, height in (1200, 700), (320, 568), (800, 720), (667, 375), (1200, 700):
        browser.run_after_paint(
            "(size) => { Object.assign(document.querySelector('iframe'), size); }",
            {"width": width, "height": height},
        )
        boxes = {selector: measure_element(selector) for selector in selectors}
        assert measure_element("html")["contentWidth"] <= width
        assert measure_element("#timeline")["bottom"] <= height + 1
        canvas_width = measure_element("#network canvas")["contentWidth"]
        assert canvas_width == pytest.approx(boxes["#network"]["contentWidth"], abs=1)
        for box in boxes["#network"], boxes["#heatmap"]:
            assert min(box["right"] - box["left"], box["bottom"] - box["top"]) > 220
        for a, b in combinations(boxes.values(), 2):
            overlap_x = min(a["right"], b["right"]) - max(a["left"], b["left"])
            overlap_y = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(overlap_x, overlap_y) <= 1


def test_pinch_gesture_zooms(open_page, path_matrix):
    page = open_page(MSTFilter("absolute").fit(path_matrix))
    if not isinstance(page, Chromium):
        pytest.skip("Marionette does not support multi-touch gestures")

    def measure_edge_length():
        centers = locate_nodes(page, "bc")
        return np.linalg.norm(centers["b"] - centers["c"])

    initial_length, (x, y) = measure_edge_length(), page.get_center("#network")
    page.perform_touch_gesture(*([(x - dx, y), (x + dx, y)] for dx in (40, 50, 60)))
    assert measure_edge_length() == pytest.approx(1.5 * initial_length, rel=0.02)


def test_search_in_jupyter_lab_does_not_trigger_notebook_shortcuts(browser, tmp_path):
    def get_iframe_texts(selector):
        return browser.run_after_paint(
            """(selector) => {
                const iframe = document.querySelector(".jp-OutputArea iframe");
                const elements = iframe?.contentDocument.querySelectorAll(selector);
                return [...elements ?? []].map((element) => element.textContent);
            }""",
            selector,
        )

    with serve_notebook(tmp_path, NOTEBOOK_CELL) as url:
        browser.resize_viewport(1200, 1000)
        browser.open_url(url)
        wait_until(lambda: "| Idle" in "".join(browser.get_texts("#jp-main-statusbar")))
        wait_until(lambda: not browser.get_boxes("#jupyterlab-splash"))
        browser.click_element("[data-command='notebook:run-cell-and-select-next']")
        wait_until(lambda: len(get_iframe_texts("#network .labels span")) == 13)
        (iframe,) = browser.get_boxes(".jp-OutputArea iframe")
        browser.click_point(iframe["left"] + 60, iframe["top"] + 20)
        # If the notebook received these keys, "a" would insert a cell.
        browser.press_keys("/", *"flava", "Enter")
        fitted = MSTFilter().fit(load_wine(as_frame=True).data)
        expected = format_expected_neighbors(fitted, "flavanoids")
        assert get_iframe_texts("#neighbors li") == expected
        assert len(browser.get_boxes(".jp-Cell")) == 2
        browser.open_url("about:blank")
