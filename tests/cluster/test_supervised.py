"""Pooling and selection by y keep the signal, whatever its form."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.cluster import hierarchy
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from sklearn_corrnet import BootstrapNetwork, ClusterSelector, CorrelationClustering
from sklearn_corrnet.cluster._hierarchy import LINKAGES
from sklearn_corrnet.cluster._supervised import data as validation_data

from ..strategies import draw_table, seeds


@pytest.fixture(params=[CorrelationClustering, ClusterSelector])
def reducer(request):
    return request.param()


def make_blocks(rng, n_samples=600, n_blocks=5, block_size=6, correlation=0.9):
    """Return unit-variance features in adjacent, equicorrelated blocks."""
    factors = rng.normal(size=(n_samples, n_blocks)).repeat(block_size, axis=1)
    noise = rng.normal(size=factors.shape)
    return correlation**0.5 * factors + (1 - correlation) ** 0.5 * noise


def compute_contrast(X):
    """Return the standardized difference of two features of the first block."""
    return (X[:, 1] - X[:, 2]) / np.std(X[:, 1] - X[:, 2])


def compute_retained_fraction(reducer, X, values):
    """Return the R^2 of `values` on the output of a fitted reducer."""
    output = reducer.transform(X)
    return LinearRegression().fit(output, values).score(output, values)


def get_groups_of_names(reducer):
    """Return the output features of a fitted reducer, each as a set of input names."""
    if isinstance(reducer, ClusterSelector):
        return {frozenset([name]) for name in reducer.get_feature_names_out()}
    return set(map(frozenset, reducer.clusters_.values()))


def make_heavy_tailed_target(contrast, rng):
    return np.exp(3 * contrast + rng.normal(size=len(contrast)))


def make_target_with_outlier(contrast, rng):
    return np.append(1e9, contrast[1:] + 0.5 * rng.normal(size=len(contrast) - 1))


def make_rare_class(contrast, rng):
    return rng.random(len(contrast)) < expit(2 * contrast - 6.5)


def make_rare_amounts(contrast, rng):
    return make_rare_class(contrast, rng) * rng.lognormal(size=len(contrast))


def make_weak_target(contrast, rng):
    return 0.12 * contrast + rng.normal(size=len(contrast))


def make_counts(contrast, rng):
    return rng.poisson(np.exp(3 + contrast / 2))


@pytest.mark.parametrize(
    "make_target",
    [
        make_heavy_tailed_target,
        make_target_with_outlier,
        make_rare_class,
        make_rare_amounts,
        make_weak_target,
        make_counts,
    ],
)
def test_contrast_within_a_cluster_is_kept(reducer, make_target, rng):
    X = make_blocks(rng, 5000, 3, 4)
    reducer.fit(X, make_target(compute_contrast(X), rng))
    assert compute_retained_fraction(reducer, X, compute_contrast(X)) > 0.99


def test_features_that_the_target_does_not_need_are_reduced(reducer, rng):
    X = make_blocks(rng)
    reducer.fit(X, compute_contrast(X) + 0.1 * rng.normal(size=len(X)))
    assert compute_retained_fraction(reducer, X, compute_contrast(X)) > 0.999
    assert reducer.transform(X).shape[1] <= 13


def test_row_sample_keeps_every_row_of_a_rare_class(reducer, rng, monkeypatch):
    monkeypatch.setattr(validation_data, "_MAX_ENTRIES", 0)
    X, y = make_blocks(rng, 60_000, 2, 3), np.arange(60_000) % 2000 == 7
    X[y, 1:3] += [0.7, -0.7]
    assert compute_retained_fraction(reducer.fit(X, y), X, compute_contrast(X)) > 0.99


def test_rare_class_among_frequent_ones_is_kept(reducer, rng):
    X = make_blocks(rng, 3000, 4, 3)
    y = np.digitize(X[:, 3:].sum(axis=1), [-4, 0, 4])
    y[:15] = 4
    X[:15, 1:3] += [1, -1]
    assert compute_retained_fraction(reducer.fit(X, y), X, compute_contrast(X)) > 0.99


def test_one_of_many_outputs_is_kept(reducer, rng):
    X = make_blocks(rng, 500, 3, 4)
    Y = X @ rng.normal(size=(3, 80)).repeat(4, axis=0) + rng.normal(size=(500, 80))
    Y[:, 37] = compute_contrast(X) + 0.5 * rng.normal(size=500)
    assert compute_retained_fraction(reducer.fit(X, Y), X, compute_contrast(X)) > 0.99


@pytest.mark.parametrize(
    "function",
    [lambda X: np.sin(4 * X[:, 2]), lambda X: X[:, 1] * X[:, 10]],
    ids=["periodic", "interaction"],
)
def test_nonlinear_signal_is_kept(reducer, function, rng):
    X = make_blocks(rng, 3000, 3, 4, correlation=0.85)
    y = function(X)
    model = make_pipeline(reducer, HistGradientBoostingRegressor(max_iter=50))
    assert model.fit(X[:2500], y[:2500]).score(X[2500:], y[2500:]) > 0.88
    assert reducer.transform(X).shape[1] < 12


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    "reducer",
    [
        CorrelationClustering(),
        CorrelationClustering(5),
        ClusterSelector(),
        ClusterSelector(n_features_to_select=3),
    ],
    ids=str,
)
def test_informative_missing_values_reach_the_model(reducer, is_constant, rng):
    X, y = make_blocks(rng, 1500, 3, 4), rng.integers(2, size=1500)
    is_missing = rng.random(1500) < np.where(y, 0.5, 0.05)
    X[:, 6] = np.where(is_missing, np.nan, 1 if is_constant else X[:, 6])
    output = clone(reducer).fit_transform(X, y)
    assert (np.isnan(output) == is_missing[:, None]).all(axis=0).any()


@pytest.mark.parametrize("dtype", [int, float, str])
def test_many_class_labels_of_any_dtype_are_classes(dtype, rng):
    y = np.arange(600) % 50
    common, offsets = 3 * rng.normal(size=(600, 6)), 0.4 * rng.normal(size=(50, 6))[y]
    X = np.hstack([common + offsets, common - offsets]) + 0.1 * rng.normal(
        size=(600, 12)
    )
    assert ClusterSelector().fit(X, (7 * y + 100).astype(dtype)).support_.all()


def test_selector_validates_text_features(rng):
    region, noise = rng.choice(list("uvwxyz"), size=(2, 1500))
    X = pd.DataFrame(
        {"region": region, "depot": np.where(rng.random(1500) < 0.8, region, noise)}
    )
    selector = ClusterSelector(correlation="mutual_information")
    assert list(selector.fit(X).get_feature_names_out()) == ["depot"]
    assert (
        "region" in selector.fit(X, np.isin(region, list("uy"))).get_feature_names_out()
    )


def test_digits_lose_almost_no_accuracy(reducer):
    X, y = load_digits(return_X_y=True)
    baseline, reduced = (
        cross_val_score(make_pipeline(*steps, LinearDiscriminantAnalysis()), X, y, cv=2)
        for steps in ([], [reducer])
    )
    assert reduced.mean() > baseline.mean() - 0.02


def test_nothing_is_found_in_a_permuted_target(reducer, rng):
    X = make_blocks(rng, 100, 10, 20)
    model = make_pipeline(reducer, StandardScaler(), Ridge(100))
    assert cross_val_score(model, X, rng.permutation(X[:, 0]), cv=3).mean() < 0.02


@pytest.mark.parametrize(
    ("n_samples", "is_reduced"), [(9, False), (25, False), (3000, True)]
)
def test_unpredictable_target_allows_a_reduction_only_on_many_rows(
    reducer, n_samples, is_reduced, rng
):
    X = make_blocks(rng, n_samples, 2, 3, correlation=0.99)
    output = reducer.fit_transform(X, np.arange(n_samples) % 3 == 0)
    assert (output.shape[1] < 6) == is_reduced


def test_constant_target_is_ignored(reducer, rng):
    X = make_blocks(rng)
    assert_array_equal(
        reducer.fit_transform(X, np.ones(len(X))), reducer.fit_transform(X)
    )
    assert reducer.cv_results_ is None


def test_exact_copies_are_never_separated(reducer, rng):
    X = make_blocks(rng, 300, 2, 2)
    y = X @ [1, -1, 1, -1]
    assert (
        reducer.set_params(tol=0).fit_transform(np.hstack([X, -2 * X]), y).shape[1] == 4
    )


class FoldRecorder(Ridge):
    """A regressor that records the targets of its training rows across clones."""

    targets = None

    def fit(self, X, y, sample_weight=None):
        FoldRecorder.targets.append(y)
        return super().fit(X, y, sample_weight)


def record_test_folds(reducer, X, y, **fit_params):
    """Return the rows that each inner fold holds out, given distinct values of `y`."""
    FoldRecorder.targets = []
    reducer.set_params(estimator=FoldRecorder()).fit(X, y, **fit_params)
    return {tuple(np.flatnonzero(~np.isin(y, seen))) for seen in FoldRecorder.targets}


def test_default_folds_are_stratified(reducer, rng):
    X = make_blocks(rng, 100, 2, 3)
    y = np.sort(X[:, 0])
    expected = {tuple(range(start, 100, 5)) for start in range(5)}
    assert record_test_folds(reducer, X[np.argsort(X[:, 0])], y) == expected


def test_default_folds_keep_groups_together(reducer, rng):
    X, groups = make_blocks(rng, 120, 2, 3), rng.permutation(120) // 6
    folds = record_test_folds(reducer, X, X[:, 0], groups=groups.astype(str))
    assert sorted(len(set(groups[list(rows)])) for rows in folds) == [4] * 5


def test_default_folds_of_a_time_series_are_contiguous(reducer, rng):
    X = signal.lfilter([1], [1, -0.7], make_blocks(rng, 300, 3, 3), axis=0)
    expected = {tuple(test) for _, test in KFold(5).split(X)}
    assert record_test_folds(reducer, X, X[:, 0]) == expected


@pytest.mark.parametrize("cv", [GroupKFold(3), TimeSeriesSplit(3)], ids=str)
def test_given_splitter_is_used(reducer, cv, rng):
    X = make_blocks(rng, 120, 2, 3)
    groups = np.arange(120) % 7 if isinstance(cv, GroupKFold) else None
    expected = {
        tuple(np.setdiff1d(range(120), train)) for train, _ in cv.split(X, None, groups)
    }
    assert (
        record_test_folds(reducer.set_params(cv=cv), X, X[:, 0], groups=groups)
        == expected
    )


def test_groups_are_routed_as_metadata(reducer, rng):
    X, groups = make_blocks(rng, 120, 2, 3), np.arange(120) // 6
    expected = clone(reducer).fit(X, X[:, 0], groups=groups).cv_results_
    with sklearn.config_context(enable_metadata_routing=True):
        make_pipeline(reducer, Ridge()).fit(X, X[:, 0], groups=groups)
    pd.testing.assert_frame_equal(reducer.cv_results_, expected)
    assert not expected.equals(reducer.fit(X, X[:, 0]).cv_results_)


@pytest.mark.parametrize(
    ("groups", "message"), [([0, 1], "one label per row"), ([np.nan] * 60, "missing")]
)
def test_invalid_groups_raise(reducer, groups, message, rng):
    X = make_blocks(rng, 60)
    with pytest.raises(ValueError, match=f"groups must .*{message}"):
        reducer.fit(X, X[:, 0], groups=groups)


def test_replicates_with_groups_are_pooled_like_single_rows(rng):
    subjects, groups = make_blocks(rng, 60, 4, 15), np.arange(300) // 5
    y = subjects[:, :30].mean(axis=1) + 0.4 * rng.normal(size=60)
    X = subjects[groups] + 0.02 * rng.normal(size=(300, 60))
    clustering = CorrelationClustering().fit(X, y[groups], groups=groups)
    assert clustering.n_clusters_ <= 8
    # Row-wise folds would recognize the subjects, and score above the true R^2 of 0.75.
    assert clustering.cv_results_["linear_score"][0] < 0.8
    assert clustering.fit(X, y[groups]).cv_results_["linear_score"][0] > 0.9


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [(KNeighborsRegressor(), "r2"), (Ridge(), "neg_mean_absolute_error")],
)
def test_baseline_score_equals_cross_val_score(estimator, scoring, rng):
    X, cv = make_blocks(rng, 200, 2, 3) * np.arange(1, 7), KFold(4)
    y = X[:, 1] + rng.normal(size=200)
    results = (
        ClusterSelector(estimator=estimator, scoring=scoring, cv=cv)
        .fit(X, y)
        .cv_results_
    )
    expected = cross_val_score(estimator, X, y, scoring=scoring, cv=cv).mean()
    assert list(results) == ["n_features", "estimator_score"]
    assert_allclose(results.iloc[0], [6, expected])


@pytest.mark.parametrize(
    "params",
    [
        {"estimator": LogisticRegression()},
        {"estimator": LinearSVC(), "scoring": "balanced_accuracy"},
        {"estimator": LinearSVC()},
        {"scoring": "neg_log_loss", "cv": 2},
    ],
    ids=str,
)
def test_given_classifier_or_scorer_keeps_the_signal(reducer, params, rng):
    X = make_blocks(rng, 400, 2, 4)
    y = np.array(["low", "middle", "high"])[
        np.digitize(compute_contrast(X), [-0.5, 0.5])
    ]
    reducer.set_params(**params).fit(X, y)
    assert compute_retained_fraction(reducer, X, compute_contrast(X)) > 0.99
    assert reducer.transform(X).shape[1] < 8


def test_given_estimator_decides_alone(rng):
    X = make_blocks(rng, 2000, 2, 4, correlation=0.85)
    y = np.cos(4 * X[:, 1]) + X[:, 4:].mean(axis=1)
    assert CorrelationClustering(estimator=Ridge()).fit(X, y).n_clusters_ == 2
    assert [1] in CorrelationClustering().fit(X, y).clusters_.values()


def test_tol_bounds_the_validated_loss(reducer, rng):
    X = make_blocks(rng, 1000)
    y = (X - np.roll(X, 1, axis=1)) @ (rng.normal(size=30) * (np.arange(30) % 6 > 0))
    sizes = []
    for tol in 0.005, 0.3, 1:
        results = reducer.set_params(tol=tol).fit(X, y).cv_results_
        assert list(results) == ["n_features", "linear_score", "boosting_score"]
        assert results["n_features"].iloc[[0, -1]].tolist() == [
            30,
            reducer.transform(X).shape[1],
        ]
        assert (
            results["linear_score"].iloc[-1] >= (1 - tol) * results["linear_score"][0]
        )
        sizes.append(results["n_features"].iloc[-1])
    assert sizes[0] > sizes[1] > sizes[2] == 5


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_result_is_independent_of_order_signs_and_label_names(reducer, load, rng):
    X, y = load(return_X_y=True, as_frame=True)
    expected = get_groups_of_names(reducer.fit(X, y))
    rows, signs = rng.permutation(len(X)), rng.choice([-1, 1], X.shape[1])
    X = (X * signs).iloc[rows, rng.permutation(X.shape[1])]
    assert (
        get_groups_of_names(reducer.fit(X, y[rows].map(dict(enumerate("zxy")))))
        == expected
    )


def test_target_only_splits_the_unsupervised_clusters():
    X, y = load_breast_cancer(return_X_y=True)
    supervised = CorrelationClustering().fit(X, y).labels_
    unsupervised = CorrelationClustering(align_signs=True).fit(X).labels_
    assert adjusted_rand_score(supervised * 30 + unsupervised, supervised) == 1
    assert supervised.max() > unsupervised.max()


def test_unrelated_features_stay_singletons(rng):
    X = np.hstack([make_blocks(rng), rng.normal(size=(600, 8))])
    labels = CorrelationClustering().fit(X, X[:, 0]).labels_
    assert_array_equal(np.bincount(labels)[labels[30:]], 1)


@pytest.mark.parametrize("linkage", LINKAGES)
@settings(max_examples=12)
@given(X=draw_table(n_features_range=(2, 16)), k=st.integers(0, 20), seed=seeds)
def test_clusters_are_k_subtrees_in_any_row_order(linkage, X, k, seed):
    rng = np.random.default_rng(seed)
    y = X @ rng.normal(size=X.shape[1])
    clustering = CorrelationClustering(k or "auto", linkage=linkage)
    labels = clustering.fit(X, y).labels_
    assert not k or clustering.n_clusters_ == min(k, X.shape[1])
    assert hierarchy.is_valid_linkage(clustering.linkage_matrix_)
    nodes = hierarchy.to_tree(clustering.linkage_matrix_, rd=True)[1]
    assert get_groups_of_names(clustering) <= {
        frozenset(node.pre_order()) for node in nodes
    }
    rows = rng.permutation(len(X))
    assert_array_equal(clustering.fit(X[rows], y[rows]).labels_, labels)


def test_given_number_of_clusters_uses_the_target(rng):
    X = make_blocks(rng)
    contrast = compute_contrast(X)
    by_height, by_target = (
        compute_retained_fraction(
            CorrelationClustering(5, cut=cut).fit(X, contrast), X, contrast
        )
        for cut in ("height", "auto")
    )
    assert by_height < 0.1
    assert by_target > 0.999


def test_cut_by_height_ignores_the_target(reducer, rng):
    X = make_blocks(rng)
    expected = reducer.fit_transform(X)
    assert expected.shape[1] == 5
    assert_array_equal(
        reducer.set_params(cut="height").fit_transform(X, compute_contrast(X)), expected
    )


@pytest.mark.parametrize(
    ("clustering", "cut", "is_kept", "has_five"),
    [
        (CorrelationClustering(5), "auto", True, True),
        (CorrelationClustering(5), "target", True, False),
        (CorrelationClustering(5), "height", False, True),
        (CorrelationClustering(linkage="average"), "auto", True, False),
        (CorrelationClustering(distance_threshold=0.5), "auto", False, True),
    ],
    ids=str,
)
def test_selector_with_a_given_clustering(clustering, cut, is_kept, has_five, rng):
    X = make_blocks(rng)
    support = ClusterSelector(clustering, cut=cut).fit(X, compute_contrast(X)).support_
    assert (support[1:3].all(), support.sum() == 5) == (is_kept, has_five)


def test_cut_by_target_raises_where_it_is_undefined(rng):
    X = make_blocks(rng)
    with pytest.raises(ValueError, match="requires y"):
        CorrelationClustering(cut="target").fit(X)
    with pytest.raises(ValueError, match="X is a matrix"):
        CorrelationClustering(cut="target").fit(np.corrcoef(X.T), X[0])
    with pytest.raises(ValueError, match="distance_threshold"):
        CorrelationClustering(cut="target", distance_threshold=1).fit(X, X[:, 0])


def test_resamples_keep_the_cut_and_the_singletons(rng):
    X = pd.DataFrame(np.hstack([make_blocks(rng), rng.normal(size=(600, 4))]))
    bootstrap = BootstrapNetwork(CorrelationClustering(), n_resamples=5, random_state=0)
    co_occurrence = bootstrap.fit(X).co_occurrence_
    assert co_occurrence.loc[0, 1] == 1
    assert_array_equal(co_occurrence.iloc[30:], np.eye(34)[30:])
    assert bootstrap.fit(X, X[0] - X[1]).co_occurrence_.loc[0, 1] == 0


def test_singletons_are_added_to_the_given_number_of_clusters(rng):
    X = pd.DataFrame(make_blocks(rng, 200, 2, 3), columns=list("abcdef"))
    clusters = CorrelationClustering(2, singletons=["b"]).fit(X).clusters_
    assert list(clusters.values()) == [["a", "c"], ["b"], ["d", "e", "f"]]


def test_memory_is_independent_of_the_number_of_classes(rng):
    X, peaks = make_blocks(rng, 3000, 1, 3), []
    for n_classes in 48, 48, 1000:  # The first fit compiles the kernels.
        y = (np.arange(3000) % n_classes).astype(str)
        tracemalloc.start()
        CorrelationClustering(n_jobs=1).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_verbose_shows_the_validation(reducer, rng, capsys):
    X = make_blocks(rng, 100)
    reducer.set_params(verbose=True).fit(X, X[:, 0])
    assert "Validation" in capsys.readouterr().err


def test_memory_does_not_change_the_result(reducer, rng, tmp_path):
    X = make_blocks(rng, 200, 3, 4)
    cached = clone(reducer).set_params(memory=str(tmp_path))
    for y in compute_contrast(X), np.sin(3 * X[:, 5]), compute_contrast(X):
        assert_array_equal(cached.fit_transform(X, y), reducer.fit_transform(X, y))
        pd.testing.assert_frame_equal(cached.cv_results_, reducer.cv_results_)


def make_persistent_blocks(rng, n_samples):
    """Sample five blocks of eight features and a noise term, all AR(0.96)."""
    innovations = rng.normal(size=(n_samples + 300, 46))
    series = signal.lfilter([np.sqrt(1 - 0.96**2)], [1, -0.96], innovations, 0)[300:]
    return series[:, :5].repeat(8, axis=1) + 0.3 * series[:, 6:], series[:, 5]


@pytest.mark.filterwarnings("ignore:The columns look like levels")
def test_short_persistent_series_keeps_its_blocks(rng):
    counts = []
    for _ in range(5):
        X, noise = make_persistent_blocks(rng, 700)
        y = X[:, :16].mean(axis=1) * 2 + noise
        counts.append(
            [CorrelationClustering().fit(X, t).n_clusters_ for t in (None, y)]
        )
    unsupervised_count, supervised_count = np.median(counts, axis=0)
    assert unsupervised_count == 5
    assert supervised_count <= 7


@pytest.mark.filterwarnings("ignore:The columns look like levels")
def test_short_persistent_series_keeps_a_difference_that_predicts_y(rng):
    X, noise = make_persistent_blocks(rng, 700)
    labels = CorrelationClustering().fit(X, X[:, 0] - X[:, 1] + 0.1 * noise).labels_
    assert labels[0] != labels[1]
