"""Tests of the biweight midcorrelation, distance correlation and mutual information."""

import numpy as np
import pandas as pd
import pytest
from astropy.stats import biweight_midcorrelation
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CorrelationClustering,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
    correlation_matrix,
)
from sklearn_corrnet.correlation._base import CorrelationMatrix
from sklearn_corrnet.correlation._mutual_information import (
    INFORMATION,
    MIN_ENTROPY,
    NULL_MEAN,
    MutualInformation,
)
from sklearn_corrnet.correlation._sample import Sample

from .. import real_data
from ..references import (
    compute_pairwise_correlation,
    compute_squared_distance_correlation,
    list_edges,
)
from ..strategies import draw_table

MI = "mutual_information"
DCOR = "distance_correlation"


@pytest.fixture
def mixed_frame(rng):
    """Nested categories, three functions of one variable, noise and identifiers."""
    postcodes = rng.integers(120, size=1500)
    x = rng.normal(size=1500)
    return pd.DataFrame(
        {
            "town": [f"town {postcode // 6}" for postcode in postcodes],
            "postcode": pd.Categorical(postcodes * 37 % 120),
            "x": x,
            "square": x**2,
            "is_high": x > 0,
            "noise": rng.lognormal(size=1500),
            "id": [f"id {k}" for k in range(1500)],
            "name": [f"name {k % 1490}" for k in range(1500)],
        }
    )


def compute_wgcna_bicor(x, y):
    """Compute the biweight midcorrelation with WGCNA's fallback for a zero MAD."""

    def compute_scores(values):
        deviations = values - np.median(values)
        if not (mad := np.median(np.abs(deviations))):
            return values - values.mean()
        return deviations * (1 - (deviations / 9 / mad) ** 2).clip(0) ** 2

    x, y = compute_scores(x), compute_scores(y)
    return x @ y / np.sqrt((x @ x) * (y @ y))


@given(draw_table(missing_values=True))
def test_bicor_matches_astropy(X):
    expected = compute_pairwise_correlation(X, biweight_midcorrelation, 5)
    assert_allclose(correlation_matrix(X, "bicor", min_periods=5), expected, atol=1e-10)


@given(draw_table(ties=True, missing_values=True))
def test_bicor_uses_mean_centering_if_mad_is_zero(X):
    X[:, 0] = X[:, 0] > 1
    expected = compute_pairwise_correlation(X, compute_wgcna_bicor, 5)
    assert_allclose(correlation_matrix(X, "bicor", min_periods=5), expected, atol=1e-10)


@given(draw_table(ties=True, missing_values=True))
def test_distance_correlation_matches_naive_reference(X):
    squares = compute_pairwise_correlation(X, compute_squared_distance_correlation, 5)
    expected = np.sqrt(squares.clip(0))
    assert_allclose(correlation_matrix(X, DCOR, min_periods=5), expected, atol=1e-7)


def test_distance_correlation_p_values_match_chi_square_test(rng):
    X = rng.normal(size=(400, 6))
    X[:, 1] += 0.3 * X[:, 0] ** 2
    edges = ThresholdFilter(alpha=1, correlation=DCOR).fit(X).edges_.head(3)
    unbiased_squares = [
        compute_squared_distance_correlation(X[:, source], X[:, target], unbiased=True)
        for source, target in zip(edges["source"], edges["target"], strict=True)
    ]
    expected = stats.chi2(1).sf(400 * np.array(unbiased_squares) + 1)
    assert_allclose(edges["p_value"], expected, rtol=0.1)


@pytest.mark.parametrize("n_categories", [(2, 3), (9, 12), (40, 70), (150, 4)])
def test_mutual_information_and_null_mean_match_scikit_learn(n_categories, rng):
    x = rng.integers(n_categories[0], size=300)
    y = np.where(rng.random(300) < 0.3, x, rng.integers(n_categories[1], size=300))
    columns = np.array([x, y], dtype=float)
    columns[0, :20] = columns[1, 10:40] = np.nan
    sample = Sample(columns)
    sample.is_text[:] = True
    prepared = CorrelationMatrix(MutualInformation(), sample).prepared
    statistics = prepared.compute_statistics(np.array([0]), np.array([1]))[:, 0] / 260
    information, mean, min_entropy = statistics[[INFORMATION, NULL_MEAN, MIN_ENTROPY]]
    assert information == pytest.approx(mutual_info_score(x[40:], y[40:]))
    actual = (information - mean) / (min_entropy - mean)
    expected = adjusted_mutual_info_score(x[40:], y[40:], average_method="min")
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("r", [0.3, -0.5, 0.7, 0.9])
def test_mutual_information_of_bivariate_normal_is_close_to_abs_r(r, rng):
    X = rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 3000)
    assert correlation_matrix(X, MI)[0, 1] == pytest.approx(abs(r), abs=0.05)


