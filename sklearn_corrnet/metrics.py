"""Scores and importances for filters and clusters of features."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from .feature_selection._importance import cluster_permutation_importance
from .network._comparison import tabulate_edge_changes
from .resampling._comparison_test import run_network_comparison_test
from .structure._structure import align_structures, structure_of
from .utils._dataframes import format_names
from .utils._types import Data

__all__ = [
    "cluster_permutation_importance",
    "compare_networks",
    "run_network_comparison_test",
    "stability_score",
]


def stability_score(estimator: Any, X: Data, y: Any = None) -> float:
    """Refit on held-out samples, and score the agreement with the fitted estimator.

    Pass it as ``scoring`` to select ``theta``, which ``score`` cannot do because it
    ignores the marginal distributions. Compare only candidates with the same number of
    clusters: a single large cluster is always stable.

    Parameters
    ----------
    estimator : estimator
        A fitted filter or CorrelationClustering, or a Pipeline that ends in one.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Held-out samples.
    y : array-like of shape (n_samples,), optional
        Passed to ``fit``.

    Returns
    -------
    float
        The adjusted Rand index of the features that both fits cluster, or the Jaccard
        index of the edges. It is 0 if there is nothing to compare.

    Examples
    --------
    >>> from sklearn_corrnet import CorrelationClustering
    >>> from sklearn_corrnet.datasets import make_hcbm
    >>> from sklearn_corrnet.metrics import stability_score
    >>> X, _ = make_hcbm(random_state=0)
    >>> stability_score(CorrelationClustering(12).fit(X[:250]), X[250:])
    1.0
    """
    structure = structure_of(estimator)
    refitted = clone(estimator).fit(X, y)
    for attribute in "n_features_in_", "feature_names_in_":
        expected = getattr(estimator, attribute, None)
        actual: Any = getattr(refitted, attribute, expected)
        if expected is not None and not np.array_equal(expected, actual):
            raise ValueError(
                "The feature names should match those that were passed during fit, in "
                f"the same order. The estimator has {attribute} "
                f"{format_names(np.atleast_1d(expected))}; got "
                f"{format_names(np.atleast_1d(actual))} from X."
            )

    old, new = align_structures([structure, structure_of(refitted)])
    if structure.network is not None:
        old_edges = old.require_network().codes
        new_edges = new.require_network().codes
        n_common = len(np.intersect1d(old_edges, new_edges))
        return n_common / max(len(np.union1d(old_edges, new_edges)), 1)
    old_labels = old.require_partition().labels
    new_labels = new.require_partition().labels
    is_clustered = (old_labels >= 0) & (new_labels >= 0)
    if not is_clustered.any():
        return 0.0
    return adjusted_rand_score(old_labels[is_clustered], new_labels[is_clustered])


def compare_networks(a: Any, b: Any) -> pd.DataFrame:
    """Compare the edges of two networks, among the features that they have in common.

    Parameters
    ----------
    a, b : estimator
        Fitted filters, or Pipelines that end in one.

    Returns
    -------
    DataFrame of shape (n_edges, 5)
        ``source, target, correlation_a, correlation_b, status``. The status is "kept"
        for an edge of both networks, "lost" for one of only ``a``, and "gained" for one
        of only ``b``. A filter stores only its edges, so the correlation is NaN for the
        network that lacks the edge.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import MSTFilter, PMFGFilter
    >>> from sklearn_corrnet.metrics import compare_networks
    >>> X = load_wine().data
    >>> changes = compare_networks(MSTFilter().fit(X), PMFGFilter().fit(X))
    >>> changes["status"].value_counts().to_dict()
    {'gained': 21, 'kept': 12}
    """
    changes = tabulate_edge_changes(structure_of(a), structure_of(b))
    return changes.reset_index(drop=True)
