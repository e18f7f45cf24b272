"""Graph filters, centralities and rolling windows."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from fast_tmfg import TMFG

from sklearn_corrnet import MSTFilter, PMFGFilter, RollingNetwork, TMFGFilter
from tests import real_data
from tests.references import compute_naive_pmfg, compute_networkx_centrality, list_edges

from .inputs import make_correlation_matrix, make_sector_model
from .reporting import print_comparison_header, run_comparison


def compare_with_planarity(options, data_label, matrix):
    """Time PMFGFilter against the `planarity` loop, and assert equal edges."""
    baseline_edge_lists = []  # The baseline is too slow to run again for the check.
    run_comparison(
        options,
        f"PMFG from a matrix, {data_label}",
        partial(PMFGFilter().fit, matrix),
        "`planarity` loop",
        lambda: baseline_edge_lists.append(compute_naive_pmfg(-np.asarray(matrix))),
    )
    if baseline_edge_lists:
        assert (
            list_edges(PMFGFilter().fit(np.asarray(matrix))) == baseline_edge_lists[0]
        )


def run_networkx_rolling_pmfg(X, window):
    """Compute the PMFG and centralities of each window with planarity and networkx."""
    for stop in range(window, len(X) + 1):
        matrix = np.corrcoef(X[stop - window : stop], rowvar=False)
        graph = nx.Graph()
        for source, target in compute_naive_pmfg(-matrix):
            r = matrix[source, target]
            graph.add_edge(source, target, distance=np.sqrt(2 * (1 - r)), weight=abs(r))
        nx.betweenness_centrality(graph, weight="distance")
        nx.closeness_centrality(graph, distance="distance")
        nx.eigenvector_centrality_numpy(graph, weight="weight")
        nx.diameter(graph)


def run_benchmarks(options):
    """Print the comparison table for the filters, centralities and RollingNetwork."""
    print_comparison_header()
    if real_data.DATA_DIRECTORY.exists():
        compare_with_planarity(
            options, "S&P 500, p = 471", real_data.load_sp500().corr()
        )
    n_features = 300 if options.quick else 1000
    matrix = make_correlation_matrix("sector model", n_features)
    compare_with_planarity(options, f"p = {n_features:,}", matrix)

    X = make_sector_model(1000, 5000)
    for name, estimator in ("PMFG", PMFGFilter()), ("MST", MSTFilter()):
        run_comparison(
            options,
            f"{name} from observations, 1,000 by 5,000",
            partial(estimator.fit, X),
            "`np.corrcoef` alone",
            partial(np.corrcoef, X, rowvar=False),
        )

    n_features = 1000 if options.quick else 2000
    matrix = make_correlation_matrix("sector model", n_features)
    similarity = pd.DataFrame(matrix**2)
    run_comparison(
        options,
        f"TMFG from a matrix, p = {n_features:,}",
        partial(TMFGFilter("squared").fit, matrix),
        "`fast_tmfg`",
        lambda: TMFG().fit_transform(similarity, "unweighted_sparse_W_matrix"),
    )

    pmfg = PMFGFilter().fit(make_sector_model(1000, 500))
    run_comparison(
        options,
        "`centrality()`, PMFG of 500",
        pmfg.centrality,
        "networkx",
        partial(compute_networkx_centrality, pmfg.graph_),
    )

    X, window = make_sector_model(300 if options.quick else 1050, 30), 50
    n_windows = len(X) - window + 1
    run_comparison(
        options,
        f"Rolling PMFG and summary, 30 stocks, {n_windows:,} windows of {window}",
        partial(RollingNetwork(PMFGFilter(), window=window).fit, pd.DataFrame(X)),
        "`planarity` loop, networkx",
        partial(run_networkx_rolling_pmfg, X, window),
    )