def test_mutual_information_detects_dependence_and_ignores_identifiers(mixed_frame):
    mixed_frame["renamed"] = mixed_frame["town"].str[::-1]
    matrix = correlation_matrix(mixed_frame, MI)
    assert matrix.loc["town", "renamed"] == 1
    assert matrix.loc["town", "postcode"] > 0.99
    assert matrix.loc["x", "square"] > 0.95
    assert (matrix - np.eye(9)).loc[["noise", "id", "name"]].max(axis=None) < 0.15


def test_selector_keeps_one_feature_per_group_of_dependent_features(mixed_frame):
    X = mixed_frame.drop(columns="square").rename(columns={"postcode": "zip"})
    selected = ClusterSelector(correlation=MI).fit(X).get_feature_names_out()
    assert len({"town", "zip"} & set(selected)) == 1
    assert list(selected[1:]) == ["x", "noise", "id", "name"]

    # Only the finer of the nested categories determines this target.
    y = mixed_frame["postcode"].cat.codes % 6 * 1.1
    selector = ClusterSelector(correlation=MI, keep="target").fit(X, y)
    assert selector.get_feature_names_out()[0] == "zip"


def test_ames_neighborhood_is_clustered_with_its_coordinates():
    X = real_data.read_csv("tasks/ames.csv.gz", None).drop(columns="target")
    summary = ClusterSelector(correlation=MI).fit(X).summary()
    location_features = ["Neighborhood", "Latitude", "Longitude"]
    assert summary.loc[location_features, "representative"].nunique() == 1


def test_categorical_features_can_be_clustered_but_not_pooled(mixed_frame):
    fitted = CorrelationClustering(correlation=MI).fit(mixed_frame, mixed_frame["x"])
    assert list(fitted.clusters_.values())[:2] == [
        ["town", "postcode"],
        ["x", "square", "is_high"],
    ]
    assert fitted.n_clusters_ == 5
    assert fitted.summary().loc["town", "membership"] > 0.99
    assert -1 <= fitted.score(mixed_frame) <= 1
    with pytest.raises(ValueError, match=r"'town'.*ClusterSelector"):
        fitted.transform(mixed_frame)


@pytest.mark.parametrize("correlation", [MI, DCOR])
def test_unsigned_measures_do_not_cluster_independent_features(correlation, rng):
    X = rng.normal(size=(200, 60))
    assert CorrelationClustering(correlation=correlation).fit(X).n_clusters_ >= 57


def test_rolling_and_bootstrap_accept_categorical_features(mixed_frame):
    mst = MSTFilter(correlation=MI)
    rolling = RollingNetwork(mst, window=500, step=500).fit(mixed_frame)
    assert rolling.at(999).edges_.equals(mst.fit(mixed_frame[500:1000]).edges_)
    for estimator in mst, make_pipeline(mst):
        bootstrap = BootstrapNetwork(estimator, n_resamples=5, random_state=0)
        edges = bootstrap.fit(mixed_frame.iloc[:, :6]).edges_
        edges = edges.set_index(["source", "target"])
        assert edges.loc[("town", "postcode"), "reliability"] == 1


@pytest.mark.parametrize("correlation", ["bicor", DCOR, MI])
def test_results_are_independent_of_tile_size(
    correlation, returns, rng, use_small_tiles
):
    X = returns.mask(rng.random(returns.shape) < 0.1)
    matrix = correlation_matrix(X, correlation)
    use_small_tiles(5, 7)
    assert_allclose(correlation_matrix(X, correlation), matrix, atol=1e-14)
    assert_array_equal(
        list_edges(PMFGFilter(correlation=correlation).fit(X)),
        list_edges(PMFGFilter().fit(matrix)),
    )


@pytest.mark.parametrize("correlation", [DCOR, MI])
def test_unsigned_measures_detect_quadratic_dependence_and_reject_partial(
    correlation, rng
):
    X = rng.normal(size=(300, 20))
    X[:, 1] += X[:, 0] ** 2
    assert list_edges(ThresholdFilter(correlation=correlation).fit(X)) == [(0, 1)]
    with pytest.raises(ValueError, match="with a sign"):
        PartialCorrelation(correlation=correlation).fit(X)


def test_mutual_information_of_many_categories_uses_pairwise_complete_rows(rng):
    codes = rng.integers(300, size=(2000, 2))
    codes[:1000, 1] = codes[:1000, 0]
    X = pd.DataFrame(codes).astype(str).radd("level_").mask(rng.random((2000, 2)) < 0.2)
    actual = correlation_matrix(X, "mutual_information").iloc[0, 1]
    expected = correlation_matrix(X.dropna(), "mutual_information").iloc[0, 1]
    assert 0 < actual < 1
    assert actual == pytest.approx(expected)
