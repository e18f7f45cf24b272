"""Comparisons with published results and with the output of textbook algorithms."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    CorrelationClustering,
    FactorResidualizer,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    ThresholdFilter,
)

from . import real_data
from .real_data import read_csv
from .references import list_edges, sort_pairs


def test_pmfg_and_mst_of_tumminello_matrix_match_reference():
    matrix = read_csv("tumminello2005_corr100.csv")
    pmfg = PMFGFilter().fit(matrix)
    assert (len(pmfg.edges_), pmfg.graph_.degree["GE"]) == (294, 47)
    assert pmfg.edges_["correlation"].sum() == pytest.approx(116.0297728, abs=1e-7)
    mst = MSTFilter().fit(matrix)
    assert mst.edges_["correlation"].sum() == pytest.approx(44.3059484, abs=1e-7)


def test_pmfg_matches_megena_checkpoints():
    X = read_csv("megena_brca_expression.csv.gz")
    checkpoints = read_csv("megena_pmfg_checkpoints.csv")
    pmfg = PMFGFilter("absolute").fit(X.to_numpy())
    edges = set(list_edges(pmfg))
    n_kept = np.cumsum([pair in edges for pair in sort_pairs(-X.corr().abs())])
    assert n_kept[checkpoints.index - 1].tolist() == checkpoints["edges_kept"].tolist()
    total = pmfg.edges_["correlation"].abs().sum()
    assert total == pytest.approx(738.5218781, abs=1e-7)


def test_partial_correlations_match_ppcor():
    X = read_csv("ppcor_ydata.csv", None)
    expected = read_csv("ppcor_expected.csv", None)
    estimator = PartialCorrelation().fit(X)
    source = X.columns.get_indexer(expected["a"])
    target = X.columns.get_indexer(expected["b"])
    np.testing.assert_allclose(
        estimator.partial_correlation_[source, target], expected["pcor"], atol=1e-7
    )
    np.testing.assert_allclose(
        estimator.p_values_[source, target], expected["p_value"], atol=1e-7
    )


def test_shrunk_partial_correlations_match_genenet():
    X = read_csv("ecoli_genenet.csv")
    expected = read_csv("ecoli_pcor_shrink_top10.csv", None)
    estimator = PartialCorrelation().fit(X)
    assert round(estimator.shrinkage_, 4) == 0.1804
    top_pairs = list(sort_pairs(-np.abs(estimator.partial_correlation_)))[:10]
    expected_pairs = expected[["node1", "node2"]].to_numpy()
    assert (np.array(top_pairs) + 1).tolist() == expected_pairs.tolist()
    actual = [estimator.partial_correlation_[pair] for pair in top_pairs]
    np.testing.assert_allclose(actual, expected["pcor"], atol=1e-8)
    significant_edges = ThresholdFilter(correlation="partial").fit(X).edges_
    # R's corpcor and fdrtool find 68.
    assert len(significant_edges) == pytest.approx(68, rel=0.2)


@pytest.mark.parametrize("correlation", ["pearson", "spearman", "kendall"])
def test_ecoli_pmfg_is_independent_of_sample_order(correlation):
    """The data has tied correlations, which rounding errors must not reorder."""
    X = read_csv("ecoli_genenet.csv")
    pmfg = PMFGFilter(correlation=correlation)
    assert list_edges(pmfg.fit(X.iloc[::-1])) == list_edges(pmfg.fit(X))


def test_first_merge_of_aarhus_matrix_matches_reference():
    matrix = read_csv("aarhus_corr.csv")
    clustering = CorrelationClustering(distance="squared", linkage="single").fit(matrix)
    source, target, height, _ = clustering.linkage_matrix_[0]
    assert matrix.columns[[int(source), int(target)]].tolist() == ["rooms", "size"]
    assert round(height, 4) == 0.3666


def test_pmfg_accepts_nearly_singular_dax_matrix():
    assert len(PMFGFilter().fit(read_csv("dax_corr_2003-01-06_28.csv")).edges_) == 78


def test_sp500_pmfg_matches_reference():
    total = PMFGFilter().fit(real_data.load_sp500()).edges_["correlation"].sum()
    assert total == pytest.approx(926.2816422, abs=1e-7)


@pytest.mark.parametrize(
    ("clustering", "min_ari"),
    [
        (CorrelationClustering(11), 0.54),
        (CorrelationClustering(), 0.45),
        (CorrelationClustering(11, linkage="dbht"), 0.46),
    ],
    ids=str,
)
def test_clustering_recovers_sp500_sectors(clustering, min_ari):
    returns, sectors = real_data.load_sp500_with_sectors()
    assert adjusted_rand_score(sectors, clustering.fit(returns).labels_) >= min_ari
    assert 8 <= clustering.n_clusters_ <= 20


def test_yeast_explained_variance_ratios_match_reference():
    residualizer = FactorResidualizer(6).fit(real_data.load_yeast().T.fillna(0))
    actual = residualizer.explained_variance_ratio_.cumsum()[[2, 3, 5]]
    expected = [0.3108751737, 0.3738622214, 0.4813533951]
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_pooling_soil_spectra_preserves_r2():
    ridge = RidgeCV(np.logspace(-6, 3, 19))
    model = make_pipeline(CorrelationClustering(), StandardScaler(), ridge)
    cv = KFold(5, shuffle=True, random_state=0)
    assert cross_val_score(model, *real_data.load_soil(), cv=cv).mean() >= 0.74
