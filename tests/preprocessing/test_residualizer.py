"""FactorResidualizer, against PCA and ordinary least squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from sklearn_corrnet import FactorResidualizer, correlation_matrix
from sklearn_corrnet.datasets import make_hcbm

from ..references import compute_residuals


@pytest.mark.parametrize("shape", [(300, 24), (20, 50), (400, 260)])
@pytest.mark.parametrize("n_factors", [1, 3])
def test_output_equals_residuals_on_principal_components(shape, n_factors):
    X = make_hcbm(*shape, random_state=0)[0] * np.logspace(-2, 2, shape[1]) + 7
    fitted = FactorResidualizer(n_factors).fit(X)
    pca = PCA(n_factors, svd_solver="full")
    expected = compute_residuals(X, pca.fit_transform(scale(X)))
    assert_allclose(fitted.transform(X), expected, atol=1e-9)
    assert_allclose(fitted.explained_variance_ratio_, pca.explained_variance_ratio_)
    assert_allclose(abs(fitted.components_), abs(pca.components_), atol=1e-9)


@pytest.mark.parametrize("controls", [["s3", "s0"], [0, 3], np.array([3, 0])])
def test_controls_give_least_squares_residuals(controls, returns):
    actual = FactorResidualizer(0, controls=controls).fit_transform(returns)
    expected = compute_residuals(
        returns.drop(columns=["s0", "s3"]), returns[["s0", "s3"]]
    )
    assert_frame_equal(actual, expected)


def test_factors_are_removed_after_controls(returns):
    control_residuals = FactorResidualizer(0, controls="s0").fit_transform(returns)
    actual = FactorResidualizer(2, controls="s0").fit_transform(returns)
    assert_frame_equal(actual, FactorResidualizer(2).fit_transform(control_residuals))


def test_collinear_indicator_controls_remove_group_means(returns, rng):
    groups = rng.integers(3, size=len(returns))
    indicators = pd.get_dummies(groups, prefix="group").set_axis(returns.index)
    residualizer = FactorResidualizer(0, controls=indicators.columns)
    actual = residualizer.fit_transform(returns.join(indicators))
    expected = returns - returns.groupby(groups).transform("mean")
    assert_allclose(actual, expected, atol=1e-14)


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_categorical_and_numeric_controls_match_dense_least_squares(
    is_weighted, missing_fraction, returns, rng
):
    batch = np.arange(300) // 6
    controls = pd.DataFrame(
        {
            "batch": pd.Categorical(batch),
            "site": pd.Categorical(batch // 10),  # The batches are nested in it.
            "operator": rng.choice(list("abcdefg"), 300),
            "trend": np.arange(300.0),  # It is almost collinear with the batches.
            "temperature": np.sin(batch),  # It is constant in each batch.
        },
        returns.index,
    )
    X = returns.iloc[:, :3].mask(rng.random((300, 3)) < missing_fraction)
    sample_weight = rng.uniform(0.1, 3, 300) if is_weighted else None
    fitted = FactorResidualizer(0, controls=list(controls))
    actual = fitted.fit_transform(X.join(controls), sample_weight=sample_weight)
    design = pd.get_dummies(controls).to_numpy(float)
    for name, y in X.items():
        rows = y.notna().to_numpy()
        scale = np.sqrt(sample_weight[rows]) if is_weighted else np.ones(rows.sum())
        solution = np.linalg.lstsq(design[rows] * scale[:, None], y[rows] * scale)[0]
        assert_allclose(actual[name], y - design @ solution, atol=1e-10)


def test_missing_batch_gives_nan_and_batch_constant_feature_gives_zero(returns):
    batch = pd.Series(np.arange(300) % 7, returns.index).mask(returns["s0"] > 0.01)
    X = returns.assign(explained=np.sqrt(batch), batch=batch.astype("category"))
    actual = FactorResidualizer(0, controls="batch").fit_transform(X)
    assert_array_equal(actual["s1"].isna(), batch.isna())
    assert (actual["explained"].dropna() == 0).all()


def test_each_feature_is_regressed_on_its_observed_samples(returns, rng):
    X = returns.mask(rng.random(returns.shape) < 0.2)
    actual = FactorResidualizer(0, controls="s0").fit_transform(X)
    for name in "s1", "s2":
        complete_samples = X[["s0", name]].dropna()
        expected = compute_residuals(complete_samples[name], complete_samples["s0"])
        assert_allclose(actual[name].dropna(), expected, atol=1e-14)


def test_missing_values_are_preserved_and_the_factor_is_still_removed(rng):
    factor = rng.normal(size=(2000, 1))
    X = 3 * factor + rng.normal(size=(2000, 40))
    X[:1000, 10:] = np.nan
    residuals = FactorResidualizer().fit_transform(X)
    assert_array_equal(np.isnan(residuals), np.isnan(X))
    assert abs(np.corrcoef(residuals[:1000, 0], factor[:1000, 0])[0, 1]) < 0.1


def test_auto_recovers_the_true_number_of_factors():
    X, _ = make_hcbm(1000, 60, branching=[5], correlations=[0.1, 0.5], random_state=0)
    assert FactorResidualizer("auto").fit(X).n_factors_ == 5


def test_fully_explained_feature_has_undefined_correlations(returns):
    X = returns.assign(collinear=3 * returns["s0"] + 1)
    residuals = FactorResidualizer(controls="s0").fit_transform(X)
    assert correlation_matrix(residuals)["collinear"].drop("collinear").isna().all()


@pytest.mark.parametrize(("n_samples", "missing_fraction"), [(30, 0.5), (60, 0.7)])
def test_factor_is_removed_with_many_missing_values(n_samples, missing_fraction, rng):
    X = rng.normal(size=(n_samples, 1)) + rng.normal(size=(n_samples, 150))
    X[rng.random(X.shape) < missing_fraction] = np.nan
    residuals = pd.DataFrame(FactorResidualizer().fit_transform(X))
    correlations = residuals.corr(min_periods=6)
    assert abs(np.nanmean(correlations.where(np.eye(150) == 0))) < 0.03


@pytest.mark.parametrize("n_observed", [1, 2, 4])
@pytest.mark.parametrize("n_factors", [1, 2])
def test_samples_with_few_observed_values_add_no_spurious_correlation(
    n_observed, n_factors, rng
):
    loadings = rng.uniform(0.7, 1.3, (n_factors, 60))
    loadings[1:, ::2] *= -1
    noise = rng.normal(size=(4000, 60))
    X = rng.normal(size=(4000, n_factors)) @ loadings + noise
    X[:3000, n_observed:] = np.nan
    residuals = FactorResidualizer(n_factors).fit_transform(X)
    correlations = np.corrcoef(residuals[:, :n_observed].T)
    assert abs(correlations - np.eye(n_observed)).max() < 0.15
    assert residuals[:3000, 0].std() == pytest.approx(1, abs=0.2)
