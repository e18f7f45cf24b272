"""Time and peak memory on very large inputs, each in a subprocess (Linux only)."""

import re
import time
from functools import cache
from pathlib import Path

import numpy as np

import sklearn_corrnet
from tests.references import certify_pmfg, list_edges

from .inputs import add_missing_values, make_sector_model, make_sparse_counts
from .reporting import format_duration, print_header, print_row
from .timing import time_subprocess

#: The generator of each data format, and the suffix of its description in the table.
DATA_FORMATS = {
    "dense": (make_sector_model, ""),
    "sparse": (make_sparse_counts, ", 3% nonzero"),
    "missing": (
        lambda *shape: add_missing_values(make_sector_model(*shape)),
        ", 5% missing",
    ),
}
#: The expression to evaluate, n_samples, n_features and a key of DATA_FORMATS.
CASES = [
    ("MSTFilter().fit(X)", 250, 50_000, "dense"),
    ("ThresholdFilter(0.55).fit(X)", 250, 50_000, "dense"),
    ("PMFGFilter('copula', theta=0.5).fit(X)", 250, 50_000, "dense"),
    ("PMFGFilter().fit(X)", 250, 50_000, "dense"),
    ("PMFGFilter().fit(X)", 250, 200_000, "dense"),
    ("PMFGFilter().fit(X)", 50_000, 10_000, "sparse"),
    ("CorrelationClustering().fit(X)", 250, 20_000, "dense"),
    ("CorrelationClustering().fit(X)", 250, 100_000, "dense"),
    ("CorrelationClustering().fit(X, y)", 250, 100_000, "dense"),
    ("CorrelationClustering(linkage='single').fit(X)", 250, 100_000, "dense"),
    ("CorrelationClustering().fit(X)", 50_000, 10_000, "sparse"),
    ("CorrelationClustering().fit(X)", 1_000_000, 100, "missing"),
]
WARM_UP_SHAPE = 50, 5000


def read_memory_gib(field):
    """Read a memory field of /proc/self/status, such as "VmRSS", in GiB."""
    # getrusage would report the parent process's peak if that were higher.
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 2**20


def verify_pmfg(pmfg, X):
    """Check a PMFG fitted on X for planarity, and a sample of its rejected pairs."""
    normalized = ((X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(len(X))).T.copy()

    @cache
    def compute_sort_key(source, target):
        return -round(normalized[source] @ normalized[target], 12)

    n_checks = 4_000_000 // max(X.shape[1], 20_000)
    certify_pmfg(list_edges(pmfg), compute_sort_key, n_checks=n_checks)


def measure_fit(expression, n_samples, n_features, data_format):
    """Print the seconds that `expression` takes, and the GiB before and at its peak.

    This is the entry point of the subprocess. It also verifies a default dense PMFG.
    """
    make_data, _ = DATA_FORMATS[data_format]
    for shape in WARM_UP_SHAPE, (n_samples, n_features):
        X = make_data(*shape)
        y = X[:, :20].sum(axis=1) if data_format == "dense" else None
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, VmHWM.
        initial_memory, start = read_memory_gib("VmRSS"), time.perf_counter()
        estimator = eval(expression, vars(sklearn_corrnet), {"X": X, "y": y})
    print(time.perf_counter() - start, initial_memory, read_memory_gib("VmHWM"))
    if expression == "PMFGFilter().fit(X)" and data_format == "dense":
        verify_pmfg(estimator, X)


def run_benchmarks(options):
    """Print the time and memory of each case. A row's label is its first two cells."""
    print_header("benchmark", "data", "time", "memory before", "peak memory")
    for expression, n_samples, n_features, data_format in CASES:
        if options.quick and n_samples > n_features:
            n_samples //= 10
        elif options.quick:
            n_features //= 10
        _, suffix = DATA_FORMATS[data_format]
        label_cells = f"`{expression}`", f"{n_samples:,} by {n_features:,}{suffix}"
        if not options.is_row_selected(" | ".join(label_cells)):
            continue
        arguments = expression, n_samples, n_features, data_format
        _, output = time_subprocess(
            f"from benchmarks.scale import measure_fit; measure_fit(*{arguments!r})"
        )
        seconds, *memory_sizes = map(float, output.split())
        memory_cells = (f"{size:.2f} GiB" for size in memory_sizes)
        print_row(*label_cells, format_duration(seconds), *memory_cells)
