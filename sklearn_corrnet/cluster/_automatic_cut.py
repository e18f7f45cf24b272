"""The unsupervised cut for ``n_clusters="auto"``."""

import numpy as np
from scipy import special

from ..correlation._spectrum import count_signal_eigenvalues
from ..utils._labels import group_indices_by_label, intersect_labels, renumber_labels
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Bools, Floats, Ints
from ._distribution_gains import DistributionEvaluator
from ._merge_statistics import MergeEvaluator, MergeStatistics
from ._null_model import NullModel
from ._tree import (
    compute_merge_gains,
    compute_node_sizes,
    cut_at_height,
    cut_by_merge_mask,
    cut_into_clusters,
    include_descendant_merges,
)

#: The minimum that an additional cluster must add to the mean of -log(1 - R^2).
CLUSTER_PENALTY = 0.005
#: Divided by n_samples, the gain due to sampling noise. It is added to the penalty.
NOISE_GAIN = 0.25
#: The significance level of the tests that features are related.
ALPHA = 0.05
#: Caps n_samples in those tests: correlations too weak to pool must not be significant.
MAX_TEST_SAMPLES = 1000
#: Two features are about as sparse if the ratio of their kurtoses is above this.
_KURTOSIS_RATIO = 0.9
#: The objective is rounded so that floating-point noise does not break ties.
_OBJECTIVE_DECIMALS = 9


def cut_automatically(
    tree: Floats,
    similarities: TiledMatrix,
    null_model: NullModel,
    distributions: DistributionEvaluator | None,
    is_signed: bool,
    n_clusters: int | None,
) -> Ints:
    """Return the labels of the most informative clusters.

    Unrelated features are singletons. ``distributions`` is None if ``theta`` is 1.
    ``n_clusters`` is the number of clusters that the linkage method itself determined,
    if any.
    """
    n_features = len(tree) + 1
    penalty = _compute_penalty(null_model)
    distribution_information = np.zeros(2 * n_features - 1)
    if distributions is not None:
        distribution_information = distributions.compute_information(
            tree, np.arange(n_features)
        )
    gains = compute_merge_gains(tree, distribution_information)
    if distributions is not None and distributions.theta == 0:
        return cut_into_clusters(tree, n_clusters or _select_n_clusters(gains, penalty))

    duplicate_labels = cut_at_height(tree, 0)
    unique_features = np.unique(duplicate_labels, return_index=True)[1]
    evaluator = MergeEvaluator(tree, similarities, unique_features, is_signed)
    statistics = evaluator.compute_statistics(np.ones(n_features - 1, dtype=bool))
    order, starts, stops = evaluator.get_node_ranges()
    nodes = null_model.describe_sums(
        order, starts, stops, statistics.signs, statistics.node_variances
    )
    # Series that agree by chance do so at their lowest frequencies. Their mean is
    # smoother than they are, with up to about twice the excess for an AR(1) process.
    # If it retains the fraction v of their variance, the factor is at most 1 / v^2.
    node_sizes = compute_node_sizes(tree)
    retained = statistics.node_variances / np.maximum(stops - starts, 1) ** 2
    factors = np.fmin(2 - 1 / node_sizes, retained.clip(0.5, 1) ** -2)
    nodes = nodes._replace(serial_excess=nodes.serial_excess * factors)
    children = tree[:, :2].astype(int).T
    merges = (
        statistics.merge_correlations,
        nodes.take(children[0]),
        nodes.take(children[1]),
    )
    # The linkage selected each merge among about this many candidates of its size.
    n_candidates = n_features**2 / 2 / node_sizes[children].prod(axis=0)
    is_coincidence = null_model.test_coincidences(*merges) * n_candidates > ALPHA
    if n_clusters is None:
        gains += _discard_gains(tree, statistics.gains, is_coincidence)
        n_clusters = _select_n_clusters(gains, penalty)
        if (sample := null_model.sample) is not None:
            n_signals = count_signal_eigenvalues(
                sample.held, sample.weights, null_model.compute_spectral_fraction()
            )
            n_clusters = max(n_clusters, n_signals)

    p_values = null_model.test_correlations(*merges, MAX_TEST_SAMPLES)
    is_significant = ~(is_coincidence | (p_values * n_candidates > ALPHA))
    is_below_cut = np.arange(n_features - 1) < n_features - n_clusters
    # Features that share a distinctive distribution need not be correlated.
    is_homogeneous = include_descendant_merges(
        tree, is_below_cut & (distribution_information[n_features:] > penalty)
    )
    merge_mask = include_descendant_merges(tree, is_below_cut & is_significant)
    merge_mask |= is_homogeneous
    labels = cut_by_merge_mask(tree, merge_mask)

    is_split_off, is_chance_duplicate = _find_unrelated_features(
        labels,
        duplicate_labels,
        evaluator.compute_statistics(merge_mask),
        null_model,
    )
    split_labels = np.where(
        is_chance_duplicate, n_features + np.arange(n_features), duplicate_labels
    )
    is_split_off &= ~np.isin(np.arange(n_features), tree[is_homogeneous, :2])
    return intersect_labels(labels, np.where(is_split_off, split_labels, -1))


