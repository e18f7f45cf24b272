"""Mutual information, distance correlation, bicor and sample weights."""

from functools import partial
from itertools import combinations

import dcor
import numpy as np
import pandas as pd
from skfolio.distance import MutualInformation

from sklearn_corrnet import correlation_matrix

from .inputs import add_missing_values, make_sector_model
from .reporting import print_comparison_header, run_comparison

#: n_samples, n_features for the nonlinear measures, n_features for bicor and weighted
#: Spearman, and whether the data has missing values.
DATASET_PARAMETERS = [
    (1000, 60, 1000, False),
    (1000, 60, 300, True),
    (100_000, 8, 50, False),
]


def make_labeled_dataset(n_samples, n_features, has_missing_values):
    """Return a sample of the sector model, and its description for a row label."""
    X = make_sector_model(n_samples, n_features)
    data_label = f"{n_samples:,} by {n_features:,}"
    if has_missing_values:
        return add_missing_values(X), f"{data_label}, 5% missing"
    return X, data_label


def generate_complete_pairs(X):
    """Yield the pairwise-complete values of each feature pair; dcor rejects NaN."""
    for x, y in combinations(X.T, 2):
        is_complete = ~np.isnan(x + y)
        yield x[is_complete], y[is_complete]


def compute_dcor_correlations(X):
    """Compute the distance correlation of each feature pair with dcor."""
    return [dcor.distance_correlation(*pair) for pair in generate_complete_pairs(X)]


def check_agreement_with_dcor():
    """Assert that both libraries agree on data with ties and missing values."""
    X = add_missing_values(make_sector_model(200, 6).round())
    actual = correlation_matrix(X, "distance_correlation")[np.triu_indices(6, 1)]
    np.testing.assert_allclose(actual, compute_dcor_correlations(X))


def benchmark_nonlinear_measures(options, X, data_label):
    """Time mutual information and distance correlation against skfolio and dcor."""
    run_comparison(
        options,
        f"Mutual information, {data_label}",
        partial(correlation_matrix, X, "mutual_information"),
        "skfolio",
        partial(MutualInformation().fit, np.nan_to_num(X)),
    )
    run_comparison(
        options,
        f"Distance correlation, {data_label}",
        partial(correlation_matrix, X, "distance_correlation"),
        "`dcor` loop",
        partial(compute_dcor_correlations, X),
    )


def benchmark_many_categories(options):
    """Time mutual information of text with missing values against complete text."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(50_000, size=(100_000, 8))).astype(str).radd("level_")
    X_missing = X.mask(rng.random(X.shape) < 0.1)
    run_comparison(
        options,
        "Mutual information, 100,000 by 8, 50,000 categories, 10% missing",
        partial(correlation_matrix, X_missing, "mutual_information"),
        "none missing",
        partial(correlation_matrix, X, "mutual_information"),
    )


def benchmark_bicor_and_weights(options, X, data_label):
    """Time bicor against Pearson, and weighted against unweighted Spearman."""
    run_comparison(
        options,
        f"Bicor, {data_label}",
        partial(correlation_matrix, X, "bicor"),
        "our Pearson",
        partial(correlation_matrix, X),
    )
    sample_weight = np.linspace(0.1, 1, len(X))
    run_comparison(
        options,
        f"Weighted Spearman, {data_label}",
        partial(correlation_matrix, X, "spearman", sample_weight=sample_weight),
        "unweighted",
        partial(correlation_matrix, X, "spearman"),
    )


def run_benchmarks(options):
    """Print the comparison table for the nonlinear, robust and weighted measures."""
    print_comparison_header()
    if not options.skip_baselines:
        check_agreement_with_dcor()  # Also compiles dcor, which gets no warm-up call.
    parameters = DATASET_PARAMETERS[:1] if options.quick else DATASET_PARAMETERS
    for n_samples, n_narrow, n_wide, has_missing_values in parameters:
        benchmark_nonlinear_measures(
            options, *make_labeled_dataset(n_samples, n_narrow, has_missing_values)
        )
        benchmark_bicor_and_weights(
            options, *make_labeled_dataset(n_samples, n_wide, has_missing_values)
        )
    benchmark_many_categories(options)
