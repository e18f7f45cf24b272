import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.feature_selection import f_classif, f_regression

from sklearn_corrnet import ClusterSelector, CorrelationClustering, distance_matrix
from sklearn_corrnet.feature_selection import _threshold
from sklearn_corrnet.feature_selection._representatives import compute_f_scores
from sklearn_corrnet.utils._target import validate_target

from ..strategies import draw_table


def test_independent_features_are_all_kept(rng):
    assert ClusterSelector().fit(rng.normal(size=(100, 300))).get_support().all()


@given(draw_table(n_features_range=(2, 6)), st.floats(0.1, 0.99))
def test_threshold_separates_the_kept_features_and_covers_the_dropped(X, threshold):
    X = pd.DataFrame(np.hstack([X, 0.4 * np.roll(X, 1, axis=1) - X, np.exp(X)]))
    support = ClusterSelector(threshold=threshold).fit(X).support_
    strengths = X.corr("spearman").abs().to_numpy()
    assert np.triu(strengths[support][:, support], 1).max() <= threshold
    assert strengths[:, support].max(axis=1).min() >= threshold - 1e-12


def test_threshold_holds_on_a_spectrum_across_batches(rng, monkeypatch):
    X = signal.lfilter([1], [1, -0.98], rng.normal(size=(300, 90)))
    expected = ClusterSelector().fit(X).support_
    monkeypatch.setattr(_threshold, "_BATCH_SIZE", 7)
    assert_array_equal(ClusterSelector().fit(X).support_, expected)
    assert np.triu(pd.DataFrame(X[:, expected]).corr("spearman"), 1).max() <= 0.8


def test_count_without_target_keeps_the_medoid_of_each_cluster():
    X = load_breast_cancer(as_frame=True).data
    selector = (
        ClusterSelector(n_features_to_select=12).set_output(transform="pandas").fit(X)
    )
    distances = distance_matrix(X, "absolute", correlation="spearman")
    clusters = selector.clustering_.clusters_.values()
    medoids = [
        distances.loc[names, names].sum().sort_index().idxmin() for names in clusters
    ]
    assert list(selector.representatives_.values()) == medoids
    pd.testing.assert_frame_equal(
        selector.transform(X), X.loc[:, X.columns.isin(medoids)]
    )
    restored = selector.inverse_transform(selector.transform(X).to_numpy())
    assert_array_equal(restored, X * selector.get_support())


@pytest.mark.parametrize(
    ("load", "test"), [(load_wine, f_classif), (load_diabetes, f_regression)]
)
def test_keep_target_selects_the_highest_f_statistic(load, test):
    X, y = load(return_X_y=True)
    scores = test(X, y)[0]
    selector = ClusterSelector(
        CorrelationClustering(4, cut="height"), keep="target"
    ).fit(X, y)
    best = [
        max(members, key=scores.__getitem__)
        for members in selector.clustering_.clusters_.values()
    ]
    assert selector.get_support(indices=True).tolist() == sorted(best)

    X[:40, 0] = np.nan
    scores[0] = test(X[40:], y[40:])[0][0]
    assert_allclose(compute_f_scores(X.T, *validate_target(y, len(y))), scores)


def test_f_statistics_accept_string_classes_and_missing_targets():
    X, y = load_wine(return_X_y=True)
    names = np.array(["a", "b", "c"], dtype=object)[y]
    names[:9] = None
    assert_allclose(
        compute_f_scores(X.T, *validate_target(names, len(y))),
        f_classif(X[9:], y[9:])[0],
    )
    with pytest.raises(ValueError, match="requires y"):
        ClusterSelector(keep="target").fit(X)


def test_more_complete_duplicate_is_kept_with_its_dtype(returns):
    count = (1e4 * returns["s0"]).astype(int)
    X = pd.DataFrame(
        {"sparse": count.iloc[:25], "full": count, "indicator": returns["s1"] > 0}
    )
    actual = clone(ClusterSelector().set_output(transform="pandas")).fit_transform(X)
    pd.testing.assert_frame_equal(actual, X[["full", "indicator"]])


