"""Recovery of known groups of features."""

from itertools import batched

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

from sklearn_corrnet import CorrelationClustering, correlation_matrix
from tests import real_data

from .reporting import print_header, print_row

LINKAGES = [
    "spectral",
    "ward",
    "dbht",
    "complete",
    "average",
    "weighted",
    "single",
    "centroid",
    "median",
]


def fit_clusterers(X, n_groups, distance):
    """Fit each linkage with "auto" and with `n_groups`, then SpectralClustering."""
    clusterers = [
        CorrelationClustering(n_clusters, distance=distance, linkage=linkage).fit(X)
        for linkage in LINKAGES
        for n_clusters in ("auto", n_groups)
    ]
    matrix = np.nan_to_num(
        correlation_matrix(X, "spearman" if distance == "copula" else "auto")
    )
    affinity = matrix.clip(0) if distance == "copula" else np.abs(matrix)
    baseline = SpectralClustering(n_groups, affinity="precomputed", random_state=0)
    return [*clusterers, baseline.fit(affinity)]


def format_score_pairs(scores):
    """Format consecutive scores as "first / second" cells; the last may be single."""
    return [
        " / ".join(f"{score:z.2f}" for score in pair)
        for pair in batched(scores, 2, strict=False)
    ]


def report_group_recovery(options):
    """Print each linkage's adjusted Rand index with "auto" and with the true count."""
    print_header("dataset (groups)", *LINKAGES, "`SpectralClustering`")
    scores_by_dataset = []
    for name, X, true_labels, distance in real_data.load_groups():
        n_groups, has_label = true_labels.nunique(), true_labels.notna().to_numpy()
        if not options.is_row_selected(label := f"{name} ({n_groups})"):
            continue
        scores = [
            adjusted_rand_score(true_labels[has_label], clusterer.labels_[has_label])
            for clusterer in fit_clusterers(X, n_groups, distance)
        ]
        scores_by_dataset.append(scores)
        print_row(label, *format_score_pairs(scores))
    if scores_by_dataset:
        print_row("**mean**", *format_score_pairs(np.mean(scores_by_dataset, axis=0)))


def run_benchmarks(options):
    """Print the table of group recovery, if the real data is available."""
    if real_data.DATA_DIRECTORY.exists():
        report_group_recovery(options)
