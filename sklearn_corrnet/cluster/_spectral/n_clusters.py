"""Selecting the number of spectral clusters.

The number of eigenvalues above the Marchenko-Pastur edge is only an estimate: a large
sample reveals factors that are not clusters, and small clusters stay below the edge.
The eigenvalues therefore give a range of candidates, and the candidate with the
best-separated clusters is selected.

A general factor takes its variance from the noise, which lowers the edge for all other
eigenvalues. The smallest candidate is counted against that lower edge. Separation alone
would prefer fewer clusters, because merging two weak ones removes their small margins.
"""

import numpy as np
from scipy import special

from ...correlation._spectrum import (
    compute_equivalent_sample_fraction,
    compute_marchenko_pastur_edge,
)
from ...utils._types import TIE_TOLERANCE, Floats
from .._null_model import ASSUMED_N_SAMPLES
from .directions import cluster_directions, select_seeds

#: Only factors that are detectable with this n_samples raise the smallest candidate.
_STRONG_FACTOR_SAMPLES = 500
#: The maximum number of clusters per signal eigenvalue, except at an eigengap.
_MAX_CLUSTERS_PER_SIGNAL = 4
#: The minimum of n_features / n_clusters.
_MIN_MEAN_CLUSTER_SIZE = 3
#: The penalty on log(n_clusters), since small clusters are well separated by chance.
_LOG_N_CLUSTERS_PENALTY = 0.1
#: That penalty is constant up to this n_clusters.
_MAX_UNPENALIZED_CLUSTERS = 5
#: A larger ratio of consecutive eigenvalues is an eigengap.
_EIGENGAP_RATIO = 1.3
#: Among the factors beside a general one, this smaller ratio ends a level of clusters.
_LEVEL_GAP_RATIO = 1.15
#: Two factors with a lower separation score are a continuum, and not two clusters.
_MIN_TWO_CLUSTER_SCORE = 0.25
#: The approximate 99% quantile of the Tracy-Widom distribution.
_TRACY_WIDOM_QUANTILE = 2.0
#: The approximate number of candidates that each pass of the search evaluates.
_CANDIDATES_PER_PASS = 16


def list_candidate_n_clusters(
    eigenvalues: Floats,
    eigenvectors: Floats,
    n_samples: float,
    is_measure_signed: bool,
) -> list[int]:
    """Return the plausible values of n_clusters in ascending order; none for noise."""
    n_features = len(eigenvectors)
    sqrt_shape = np.sqrt([n_features, n_samples])
    edge_factor = (
        1 + _TRACY_WIDOM_QUANTILE * np.cbrt(np.sum(1 / sqrt_shape)) / sqrt_shape.sum()
    )
    edge = compute_marchenko_pastur_edge(n_features, n_samples)
    n_signals = int(np.sum(eigenvalues > edge * edge_factor))
    if not n_signals:
        return []
    strong_edge = compute_marchenko_pastur_edge(
        n_features, min(n_samples, _STRONG_FACTOR_SAMPLES)
    )
    n_strong_signals = min(int(np.sum(eigenvalues > strong_edge)), n_signals)
    minimum = max(n_strong_signals, min(n_signals, 2))
    # An unsigned measure is not linear in the loadings, which adds minor factors.
    if is_measure_signed:
        n_factors = _count_factors(eigenvalues, eigenvectors, n_samples, edge_factor)
        minimum = max(minimum, n_factors)

    # Each factor that is removed lowers the residual variance, and with it the edge.
    counts = np.arange(1, len(eigenvalues) + 1)
    residual_variances = (n_features - np.cumsum(eigenvalues)) / np.maximum(
        n_features - counts, 1
    )
    is_candidate = eigenvalues > edge * residual_variances
    is_last_above_edge = is_candidate[:-1] & ~is_candidate[1:]
    has_large_ratio = eigenvalues[:-1] > _EIGENGAP_RATIO * eigenvalues[1:]
    is_eigengap = np.append(
        has_large_ratio | (is_last_above_edge & (n_signals > 1)), False
    )
    maximum = _MAX_CLUSTERS_PER_SIGNAL * n_signals * (n_signals > 1)
    is_candidate &= counts * _MIN_MEAN_CLUSTER_SIZE <= n_features
    is_candidate &= (counts <= maximum) | is_eigengap
    larger = counts[is_candidate & (counts > minimum)].tolist()
    return larger if larger and minimum == 1 else [minimum, *larger]


