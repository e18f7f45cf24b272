"""p-values that are valid for skewed, sparse or heavy-tailed data and small samples.

The classical tests assume a smooth, light-tailed null distribution. They give far too
small a p-value to two rare indicator variables that coincide once, or to two outliers
in one row. The permutation distribution needs no such assumption, so the larger of the
two p-values is used. The permutation tail comes from a series in the skewness and the
kurtosis where that series is small, and otherwise from a saddlepoint approximation.
Features with few non-zeros get the test of the module ``sparse`` instead.
"""

import numpy as np

from ...utils._numba import reduction_kernel, subroutine
from ...utils._storage import make_read_only
from ...utils._threads import generate_slices, map_in_threads
from ...utils._types import Floats, Ints
from .._sample import Sample
from .distributions import (
    BIN_COUNTS,
    EXPLAINED,
    KURTOSIS,
    N_BINS,
    N_FIELDS,
    N_OCCUPIED,
    N_SAMPLES,
    SKEWNESS,
    describe_pairwise_complete,
    get_sample_weight,
    is_plausibly_normal,
)
from .parametric import compute_t_p_values
from .saddlepoint import (
    WORKSPACE_SHAPE,
    compute_lattice_step,
    compute_log_tail_probability,
)
from .sparse import SparseFeatures

# Up to this value of the series, the t test's p-value is left unchanged.
_SERIES_TOLERANCE = 0.004
# Above this sum of its absolute terms, the series is too inaccurate to use.
_MAX_SERIES_MAGNITUDE = 0.03
# The series is evaluated at no larger a z-score: no decision depends on one.
_MAX_Z = 8.0
# A larger p-value is not compared with that of the test for few non-zeros.
_MAX_SPARSE_P_VALUE = 0.5
# The number of pairs in one task of the thread pool.
_PAIRS_PER_BATCH = 4096


def compute_permutation_p_values(
    summaries: Floats,
    source: Ints,
    target: Ints,
    correlation: Floats,
    n_samples: Floats,
    sample: Sample | None = None,
    sparse_features: SparseFeatures | None = None,
) -> Floats:
    """Compute the larger of the t test's and the permutation test's two-sided p-values.

    Parameters
    ----------
    summaries : ndarray of shape (n_features, N_FIELDS)
        The result of ``describe_distributions``.
    source, target : ndarray of shape (n_pairs,)
        The feature indices of each pair.
    correlation : ndarray of shape (n_pairs,)
    n_samples : ndarray of shape (n_pairs,)
        The effective sample sizes, less the degrees of freedom already used.
    sample : Sample, optional
        If it has missing values, the saddlepoint approximation summarizes each pair on
        its pairwise-complete rows.
    sparse_features : SparseFeatures, optional
        By default, those of ``sample``.

    Returns
    -------
    ndarray of shape (n_pairs,)
    """
    # The t test is exact if either feature is normal.
    is_normal = is_plausibly_normal(summaries)
    is_exact = (is_normal[source] | is_normal[target]) & (np.abs(correlation) < 1)
    data: Floats = make_read_only(np.empty((0, 0)))
    sample_weight: Floats = np.empty(0)
    if sample is not None and sample.gaps is not None:
        data = sample.columns
        sample_weight = get_sample_weight(sample)
    if sample is not None and sparse_features is None:
        sparse_features = SparseFeatures.from_sample(sample, summaries)
    p_values = np.empty(len(source))

    def compute_batch(batch: slice) -> None:
        p_values[batch] = compute_t_p_values(correlation[batch], n_samples[batch] - 2)
        needs_correction = ~is_exact[batch] & (p_values[batch] < 1)
        lower_bounds = np.zeros(len(needs_correction))
        if sparse_features is not None:
            tested = np.flatnonzero(p_values[batch] < _MAX_SPARSE_P_VALUE)
            lower_bounds[tested], is_tight = sparse_features.compute_p_values(
                source[batch][tested], target[batch][tested], correlation[batch][tested]
            )
            needs_correction[tested[is_tight]] = False
        indices = batch.start + np.flatnonzero(needs_correction)
        if indices.size:
            corrected = p_values[indices]
            _apply_permutation_correction(
                corrected,
                source[indices],
                target[indices],
                correlation[indices],
                n_samples[indices],
                summaries,
                data,
                sample_weight,
            )
            p_values[indices] = corrected
        p_values[batch] = np.maximum(p_values[batch], lower_bounds)

    map_in_threads(compute_batch, generate_slices(len(source), _PAIRS_PER_BATCH))
    return p_values


