"""Small gradient-boosted regression trees with any number of responses.

A search fits dozens of these, so they are built for a low fixed cost: features are
binned, trees grow level by level, and one tree serves all responses. Its splits are
chosen on one random projection of the residuals, and its leaves hold a value for each.
"""

from typing import NamedTuple

import numpy as np

from ...utils._numba import kernel, subroutine
from ...utils._threads import CHUNK_ENTRIES, generate_slices
from ...utils._types import MIN_DENOMINATOR, Bools, Floats, Ints

#: Bin 0 holds the missing values, and the others are quantile bins.
N_BINS = 32
MAX_DEPTH = 5
#: Of more features, the trees get those that predict best on their own.
MAX_FEATURES = 256
#: The learning rate times the number of trees.
_TOTAL_LEARNING_RATE = 6.5
#: The minimum weight of a leaf, in rows of typical weight.
_MIN_LEAF_WEIGHT = 5.0
#: The L2 penalty on a leaf's value, in the same unit.
_LEAF_PENALTY = 12.0
#: Each tree gets this random fraction of the features, which lowers the variance.
_FEATURE_FRACTION = 0.3
_MIN_FEATURES_PER_TREE = 16
#: The bins' edges are quantiles of at most this many rows.
_MAX_QUANTILE_ROWS = 512
#: The coarser group of each bin, for screening. Both extremes keep bins of their own.
_BIN_GROUPS = np.array([0, 1, 2, *np.linspace(3, 8.99, N_BINS - 4).astype(int), 9])


class BoostingResult(NamedTuple):
    """The test predictions without intercept, and each feature's total split gain."""

    predictions: Floats
    importances: Floats


