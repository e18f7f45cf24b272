"""Synthetic datasets with known clusters of features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .utils._parameters import check_integer, check_option, check_real
from .utils._types import Floats, Ints

__all__ = ["make_hcbm", "make_random_walks"]

type _Sampler = Callable[[np.random.RandomState, tuple[int, int]], Floats]

#: The noise distributions of ``make_random_walks``, each with variance 1.
_NOISE_SAMPLERS: dict[str, _Sampler] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "laplace": lambda rng, shape: rng.laplace(size=shape) / np.sqrt(2),
    "student": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
}


def make_hcbm(
    n_samples: int = 500,
    n_features: int = 120,
    *,
    branching: Sequence[int] = (3, 4),
    correlations: Sequence[float] = (0.1, 0.3, 0.6),
    df: float | None = None,
    shuffle: bool = True,
    random_state: Any = None,
) -> tuple[Floats, Ints]:
    """Generate samples from a hierarchical correlation block model (HCBM).

    Parameters
    ----------
    n_samples : int, default=500
        The number of samples.
    n_features : int, default=120
        The number of features, divided evenly among the innermost blocks.
    branching : sequence of int, default=(3, 4)
        For each level of the hierarchy, the number of blocks per parent block.
    correlations : sequence of float, default=(0.1, 0.3, 0.6)
        The correlation of two features with no common block, followed by that of two
        features in the same block at each level. It must be nondecreasing.
    df : float, optional
        The degrees of freedom, above 2, of a multivariate Student's t distribution. By
        default, the distribution is Gaussian.
    shuffle : bool, default=True
        Whether to shuffle the features.
    random_state : int or RandomState, optional
        Controls the samples and the shuffling.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        Samples of features with mean 0 and variance 1.
    labels : ndarray of shape (n_features,)
        Each feature's innermost block. ``labels // branching[-1]`` is the parent block.

    Examples
    --------
    >>> from sklearn_corrnet.datasets import make_hcbm
    >>> X, labels = make_hcbm(random_state=0)
    >>> X.shape, len(set(labels))
    ((500, 120), 12)
    """
    check_integer("n_samples", n_samples, 1)
    _check_sequence_length("branching", branching, None)
    _check_sequence_length("correlations", correlations, len(branching) + 1)
    for n_children in branching:
        check_integer("Each entry of branching", n_children, 1)
    for previous, correlation in zip([0, *correlations], correlations, strict=False):
        check_real(
            "Each entry of the nondecreasing correlations", correlation, previous, 1
        )
    check_real("df", df, np.nextafter(2, 3), np.finfo(float).max, [None])
    block_counts = np.cumprod([1, *branching])
    check_integer("n_features", n_features, block_counts[-1])

    rng = check_random_state(random_state)
    labels = _make_balanced_labels(n_features, block_counts[-1], shuffle, rng)
    X = np.sqrt(1 - correlations[-1]) * rng.standard_normal((n_samples, n_features))
    factor_variances = np.diff([0, *correlations])
    for n_blocks, variance in zip(block_counts, factor_variances, strict=True):
        factors = np.sqrt(variance) * rng.standard_normal((n_samples, n_blocks))
        X += factors[:, labels * n_blocks // block_counts[-1]]
    if df is not None:
        X *= np.sqrt((df - 2) / rng.chisquare(df, (n_samples, 1)))
    return X, labels


def make_random_walks(
    n_samples: int = 5000,
    n_features: int = 200,
    *,
    n_clusters: int = 5,
    laws: Sequence[str] = ("normal", "student"),
    shares: Sequence[float] = (0.1, 0.3, 0.6),
    levels: bool = False,
    shuffle: bool = True,
    random_state: Any = None,
) -> tuple[Floats, Ints]:
    """Generate random walks that cluster by dependence, by distribution, or by both.

    Each increment is the sum of a common factor, the factor of the series' cluster, and
    idiosyncratic noise. The factors are Gaussian, and the noise has one of the
    distributions in ``laws``. There is one group for each combination of cluster and
    distribution: use one distribution for groups that differ only in dependence, and
    one cluster for groups that differ only in distribution.

    Parameters
    ----------
    n_samples : int, default=5000
        The number of time steps.
    n_features : int, default=200
        The number of series, divided evenly among the groups.
    n_clusters : int, default=5
        The number of cluster factors.
    laws : sequence of str, default=("normal", "student")
        The noise distributions: any of "normal", "laplace" and "student" (3 degrees of
        freedom). All are scaled to the same variance.
    shares : sequence of three floats, default=(0.1, 0.3, 0.6)
        The variances of the common factor, the cluster factor and the noise.
    levels : bool, default=False
        Whether to return the cumulative sums instead of the increments.
    shuffle : bool, default=True
        Whether to shuffle the features.
    random_state : int or RandomState, optional
        Controls the samples and the shuffling.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The increments, or their cumulative sums.
    labels : ndarray of shape (n_features,)
        Each series' group. ``divmod(labels, len(laws))`` gives its cluster and the
        index of its distribution.

    Examples
    --------
    >>> from sklearn_corrnet.datasets import make_random_walks
    >>> X, labels = make_random_walks(100, 20, random_state=0)
    >>> X.shape, len(set(labels))
    ((100, 20), 10)
    """
    check_integer("n_samples", n_samples, 1)
    check_integer("n_clusters", n_clusters, 1)
    _check_sequence_length("laws", laws, None)
    _check_sequence_length("shares", shares, 3)
    for distribution in laws:
        check_option("Each entry of laws", distribution, _NOISE_SAMPLERS)
    for variance in shares:
        check_real("Each entry of shares", variance, 0, 1)
    check_integer("n_features", n_features, n_clusters * len(laws))

    rng = check_random_state(random_state)
    labels = _make_balanced_labels(n_features, n_clusters * len(laws), shuffle, rng)
    cluster_labels, distribution_indices = np.divmod(labels, len(laws))
    common_std, cluster_std, noise_std = np.sqrt(shares)
    X = cluster_std * rng.standard_normal((n_samples, n_clusters))[:, cluster_labels]
    X += common_std * rng.standard_normal((n_samples, 1))
    for index, distribution in enumerate(laws):
        members = np.flatnonzero(distribution_indices == index)
        sample_noise = _NOISE_SAMPLERS[distribution]
        X[:, members] += noise_std * sample_noise(rng, (n_samples, len(members)))
    return X.cumsum(axis=0) if levels else X, labels


def _make_balanced_labels(
    n_features: int, n_groups: int, shuffle: bool, rng: np.random.RandomState
) -> Ints:
    """Return the labels of ``n_groups`` groups whose sizes differ by at most 1."""
    labels = np.arange(n_features) * n_groups // n_features
    return rng.permutation(labels) if shuffle else labels


def _check_sequence_length(name: str, values: Any, length: int | None) -> None:
    """Raise ``ValueError`` unless ``values`` is 1D with this length (None: nonzero)."""
    if np.ndim(values) != 1 or len(values) != (length or len(values) or 1):
        expected_length = length or "one or more"
        raise ValueError(
            f"{name} must be a sequence of {expected_length} entries; got {values!r}."
        )
