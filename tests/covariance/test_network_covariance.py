"""The covariance, the likelihood and the network attributes of NetworkCovariance."""

import fast_tmfg
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import EmpiricalCovariance, LedoitWolf
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    MSTFilter,
    NetworkCovariance,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
)
from sklearn_corrnet.base import structure_of
from sklearn_corrnet.plot import NetworkDisplay

from .. import real_data
from ..strategies import draw_table

FILTERS = [None, MSTFilter(), PMFGFilter(), ThresholdFilter(0.45)]


def get_sparsity_pattern(fitted):
    """Return the mask of the diagonal and of the edges that the filter selected."""
    network = structure_of(fitted.filter_).network
    return network.dense(np.ones(len(network.source)), 0) + np.eye(network.size) > 0


def assert_valid_graphical_model(fitted):
    """Assert that both matrices are positive definite, inverse, and match the graph."""
    variances = fitted.covariance_.diagonal()
    scale = np.sqrt(np.outer(variances, variances))
    correlation = fitted.covariance_ / scale
    precision = fitted.precision_ * scale
    assert np.linalg.eigvalsh(correlation).min() > 0
    assert np.linalg.eigvalsh(precision).min() > 0
    assert_allclose(correlation @ precision, np.eye(len(scale)), atol=1e-5)
    assert not fitted.precision_[~get_sparsity_pattern(fitted)].any()


@pytest.mark.parametrize(
    "edge_filter",
    [*FILTERS, make_pipeline(PartialCorrelation(), PMFGFilter("absolute"))],
    ids=str,
)
@pytest.mark.parametrize("n_samples", [300, 15])
def test_covariance_is_the_maximum_likelihood_estimate(edge_filter, n_samples, returns):
    """It equals the sample covariance on the edges, and its inverse is 0 off them."""
    X = (returns * np.logspace(-3, 3, 24)).iloc[:n_samples]
    fitted = NetworkCovariance(edge_filter).fit(X)
    assert_valid_graphical_model(fitted)
    assert not fitted.shrinkage_.any()
    pattern = get_sparsity_pattern(fitted)
    assert_allclose(fitted.covariance_[pattern], X.cov(ddof=0).to_numpy()[pattern])
    assert_allclose(fitted.location_, X.mean())


def test_default_precision_equals_logo_of_fast_tmfg(returns):
    expected = fast_tmfg.TMFG().fit_transform(
        returns.corr() ** 2, "logo", cov=returns.cov(ddof=0)
    )[2]
    assert_allclose(NetworkCovariance().fit(returns).precision_, expected, atol=1e-6)


@pytest.mark.parametrize("edge_filter", FILTERS, ids=str)
@given(
    X=draw_table(
        n_samples_range=(8, 30),
        n_features_range=(2, 14),
        ties=True,
        missing_values=True,
    )
)
def test_covariance_is_positive_definite_for_degenerate_data(edge_filter, X):
    X = X[:, pd.DataFrame(X).nunique() > 1]
    assume(X.size)
    X = np.c_[X, X[:, 0]]  # Adds a duplicate feature.
    assert_valid_graphical_model(NetworkCovariance(edge_filter).fit(X))


def test_column_that_is_constant_on_the_weighted_samples_raises(returns):
    sample_weight = np.arange(300) >= 100
    X = returns.assign(halted=returns["s0"].mask(sample_weight, 0))
    with pytest.raises(ValueError, match=r"constant or entirely missing.*'halted'"):
        NetworkCovariance().fit(X, sample_weight=sample_weight)


def test_window_gives_no_variance_and_no_weight_to_an_unlisted_stock(returns):
    X = returns.assign(unlisted=returns["s0"].shift(150))
    actual = (
        RollingNetwork(NetworkCovariance(), window=100, step=100).fit(X).at(X.index[99])
    )
    expected = NetworkCovariance().fit(returns[:100])
    assert np.isnan(actual.covariance_[-1]).all()
    assert_allclose(actual.precision_, np.pad(expected.precision_, (0, 1)), atol=1e-6)
    assert actual.score(X) == pytest.approx(expected.score(returns))


def test_complete_graph_gives_the_sample_covariance(returns):
    fitted = NetworkCovariance(ThresholdFilter(0)).fit(returns)
    assert_allclose(fitted.covariance_, returns.cov(ddof=0), atol=1e-15)
    assert_allclose(fitted.precision_, np.linalg.inv(returns.cov(ddof=0)), atol=1e-6)


