"""Pearson, Spearman, Kendall and partial correlations, ranks and d_theta."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from sklearn_corrnet import (
    CopulaRankTransformer,
    PartialCorrelation,
    correlation_matrix,
    distance_matrix,
)
from tests import real_data

from .inputs import add_missing_values, make_sector_model
from .reporting import print_comparison_header, run_comparison


def compare_with_pandas(options, data_label, X, method):
    """Time `correlation_matrix` against `DataFrame.corr` with the same `method`."""
    frame = pd.DataFrame(X)
    run_comparison(
        options,
        f"{method.title()}, {data_label}",
        partial(correlation_matrix, frame, method),
        "`DataFrame.corr`",
        partial(frame.corr, method),
    )


def benchmark_correlations(options, n_samples, feature_counts):
    """Time the correlation measures on data with `n_samples` rows.

    `feature_counts` has three values in descending order, for the fast, medium and
    slow baselines.
    """
    X_wide, X_medium, X_narrow = (
        make_sector_model(n_samples, n_features) for n_features in feature_counts
    )
    wide_label, medium_label, narrow_label = (
        f"{n_samples:,} by {n_features:,}" for n_features in feature_counts
    )
    run_comparison(
        options,
        f"Pearson, {wide_label}",
        partial(correlation_matrix, X_wide),
        "`np.corrcoef`",
        partial(np.corrcoef, X_wide, rowvar=False),
    )
    run_comparison(
        options,
        f"Copula ranks, {wide_label}",
        partial(CopulaRankTransformer().fit_transform, X_wide),
        "`rankdata`",
        partial(stats.rankdata, X_wide, axis=0),
    )
    for data_label, X, method in [
        (f"{medium_label}, 5% missing", add_missing_values(X_medium), "pearson"),
        (medium_label, X_medium, "spearman"),
        (f"{narrow_label}, 5% missing", add_missing_values(X_narrow), "spearman"),
        (narrow_label, X_narrow, "kendall"),
        (f"{narrow_label}, 5% missing", add_missing_values(X_narrow), "kendall"),
    ]:
        compare_with_pandas(options, data_label, X, method)


def compute_numpy_partial_correlation(X):
    """Compute partial correlations by inverting the correlation matrix with NumPy."""
    precision = np.linalg.inv(np.corrcoef(X, rowvar=False))
    return -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))


def run_benchmarks(options):
    """Print the comparison table for correlations, ranks and the copula distance."""
    print_comparison_header()
    feature_counts = (2000, 500, 60) if options.quick else (5000, 1000, 300)
    benchmark_correlations(options, 1000, feature_counts)
    X = make_sector_model(1000, 2000)
    run_comparison(
        options,
        "d_theta at 0.5, 1,000 by 2,000",
        partial(distance_matrix, X, "copula", theta=0.5),
        "our Spearman",
        partial(correlation_matrix, X, "spearman"),
    )
    X = make_sector_model(4000, 1500)
    run_comparison(
        options,
        "Partial correlation, 4,000 by 1,500",
        partial(PartialCorrelation().fit, X),
        "`np.corrcoef`, `inv`",
        partial(compute_numpy_partial_correlation, X),
    )
    if options.quick:
        return
    benchmark_correlations(options, 100_000, (50, 50, 15))
    if real_data.DATA_DIRECTORY.exists():
        for method in "pearson", "spearman":
            compare_with_pandas(
                options, "yeast, 79 by 2,467", real_data.load_yeast(), method
            )
