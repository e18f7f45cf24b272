"""Screening in float32 must never change an edge."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import rankdata

from sklearn_corrnet import MSTFilter, PMFGFilter, ThresholdFilter, distance_matrix
from sklearn_corrnet.network import _pmfg
from sklearn_corrnet.network._mst import compute_minimum_spanning_forest
from sklearn_corrnet.utils import _tiled_matrix
from sklearn_corrnet.utils._screening import Float32GramMatrix
from sklearn_corrnet.utils._tiled_matrix import DenseMatrix

from ..references import compute_kruskal_forest, compute_naive_pmfg, list_edges
from ..strategies import distance_matrices, make_near_duplicates, seeds

error_bounds = st.sampled_from([1e-3, 0.01, 0.1, 1.0])


class PerturbedMatrix(DenseMatrix):
    """Sort keys whose float32 approximation errs by almost ``error_bound``."""

    def __init__(self, sort_keys, error_bound, seed):
        super().__init__(sort_keys, -np.inf, np.inf)
        signs = np.triu(np.random.default_rng(seed).choice([-1, 1], sort_keys.shape))
        perturbed_keys = sort_keys + 0.99 * error_bound * (signs + np.triu(signs, 1).T)
        self._approximation = DenseMatrix(
            perturbed_keys.astype(np.float32), -np.inf, np.inf, error_bound
        )
        self._approximation.tile_height = self.tile_height = 16
        self.is_approximation_used = False

    @property
    def float32_approximation(self):
        self.is_approximation_used = True
        return self._approximation


def list_sorted_pairs(pair_indices, n_nodes):
    """Convert pair indices to a sorted list of ``(source, target)`` tuples."""
    return sorted(divmod(pair_index, n_nodes) for pair_index in pair_indices.tolist())


@given(distance_matrices, error_bounds, seeds)
def test_forest_is_exact_under_worst_case_errors(distances, error_bound, seed):
    distances = distances / np.fmax.reduce(distances, None, initial=1)
    sort_keys = PerturbedMatrix(distances, error_bound, seed)
    pair_indices = compute_minimum_spanning_forest(sort_keys)
    assert sort_keys.is_approximation_used
    expected = sorted(compute_kruskal_forest(distances))
    assert list_sorted_pairs(pair_indices, len(distances)) == expected


@given(distance_matrices, error_bounds, seeds, st.integers(3, 100))
def test_pmfg_is_exact_under_worst_case_errors(
    distances, error_bound, seed, min_candidates
):
    distances = distances / np.fmax.reduce(distances, None, initial=1)
    sort_keys = PerturbedMatrix(distances, error_bound, seed)
    with mock.patch.multiple(
        _pmfg, MIN_CANDIDATES=min_candidates, MIN_CANDIDATES_PER_NODE=0
    ):
        pair_indices = _pmfg.compute_pmfg(sort_keys)
    assert sort_keys.is_approximation_used
    expected = sorted(compute_naive_pmfg(distances))
    assert list_sorted_pairs(pair_indices, len(distances)) == expected


@pytest.mark.parametrize("n_samples", [3, 100, 3000])
def test_error_bound_holds_in_exact_arithmetic(n_samples, rng):
    # With equal entries, the rounding errors of a sum accumulate in one direction.
    vectors = np.vstack([np.ones(n_samples), rng.lognormal(0, 4, (3, n_samples))])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    approximation = Float32GramMatrix(vectors.astype(np.float32))
    indices = np.arange(4)
    for (i, j), actual in np.ndenumerate(approximation.compute_tile(indices, indices)):
        factors = zip(vectors[i], vectors[j], strict=True)
        expected = sum(Fraction(x) * Fraction(y) for x, y in factors)
        error = abs(Fraction(float(actual)) - expected)
        assert error < approximation.error_bound < 1e-7 * (n_samples + 20)


@pytest.fixture(params=["buffered", "streamed"])
def forced_screening(request, monkeypatch):
    """Enable float32 screening for small inputs, and check that the test uses it."""
    monkeypatch.setattr("sklearn_corrnet.correlation._pearson.MIN_FLOAT32_FEATURES", 0)
    monkeypatch.setattr(Float32GramMatrix, "tile_height", 48)
    monkeypatch.setattr(_pmfg, "MIN_CANDIDATES", 100)
    if request.param == "streamed":
        monkeypatch.setattr(_tiled_matrix, "MAX_CACHE_BYTES", 0)
    with mock.patch.object(
        Float32GramMatrix,
        "compute_tile",
        autospec=True,
        side_effect=Float32GramMatrix.compute_tile,
    ) as compute_tile:
        yield
        assert compute_tile.called


@pytest.mark.parametrize("group_size", [3, 40])
@pytest.mark.parametrize("distance", ["mantegna", "absolute", "squared"])
@pytest.mark.parametrize("Filter", [MSTFilter, PMFGFilter])
def test_edges_are_exact_for_near_duplicates_tied_in_float32(
    Filter, distance, group_size, forced_screening, rng
):
    X = make_near_duplicates(rng, 60, 120, group_size) * rng.choice([-1, 1], 120)
    correlation = np.corrcoef(X.T).round(12)
    largest_values = np.abs(correlation[np.triu(np.abs(correlation) > 0.999, 1)])
    n_distinct_float32 = len(np.unique(largest_values.astype(np.float32)))
    assert n_distinct_float32 <= 2 < len(np.unique(largest_values)) / 20
    sort_keys = -correlation if distance == "mantegna" else -np.abs(correlation)
    reference = compute_kruskal_forest if Filter is MSTFilter else compute_naive_pmfg
    assert list_edges(Filter(distance).fit(X)) == reference(sort_keys)


def test_threshold_is_exact_among_near_duplicates(forced_screening, rng):
    X = make_near_duplicates(rng, 60, 240, 3)
    threshold = 1 - 1e-8
    expected = np.argwhere(np.triu(np.corrcoef(X.T) > threshold, 1))
    assert 50 < len(expected) < 190
    actual = list_edges(ThresholdFilter(threshold).fit(X))
    assert sorted(actual) == [*map(tuple, expected.tolist())]


@pytest.mark.parametrize(
    "params",
    [
        {"correlation": "bicor"},
        {"correlation": "spearman"},
        {"distance": "copula", "theta": 0.4},
    ],
    ids=str,
)
def test_mst_is_exact_for_robust_measures_with_ties_and_constant_feature(
    params, forced_screening, rng
):
    X = (3 * rng.normal(size=(12, 150)) * rng.uniform(1, 2, 150)).round()
    X[:, 7] = 5
    X[:, 100:] = X[:, 20:70]
    expected = compute_kruskal_forest(distance_matrix(X, **params).round(10))
    assert list_edges(MSTFilter(**params).fit(X)) == expected


def test_integer_sample_weight_is_equivalent_to_repeated_samples(forced_screening, rng):
    X = rng.normal(size=(40, 130)) + 1e6
    sample_weight = rng.integers(1, 5, 40)
    mst = MSTFilter(correlation="spearman").fit(X, sample_weight=sample_weight)
    correlation = np.corrcoef(rankdata(X.repeat(sample_weight, axis=0), axis=0).T)
    edges = list_edges(mst)
    assert edges == compute_kruskal_forest(-correlation.round(12))
    assert_allclose(mst.edges_["correlation"], correlation[*np.transpose(edges)])
