"""Two-sided classical tests of zero correlation, and multiple-testing corrections."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from ...utils._types import Floats

# The largest n_samples for which Kendall's test is exact, as in SciPy.
MAX_EXACT_KENDALL_SAMPLES = 33
# The valid values of the parameter ``correction``.
CORRECTIONS = "fdr_bh", "bonferroni", None


def compute_normal_p_values(z: Floats) -> Floats:
    """Compute the two-sided p-values of standard normal z-scores."""
    return 2 * special.ndtr(-np.abs(z))


def compute_t_statistic(correlation: Floats, degrees_of_freedom: Floats) -> Floats:
    """Compute abs(t) for correlations. It is 0 where ``degrees_of_freedom <= 0``."""
    residual_variance = np.maximum((1 - correlation) * (1 + correlation), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.abs(correlation) * np.sqrt(degrees_of_freedom / residual_variance)
    return np.where(degrees_of_freedom > 0, t, 0 * correlation)


def compute_t_p_values(correlation: Floats, degrees_of_freedom: Floats) -> Floats:
    """Compute the two-sided p-values of Student's t test of zero correlation."""
    t = compute_t_statistic(correlation, degrees_of_freedom)
    return 2 * special.stdtr(
        np.where(degrees_of_freedom > 0, degrees_of_freedom, 1), -t
    )


def compute_serial_p_values(
    compute_p_values: Callable[[Floats], Floats], n_samples: Floats, inflation: Floats
) -> Floats:
    """Correct a test for serial dependence, which inflates variances by ``inflation``.

    ``compute_p_values`` maps the sample sizes of the pairs to their p-values. It is
    applied to the effective sample sizes. That is not enough for skewed or sparse
    features, whose extreme values come in runs: one coincidence of two runs counts as
    many. So the z-score of the uncorrected p-value is also divided by the square root
    of ``inflation``, and the larger p-value is returned.
    """
    z = -special.ndtri(compute_p_values(n_samples).clip(0, 1) / 2)
    return np.maximum(
        compute_p_values(compute_effective_counts(n_samples, inflation)),
        compute_normal_p_values(z / np.sqrt(inflation)),
    )


def compute_effective_counts(n_samples: Floats, inflation: Floats) -> Floats:
    """Compute the sample sizes at which 1 / (n - 1) is ``inflation`` times as large."""
    return 1 + (n_samples - 1) / inflation


def compute_kendall_test(
    n_samples: Floats, score: Floats, n_tied_pairs: Floats, n_tied_triples: Floats
) -> tuple[Floats, Floats]:
    """Compute the two-sided p-values and the z-scores of Kendall's test.

    ``score`` is the number of concordant minus discordant sample pairs. The tie counts
    have one row for each of the two features. Small samples without ties get exact
    p-values.
    """
    n_pairs = n_samples * (n_samples - 1) / 2
    n_triples = n_samples * (n_samples - 1) * (n_samples - 2) / 6
    # Kendall's variance under ties, factorized into untied pairs and untied triples.
    variance = np.prod(n_pairs - n_tied_pairs, axis=0) / np.maximum(n_pairs, 1)
    variance += (
        np.prod(n_triples - n_tied_triples, axis=0) / np.maximum(n_triples, 1) * 2 / 3
    )
    z = score / np.sqrt(variance)
    p_values = compute_normal_p_values(z)

    is_exact = (n_samples <= MAX_EXACT_KENDALL_SAMPLES) & ~n_tied_pairs.any(axis=0)
    n_inversions = (n_pairs - np.abs(score))[is_exact] // 2
    p_values[is_exact] = _tabulate_exact_kendall_p_values()[
        n_samples[is_exact].astype(int), n_inversions.astype(int)
    ]
    return p_values, z


@cache
def _tabulate_exact_kendall_p_values() -> Floats:
    """Tabulate 2 P(a permutation of n items has at most k inversions) at ``[n, k]``."""
    n_columns = MAX_EXACT_KENDALL_SAMPLES * (MAX_EXACT_KENDALL_SAMPLES - 1) // 2 + 1
    pmf = np.zeros((MAX_EXACT_KENDALL_SAMPLES + 1, n_columns))
    pmf[0, 0] = 1
    for n in range(1, len(pmf)):
        pmf[n] = np.convolve(pmf[n - 1], np.full(n, 1 / n))[:n_columns]
    return np.minimum(2 * pmf.cumsum(axis=1), 1)


def adjust_p_values(p_values: Floats, n_tests: int, correction: str | None) -> Floats:
    """Compute the q-values of ``p_values``, which are the smallest of ``n_tests``.

    A q-value is exact if it is below those of all omitted tests.
    """
    if correction is None:
        return p_values
    if correction == "bonferroni":
        return np.minimum(p_values * n_tests, 1)
    order = np.argsort(p_values)[::-1]
    scaled = p_values[order] * n_tests / np.arange(len(order), 0, -1)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(scaled).clip(0, 1)
    return q_values
