"""Building the tree of the features, and cutting it without a target."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..correlation._base import CorrelationMatrix
from ..correlation._distances import Distances
from ..correlation._polychoric import compute_relative_efficiency
from ..structure._partition import Partition
from ..utils._labels import renumber_labels
from ..utils._tiled_matrix import ElementwiseMatrix, TiledMatrix
from ..utils._types import Bools, Floats, Ints
from ._automatic_cut import cut_automatically
from ._distribution_gains import DistributionEvaluator
from ._null_model import NullModel
from ._spectral.clustering import (
    cluster_automatically,
    cluster_spectrally,
)
from ._spectral.distributions import cluster_with_distributions
from ._spectral.similarity import SimilarityOperator
from ._spectral.tree import build_tree_from_labels
from ._tree import (
    attach_excluded_features,
    cut_at_height,
    cut_into_clusters,
    find_within_cluster_merges,
    regroup_tree,
)
from ._tree_builders import TREE_BUILDERS, build_tree, check_linkage_memory

LINKAGES = (*TREE_BUILDERS, "spectral")

#: A similarity above this is never treated as noise, however small the sample.
_MAX_NOISE_LEVEL = 0.8


class Hierarchy(NamedTuple):
    """A tree of features, with its unsupervised clusters.

    Attributes
    ----------
    tree : ndarray of shape (n_leaves - 1, 4)
        The linkage matrix.
    labels : ndarray of shape (n_leaves,)
        The cluster of each leaf.
    is_leaf : ndarray of shape (n_features,)
        Which features are in the tree.
    is_usable : ndarray of shape (n_features,)
        Which features have a defined pair. Those that are not leaves are singletons.
    uncorrelated_distance : float
        The distance between uncorrelated features.
    """

    tree: Floats
    labels: Ints
    is_leaf: Bools
    is_usable: Bools
    uncorrelated_distance: float


def build_hierarchy(
    distances: Distances,
    linkage: str,
    n_clusters: int | str | None,
    height: float | None,
    is_singleton: Bools,
) -> Hierarchy:
    """Build the tree, and cut it at ``height`` or else into ``n_clusters``.

    The features in the mask ``is_singleton`` are excluded from the tree.
    """
    check_linkage_memory(distances, linkage)
    is_usable = _find_usable_features(distances.source)
    is_leaf = is_usable & ~is_singleton
    leaves = np.flatnonzero(is_leaf)
    n_clusters = n_clusters if height is None else None
    labels: Ints
    if len(leaves) < 2:
        tree, labels = np.empty((0, 4)), np.zeros(1, dtype=np.intp)
    elif linkage == "spectral":
        tree, labels = _build_spectral_tree(distances, leaves, n_clusters)
    elif n_clusters == "auto":
        tree, similarities, linkage_n_clusters = build_tree(
            distances, leaves, linkage, return_similarities=True
        )
        assert similarities is not None
        null_model = _build_null_model(distances, leaves)
        labels = cut_automatically(
            tree,
            _remove_noise(similarities, _get_noise_level(distances)),
            null_model,
            None
            if distances.hellinger is None
            else DistributionEvaluator(distances, leaves, null_model),
            distances.is_signed,
            linkage_n_clusters,
        )
    else:
        tree = build_tree(distances, leaves, linkage, return_similarities=False).tree
        labels = cut_into_clusters(tree, int(n_clusters or 1))
    if height is not None:
        labels = cut_at_height(tree, height)
    uncorrelated_distance = distances.formula(np.array([distances.unrelated]))[0]
    return Hierarchy(tree, labels, is_leaf, is_usable, uncorrelated_distance)


def build_partition(
    hierarchy: Hierarchy, linkage: str, height: float | None
) -> Partition:
    """Extend the clusters and the tree of the leaves to all features.

    Excluded features join the tree last, at the distance of uncorrelated features.
    """
    is_leaf, is_usable = hierarchy.is_leaf, hierarchy.is_usable
    leaf_labels = hierarchy.labels[: np.count_nonzero(is_leaf)]
    labels = -1 - np.arange(len(is_leaf))
    labels[is_leaf] = leaf_labels
    labels[is_usable] = renumber_labels(labels[is_usable])
    labels[~is_usable] = -1

    # If every cluster is a subtree, n_leaves - n_clusters merges are within clusters.
    tree = hierarchy.tree
    n_expected = len(leaf_labels) - leaf_labels.max(initial=-1) - 1
    if len(tree) and find_within_cluster_merges(tree, leaf_labels).sum() < n_expected:
        tree = regroup_tree(tree, leaf_labels)
    tree = attach_excluded_features(tree, is_leaf, hierarchy.uncorrelated_distance)
    if height is None:
        height = _find_cut_height(tree, labels)
    return Partition(labels, tree, linkage, height)


def _find_usable_features(correlations: TiledMatrix) -> Bools:
    """Return a mask of the features that have a defined pair."""
    if correlations.n_features > 1:
        return correlations.has_defined_pair()
    # A single feature has no pair. It is usable unless it is constant.
    indices = np.zeros(1, dtype=np.intp)
    return ~np.isnan(correlations.compute_tile(indices, indices)[0])


def _build_null_model(distances: Distances, leaves: Ints) -> NullModel:
    """Return the null model of ``leaves`` under the measure of ``distances``."""
    efficiency = compute_relative_efficiency(distances.source)
    return NullModel(distances.measured_sample, leaves, efficiency)


def _get_noise_level(distances: Distances) -> float:
    """Return the value below which an unsigned measure is noise; -inf if signed."""
    source = distances.source
    if isinstance(source, CorrelationMatrix) and not source.measure.is_signed:
        return min(source.measure.noise_level(source.sample), _MAX_NOISE_LEVEL)
    return -np.inf


def _remove_noise(similarities: TiledMatrix, noise_level: float) -> TiledMatrix:
    """Return the similarities with 0 for those below ``noise_level``."""
    if noise_level <= 0:
        return similarities
    return ElementwiseMatrix(
        lambda tile: np.where(tile < noise_level, 0, tile), similarities
    )


def _build_spectral_tree(
    distances: Distances, leaves: Ints, n_clusters: int | str | None
) -> tuple[Floats, Ints]:
    """Return a tree whose subtrees are the spectral clusters, and their labels."""
    count = None if isinstance(n_clusters, str | None) else n_clusters
    if distances.hellinger is not None:
        null_model = _build_null_model(distances, leaves)
        labels = cluster_with_distributions(
            _build_similarity(distances, leaves) if distances.theta else None,
            null_model,
            DistributionEvaluator(distances, leaves, null_model),
            count,
            distances.is_signed,
        )
    elif count is None:
        labels = cluster_automatically(
            _build_similarity(distances, leaves),
            _build_null_model(distances, leaves),
            distances.is_signed,
        )
    else:
        labels = cluster_spectrally(
            _build_similarity(distances, leaves), count, distances.is_signed
        )
    tree = build_tree_from_labels(
        labels,
        distances.discounted().completed(leaves).values(),
        merge_singletons_last=count is None,
    )
    return tree, labels


def _build_similarity(distances: Distances, leaves: Ints) -> SimilarityOperator:
    """Return the similarity matrix of ``leaves``, without their distributions."""
    dependence = replace(distances, theta=1.0, hellinger=None)
    return SimilarityOperator(dependence, leaves, _get_noise_level(distances))


def _find_cut_height(tree: Floats, labels: Ints) -> float | None:
    """Return a height at which cutting ``tree`` gives ``labels``, if there is one."""
    is_within_cluster = find_within_cluster_merges(tree, labels)
    lower = tree[is_within_cluster, 2].max(initial=0)
    upper = tree[~is_within_cluster, 2].min(initial=np.inf)
    return float(lower + upper) / 2 if lower <= upper < np.inf else None
