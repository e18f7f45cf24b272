"""The effect of each merge of a tree on the correlations within its clusters.

R_j is the *item-rest correlation* of feature j: its correlation with the mean of the
rest of its cluster. The *information* of a cluster is the sum of -log(1 - R_j^2) over
its members. Duplicates of a feature count once, or their perfect R would dominate.

The features are processed in leaf order, each with its correlations with the earlier
ones, so each pair is read once and none is stored. A completed subtree stays on a stack
until its sibling is complete. The larger child is ordered first, so the depth of the
stack is at most about log2(n_features)::

    |------ level 0 ------|--- level 1 ---|- 2 -| j
"""

from typing import NamedTuple

import numpy as np

from ..utils._numba import reduction_kernel, reduction_subroutine
from ..utils._reporting import track_progress
from ..utils._threads import generate_slices
from ..utils._tiled_matrix import TiledMatrix
from ..utils._types import Bools, Floats, Ints
from ._tree import compute_leaf_order, compute_node_sizes

#: R^2 is clipped to this; above it, float32 correlations are mostly rounding error.
_MAX_R2 = 1 - 1e-6
#: R_j is undefined unless the variance of the rest of the cluster exceeds this.
_MIN_VARIANCE = 1e-9
#: This many factors 1 - R^2 are multiplied per logarithm; the product cannot underflow.
_FACTORS_PER_LOG = 48
#: Limits the memory of one strip of correlations.
_MAX_STRIP_ENTRIES = 2**25

#: The columns of ``level_totals``.
_VARIANCE, _INFORMATION = range(2)


class MergeStatistics(NamedTuple):
    """The result of applying some merges. A correlation with only duplicates is NaN.

    Attributes
    ----------
    gains : ndarray of shape (n_features - 1,)
        What each merge adds to the mean of -log(1 - R_j^2).
    merge_correlations : ndarray of shape (n_features - 1,)
        The correlation between the means of each merge's two children.
    item_rest_correlations : ndarray of shape (n_features,)
        Each feature's R_j in its final cluster.
    signs : ndarray of shape (n_features,)
        Each feature's sign in the sum of its final cluster, or 0 for a duplicate.
    node_variances : ndarray of shape (2 * n_features - 1,)
        The variance of the sum of each subtree.
    cluster_variances : ndarray of shape (n_features,)
        That of each feature's final cluster.
    """

    gains: Floats
    merge_correlations: Floats
    item_rest_correlations: Floats
    signs: Floats
    node_variances: Floats
    cluster_variances: Floats