def _count_factors(
    eigenvalues: Floats, eigenvectors: Floats, n_samples: float, edge_factor: float
) -> int:
    """Count the first factor, and those that stand out of the noise that it leaves.

    A factor must precede a gap, or be strong enough to count in a matrix of unknown
    sample size. Otherwise the count would grow without limit with ``n_samples``.
    """
    n_features = len(eigenvectors)
    residual_variances = (1 - eigenvalues[0] * eigenvectors[:, 0] ** 2).clip(
        TIE_TOLERANCE
    )
    noise_variance = residual_variances.sum() / (n_features - 1)

    def count_above_edge(n_samples: float, factor: float = 1.0) -> int:
        """Count the eigenvalues above the edge for the unequal residual variances."""
        # The transposed data has rows of unequal variance, and the same eigenvalues.
        fraction = compute_equivalent_sample_fraction(
            residual_variances, n_samples / n_features
        )
        edge = (
            compute_marchenko_pastur_edge(fraction * n_features, n_samples) / fraction
        )
        return int(np.sum(eigenvalues > factor * noise_variance * edge))

    if count_above_edge(n_samples, edge_factor) < 2:
        return 1
    edge = noise_variance * compute_marchenko_pastur_edge(n_features, n_samples)
    has_gap = eigenvalues[:-1] > np.maximum(_LEVEL_GAP_RATIO * eigenvalues[1:], edge)
    n_factors = max(
        count_above_edge(min(n_samples, ASSUMED_N_SAMPLES)),
        int(np.flatnonzero(has_gap).max(initial=0)) + 1,
    )
    # One cluster whose loadings vary continuously has a second factor too.
    if n_factors == 2 and (
        _score_separation(eigenvalues[:2], eigenvectors[:, :2]) < _MIN_TWO_CLUSTER_SCORE
    ):
        return 1
    return min(n_factors, n_features // _MIN_MEAN_CLUSTER_SIZE)


def select_n_clusters(
    candidates: list[int], eigenvalues: Floats, eigenvectors: Floats
) -> int:
    """Return the candidate of highest separation score, by a coarse-to-fine search."""
    scores: dict[int, float] = {}
    while len(candidates) > 1:
        stride = -(-len(candidates) // _CANDIDATES_PER_PASS)
        grid = sorted({*candidates[::stride], candidates[-1]})
        for n_clusters in grid:
            if n_clusters not in scores:
                scores[n_clusters] = _score_separation(
                    eigenvalues[:n_clusters], eigenvectors[:, :n_clusters]
                )
        best_index = candidates.index(max(grid, key=scores.__getitem__))
        candidates = candidates[max(best_index - stride + 1, 0) : best_index + stride]
    return candidates[0]


def _score_separation(eigenvalues: Floats, eigenvectors: Floats) -> float:
    """Form one cluster per eigenvector, and return their penalized mean margin.

    A feature's margin is its affinity to the nearest center minus that to the second.
    The mean is rescaled to be 0 for random directions, and 1 for orthogonal clusters
    with no dispersion.
    """
    n_clusters = len(eigenvalues)
    communalities = np.square(eigenvectors) @ eigenvalues
    seeds = select_seeds(communalities, n_clusters)
    assignment = cluster_directions(
        eigenvectors[seeds], np.arange(len(seeds)), n_clusters, is_signed=False
    )
    second, first = np.partition(assignment.affinities, n_clusters - 2)[:, -2:].T
    # If the seeds are a subsample, they are already weighted by communality.
    weights = communalities[seeds] if len(seeds) == len(eigenvectors) else None
    margin = np.average(first - second, weights=weights)
    null_margin = _compute_null_margin(n_clusters)
    penalty = _LOG_N_CLUSTERS_PENALTY * np.log(
        max(n_clusters, _MAX_UNPENALIZED_CLUSTERS)
    )
    return float((margin - null_margin) / (1 - null_margin) - penalty)


def _compute_null_margin(n_dimensions: int) -> float:
    """Return the expected margin of a uniformly random unit vector.

    That is the difference between its two largest absolute coordinates.
    """
    grid = np.linspace(0, 6, 601)
    cdf = special.erf(grid / np.sqrt(2))  # Of the half-normal distribution.
    gaussian_margin = np.trapezoid(
        n_dimensions * cdf ** (n_dimensions - 1) * (1 - cdf), grid
    )
    expected_norm = np.sqrt(2) * special.poch(n_dimensions / 2, 0.5)
    return gaussian_margin / expected_norm