def test_shrinkage_is_local_to_a_duplicated_feature(returns):
    fitted = NetworkCovariance().fit(returns.assign(duplicate=returns["s0"]))
    assert 2 <= np.count_nonzero(fitted.shrinkage_) < 12
    assert fitted.shrinkage_[0] == pytest.approx(0.01)


def test_score_and_mahalanobis_equal_those_of_scikit_learn(returns):
    fitted = NetworkCovariance().fit(returns)
    reference = EmpiricalCovariance().fit(returns)
    reference.covariance_ = fitted.covariance_
    reference.precision_ = fitted.precision_
    assert fitted.score(returns) == pytest.approx(reference.score(returns))
    assert_allclose(fitted.mahalanobis(returns), reference.mahalanobis(returns))
    assert_array_equal(fitted.get_precision(), fitted.precision_)


def test_score_marginalizes_missing_values(returns):
    fitted = NetworkCovariance().fit(returns)
    X = returns.iloc[:5].copy()
    X.iloc[:, 9:] = np.nan
    marginal = stats.multivariate_normal(
        fitted.location_[:9], fitted.covariance_[:9, :9]
    )
    assert fitted.score(X) == pytest.approx(marginal.logpdf(X.iloc[:, :9]).mean())


def test_integer_sample_weights_equal_repeated_samples(returns, rng):
    counts = rng.integers(3, size=300)
    actual = NetworkCovariance().fit(returns, sample_weight=counts)
    expected = NetworkCovariance().fit(returns.iloc[np.repeat(range(300), counts)])
    assert_allclose(actual.covariance_, expected.covariance_)


def test_minimum_variance_portfolio_is_less_volatile_than_with_ledoit_wolf():
    X = np.expm1(real_data.load_sp500())
    volatility = real_data.compute_min_variance_volatility(NetworkCovariance(), X)
    assert volatility < real_data.compute_min_variance_volatility(LedoitWolf(), X)


@pytest.fixture
def signed_returns(returns):
    """Returns with every third stock negated, so that some edges are negative."""
    return returns * np.resize([-1, 1, 1], 24)


@pytest.fixture
def tree_covariance():
    """An estimator whose filter uses neither Pearson nor the Mantegna distance."""
    return NetworkCovariance(MSTFilter("absolute", correlation="kendall"))


def build_reference_tree(X):
    """Build the network of `tree_covariance` with pandas and networkx alone.

    The edges maximize abs(Kendall's tau). Their attributes are from Pearson's r.
    """
    tree = nx.maximum_spanning_tree(nx.from_pandas_adjacency(X.corr("kendall").abs()))
    pearson = X.corr()
    for source, target, attributes in tree.edges(data=True):
        correlation = pearson.loc[source, target]
        attributes["correlation"] = correlation
        attributes["distance"] = np.sqrt(2 * (1 - correlation))
        attributes["weight"] = abs(correlation)
    return tree


def assert_edges_equal_graph(edges, graph):
    """Assert that an edge table lists the edges of `graph` by increasing distance."""
    expected = nx.to_pandas_edgelist(graph).sort_values("distance")
    assert list(map(set, edges[["source", "target"]].to_numpy())) == list(
        map(set, expected[["source", "target"]].to_numpy())
    )
    columns = ["correlation", "distance"]
    assert_allclose(edges[columns], expected[columns])


def assert_centrality_equals_networkx(centrality, graph):
    """Assert that each column of `centrality` is that of a connected `graph`."""
    expected = pd.DataFrame(
        {
            "degree": dict(graph.degree()),
            "strength": dict(graph.degree(weight="weight")),
            "betweenness": nx.betweenness_centrality(graph, weight="distance"),
            "closeness": nx.closeness_centrality(graph, distance="distance"),
            "eigenvector": nx.eigenvector_centrality_numpy(graph, weight="weight"),
            "eccentricity": nx.eccentricity(graph),
        }
    )
    assert list(centrality.index) == list(graph)
    assert_allclose(centrality[expected.columns], expected.loc[list(graph)], atol=1e-9)


