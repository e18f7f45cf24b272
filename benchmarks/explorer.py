"""The explorer's file size, and its latency in headless Chromium on simulated data."""

import tempfile
import time
from pathlib import Path

import numpy as np

from sklearn_corrnet import PMFGFilter, RollingNetwork
from sklearn_corrnet.datasets import make_hcbm
from sklearn_corrnet.plot import explore
from tests.plot.browsers import launch_chromium

from .reporting import format_duration, print_header, print_row

#: Repeats an action 20 times, and returns each latency in ms up to the next repaint.
MEASURE_LATENCY_SCRIPT = """async (actionName) => {
    const getElement = (id) => document.getElementById(id);
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const yieldToEventLoop = () => new Promise((resolve) => setTimeout(resolve));
    const changeWindow = async (triggerChange) => {
        const oldDate = getElement("date").textContent;
        triggerChange();
        while (getElement("date").textContent === oldDate) await yieldToEventLoop();
    };
    const actions = {
        selectNode: (iteration) => {
            const search = getElement("search");
            search.value = iteration;
            search.dispatchEvent(new Event("input"));
            search.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
        },
        stepWindow: () => changeWindow(() => getElement("previous").click()),
        seekWindow: (iteration) => changeWindow(() => {
            const slider = getElement("slider");
            slider.value = (37 * iteration) % slider.max;
            slider.dispatchEvent(new Event("input"));
        }),
    };
    const latencies = [];
    for (let iteration = 0; iteration < 20; iteration++) {
        const start = performance.now();
        await actions[actionName](iteration);
        await waitForFrame();
        await yieldToEventLoop();
        latencies.push(performance.now() - start);
    }
    return latencies;
}"""
#: The key of each action in the script, and its column in the table.
ACTION_COLUMNS = {
    "selectNode": "select a node",
    "stepWindow": "previous window",
    "seekWindow": "seek to a window",
}


def measure_explorer(browser, estimator, X, action_names):
    """Return table cells with the file size and the times to build, open and act.

    The cell of an action that is not in `action_names` is empty.
    """
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        explorer = explore(estimator, X=X)
        build_end = time.perf_counter()
        browser.open_explorer(explorer, Path(directory))
        open_end = time.perf_counter()
        latency_cells = dict.fromkeys(ACTION_COLUMNS, "")
        for name in action_names:
            milliseconds = np.median(browser.run_script(MEASURE_LATENCY_SCRIPT, name))
            latency_cells[name] = format_duration(milliseconds / 1000)
    return [
        f"{len(explorer.html) / 1e6:.0f} MB",
        format_duration(build_end - start),
        format_duration(open_end - build_end),
        *latency_cells.values(),
    ]


def run_benchmarks(options):
    """Print a row for the explorer of a rolling PMFG, and one for a large PMFG."""
    n_windows, n_features = (40, 1000) if options.quick else (263, 5000)
    returns, _ = make_hcbm(126 + 5 * (n_windows - 1), 466, random_state=0)
    X_wide, _ = make_hcbm(200, n_features, random_state=0)
    # Compiles the kernels that `explore` calls, so that the first row excludes that.
    explore(RollingNetwork(PMFGFilter(), window=100, step=99).fit(X_wide[:, :9]))
    print_header("PMFG of", "file size", "`explore`", "open", *ACTION_COLUMNS.values())
    with launch_chromium() as browser:
        if options.is_row_selected(label := f"466 features, {n_windows} windows"):
            rolling = RollingNetwork(PMFGFilter(), window=126, step=5).fit(returns)
            print_row(label, *measure_explorer(browser, rolling, None, ACTION_COLUMNS))
        if options.is_row_selected(label := f"{n_features:,} features"):
            pmfg = PMFGFilter().fit(X_wide)
            print_row(label, *measure_explorer(browser, pmfg, X_wide, ["selectNode"]))
