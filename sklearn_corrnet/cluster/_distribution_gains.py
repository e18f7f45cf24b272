"""What clusters explain about the features' distributions, for ``theta`` below 1.

The *dispersion* of a cluster is the mean squared Hellinger distance of its members.
Differences count only as far as they significantly exceed the histograms' sampling
noise, so nothing is gained by splitting features of one distribution. A cluster of m
features has the *information* m log(dispersion of all features / its dispersion), or 0
if m is 1.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..correlation._distances import Distances
from ..utils._types import TIE_TOLERANCE, Floats, Ints
from ._null_model import NullModel
from ._ties import compute_point_keys, rank_leaves
from ._tree import compute_leaf_order, compute_node_sizes
from ._ward import build_ward_tree_from_points

#: A dispersion is replaced by its lower confidence bound at this level.
_ALPHA = 0.01
#: At this squared Hellinger distance, distributions are as far apart in d_theta as
#: uncorrelated features are. It caps the dispersion of all features.
_UNRELATED_DISPERSION = 0.5


class DistributionEvaluator:
    """Computes the information in clusters of the features ``leaves``.

    Attributes
    ----------
    theta : float
    sqrt_histograms : ndarray of shape (n_leaves, n_bins)
    """

    def __init__(
        self, distances: Distances, leaves: Ints, null_model: NullModel
    ) -> None:
        hellinger: Any = distances.hellinger
        sample = null_model.sample
        assert sample is not None
        self.theta = distances.theta
        self.sqrt_histograms = hellinger.sqrt_histograms[leaves]
        self._sample, self._leaves = sample, leaves

        n_samples = sample.counts[leaves] * (sample.n_effective / sample.n_rows)
        counts = self.sqrt_histograms**2 * n_samples[:, None]
        # The square root of a Poisson count has variance 1/4 unless the count is small.
        bin_variances = np.where(counts < 1.5, counts > 0, 0.25)
        self._noise = (bin_variances.sum(axis=1) - 0.25) / n_samples
        self._noise *= 1 + null_model.features.serial_excess
        self._mean_noise = max(self._noise.mean(), TIE_TOLERANCE)
        self._n_dimensions = max(np.count_nonzero(counts) / len(leaves) - 1, 1)
        total = self._compute_dispersions(
            np.arange(len(leaves)), np.array([0]), np.array([len(leaves)])
        )
        self._baseline = min(total[0], _UNRELATED_DISPERSION + self._mean_noise)

    def compute_information(self, tree: Floats, members: Ints) -> Floats:
        """Return the objective's term of each node of a tree of ``members``."""
        order, starts = compute_leaf_order(tree)
        sizes = compute_node_sizes(tree)
        dispersions = self._compute_dispersions(members[order], starts, starts + sizes)
        information = np.where(
            sizes > 1, sizes * np.log(self._baseline / dispersions), 0
        )
        return (1 - self.theta) * information / len(self._leaves)

    def build_ward_tree(self, points: Floats, members: Ints) -> Floats:
        """Return Ward's tree of ``points``, one per member, which it overwrites."""
        compute_keys = partial(compute_point_keys, points, False)
        ranks = rank_leaves(compute_keys, self._leaves[members], self._sample)
        return build_ward_tree_from_points(points, ranks)

    def _compute_dispersions(self, order: Ints, starts: Ints, stops: Ints) -> Floats:
        """Return the dispersion of each cluster ``order[starts[k] : stops[k]]``."""
        values = np.column_stack([self._noise[order], self.sqrt_histograms[order]])
        prefix_sums = np.cumulative_sum(values, axis=0, include_initial=True)
        sizes = stops - starts
        means = (prefix_sums[stops] - prefix_sums[starts]) / sizes[:, None]
        sums_of_squares = sizes * (1 - np.vecdot(means[:, 1:], means[:, 1:]))
        degrees_of_freedom = self._n_dimensions * np.maximum(sizes - 1, 1)
        lower_bounds = (
            self._n_dimensions
            * sums_of_squares
            / special.chdtri(degrees_of_freedom, _ALPHA)
        )
        return (lower_bounds - means[:, 0]).clip(0) + self._mean_noise