def assert_network_attributes_equal_graph(fitted, graph):
    """Assert that `edges_`, `adjacency_`, `graph_` and `centrality` match `graph`."""
    assert_edges_equal_graph(fitted.edges_, graph)
    assert_allclose(
        fitted.adjacency_.toarray(), nx.to_numpy_array(graph, weight="correlation")
    )
    assert list(fitted.graph_) == list(graph)
    for attribute in "correlation", "distance", "weight":
        assert_allclose(
            nx.to_numpy_array(fitted.graph_, weight=attribute),
            nx.to_numpy_array(graph, weight=attribute),
        )
    assert_centrality_equals_networkx(fitted.centrality(), graph)


def test_network_has_the_filters_edges_with_pearson_correlations(
    tree_covariance, signed_returns
):
    fitted = tree_covariance.fit(signed_returns)
    assert_network_attributes_equal_graph(fitted, build_reference_tree(signed_returns))
    assert (fitted.edges_["correlation"] < 0).any()


@pytest.mark.parametrize("edge_filter", FILTERS, ids=str)
def test_edges_are_the_nonzero_entries_of_the_precision(edge_filter, returns):
    fitted = NetworkCovariance(edge_filter).fit(returns)
    is_edge = (fitted.precision_ != 0) & ~np.eye(24, dtype=bool)
    assert_allclose(fitted.adjacency_.toarray(), np.where(is_edge, returns.corr(), 0))


@pytest.mark.parametrize("is_pipeline", [False, True])
def test_structure_of_returns_the_network(is_pipeline, tree_covariance, signed_returns):
    estimator = tree_covariance
    if is_pipeline:  # The final step receives an array, without feature names.
        estimator = make_pipeline(StandardScaler(), estimator)
    structure = structure_of(estimator.fit(signed_returns))
    assert list(structure.names) == list(signed_returns)
    edges = pd.DataFrame(
        {
            "source": structure.names[structure.network.source],
            "target": structure.names[structure.network.target],
            "correlation": structure.network.correlation,
            "distance": structure.network.distance,
        }
    )
    assert_edges_equal_graph(edges, build_reference_tree(signed_returns))
    assert_allclose(structure.correlations(signed_returns), signed_returns.corr())


def test_network_uses_the_sample_weights(returns, rng):
    counts = rng.integers(3, size=300)
    fitted = NetworkCovariance(MSTFilter()).fit(returns, sample_weight=counts)
    repeated = returns.iloc[np.repeat(range(300), counts)]
    tree = nx.maximum_spanning_tree(nx.from_pandas_adjacency(repeated.corr()))
    assert_allclose(fitted.adjacency_.toarray(), nx.to_numpy_array(tree))
    assert_array_equal(structure_of(fitted).weights, counts)


def test_network_display_draws_the_edges(tree_covariance, signed_returns):
    display = NetworkDisplay.from_estimator(
        tree_covariance.fit(signed_returns), ax=Figure().add_subplot()
    )
    assert list(display.positions.index) == list(signed_returns)
    name_by_position = {(x, y): name for name, x, y in display.positions.itertuples()}
    drawn_edges = [
        sorted(name_by_position[x, y] for x, y in segment)
        for segment in display.edges_.get_segments()
    ]
    expected_edges = map(sorted, build_reference_tree(signed_returns).edges)
    assert sorted(drawn_edges) == sorted(expected_edges)


def test_rolling_network_fits_each_window(tree_covariance, signed_returns):
    rolling = RollingNetwork(tree_covariance, window=200, step=50).fit(signed_returns)
    assert list(rolling.summary_.index) == list(signed_returns.index[[199, 249, 299]])
    for time in rolling.summary_.index:
        X_window = signed_returns.loc[:time].iloc[-200:]
        tree = build_reference_tree(X_window)
        assert_edges_equal_graph(rolling.edges_[rolling.edges_["time"] == time], tree)
        assert_centrality_equals_networkx(rolling.centrality_.loc[time], tree)
        assert_allclose(rolling.at(time).covariance_.diagonal(), X_window.var(ddof=0))


def test_refit_resets_the_network_attributes(tree_covariance, signed_returns):
    # Each check reads all cached attributes, which the next fit must discard.
    for X in signed_returns, signed_returns.iloc[:150, 5:].add_prefix("new_"):
        tree_covariance.fit(X)
        assert_network_attributes_equal_graph(tree_covariance, build_reference_tree(X))
        assert list(structure_of(tree_covariance).names) == list(X)


@pytest.mark.parametrize("attribute", ["edges_", "adjacency_", "graph_"])
def test_network_attributes_raise_before_fit(attribute):
    with pytest.raises(NotFittedError):
        getattr(NetworkCovariance(), attribute)
