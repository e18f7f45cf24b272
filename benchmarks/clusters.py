"""Feature clustering and feature selection."""

from functools import partial

import fastcluster
import numpy as np
import pandas as pd
from feature_engine.selection import SmartCorrelatedSelection
from scipy.spatial.distance import squareform
from scipy.stats import rankdata
from sklearn.cluster import FeatureAgglomeration

from sklearn_corrnet import ClusterSelector, CorrelationClustering
from sklearn_corrnet.datasets import make_hcbm
from tests import real_data

from .inputs import make_sector_model
from .reporting import (
    format_duration,
    print_comparison_header,
    print_row,
    run_comparison,
)
from .timing import time_function


def compute_fastcluster_linkage(X):
    """Compute Ward's linkage of the Spearman distances with SciPy and fastcluster."""
    spearman = squareform(np.corrcoef(rankdata(X, axis=0), rowvar=False), checks=False)
    return fastcluster.linkage(
        np.sqrt((1 - spearman) / 2), "ward", preserve_input=False
    )


def benchmark_cluster_counts(options):
    """Time clustering with a fixed, an automatic and a supervised cluster count."""
    n_features = 2000 if options.quick else 5000
    X = make_sector_model(1000, n_features)
    y = X[:, :20].sum(axis=1) + np.random.default_rng(0).normal(size=len(X))
    fit_fixed = partial(CorrelationClustering(50).fit, X)
    fit_auto = partial(CorrelationClustering().fit, X)
    fit_spectral = partial(CorrelationClustering(linkage="spectral").fit, X)
    fit_supervised = partial(CorrelationClustering().fit, X, y)
    fit_agglomeration = partial(FeatureAgglomeration(50).fit, X)
    fit_fastcluster = partial(compute_fastcluster_linkage, X)
    for variant, *comparison in [
        ("into 50", fit_fixed, "`FeatureAgglomeration`", fit_agglomeration),
        ("into 50", fit_fixed, "NumPy, SciPy, `fastcluster`", fit_fastcluster),
        ('with `"auto"`', fit_auto, "our fixed count", fit_fixed),
        ('with `"spectral"`', fit_spectral, 'our Ward, `"auto"`', fit_auto),
        ("with `y`", fit_supervised, "`FeatureAgglomeration`", fit_agglomeration),
    ]:
        label = f"Clustering {variant}, 1,000 by {n_features:,}"
        run_comparison(options, label, *comparison)


def benchmark_wide_clustering(options):
    """Time clustering of many features against their correlation matrix alone."""
    # With two threads, np.corrcoef crashes OpenBLAS 0.3.31 at 20,000 features.
    X = make_sector_model(250, 6000 if options.quick else 15_000)
    run_comparison(
        options,
        f"`CorrelationClustering()`, 250 by {X.shape[1]:,}",
        partial(CorrelationClustering().fit, X),
        "`np.corrcoef` alone",
        partial(np.corrcoef, X, rowvar=False),
    )


def benchmark_tied_clustering(options):
    """Time Ward's linkage of sparse indicators, most of whose distances are tied."""
    n_features = 2000 if options.quick else 10_000
    X = (np.random.default_rng(0).random((60, n_features)) < 0.1).astype(float)
    X = X[:, X.any(axis=0)]
    run_comparison(
        options,
        f"Clustering indicators into 50, 60 by {n_features:,}",
        partial(CorrelationClustering(50).fit, X),
        "NumPy, SciPy, `fastcluster`",
        partial(compute_fastcluster_linkage, X),
    )


def benchmark_selector(options):
    """Time ClusterSelector against Feature-engine on 200 groups of five features."""
    X, _ = make_hcbm(
        1000, 1000, branching=[200], correlations=[0.1, 0.85], random_state=0
    )
    frame = pd.DataFrame(X).add_prefix("x")
    baseline = SmartCorrelatedSelection(method="spearman", selection_method="variance")
    run_comparison(
        options,
        "`ClusterSelector`, 1,000 by 1,000",
        partial(ClusterSelector().fit, frame),
        "`SmartCorrelatedSelection`",
        partial(baseline.fit, frame),
    )


def benchmark_dbht(options):
    """Time DBHT clustering of S&P 500 returns, if available. It has no baseline."""
    label = "DBHT, S&P 500"
    if real_data.DATA_DIRECTORY.exists() and options.is_row_selected(label):
        fit = partial(CorrelationClustering(linkage="dbht").fit, real_data.load_sp500())
        print_row(label, "", format_duration(time_function(fit)), "", "")


def run_benchmarks(options):
    """Print the comparison table for clustering and selection."""
    print_comparison_header()
    benchmark_cluster_counts(options)
    benchmark_wide_clustering(options)
    benchmark_tied_clustering(options)
    benchmark_selector(options)
    benchmark_dbht(options)
