"""The PMFG on worst-case matrices, with times relative to the sector model's."""

from functools import partial

from sklearn_corrnet import PMFGFilter

from .inputs import MATRIX_STRUCTURES, make_correlation_matrix
from .reporting import format_duration, print_header, print_row
from .timing import time_function


def time_pmfg(structure, n_features):
    """Return the seconds that PMFGFilter takes on a matrix with this structure."""
    fit = partial(PMFGFilter().fit, make_correlation_matrix(structure, n_features))
    return time_function(fit, warm_up=n_features < 5000)


def run_benchmarks(options):
    """Print a row for each matrix structure. Ratios need the "sector model" row."""
    feature_counts = [2000] if options.quick else [2000, 10_000]
    print_header("matrix", *(f"p = {n_features:,}" for n_features in feature_counts))
    sector_model_seconds = {}
    for structure in filter(options.is_row_selected, MATRIX_STRUCTURES):
        cells = []
        for n_features in feature_counts:
            seconds = time_pmfg(structure, n_features)
            if structure == "sector model":
                sector_model_seconds[n_features] = seconds
            cell = format_duration(seconds)
            if n_features in sector_model_seconds:
                cell += f" ({seconds / sector_model_seconds[n_features]:.1f}x)"
            cells.append(cell)
        print_row(structure, *cells)