@reduction_kernel
def _apply_permutation_correction(
    p_values: Floats,
    source: Ints,
    target: Ints,
    correlation: Floats,
    n_samples: Floats,
    summaries: Floats,
    data: Floats,
    sample_weight: Floats,
) -> None:
    """Increase, in place, each of ``p_values`` that is below its permutation p-value.

    ``data`` is empty unless pairs are to be summarized on their pairwise-complete rows.
    """
    pair_summaries = np.empty((2, N_FIELDS))
    workspace = np.empty(WORKSPACE_SHAPE)
    for pair in range(len(source)):
        r = correlation[pair]
        n = n_samples[pair]
        features = source[pair], target[pair]
        z = abs(r) * np.sqrt(n)
        series, magnitude = _evaluate_series(
            summaries[features[0]], summaries[features[1]], r, n
        )
        if magnitude <= _MAX_SERIES_MAGNITUDE and abs(r) < 1:
            if series > _SERIES_TOLERANCE and p_values[pair] > 0:
                log_ratio = (series - _SERIES_TOLERANCE) * z * z
                p_values[pair] = np.exp(np.log(p_values[pair]) + log_ratio)
            continue

        for k in range(2):
            feature = features[k]
            if len(data):
                describe_pairwise_complete(
                    data[feature],
                    data[features[1 - k]],
                    sample_weight,
                    pair_summaries[k],
                )
            else:
                for field in range(N_FIELDS):
                    pair_summaries[k, field] = summaries[feature, field]
        # The saddlepoint approximation needs two histograms with the same total.
        n_common = max(
            min(pair_summaries[0, N_SAMPLES], pair_summaries[1, N_SAMPLES]), n
        )
        for k in range(2):
            for bin_index in range(N_BINS):
                pair_summaries[k, BIN_COUNTS + bin_index] *= (
                    n_common / pair_summaries[k, N_SAMPLES]
                )
            pair_summaries[k, N_SAMPLES] = n_common
        # Permuting the feature with fewer nonempty bins leaves fewer unknowns.
        permuted = int(
            (pair_summaries[1, N_OCCUPIED], -pair_summaries[1, KURTOSIS])
            < (pair_summaries[0, N_OCCUPIED], -pair_summaries[0, KURTOSIS])
        )
        r *= np.sqrt(min((n - 1) / (n_common - 1), 1.0))
        probability = 2 * np.exp(
            compute_log_tail_probability(
                pair_summaries[1 - permuted], pair_summaries[permuted], r, workspace
            )
        )
        # The variation within bins is modeled as normal, but it is heavy-tailed too.
        probability /= pair_summaries[0, EXPLAINED] * pair_summaries[1, EXPLAINED]
        p_values[pair] = min(max(p_values[pair], probability), 1.0)


@subroutine
def _evaluate_series(x: Floats, y: Floats, r: float, n: float) -> tuple[float, float]:
    """Approximate log(permutation p-value / t test p-value) / z^2 by a series.

    ``x`` and ``y`` are the summaries of two features with correlation ``r`` on ``n``
    samples. Return the sum of the terms, and the sum of their absolute values.
    """
    z = min(max(abs(r) * np.sqrt(n), 1.0), _MAX_Z)
    # An outlier has more leverage in a subset of its feature's rows.
    leverage = max(x[N_SAMPLES] * y[N_SAMPLES] / (n * n), 1.0)
    skewness_term = (
        x[SKEWNESS] * y[SKEWNESS] * np.sign(r) * np.sqrt(leverage / n) * z / 6
    )
    kurtosis_term = x[KURTOSIS] * y[KURTOSIS] * leverage / n * z * z / 24
    lattice_term = compute_lattice_step(x, y) / np.sqrt(n) / z / 2
    return (
        skewness_term + kurtosis_term + lattice_term,
        abs(skewness_term) + abs(kurtosis_term) + lattice_term,
    )
