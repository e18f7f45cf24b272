"""The held-out score of filters and clusterers, and model selection with it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_corrnet import (
    CopulaRankTransformer,
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PMFGFilter,
    ThresholdFilter,
)
from sklearn_corrnet.cluster._hierarchy import LINKAGES

from ..references import compute_naive_structure_score


@pytest.mark.parametrize("estimator", [PMFGFilter(), CorrelationClustering(5)], ids=str)
@pytest.mark.parametrize("has_undefined_pairs", [False, True])
def test_score_equals_naive_reference(
    estimator, has_undefined_pairs, returns, use_small_tiles
):
    if has_undefined_pairs:
        returns.iloc[150:220, :4] = returns.iloc[220:, 10:15] = np.nan
        returns.iloc[:, [20, 21]] = 1.81
    X_train, X_test = returns.iloc[:150], returns.iloc[150:]
    estimator.fit(X_train)
    if isinstance(estimator, PMFGFilter):
        is_linked = estimator.adjacency_.toarray() != 0
    else:
        is_linked = estimator.labels_[:, None] == estimator.labels_
    correlations = X_test.corr("spearman")
    expected = compute_naive_structure_score(correlations.to_numpy(), is_linked)
    assert estimator.score(X_test) == pytest.approx(expected, abs=1e-12)
    use_small_tiles(7, 7)
    assert estimator.score(X_test) == pytest.approx(expected, abs=1e-12)
    assert estimator.score(correlations) == pytest.approx(expected, abs=1e-12)


def test_score_is_zero_if_links_or_adjusted_correlations_are_constant(returns):
    for estimator in (
        CorrelationClustering(1),
        CorrelationClustering(24),
        ThresholdFilter(1),
    ):
        assert estimator.fit(returns).score(returns) == 0
    assert MSTFilter().fit(returns.iloc[:, :3]).score(returns.iloc[:, :3]) == 0
    assert MSTFilter().fit(returns.to_numpy()).score(0.3 + 0.7 * np.eye(24)) == 0


def test_unsupervised_grid_search_selects_the_true_n_clusters(returns):
    param_grid = {
        "distance": ["copula", "mantegna", "squared"],
        "linkage": LINKAGES,
        "n_clusters": [1, 3, 4, 6, 24],
    }
    search = GridSearchCV(CorrelationClustering(), param_grid, cv=2).fit(returns)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_["n_clusters"] == 4


def test_grid_search_tunes_a_cached_pipeline_in_parallel(returns, tmp_path):
    clusters = CorrelationClustering(4).fit(returns).clusters_
    y = returns[clusters[0]].sum(axis=1) > returns[clusters[1]].sum(axis=1)
    pipeline = make_pipeline(
        CopulaRankTransformer("normal"),
        CorrelationClustering(),
        LogisticRegression(),
        memory=str(tmp_path),
    )
    param_grid = {"correlationclustering__n_clusters": [1, 4]}
    search = GridSearchCV(pipeline, param_grid, cv=3, n_jobs=2).fit(returns, y)
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("pooling", ["mean", "pca"])
def test_transformed_samples_are_independent_of_their_batch(pooling, returns, rng):
    X = returns.mask(rng.random(returns.shape) < 0.1)
    pipeline = make_pipeline(
        CopulaRankTransformer(),
        FactorResidualizer(2),
        CorrelationClustering(pooling=pooling),
    ).fit(X.iloc[:200])
    expected = np.vstack([pipeline.transform(X.iloc[[row]]) for row in range(200, 224)])
    assert_allclose(pipeline.transform(X.iloc[200:224]), expected, atol=1e-12)
