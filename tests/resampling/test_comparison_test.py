"""The permutation test between two networks."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    CorrelationClustering,
    GraphicalLassoFilter,
    Increments,
    MSTFilter,
    PartialCorrelation,
    ThresholdFilter,
)
from sklearn_corrnet.metrics import compare_networks, run_network_comparison_test


def run_test(estimator, X_a, X_b, n_permutations=19, **params):
    return run_network_comparison_test(
        estimator, X_a, X_b, n_permutations=n_permutations, random_state=0, **params
    )


def assert_results_equal(actual, expected):
    actual, expected = dict(actual), dict(expected)
    assert_allclose(actual.pop("edges")["p_value"], expected.pop("edges")["p_value"])
    assert actual == pytest.approx(expected)


def test_statistics_and_p_values_match_exact_enumeration(rng):
    X = rng.normal(size=(10, 3))

    def compute_statistics(rows):
        a, b = (
            np.corrcoef(group.T)[np.triu_indices(3, 1)]
            for group in (X[list(rows)], np.delete(X, rows, axis=0))
        )
        a, b = a * (abs(a) > 0.3), b * (abs(b) > 0.3)
        return [abs(a - b).max(), abs(abs(a).sum() - abs(b).sum()), *abs(a - b)]

    statistics = np.array(list(map(compute_statistics, combinations(range(10), 4))))
    expected = (statistics >= statistics[0] - 1e-12).mean(axis=0)
    result = run_test(ThresholdFilter(0.3), X[:4], X[4:], 600)
    assert_allclose(
        [result.max_difference, result.strength_difference], statistics[0, :2]
    )
    pair_numbers = result.edges["source"] + result.edges["target"] + 1
    assert_allclose(
        [result.max_difference_p_value, result.strength_p_value, *result.edges.p_value],
        expected[[0, 1, *pair_numbers]],
        atol=0.06,
    )


def test_level_holds_with_unequal_groups(rng):
    p_values = []
    for _ in range(30):
        X = rng.normal(size=(170, 4)).cumsum(axis=1)
        result = run_test(GraphicalLassoFilter([0.05, 0.2]), X[:20], X[20:], 9)
        p_values.append([result.max_difference_p_value, result.strength_p_value])
    assert_allclose(np.mean(p_values, axis=0), 0.55, atol=0.15)


def test_planted_change_is_found_in_the_table_of_compare_networks(returns):
    X_a, X_b = returns.iloc[:120, :9], returns.iloc[120:, :9].copy()
    X_b["s8"] -= 2 * X_b["s0"]
    estimator = GraphicalLassoFilter(0.2)
    result = run_test(estimator, X_a, X_b, 99)
    assert result.max_difference_p_value == 0.01
    expected = compare_networks(*(GraphicalLassoFilter(0.2).fit(X) for X in (X_a, X_b)))
    pd.testing.assert_frame_equal(result.edges.iloc[:, :5], expected)
    assert result.edges.set_index(["source", "target"]).p_value["s0", "s8"] == 0.01
    p_values = np.append(result.edges["p_value"], np.ones(36 - len(expected)))
    q_values = stats.false_discovery_control(p_values)[: len(expected)]
    assert_allclose(result.edges["q_value"], q_values)
    assert not hasattr(estimator, "alpha_")


def test_empty_networks_have_p_value_one(returns):
    result = run_test(GraphicalLassoFilter(0.99), returns[:99], returns[99:])
    assert (result.max_difference, result.max_difference_p_value) == (0, 1)
    assert result.edges.shape == (0, 7)


def test_result_is_independent_of_container_and_n_jobs(returns):
    groups = returns.iloc[:99, :5], returns.iloc[99:, :5]
    expected = run_test(MSTFilter(), *groups)
    assert_results_equal(run_test(MSTFilter(), *groups, n_jobs=2), expected)
    polars = pytest.importorskip("polars")
    for convert in np.asarray, sparse.csr_array, polars.from_pandas:
        assert_results_equal(run_test(MSTFilter(), *map(convert, groups)), expected)


def test_pipeline_differences_each_group_before_permuting(returns):
    prices = [
        np.exp(X.cumsum()) for X in (returns.iloc[:99, :5], returns.iloc[99:, :5])
    ]
    pipeline = make_pipeline(Increments("log"), PartialCorrelation(), MSTFilter())
    increments = [np.log(X).diff() for X in prices]
    expected = run_test(MSTFilter(correlation="partial"), *increments)
    assert_results_equal(run_test(pipeline, *prices), expected)


def test_invalid_input_raises(returns):
    ordered = returns.assign(s0=pd.cut(returns["s0"], 3))
    for estimator, X_b, message in [
        (MSTFilter(), returns.iloc[:, ::-1], "same features in the same order"),
        (MSTFilter(), returns.corr(), "must be observations"),
        (MSTFilter(), returns.to_numpy(), "same container type"),
        (MSTFilter(), ordered, "different types .* 's0'"),
        (CorrelationClustering(), returns, "needs a filter"),
    ]:
        with pytest.raises(ValueError, match=message):
            run_test(estimator, returns, X_b)
    with pytest.raises(ValueError, match="n_permutations"):
        run_test(MSTFilter(), returns, returns, 0)
