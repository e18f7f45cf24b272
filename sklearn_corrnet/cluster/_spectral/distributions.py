"""Spectral clustering with ``theta`` below 1.

Only the correlations are decomposed. The distributions would add eigenvalues that are
too small to stand out of the correlations' noise, so they enter by their histograms.
"""

import numpy as np

from ...correlation._distances import compute_copula_points
from ...utils._labels import build_membership_matrix
from ...utils._types import Ints
from .._automatic_cut import split_by_distribution
from .._distribution_gains import DistributionEvaluator
from .._null_model import NullModel
from .._tree import cut_into_clusters
from .clustering import cluster_automatically, compute_directions
from .similarity import SimilarityOperator

#: Deviations from the mean of an automatic cluster are multiplied by this, so that a
#: given n_clusters merges or splits those clusters, and does not cut across them.
_DEVIATION_FACTOR = 0.01


def cluster_with_distributions(
    similarity: SimilarityOperator | None,
    null_model: NullModel,
    distributions: DistributionEvaluator,
    n_clusters: int | None,
    is_signed: bool,
) -> Ints:
    """Return the labels of clusters that are alike in dependence and in distribution.

    ``similarity`` is None if ``theta`` is 0, and ``n_clusters`` if it is automatic.
    """
    n_features = len(distributions.sqrt_histograms)
    if n_clusters is not None and n_clusters >= n_features:
        return np.arange(n_features)
    labels: Ints = np.zeros(n_features, dtype=np.intp)
    if similarity is not None:
        labels = cluster_automatically(similarity, null_model, is_signed)
    labels = split_by_distribution(labels, null_model, distributions)
    if n_clusters is None:
        return labels

    directions = np.empty((n_features, 0))
    if similarity is not None:
        directions = compute_directions(similarity, n_clusters, is_signed)
    points = compute_copula_points(
        directions, distributions.theta, distributions.sqrt_histograms
    )
    sizes = np.bincount(labels)[labels]
    centroids = (build_membership_matrix(labels, 1 / sizes) @ points)[labels]
    points = centroids + _DEVIATION_FACTOR * (points - centroids)
    tree = distributions.build_ward_tree(points, np.arange(n_features))
    return cut_into_clusters(tree, n_clusters)