class MergeEvaluator:
    """Computes the ``MergeStatistics`` of one tree, counting only ``unique_features``.

    Unless ``is_signed``, a cluster is negated before it joins another with which its
    sum of correlations is negative.
    """

    def __init__(
        self,
        tree: Floats,
        correlations: TiledMatrix,
        unique_features: Ints,
        is_signed: bool,
    ) -> None:
        self._correlations = correlations
        self._unique_features = unique_features
        self._is_signed = is_signed

        node_sizes = compute_node_sizes(tree)
        child_sizes = node_sizes[tree[:, :2].astype(int)]
        is_smaller_first = child_sizes[:, :1] < child_sizes[:, 1:]
        tree = tree.copy()
        tree[:, :2] = np.where(is_smaller_first, tree[:, 1::-1], tree[:, :2])
        self._order, self._node_starts = compute_leaf_order(tree)
        self._node_stops = self._node_starts + node_sizes
        self._merge_stops = self._node_stops[len(tree) + 1 :]

    def get_node_ranges(self) -> tuple[Ints, Ints, Ints]:
        """Return the leaf order, and the start and the stop of each node in it."""
        return self._order, self._node_starts, self._node_stops

    def compute_statistics(self, merge_mask: Bools) -> MergeStatistics:
        """Apply the merges in ``merge_mask``, which must include their descendants."""
        order, n_features = self._order, len(self._order)
        steps = np.flatnonzero(merge_mask)
        steps = steps[np.argsort(self._merge_stops[steps], kind="stable")]
        stops = self._merge_stops[steps]
        step_offsets = stops.searchsorted(np.arange(n_features + 1) + 1)
        cluster_starts = np.arange(n_features)
        np.minimum.at(cluster_starts, stops - 1, self._node_starts[n_features + steps])
        cluster_starts = np.minimum.accumulate(cluster_starts[::-1])[::-1].copy()

        max_depth = n_features.bit_length() + 1
        level_starts = np.zeros(max_depth + 2, np.int64)
        level_totals = np.zeros((max_depth, 2))
        level_covariances = np.empty((max_depth, n_features))

        signs = np.zeros(n_features)
        signs[self._node_starts[self._unique_features]] = 1
        rest_covariances = np.zeros(n_features)
        cluster_variances = np.ones(n_features)
        stack_covariances = np.empty((n_features, max_depth))

        gains, merge_correlations, merge_variances = np.zeros((3, n_features - 1))
        tile_height = min(
            self._correlations.tile_height, max(_MAX_STRIP_ENTRIES // n_features, 64)
        )
        strips = generate_slices(n_features, tile_height)
        for strip in track_progress(strips, "Clusters"):
            row_features = order[strip]
            column_features = order[cluster_starts[strip.start] : strip.stop]
            row_indices = np.sort(row_features)
            column_indices = np.sort(column_features)
            block = self._correlations.compute_block(
                row_indices, column_indices
            ).astype(np.float32, copy=False)
            _process_strip(
                block,
                strip.start,
                row_indices.searchsorted(row_features),
                column_indices.searchsorted(column_features),
                cluster_starts,
                steps,
                step_offsets,
                level_starts,
                level_totals,
                level_covariances,
                signs,
                rest_covariances,
                cluster_variances,
                stack_covariances,
                not self._is_signed,
                gains,
                merge_correlations,
                merge_variances,
            )

        rest_variances = cluster_variances - 2 * rest_covariances - 1
        item_rest_correlations = np.where(
            (signs != 0) & (rest_variances > _MIN_VARIANCE),
            rest_covariances / np.sqrt(rest_variances.clip(_MIN_VARIANCE)),
            np.nan,
        )
        positions = self._node_starts[:n_features]
        return MergeStatistics(
            gains / len(self._unique_features),
            merge_correlations,
            item_rest_correlations[positions],
            signs[positions],
            np.append(np.abs(signs[positions]), merge_variances),
            cluster_variances[positions],
        )


@reduction_kernel
def _process_strip(
    block: Floats,
    strip_start: int,
    block_rows: Ints,
    block_columns: Ints,
    cluster_starts: Ints,
    steps: Ints,
    step_offsets: Ints,
    level_starts: Ints,
    level_totals: Floats,
    level_covariances: Floats,
    signs: Floats,
    rest_covariances: Floats,
    cluster_variances: Floats,
    stack_covariances: Floats,
    align_signs: bool,
    gains: Floats,
    merge_correlations: Floats,
    merge_variances: Floats,
) -> None:
    """Push each feature of a strip onto the stack, and apply the merges it completes.

    Features are identified by their position in leaf order. ``block_rows`` and
    ``block_columns`` map positions to ``block``; they begin at ``strip_start`` and at
    ``cluster_starts[strip_start]``. The *sum* of a subtree is the sum of its
    standardized members times their signs.

    By stack level:

    * ``level_starts``: the first position. The last entry is the depth of the stack.
    * ``level_totals``: the variance of the sum, and the information.
    * ``level_covariances``: the covariance of the sum with each earlier feature.

    By position:

    * ``cluster_starts``: the first position of the feature's final cluster.
    * ``step_offsets``: where the merges that the feature completes begin in ``steps``.
    * ``signs``: 1 or -1, or 0 for a duplicate.
    * ``rest_covariances``: the covariance with the sum of the rest of its subtree.
    * ``cluster_variances``: the variance of the sum of its final cluster.
    * ``stack_covariances``: the covariance with the sum of each level that was on the
      stack when the feature was pushed.
    """
    for i in range(len(block_rows)):
        position, row = strip_start + i, block[block_rows[i]]
        cluster_start = cluster_starts[position]
        level = level_starts[-1] if cluster_start < position else 0
        level_starts[level], level_starts[level + 1] = position, position + 1
        level_totals[level, _VARIANCE] = signs[position]
        level_totals[level, _INFORMATION] = 0.0
        for lower_level in range(level):
            start, stop = level_starts[lower_level], level_starts[lower_level + 1]
            covariance = 0.0
            columns = block_columns[start - cluster_starts[strip_start] :]
            lower_signs = signs[start:stop]
            covariances = level_covariances[level, start:stop]
            sign = signs[position]
            for k in range(len(covariances)):
                correlation = np.float64(row[np.uint64(columns[k])])
                covariance += correlation * lower_signs[k]
                covariances[k] = correlation * sign
            stack_covariances[position, lower_level] = covariance

        # Each merge joins the top two levels: start:middle and middle:stop.
        for index in range(step_offsets[position], step_offsets[position + 1]):
            level -= 1
            start, middle = level_starts[level], level_starts[level + 1]
            stop = position + 1
            lower_signs = signs[start:middle]
            upper_covariances = level_covariances[level + 1, start:middle]
            cross_covariance = 0.0
            for k in range(len(lower_signs)):
                cross_covariance += lower_signs[k] * upper_covariances[k]
            upper_sign = -1.0 if align_signs and cross_covariance < 0 else 1.0
            lower_rest = rest_covariances[start:middle]
            for k in range(len(lower_signs)):
                lower_rest[k] += upper_sign * lower_signs[k] * upper_covariances[k]
            for member in range(middle, stop):
                signs[member] *= upper_sign
                rest_covariances[member] += (
                    signs[member] * stack_covariances[member, level]
                )
            covariances = level_covariances[level, cluster_start:start]
            upper_covariances = level_covariances[level + 1, cluster_start:start]
            for k in range(len(covariances)):
                covariances[k] += upper_sign * upper_covariances[k]

            lower, upper = level_totals[level], level_totals[level + 1]
            variance = (
                lower[_VARIANCE] + upper[_VARIANCE] + 2 * upper_sign * cross_covariance
            )
            information = _compute_information(
                variance, rest_covariances[start:stop], signs[start:stop]
            )
            merge_correlations[steps[index]] = (
                upper_sign
                * cross_covariance
                / np.sqrt(lower[_VARIANCE] * upper[_VARIANCE])
            )
            merge_variances[steps[index]] = variance
            gains[steps[index]] = (
                information - lower[_INFORMATION] - upper[_INFORMATION]
            )
            lower[_VARIANCE], lower[_INFORMATION] = variance, information
            level_starts[level + 1] = stop
        level_starts[-1] = level + 1
        is_last_feature = position + 1 == len(cluster_starts)
        if is_last_feature or cluster_starts[position + 1] > position:
            for member in range(cluster_start, position + 1):
                cluster_variances[member] = level_totals[0, _VARIANCE]


@reduction_subroutine
def _compute_information(
    variance: float, rest_covariances: Floats, signs: Floats
) -> float:
    """Return the sum of -log(1 - R_j^2) over a cluster whose sum has ``variance``."""
    information = 0.0
    for start in range(0, len(signs), _FACTORS_PER_LOG):
        product = 1.0
        for k in range(start, min(start + _FACTORS_PER_LOG, len(signs))):
            covariance = rest_covariances[np.uint64(k)]
            rest_variance = variance - 2 * covariance - 1
            r2 = covariance * covariance / rest_variance
            is_defined = (signs[np.uint64(k)] != 0) & (rest_variance > _MIN_VARIANCE)
            product *= 1 - (r2 if r2 < _MAX_R2 else _MAX_R2) if is_defined else 1.0
        information -= np.log(product)
    return information
