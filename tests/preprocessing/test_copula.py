"""CopulaRankTransformer, against SciPy's ranks and its own invariants."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_corrnet import CopulaRankTransformer

from ..strategies import draw_table

tables_with_ties_and_missing_values = draw_table(ties=True, missing_values=True)
parametrize_distribution = pytest.mark.parametrize(
    "distribution", ["uniform", "normal"]
)


@given(tables_with_ties_and_missing_values)
def test_training_data_maps_to_normalized_midranks(X):
    ranks = stats.rankdata(X, axis=0, nan_policy="omit")
    n_observed = np.isfinite(X).sum(axis=0)
    for distribution, expected in (
        ("uniform", ranks / n_observed),
        ("normal", stats.norm.ppf(ranks / (n_observed + 1))),
    ):
        transformer = CopulaRankTransformer(distribution)
        assert_allclose(transformer.fit_transform(X), expected, atol=1e-14)
        assert_allclose(transformer.transform(X), expected, atol=1e-14)


@given(tables_with_ties_and_missing_values)
def test_output_is_invariant_under_increasing_functions(X):
    X_mapped = np.exp(X * np.linspace(0.5, 1, X.shape[1]))
    actual = CopulaRankTransformer().fit(X_mapped[:20]).transform(X_mapped)
    expected = CopulaRankTransformer().fit(X[:20]).transform(X)
    assert_array_equal(actual, expected)


@parametrize_distribution
def test_transform_is_monotonic_bounded_and_independent_of_batch(distribution, rng):
    X_train = rng.normal(size=(37, 1)).round(1)
    X_test = np.linspace(-9, 9, 1801).round(2)[:, None]
    transformer = CopulaRankTransformer(distribution).fit(X_train)
    actual = transformer.transform(X_test)
    assert np.isfinite(actual).all()
    assert (np.diff(actual[:, 0]) >= 0).all()
    assert distribution == "normal" or 0 <= actual[0] < actual[-1] <= 1
    assert_array_equal(transformer.transform(X_test[[900]]), actual[[900]])


@parametrize_distribution
@given(X=tables_with_ties_and_missing_values)
def test_inverse_transform_restores_the_training_data(distribution, X):
    transformer = CopulaRankTransformer(distribution)
    assert_array_equal(transformer.inverse_transform(transformer.fit_transform(X)), X)


def test_inverse_transform_clips_to_the_training_range():
    transformer = CopulaRankTransformer().fit([[3, np.nan], [5, np.nan], [9, np.nan]])
    actual = transformer.inverse_transform([[-1, 0.5], [0.6, 0.5], [7, 0.5]])
    assert_array_equal(actual, [[3, np.nan], [5, np.nan], [9, np.nan]])