def split_by_distribution(
    labels: Ints, null_model: NullModel, distributions: DistributionEvaluator
) -> Ints:
    """Split each cluster by the distributions of its members.

    The singletons form a cluster wherever they share a distinctive distribution.
    """
    penalty = _compute_penalty(null_model)
    is_singleton = np.bincount(labels)[labels] == 1
    result = -1 - np.arange(len(labels))
    for members in group_indices_by_label(
        renumber_labels(np.where(is_singleton, -1, labels))
    ):
        if len(members) < 2:
            continue
        tree = distributions.build_ward_tree(
            distributions.sqrt_histograms[members], members
        )
        information = distributions.compute_information(tree, members)
        n_clusters = _select_n_clusters(compute_merge_gains(tree, information), penalty)
        merge_mask = np.arange(len(tree)) < len(members) - n_clusters
        if is_singleton[members[0]]:
            merge_mask &= information[len(members) :] > penalty
            merge_mask = include_descendant_merges(tree, merge_mask)
        result[members] = result.max() + 1 + cut_by_merge_mask(tree, merge_mask)
    return renumber_labels(result)


def _compute_penalty(null_model: NullModel) -> float:
    """Return the minimum gain of an additional cluster."""
    is_matrix = null_model.sample is None
    return CLUSTER_PENALTY + (
        0 if is_matrix else NOISE_GAIN / null_model.effective_n_samples
    )


def _discard_gains(tree: Floats, gains: Floats, is_discarded: Bools) -> Floats:
    """Return the gains if a discarded merge leaves the information of its children.

    The next merge above it that is not discarded receives its gain.
    """
    if not is_discarded.any():
        return gains
    deferred = [0.0] * (len(tree) + 1)
    result = np.zeros(len(tree))
    for step, (left_child, right_child) in enumerate(tree[:, :2].astype(int).tolist()):
        gain = gains[step] + deferred[left_child] + deferred[right_child]
        deferred.append(gain if is_discarded[step] else 0.0)
        result[step] = gain - deferred[-1]
    return result


def _find_unrelated_features(
    labels: Ints,
    duplicate_labels: Ints,
    statistics: MergeStatistics,
    null_model: NullModel,
) -> tuple[Bools, Bools]:
    """Find the features that are not significantly related to their clusters.

    Sampling noise can put one deep inside a cluster. Return a mask of them and their
    duplicates, and a mask of the sparse features that may be duplicates by chance.
    """
    n_tests = np.count_nonzero(np.bincount(labels) > 1)
    correlations = statistics.item_rest_correlations
    p_values = null_model.test_memberships(
        correlations,
        labels,
        statistics.signs,
        statistics.cluster_variances,
        MAX_TEST_SAMPLES,
    )
    is_unrelated = np.maximum(*p_values) * n_tests > ALPHA
    # A cluster that consists of duplicates has no item-rest correlation.
    is_unrelated |= np.isnan(correlations) & (statistics.signs != 0)
    is_unrelated = np.isin(duplicate_labels, duplicate_labels[is_unrelated])

    # The pair was selected only among the features that are about as sparse or sparser.
    features = null_model.features
    n_less_sparse = np.sort(features.kurtosis).searchsorted(
        _KURTOSIS_RATIO * features.kurtosis
    )
    n_candidates = special.comb(len(labels) - n_less_sparse, 2)
    duplicate_p_values = null_model.test_coincidences(
        np.ones(len(labels)), features, features
    )
    return is_unrelated, duplicate_p_values * n_candidates > ALPHA


def _select_n_clusters(gains: Floats, penalty: float) -> int:
    """Return the ``n_clusters`` that maximizes total gain - penalty * n_clusters."""
    information = np.cumsum(np.append(0, gains))[::-1]
    objective = information - penalty * np.arange(len(information))
    return int(np.argmax(objective.round(_OBJECTIVE_DECIMALS))) + 1
