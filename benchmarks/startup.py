"""The time of a new process to import and fit, with a cold and a warm kernel cache."""

import os
import tempfile

from .reporting import format_duration, print_header, print_row
from .timing import time_subprocess

FIT_SCRIPT = """
import numpy as np, sklearn_corrnet
X = np.random.default_rng(0).normal(size=(100, {n_features}))
sklearn_corrnet.{class_name}().fit(X)
"""
N_RUNS = 3


def time_startup(class_name, n_features):
    """Return the seconds of a process with a cold and with a warm numba cache."""
    script = FIT_SCRIPT.format(class_name=class_name, n_features=n_features)
    with tempfile.TemporaryDirectory() as cache_directory:
        env = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        durations = [time_subprocess(script, env)[0] for _ in range(N_RUNS)]
    return durations[0], min(durations)


def run_benchmarks(options):
    """Print the startup time of each estimator, and of the dependencies' imports."""
    print_header("new process", "cold cache", "warm cache")
    cases = [("PMFGFilter", 30), ("CorrelationClustering", 30)]
    if not options.quick:
        cases += [("PMFGFilter", 2000), ("CorrelationClustering", 5000)]
    for class_name, n_features in cases:
        if options.is_row_selected(label := f"`{class_name}()`, 100 by {n_features:,}"):
            durations = time_startup(class_name, n_features)
            print_row(label, *map(format_duration, durations))
    script = "import sklearn, pandas"
    if options.is_row_selected(label := f"`{script}` alone"):
        seconds = min(time_subprocess(script)[0] for _ in range(N_RUNS))
        print_row(label, "", format_duration(seconds))
