"""The significance tests control false positives on non-normal data, and keep power."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import FactorResidualizer, ThresholdFilter

pytestmark = pytest.mark.filterwarnings("ignore:The columns look like levels")

SCIPY_TESTS = {
    "pearson": stats.pearsonr,
    "spearman": stats.spearmanr,
    "kendall": stats.kendalltau,
}
MEASURES = tuple(SCIPY_TESTS)

# Each function generates independent features.
NULL_GENERATORS = {
    "rare indicators": lambda rng: rng.random((200, 60)) < 0.02,
    "rare indicators with missing values": lambda rng: add_missing_values(
        rng.random((200, 60)) < 0.03, rng
    ),
    "sparse counts": lambda rng: rng.negative_binomial(0.05, 0.4, (300, 60)),
    "lognormal": lambda rng: rng.lognormal(size=(100, 60)),
    "t(3)": lambda rng: rng.standard_t(3, (200, 60)),
    "seven samples": lambda rng: rng.normal(size=(7, 90)),
    "small ordinal sample": lambda rng: rng.integers(3, size=(12, 60)),
}


def add_missing_values(X, rng):
    """Replace about 30% of the values of ``X`` by NaN."""
    return np.where(rng.random(X.shape) < 0.3, np.nan, X)


def compute_p_value(x, y, correlation):
    """Return the p-value that ThresholdFilter gives to the features x and y."""
    fitted = ThresholdFilter(alpha=1, correlation=correlation).fit(np.c_[x, y])
    return fitted.edges_["p_value"].item()


@pytest.mark.parametrize(
    "correlation",
    [*MEASURES, "partial", "bicor", "distance_correlation", "mutual_information"],
)
@pytest.mark.parametrize("distribution", NULL_GENERATORS)
def test_false_positive_rate_is_controlled(distribution, correlation, rng):
    estimator = ThresholdFilter(correlation=correlation)
    generate_data = NULL_GENERATORS[distribution]
    has_edges = [len(estimator.fit(generate_data(rng)).edges_) > 0 for _ in range(40)]
    assert sum(has_edges) <= 6


@pytest.mark.parametrize("correlation", MEASURES)
@pytest.mark.parametrize(
    ("n_samples", "x_count", "y_count", "joint_count"),
    [(250, 1, 1, 1), (250, 5, 5, 2), (250, 5, 5, 5), (999, 20, 30, 6), (12, 6, 6, 6)],
)
def test_indicator_p_values_match_fisher_exact_test(
    correlation, n_samples, x_count, y_count, joint_count
):
    x = np.arange(n_samples) < x_count
    y = np.roll(np.arange(n_samples) < y_count, x_count - joint_count)
    expected = 2 * stats.hypergeom(n_samples, x_count, y_count).sf(joint_count - 1)
    assert compute_p_value(x, y, correlation) == pytest.approx(expected, rel=0.06)


def test_small_sample_spearman_p_values_approximate_exact_test():
    ranks = np.arange(7)
    null_statistics = np.array(list(permutations(ranks))) @ ranks
    for y in ranks, np.array([1, 0, 2, 3, 4, 6, 5]), np.array([2, 0, 1, 3, 6, 4, 5]):
        expected = 2 * np.mean(null_statistics >= y @ ranks)
        actual = compute_p_value(ranks, y, "spearman")
        assert actual == pytest.approx(expected, rel=0.45)


@pytest.mark.parametrize("correlation", MEASURES)
def test_correlated_rare_indicators_are_detected(correlation, rng):
    X = rng.random((500, 100)) < 0.02
    X[:, 1:10:2] = X[:, :10:2] ^ (rng.random((500, 5)) < 0.005)
    edges = ThresholdFilter(correlation=correlation).fit(X).edges_
    assert sorted(edges["source"]) == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(("n_samples", "loading"), [(20, 1.5), (60, 0.8), (400, 0.4)])
@pytest.mark.parametrize("correlation", MEASURES)
def test_power_on_normal_data_is_close_to_classical_test(
    correlation, n_samples, loading, rng
):
    X = rng.normal(size=(n_samples, 40))
    X += loading * rng.normal(size=(n_samples, 4)).repeat(10, axis=1)
    pairs = zip(*np.triu_indices(40, 1), strict=True)
    p_values = [
        SCIPY_TESTS[correlation](X[:, source], X[:, target]).pvalue
        for source, target in pairs
    ]
    q_values = stats.false_discovery_control(p_values)
    n_edges = len(ThresholdFilter(correlation=correlation).fit(X).edges_)
    assert 0.9 <= n_edges / np.sum(q_values <= 0.05) <= 1


def test_p_values_and_q_values_on_normal_data_match_scipy(rng):
    X = rng.normal(size=(40, 12)) + 0.6 * rng.normal(size=(40, 1))
    edges = ThresholdFilter(alpha=1).fit(X).edges_
    expected = stats.pearsonr(X[:, edges["source"]], X[:, edges["target"]]).pvalue
    assert_allclose(edges["p_value"], expected)
    assert_allclose(edges["q_value"], stats.false_discovery_control(expected))
    significant_edges = edges[edges["q_value"] <= 0.05].reset_index(drop=True)
    assert_allclose(ThresholdFilter().fit(X).edges_, significant_edges)


@pytest.mark.parametrize("correlation", [*MEASURES, "partial"])
def test_ddof_corrects_for_regressed_out_controls(correlation, rng):
    X = rng.normal(size=(160, 100))
    controls = list(range(40, 100))
    n_pairs = 40 * 39 // 2

    def compute_false_positive_rate(ddof):
        pipeline = make_pipeline(
            FactorResidualizer(0, controls=controls),
            ThresholdFilter(correction=None, ddof=ddof, correlation=correlation),
        )
        return len(pipeline.fit(X)[-1].edges_) / n_pairs

    assert compute_false_positive_rate(ddof=60) < 0.07
    assert compute_false_positive_rate(ddof=0) > 0.09
