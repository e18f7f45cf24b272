"""The p-values of features with few non-zeros, against exact enumeration."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sklearn_corrnet import ThresholdFilter

N_SAMPLES = 24


def compute_p_value(x, y, correlation):
    network = ThresholdFilter(alpha=1, correlation=correlation).fit(np.c_[x, y])
    return network.edges_["p_value"].item()


def enumerate_upper_tail(x, y):
    """Compute P(sum(x y) >= its observed value) over all permutations of x."""
    nonzeros = x[x != 0]
    placements = np.array(list(permutations(range(len(x)), len(nonzeros))))
    return np.mean(y[placements] @ nonzeros >= x @ y - 1e-9)


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall", "partial"])
@given(
    x_values=st.lists(st.integers(1, 30), min_size=1, max_size=3),
    y_values=st.lists(st.integers(1, 30), min_size=1, max_size=5),
    shift=st.integers(0, 2),
)
def test_p_value_is_not_below_exact_probability(correlation, x_values, y_values, shift):
    x, y = np.zeros((2, N_SAMPLES))
    x[: len(x_values)] = x_values
    y[shift : shift + len(y_values)] = y_values
    actual = compute_p_value(x, y, correlation)
    if correlation in ("spearman", "kendall"):
        x, y = (stats.rankdata(v) - stats.rankdata(v).min() for v in (x, y))
    assert actual >= min(enumerate_upper_tail(x, y), 0.1)


def test_p_value_is_twice_exact_tail_in_any_order(rng):
    x, y = np.zeros((2, N_SAMPLES))
    x[:3], y[:4] = (9, 4, 1), (7, 5, 0, 2)
    actual = compute_p_value(x, y, "pearson")
    assert actual == pytest.approx(2 * enumerate_upper_tail(x, y), rel=0.35)
    rows = rng.permutation(N_SAMPLES)
    assert compute_p_value(3 * y[rows] + 1, x[rows], "pearson") == pytest.approx(actual)


@pytest.mark.parametrize(
    "correlation",
    ["pearson", "spearman", "kendall", "bicor", "partial", "distance_correlation"],
)
def test_single_nonzero_limits_p_value_against_any_feature(correlation, rng):
    x, y = np.zeros(100), rng.normal(size=100)
    x[0], y[0] = 1, 4
    assert compute_p_value(x, y, correlation) >= 0.01 - 1e-12


@pytest.mark.parametrize(
    "correlation",
    ["pearson", "spearman", "partial", "distance_correlation", "mutual_information"],
)
@pytest.mark.parametrize("is_signed", [False, True])
def test_false_positive_rate_is_controlled_on_amounts(correlation, is_signed, rng):
    n_fits_with_edges = 0
    for _ in range(20):
        X = rng.lognormal(0, 1.5, (150, 40)) * (rng.random((150, 40)) < 0.04)
        X *= rng.choice([-1, 1], X.shape) if is_signed else 1
        network = ThresholdFilter(correlation=correlation).fit(X)
        n_fits_with_edges += len(network.edges_) > 0
    assert n_fits_with_edges <= 4


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall"])
def test_common_nonzeros_are_detected_despite_an_outlier(correlation, rng):
    X = rng.lognormal(size=(200, 50)) * (rng.random((200, 50)) < 0.03)
    X[:, :2] = 0
    X[:6, 0], X[:6, 1] = (100, 1, 2, 3, 1, 2), (90, 2, 2, 4, 1, 1)
    edges = ThresholdFilter(correlation=correlation).fit(X).edges_
    assert edges.loc[0, ["source", "target"]].tolist() == [0, 1]