def fit_predict_boosting(
    features: Floats,
    responses: Floats,
    weights: Floats,
    units: Ints,
    projection: Floats,
    n_trees: int,
) -> BoostingResult:
    """Fit on the leading rows of ``features``, and predict the others.

    Parameters
    ----------
    features : ndarray of shape (n_features, n_train + n_test)
        It may contain NaN.
    responses : ndarray of shape (n_responses, n_train)
    weights : ndarray of shape (n_train,)
    units : ndarray of shape (n_train,)
        Each tree chooses its splits on the rows of a random half of the units.
    projection : ndarray of shape (n_train,)
        Orders and orients the features, so that their order and signs have no effect.
    n_trees : int
    """
    n_train, n_features = len(weights), len(features)
    weights = weights * (weights.sum() / (weights @ weights))
    residuals = np.ascontiguousarray(responses.T - responses @ weights / weights.sum())
    bins, keys = np.empty(features.shape, np.uint8), np.empty(n_features)
    for batch in generate_slices(n_features, CHUNK_ENTRIES // features.shape[1]):
        training = features[batch, :n_train]
        keys[batch] = np.where(np.isnan(training), 0, training) @ projection
        _bin_features(
            features[batch] * np.copysign(1, keys[batch, None]), n_train, bins[batch]
        )

    used = np.argsort(np.abs(keys), kind="stable")
    if n_features > MAX_FEATURES:
        gains = np.empty(n_features)
        _sum_marginal_gains(bins, residuals * weights[:, None], weights, gains)
        used = used[np.sort(np.argsort(-gains[used], kind="stable")[:MAX_FEATURES])]

    rng = np.random.default_rng(0)
    directions = rng.standard_normal((n_trees, len(responses)))
    units = np.unique(units, return_inverse=True)[1]
    is_in_bag = rng.integers(2, size=(n_trees, units.max() + 1), dtype=bool).take(
        units, axis=1
    )
    subset_size = max(_MIN_FEATURES_PER_TREE, int(len(used) * _FEATURE_FRACTION))
    subsets = used.take(rng.random((n_trees, len(used))).argsort()[:, :subset_size])
    histograms = np.empty((subsets.shape[1], 2**MAX_DEPTH * N_BINS * 2), np.float32)

    predictions = np.zeros((features.shape[1] - n_train, len(responses)))
    importances = np.zeros(n_features)
    _boost(
        bins,
        residuals,
        weights,
        directions,
        subsets,
        is_in_bag,
        histograms,
        predictions,
        importances,
    )
    return BoostingResult(predictions.T, importances)


def _bin_features(features: Floats, n_train: int, bins: Ints) -> None:
    """Fill ``bins`` with each value's quantile bin from 1, or 0 for NaN."""
    # In float32, values that differ only by rounding error are equal.
    values = features.astype(np.float32)
    step = -(-n_train // _MAX_QUANTILE_ROWS)
    _assign_bins(values, np.sort(np.fmin(values[:, :n_train:step], np.inf)), bins)


@kernel
def _assign_bins(values: Floats, sorted_sample: Floats, bins: Ints) -> None:
    """Fill ``bins``, given a sorted sample of each feature with infinity for NaN."""
    for feature in range(len(values)):
        sample, row_values, row_bins = (
            sorted_sample[feature],
            values[feature],
            bins[feature],
        )
        n_observed = 0
        for value in sample:
            n_observed += value < np.inf
        for row in range(len(row_values)):
            row_bins[row] = row_values[row] == row_values[row]
        previous = np.float32(-np.inf)
        for edge_index in range(1, N_BINS - 1):
            # An edge is the next sampled value, and a repeated quantile also gets an
            # edge just above it. Rare values on either side of a mode then have bins.
            edge = sample[n_observed * edge_index // (N_BINS - 1)]
            if edge > previous:
                for row in range(len(row_values)):
                    row_bins[row] += row_values[row] >= edge
            elif edge == previous:
                for row in range(len(row_values)):
                    row_bins[row] += row_values[row] > edge
                edge = np.nextafter(edge, np.float32(np.inf))
            previous = max(previous, edge)


@kernel
def _sum_marginal_gains(
    bins: Ints, weighted_residuals: Floats, weights: Floats, gains: Floats
) -> None:
    """Fill ``gains`` with each feature's between-group sum of squares beyond chance."""
    n_train, n_responses = weighted_residuals.shape
    n_groups = _BIN_GROUPS[-1] + 1
    sums, totals = np.empty((n_groups, n_responses)), np.empty(n_groups)
    variance = 0.0
    for row in range(n_train):
        for response in range(n_responses):
            variance += weighted_residuals[row, response] ** 2 / weights[row] / n_train
    for feature in range(len(bins)):
        for group in range(n_groups):
            totals[group] = 0
            for response in range(n_responses):
                sums[group, response] = 0
        for row in range(n_train):
            row_group = np.uint64(_BIN_GROUPS[bins[feature, row]])
            totals[row_group] += weights[row]
            for response in range(n_responses):
                sums[row_group, response] += weighted_residuals[row, response]
        gain = 0.0
        for group in range(n_groups):
            if totals[group] > 0:
                gain -= variance
                for response in range(n_responses):
                    gain += sums[group, response] ** 2 / totals[group]
        gains[feature] = gain


@kernel
def _boost(
    bins: Ints,
    residuals: Floats,
    weights: Floats,
    directions: Floats,
    subsets: Ints,
    is_in_bag: Bools,
    histograms: Floats,
    predictions: Floats,
    importances: Floats,
) -> None:
    """Add one tree per direction; update the residuals, predictions and importances."""
    n_train, n_responses = residuals.shape
    learning_rate = _TOTAL_LEARNING_RATE / len(directions)
    leaves, rows = np.empty(bins.shape[1], np.uint8), np.empty(n_train, np.uint32)
    entries, variances = np.empty((n_train, 2), np.float32), np.empty(n_responses)
    values, totals = np.empty((2 << MAX_DEPTH, n_responses)), np.empty(2 << MAX_DEPTH)
    for tree in range(len(directions)):
        n_in_bag = 0
        for row in range(n_train):
            rows[n_in_bag] = row
            n_in_bag += is_in_bag[tree, row]

        # The responses with the largest residuals count most.
        direction, squared_norm = directions[tree], MIN_DENOMINATOR
        for response in range(n_responses):
            variances[response] = 0
        for row in rows[:n_in_bag]:
            for response in range(n_responses):
                variances[response] += weights[row] * residuals[row, response] ** 2
        for response in range(n_responses):
            direction[response] *= np.sqrt(variances[response])
            squared_norm += direction[response] ** 2
        scale = 1 / np.sqrt(squared_norm)
        for index in range(n_in_bag):
            row, gradient = rows[index], 0.0
            for response in range(n_responses):
                gradient += residuals[row, response] * direction[response]
            entries[index, 0], entries[index, 1] = (
                weights[row] * gradient * scale,
                weights[row],
            )

        _include_important_features(subsets[tree], importances)
        _grow_tree(
            bins,
            subsets[tree],
            rows[:n_in_bag],
            entries,
            histograms,
            leaves,
            importances,
        )

        for leaf in range(len(totals)):
            totals[leaf] = _LEAF_PENALTY
            for response in range(n_responses):
                values[leaf, response] = 0
        for row in range(n_train):
            totals[leaves[row]] += weights[row]
            for response in range(n_responses):
                values[leaves[row], response] += weights[row] * residuals[row, response]
        for leaf in range(len(totals)):
            for response in range(n_responses):
                values[leaf, response] *= learning_rate / totals[leaf]
        for row in range(n_train):
            for response in range(n_responses):
                residuals[row, response] -= values[leaves[row], response]
        for row in range(len(predictions)):
            for response in range(n_responses):
                predictions[row, response] += values[leaves[n_train + row], response]


@subroutine
def _include_important_features(subset: Ints, importances: Floats) -> None:
    """Replace the start of a random ``subset`` by the most important features so far.

    Otherwise, a few informative features among many would be missing from most trees.
    """
    limit = np.inf
    for position in range(len(subset) // 8 if len(subset) < len(importances) else 0):
        largest = 0.0
        for feature in range(len(importances)):
            if largest < importances[feature] < limit:
                largest, subset[position] = importances[feature], feature
        limit = largest


@subroutine
def _grow_tree(
    bins: Ints,
    subset: Ints,
    rows: Ints,
    entries: Floats,
    histograms: Floats,
    nodes: Ints,
    importances: Floats,
) -> None:
    """Grow a tree on ``rows`` and the features ``subset``; fill in every row's leaf.

    ``entries`` holds the weighted gradient and the weight of each of ``rows``. The root
    is node 1, and node k has the children 2k and 2k + 1. A feature's histogram holds
    those two sums at ``2 * (node * N_BINS + bin)``. Only the lighter child of a split
    is counted: its sibling's histogram is the parent's minus that one.
    """
    n_nodes, width = 1 << MAX_DEPTH, 2 * N_BINS
    sums, gains = np.empty((2 * n_nodes, 2)), np.empty(n_nodes)
    splits = np.empty(
        (2 * n_nodes, 3), np.uint64
    )  # The feature, threshold and left child.
    is_counted = np.empty(n_nodes, np.bool_)
    counted_rows, offsets = (
        np.empty(len(rows), np.uint32),
        np.empty(len(rows), np.uint32),
    )
    counted_entries = np.empty((len(rows), 2), np.float32)
    for row in range(len(nodes)):
        nodes[row] = 1
    sums[1, 0] = sums[1, 1] = 0
    for index in range(len(rows)):
        sums[1, 0] += entries[index, 0]
        sums[1, 1] += entries[index, 1]

    for level in range(MAX_DEPTH):
        first = 1 << level
        for node in range(2 * first):
            # A leaf sends every row "left", to itself.
            splits[node, 0], splits[node, 1], splits[node, 2] = 0, N_BINS, node
            is_lighter = (sums[node, 1], node) < (sums[node ^ 1, 1], node ^ 1)
            is_counted[node] = node >= first and (node == 1 or is_lighter)
            gains[node] = 0
        for node in range(2 * first, 4 * first):
            sums[node, 0] = sums[node, 1] = 0
        n_counted = 0
        for index in range(len(rows)):
            node = nodes[rows[index]]
            counted_rows[n_counted], offsets[n_counted] = rows[index], node * width
            counted_entries[n_counted, 0] = entries[index, 0]
            counted_entries[n_counted, 1] = entries[index, 1]
            n_counted += is_counted[node]

        for position in range(len(subset)):
            histogram, feature_bins = histograms[position], bins[subset[position]]
            for index in range(first * width, 2 * first * width):
                histogram[np.uint64(index)] = 0
            for index in range(n_counted):
                cell = np.uint64(offsets[index] + 2 * feature_bins[counted_rows[index]])
                gradient = histogram[cell] + counted_entries[index, 0]
                weight = histogram[cell + np.uint64(1)] + counted_entries[index, 1]
                histogram[cell], histogram[cell + np.uint64(1)] = gradient, weight
            for node in range(first, 2 * first):
                if sums[node, 1] < 2 * _MIN_LEAF_WEIGHT:
                    continue
                own = histogram[node * width :]
                if not is_counted[node]:
                    parent = histogram[node // 2 * width :]
                    sibling = histogram[(node ^ 1) * width :]
                    for offset in range(width):
                        own[offset] = parent[offset] - sibling[offset]
                gain, threshold, gradient, weight = _find_split(
                    own, sums[node, 0], sums[node, 1]
                )
                # The margin keeps rounding error from deciding between equal splits.
                if gain > gains[node] * (1 + 1e-5):
                    gains[node], left = gain, 2 * node
                    splits[node, 0], splits[node, 1], splits[node, 2] = (
                        subset[position],
                        threshold,
                        left,
                    )
                    sums[left, 0], sums[left + 1, 0] = (
                        gradient,
                        sums[node, 0] - gradient,
                    )
                    sums[left, 1], sums[left + 1, 1] = weight, sums[node, 1] - weight

        for node in range(first, 2 * first):
            importances[splits[node, 0]] += gains[node]
        for row in range(len(nodes)):
            node = nodes[row]
            nodes[row] = splits[node, 2] + np.uint64(
                bins[splits[node, 0], row] > splits[node, 1]
            )


@subroutine
def _find_split(
    histogram: Floats, total_gradient: float, total_weight: float
) -> tuple[float, int, float, float]:
    """Return the best split's gain, last left bin, left gradient and left weight."""
    best_score = unsplit_score = total_gradient**2 / (total_weight + _LEAF_PENALTY)
    best, gradient, weight = (0, 0.0, 0.0), 0.0, 0.0
    for index in range(N_BINS - 1):
        gradient += histogram[2 * index]
        weight += histogram[2 * index + 1]
        left, right = weight + _LEAF_PENALTY, total_weight - weight + _LEAF_PENALTY
        score = gradient**2 * right + (total_gradient - gradient) ** 2 * left
        is_allowed = min(left, right) > _MIN_LEAF_WEIGHT + _LEAF_PENALTY - 1e-3
        if is_allowed & (score > best_score * left * right * (1 + 1e-6)):
            best_score, best = score / (left * right), (index, gradient, weight)
    return best_score - unsplit_score, best[0], best[1], best[2]
