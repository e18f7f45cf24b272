"""The graphical lasso, polychoric correlations and the comparison test, against R.

A row is left out if its R package is not installed. `R_LIBS` adds library directories.
"""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from sklearn_corrnet import GraphicalLassoFilter, correlation_matrix
from sklearn_corrnet.metrics import run_network_comparison_test
from tests import real_data

from .reporting import (
    format_duration,
    print_comparison_header,
    print_header,
    print_row,
    print_timing_row,
)
from .timing import MAX_REPEATS, TIME_BUDGET_SECONDS, time_function

# Reads the table X, runs `setup`, and prints the minimum time of `statement`.
R_TEMPLATE = """
if (!suppressMessages(require({package}))) quit()
X <- read.csv("{path}"); {setup}
times <- c()
while (length(times) < {max_repeats} && sum(times) < {budget})
  times <- c(times, system.time(suppressWarnings({statement}))[["elapsed"]])
cat(min(times))
"""


def time_r_statement(package, X, statement, setup="S <- cor(X)"):
    """Return the seconds that `statement` takes, or None without R or `package`."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "X.csv")
        X.to_csv(path, index=False)
        script = R_TEMPLATE.format(
            package=package,
            path=path.as_posix(),
            setup=setup,
            statement=statement,
            max_repeats=MAX_REPEATS,
            budget=TIME_BUDGET_SECONDS,
        )
        process = subprocess.run(
            ["Rscript", "-"], input=script, check=True, capture_output=True, text=True
        )
    return float(process.stdout) if process.stdout else None


def compare_with_r(options, label, function, package, X, statement, n_calls=1):
    """Print a row that compares `function` with `n_calls` of an R statement."""
    if not options.is_row_selected(label):
        return
    baseline_seconds = None
    if not options.skip_baselines:
        if (seconds_per_call := time_r_statement(package, X, statement)) is None:
            return
        baseline_seconds = n_calls * seconds_per_call
    print_timing_row(
        label, f"R's `{package}`", time_function(function), baseline_seconds
    )


def compare_on_stocks(options):
    """Time one penalty and the EBIC choice. Our times include the correlations."""
    X = real_data.load_sp500().iloc[:, : 100 if options.quick else None]
    label = f"Graphical lasso, {X.shape[1]} stocks"
    penalties = "(1 - diag(ncol(S)))"
    fit = partial(GraphicalLassoFilter(0.1).fit, X)
    for package, statement in [
        ("glassoFast", f"glassoFast(S, 0.1 * {penalties})"),
        ("glasso", "glasso(S, 0.1, penalize.diagonal = FALSE)"),
    ]:
        compare_with_r(options, f"{label}, alpha = 0.1", fit, package, X, statement)
    if not options.is_row_selected(f"{label}, EBIC"):
        return
    estimator = GraphicalLassoFilter().fit(X)
    # The baseline is given the answer: it stops at the best penalty.
    statement = f"""{{
      grid <- {estimator.path_["alpha"].max()} * 0.01^seq(0, 1, length.out = 100)
      for (alpha in grid[grid > {0.999 * estimator.alpha_}])
        glassoFast(S, alpha * {penalties})
    }}"""
    fit = partial(estimator.fit, X)
    compare_with_r(options, f"{label}, EBIC", fit, "glassoFast", X, statement)


def compare_on_questionnaire(options):
    """Time the EBIC choice, polychoric correlations and the comparison test."""
    X = real_data.read_csv("groups/bfi.csv.gz", None)
    compare_with_r(
        options,
        "Polychoric correlations, 2,800 by 25",
        partial(correlation_matrix, X, "polychoric"),
        "lavaan",
        X,
        'lavCor(X, ordered = names(X), missing = "pairwise", cor.smooth = FALSE)',
    )
    X = X.dropna()
    baseline = "qgraph", X, "EBICglasso(S, nrow(X))"
    fit = partial(GraphicalLassoFilter().fit, X)
    compare_with_r(options, "Graphical lasso, 25 items, EBIC", fit, *baseline)
    n_permutations = 100 if options.quick else 1000
    run_test = partial(
        run_network_comparison_test,
        GraphicalLassoFilter(),
        X[:800],
        X[800:],
        n_permutations=n_permutations,
    )
    label = f"Comparison test, 25 items, {n_permutations:,} permutations"
    compare_with_r(options, label, run_test, *baseline, n_calls=2 * n_permutations)


def run_benchmarks(options):
    """Print the comparisons with R, and the time for many small components."""
    if real_data.DATA_DIRECTORY.exists():
        print_comparison_header()
        compare_on_stocks(options)
        compare_on_questionnaire(options)

    n_features = 1000 if options.quick else 5000
    label = f"Graphical lasso, 200 by {n_features:,} in modules of 50, alpha = 0.4"
    if options.is_row_selected(label):
        rng = np.random.default_rng(0)
        factors = rng.normal(size=(200, n_features // 50)).repeat(50, axis=1)
        X = factors * rng.uniform(0.3, 1.5, n_features) + rng.normal(size=factors.shape)
        estimator = GraphicalLassoFilter(0.4)
        seconds = time_function(partial(estimator.fit, X))
        print_header("benchmark", "time", "edges")
        print_row(label, format_duration(seconds), f"{len(estimator.edges_):,}")
