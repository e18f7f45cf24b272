"""The models behind supervised reduction, against scikit-learn and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet.cluster._supervised.boosting import fit_predict_boosting
from sklearn_corrnet.cluster._supervised.data import ValidationData
from sklearn_corrnet.cluster._supervised.folds import sample_rows
from sklearn_corrnet.cluster._supervised.refinement import Refinements
from sklearn_corrnet.cluster._supervised.ridge import (
    RidgePath,
    TrainingSet,
    select_linear_splits,
)
from sklearn_corrnet.cluster._supervised.scoring import OutOfFoldScorer

from ..strategies import seeds

TRAIN, TEST = np.arange(40), np.arange(40, 60)


def make_data(rng, n_features):
    """Return weighted, correlated data with two responses and one fold."""
    features = rng.normal(size=(n_features, 60)) + rng.normal(size=60) + 1
    responses = rng.normal(size=(2, n_features)) @ features + rng.normal(size=(2, 60))
    weights, rows = rng.uniform(1, 3, 60), np.arange(60)
    return ValidationData(
        features=features,
        missing_mask=None,
        responses=responses,
        response_weights=np.full(2, 0.5),
        is_class=np.array([False, True]),
        weights=weights,
        sample_weight=weights,
        units=rows,
        splits=[(TRAIN, TEST)],
        rows=rows,
        outputs=[],
        columns=np.arange(n_features),
    )


@pytest.mark.parametrize("n_features", [8, 30, 120])
def test_ridge_on_pooled_features_equals_scikit_learn(n_features, rng):
    data, labels = make_data(rng, n_features), np.arange(n_features) // 2 - 1
    path = RidgePath(data, TrainingSet.from_rows(data, TRAIN), labels, TEST)
    X, weights = (data.features[2::2] + data.features[3::2]).T, data.weights[TRAIN]
    X = StandardScaler().fit(X[TRAIN], sample_weight=weights).transform(X)
    ridge = Ridge(0.3 * weights.sum()).fit(X[TRAIN], data.responses.T[TRAIN], weights)
    assert_allclose(path.predict(0.3).T, ridge.predict(X[TEST]) - ridge.intercept_)


@pytest.mark.parametrize("n_features", [12, 50])
@pytest.mark.parametrize("is_pooled", [False, True])
def test_forward_selection_equals_brute_force(n_features, is_pooled, rng):
    data, nodes = make_data(rng, n_features), np.arange(n_features)
    refinements = Refinements.from_selection(nodes == 0, nodes[1:])
    if is_pooled:  # Each feature, and a root above them all.
        is_root = np.arange(n_features + 1) == n_features
        parents = np.full(n_features + 1, n_features)
        ranges = np.append(nodes, 0), np.append(nodes + 1, n_features)
        refinements = Refinements(*ranges, parents, is_root, ~is_root, nodes)

    def compute_objective(selected):
        """Return the ridge objective with equal coefficients within each cluster."""
        labels, weights = refinements.compute_labels(selected), data.weights[TRAIN]
        indicators = labels[:, None] == np.arange(labels.max() + 1)
        X = data.features.T[TRAIN] @ (indicators / np.sqrt(indicators.sum(axis=0)))
        ridge = Ridge(0.5).fit(X, y := data.responses.T[TRAIN], weights)
        return (weights @ (y - ridge.predict(X)) ** 2).sum() + 0.5 * (
            ridge.coef_**2
        ).sum()

    expected, selected = [], refinements.initial.copy()
    for _ in range(3):
        candidates = np.eye(len(selected), dtype=bool)[:n_features] | selected
        expected.append(np.argmin([compute_objective(mask) for mask in candidates]))
        selected[expected[-1]] = True
    training = TrainingSet.from_rows(data, TRAIN)
    actual = select_linear_splits(
        training, refinements, refinements.initial, 3, 0.5, data.response_weights
    )
    assert_array_equal(actual, expected)


def test_score_is_the_weighted_correlation_or_its_square(rng):
    data = make_data(rng, 3)
    responses, weights = data.responses[:, TEST], data.weights[TEST]
    data.responses[:] /= np.sqrt(
        np.cov(responses, aweights=weights, ddof=0).diagonal()
    )[:, None]
    predictions = 0.01 * (data.responses[:, TEST] + rng.normal(size=(2, 20)))
    covariance = np.cov(predictions, responses, aweights=weights)
    r = covariance.diagonal(2) / np.sqrt(
        covariance.diagonal()[:2] * covariance.diagonal()[2:]
    )
    scorer = OutOfFoldScorer(data)
    assert_allclose(scorer.evaluate(predictions).score, (r[0] ** 2 + r[1]) / 2)
    assert scorer.evaluate(-predictions).score == 0


def run_boosting(X, y, n_train):
    """Fit on the leading rows, and return the predictions of the rest and the gains."""
    projection = np.random.default_rng(0).normal(size=n_train)
    result = fit_predict_boosting(
        X.T, y[None, :n_train], np.ones(n_train), np.arange(n_train), projection, 50
    )
    return result.predictions[0] + y[:n_train].mean(), result.importances


@pytest.mark.parametrize("n_features", [10, 400])
def test_boosting_is_about_as_accurate_as_scikit_learn(n_features):
    X, y = make_friedman1(2000, n_features, noise=0.5, random_state=0)
    predictions, importances = run_boosting(X, y, 1500)
    reference = HistGradientBoostingRegressor(
        max_iter=30, max_bins=32, max_depth=5, learning_rate=0.2
    )
    expected = reference.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
    assert r2_score(y[1500:], predictions) > expected - 0.08
    assert set(np.argsort(importances)[-5:]) == set(range(5))


def test_boosting_separates_missing_and_rare_values(rng):
    X = np.zeros((3000, 2))
    X[rng.random(3000) < 0.3, 0] = np.nan
    X[:, 1] = rng.choice([-1, 0, 1], 3000, p=[0.02, 0.96, 0.02])
    y = np.isnan(X[:, 0]) + 3 * X[:, 1]
    assert r2_score(y[2000:], run_boosting(X, y, 2000)[0]) > 0.99


def test_boosting_is_independent_of_the_order_and_signs_of_features(rng):
    X, y = make_friedman1(400, 40, random_state=0)
    transformed = (X.round(1) * rng.choice([-1, 1], 40))[:, rng.permutation(40)]
    assert_array_equal(
        run_boosting(transformed, y, 300)[0], run_boosting(X.round(1), y, 300)[0]
    )


@given(n_rows=st.integers(1, 300), max_rows=st.integers(1, 100), seed=seeds)
def test_row_sample_has_the_requested_size_and_proportional_probabilities(
    n_rows, max_rows, seed
):
    priority = np.random.default_rng(seed).lognormal(sigma=2, size=n_rows)
    rows, probabilities = sample_rows(priority, max_rows)
    assert len(set(rows)) == min(n_rows, max_rows)
    scales = (probabilities / priority[rows])[probabilities < 1]
    if scales.size:
        assert_allclose(scales, scales[0])
        assert set(np.flatnonzero(priority * scales[0] >= 1)) <= set(rows)