def test_mostly_missing_feature_never_replaces_complete_ones(rng):
    x = rng.normal(size=2000)
    X = pd.DataFrame(x[:, None] + rng.normal(size=(2000, 3)) * [0.3, 0.3, 0])
    X.loc[100:, 2] = np.nan  # It is the most central, and the best predictor.
    for keep in "medoid", "target":
        kept = ClusterSelector(keep=keep, cut="height").fit(X, x).get_support()
        assert kept[:2].sum() == 1
        assert not kept[2]


def test_indicator_of_one_and_nan_is_kept_but_constants_are_not(returns):
    X = returns.assign(
        indicator=np.where(returns["s0"] > 0, 1, np.nan), one=1, none=np.nan
    )
    assert ClusterSelector().fit(X).get_support()[-3:].tolist() == [True, False, False]


@pytest.mark.parametrize("with_y", [False, True])
def test_selection_is_independent_of_column_order(with_y, rng):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X, y = X.assign(copy=X["mean texture"]), y if with_y else None
    tables = [X[rng.permutation(X.columns)] for _ in range(4)]
    kept = {
        frozenset(ClusterSelector().fit(Z, y).get_feature_names_out()) for Z in tables
    }
    assert len(kept) == 1


def test_summary_lists_representatives_and_correlations():
    X = load_breast_cancer(as_frame=True).data
    selector = ClusterSelector(threshold=0.9, correlation="pearson")
    summary = selector.fit(X.assign(constant=1)).summary()
    assert summary.loc["constant"].tolist()[:2] == [False, None]
    summary, matrix = summary.drop("constant"), X.corr()
    assert_array_equal(summary["kept"], summary["representative"] == summary.index)
    expected = [matrix.loc[pair] for pair in summary["representative"].items()]
    assert_allclose(summary["correlation"], expected)
    assert 0.9 <= summary["correlation"].abs().min() < 1


def test_threshold_with_a_clustering_raises(returns):
    with pytest.raises(ValueError, match="cannot be given with a clustering"):
        ClusterSelector(CorrelationClustering(), threshold=0.5).fit(returns)


def test_rare_indicator_does_not_represent_a_feature_of_higher_resolution():
    kind = ["shed"] * 95 + ["garage"] * 10 + ["court"] + [None] * 2000
    pool = [0] * 105 + [500] + [0] * 1988 + list(range(100, 112))
    X = pd.DataFrame({"kind": kind, "pool": pool})
    selector = ClusterSelector(correlation="mutual_information").fit(X)
    assert selector.clustering_.n_clusters_ == 1
    assert selector.support_.all()


def test_amount_is_kept_rather_than_its_indicator(rng):
    claim = rng.exponential(size=800) * (rng.random(800) < 0.08)
    X = pd.DataFrame({"any_claim": claim > 0, "claim": claim})
    assert ClusterSelector(correlation="mutual_information").fit(X).support_[1]


@pytest.mark.parametrize("with_y", [False, True])
@pytest.mark.parametrize("n_features", [1, 4, 7])
def test_exactly_the_requested_number_of_measurable_features_is_kept(
    with_y, n_features, rng
):
    X = pd.DataFrame(rng.normal(size=(80, 4))).add_prefix("x")
    X = X.assign(
        copy=X["x0"], constant=1, empty=np.nan, city=rng.choice(["a", "b"], 80)
    )
    selector = ClusterSelector(n_features_to_select=n_features).fit(
        X, X["x1"] if with_y else None
    )
    assert selector.support_[:-1].sum() == n_features
    assert selector.support_[-1]
    with pytest.raises(ValueError, match="n_features_to_select=8 exceeds the 7"):
        selector.set_params(n_features_to_select=8).fit(X)


def test_count_with_target_selects_features_that_predict_together(rng):
    X = rng.normal(size=(1500, 5)).repeat(4, axis=1) + 0.3 * rng.normal(size=(1500, 20))
    # Feature 1 is useless alone, and feature 9 has no linear effect.
    y = 3 * (X[:, 0] - X[:, 1]) + X[:, 0] + 2 * np.cos(3 * X[:, 9]) + X[:, 17]
    selector = ClusterSelector(n_features_to_select=4).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 9, 17]


@pytest.mark.parametrize(
    ("value", "parameter"), [(0.9, "threshold"), (5, "n_features_to_select")]
)
def test_number_in_place_of_clustering_names_the_parameter(value, parameter, returns):
    with pytest.raises(ValueError, match=rf"ClusterSelector\({parameter}={value}\)"):
        ClusterSelector(value).fit(returns)
