"""Stability scores, network comparisons and cluster permutation importances."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_corrnet import (
    ClusterSelector,
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
)
from sklearn_corrnet.datasets import make_hcbm, make_random_walks
from sklearn_corrnet.metrics import (
    cluster_permutation_importance,
    compare_networks,
    stability_score,
)

from .references import list_edges


def test_stability_score_is_jaccard_index_or_adjusted_rand_index(returns):
    X_train, X_test = returns.iloc[:150], returns.iloc[150:]
    train_edges = set(list_edges(MSTFilter().fit(X_train)))
    test_edges = set(list_edges(MSTFilter().fit(X_test)))
    mst = MSTFilter().fit(X_train)
    expected = len(train_edges & test_edges) / len(train_edges | test_edges)
    assert stability_score(mst, X_test) == expected
    assert set(list_edges(mst)) == train_edges

    pipeline = make_pipeline(FactorResidualizer(), CorrelationClustering(9))
    labels = [pipeline.fit(X)[-1].labels_ for X in (X_test, X_train)]
    assert stability_score(pipeline, X_test) == adjusted_rand_score(*labels) < 1


def test_stability_score_selects_intermediate_theta():
    X, labels = make_random_walks(random_state=0)
    param_grid = {"theta": [0, 0.1, 1]}
    search = GridSearchCV(
        CorrelationClustering(10), param_grid, scoring=stability_score, cv=2
    ).fit(X)
    assert adjusted_rand_score(labels, search.best_estimator_.labels_) >= 0.95


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
def test_importance_permutes_cluster_members_jointly(container):
    values, labels = make_hcbm(
        2000, 9, branching=[3], correlations=[0, 0.9], shuffle=False, random_state=0
    )
    X = container(values.copy())
    y = values[:, labels == 1].sum(axis=1)
    model = LinearRegression().fit(X, y)
    serial, parallel = (
        cluster_permutation_importance(
            model, X, y, CorrelationClustering(3), random_state=0, n_jobs=n_jobs
        )
        for n_jobs in (None, 2)
    )
    # Permuting all informative features of a perfect model lowers R^2 from 1 to -1.
    np.testing.assert_allclose(serial.importances_mean, [0, 2, 0], atol=0.08)
    np.testing.assert_allclose(serial.importances, parallel.importances, atol=1e-12)
    np.testing.assert_array_equal(X, values)


@pytest.mark.parametrize(
    "clustering",
    [
        ClusterSelector(),
        {"first": [0, 1, 2], "second": [3, 4, 5]},
        pd.Series(list("aaabbb")),
    ],
    ids=["selector", "features by label", "label by feature"],
)
def test_importance_accepts_selector_or_mapping(clustering):
    X, _ = make_hcbm(
        2000, 6, branching=[2], correlations=[0, 0.9], shuffle=False, random_state=0
    )
    y = X[:, 3:].sum(axis=1)
    model = LinearRegression().fit(X, y)
    result = cluster_permutation_importance(model, X, y, clustering, random_state=0)
    assert list(result.clusters.values()) == [[0, 1, 2], [3, 4, 5]]
    np.testing.assert_allclose(result.importances_mean, [0, 2], atol=0.08)


@pytest.fixture
def regression():
    """Two blocks of three features, an independent feature, and a target."""
    values, _ = make_hcbm(
        1000, 6, branching=[2], correlations=[0, 0.9], shuffle=False, random_state=0
    )
    X = pd.DataFrame(values, columns=list("abcdef"))
    X["g"] = np.random.default_rng(1).normal(size=len(X))
    return X, X["a"] + 2 * X["g"]


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize("is_search", [False, True])
def test_importance_permutes_the_input_of_an_inner_step(output, is_search, regression):
    X, y = regression
    X["city"] = np.resize(["north", "south"], len(X))
    y = y + 10 * (X["city"] == "north")
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["city"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    clustering = CorrelationClustering(4, cut="height", distance="absolute")
    model = pipeline = make_pipeline(encoder, clustering, LinearRegression())
    model.set_output(transform=output).fit(X, y)
    scoring = None
    if is_search:
        scoring = "neg_mean_absolute_error"
        model = GridSearchCV(model, {}, scoring=scoring, cv=2).fit(X, y)
        pipeline = model.best_estimator_
    actual = cluster_permutation_importance(model, X, y, pipeline[1], random_state=0)
    expected = cluster_permutation_importance(
        pipeline[1:],
        encoder.transform(X),
        y,
        pipeline[1],
        scoring=scoring,
        random_state=0,
    )
    np.testing.assert_array_equal(actual.importances, expected.importances)
    top_cluster = actual.clusters[actual.importances_mean.argmax()]
    assert top_cluster == ["city_north", "city_south"]


def test_importance_follows_columns_that_a_step_reorders(regression):
    X, y = regression[0].to_numpy(), regression[1]
    scaler = make_column_transformer(
        (StandardScaler(), [6]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    clustering = CorrelationClustering(3, cut="height")
    model = make_pipeline(scaler, clustering, LinearRegression()).fit(X, y)
    result = cluster_permutation_importance(model, X, y, clustering, random_state=0)
    assert result.clusters[result.importances_mean.argmax()] == ["x6"]


def test_importance_reports_each_unclustered_feature(regression):
    X, y = regression
    X.insert(0, "constant", 1.0)
    model = LinearRegression().fit(X, y)
    clustering = CorrelationClustering(3, min_cluster_size=2).fit(X)
    for argument in (
        clustering,
        pd.Series(clustering.labels_, X.columns),
        CorrelationClustering(2).fit(X[list("abcdef")]),
    ):
        result = cluster_permutation_importance(model, X, y, argument, random_state=0)
        expected = [list("abc"), list("def"), ["constant"], ["g"]]
        assert result.clusters == dict(enumerate(expected))
        np.testing.assert_allclose(result.importances_mean, [0.4, 0, 0, 1.6], atol=0.15)


def test_singleton_importances_agree_with_scikit_learn(regression):
    X, y = regression
    model = LinearRegression().fit(X, y)
    options = {
        "scoring": ["neg_mean_squared_error", "neg_mean_absolute_error"],
        "sample_weight": X["g"].to_numpy() ** 2,
        "n_repeats": 10,
        "random_state": 0,
    }
    singletons = dict.fromkeys(X.columns, -1)
    actual = cluster_permutation_importance(model, X, y, singletons, **options)
    expected = permutation_importance(model, X, y, **options)
    assert list(actual) == list(expected)
    for name, result in actual.items():
        np.testing.assert_allclose(
            result.importances_mean, expected[name].importances_mean, 0.1, 1e-9
        )


@pytest.mark.parametrize("max_samples", [100, 0.1])
def test_importance_uses_one_subsample_for_all_scores(max_samples, regression):
    X, y = regression
    model = LinearRegression().fit(X, y)

    def sum_weights(model, X, y, sample_weight):
        np.testing.assert_array_equal(sample_weight, y.index)
        assert len(X) == len(set(y.index)) == 100
        return sample_weight.sum()

    result = cluster_permutation_importance(
        model,
        X,
        y,
        {"a": 0},
        scoring=sum_weights,
        sample_weight=X.index,
        max_samples=max_samples,
    )
    assert not result.importances.any()


@pytest.mark.parametrize("max_samples", [0, 1, 1001, 1.5, 1e-4, np.nan, True, "all"])
def test_importance_rejects_invalid_max_samples(max_samples, regression):
    with pytest.raises(ValueError, match="max_samples"):
        cluster_permutation_importance(
            LinearRegression(), *regression, {}, max_samples=max_samples
        )


def test_compare_networks_uses_only_common_features(returns):
    a = MSTFilter().fit(returns.iloc[:150, 2:])
    b = MSTFilter().fit(returns.iloc[150:, -3::-1])
    common_names = returns.columns[2:-2]
    edges_a, edges_b = (
        {frozenset(edge) for edge in mst.graph_.subgraph(common_names).edges}
        for mst in (a, b)
    )
    changes = compare_networks(a, b)
    for status, expected in (
        ("kept", edges_a & edges_b),
        ("lost", edges_a - edges_b),
        ("gained", edges_b - edges_a),
    ):
        rows = changes[changes["status"] == status]
        actual = set(map(frozenset, rows[["source", "target"]].to_numpy()))
        assert actual == expected != set()
    for source, target, _, correlation_b, status in changes.to_numpy():
        expected = (
            np.nan if status == "lost" else b.graph_[source][target]["correlation"]
        )
        np.testing.assert_equal(correlation_b, expected)
