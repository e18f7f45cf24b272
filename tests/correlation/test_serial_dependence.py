"""Time series get corrected tests and bootstrap blocks, and sorted rows do not."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import signal, stats
from sklearn.datasets import load_iris, load_wine

from sklearn_corrnet import (
    BootstrapNetwork,
    MSTFilter,
    PartialCorrelation,
    ThresholdFilter,
    correlation_matrix,
)
from sklearn_corrnet.cluster._null_model import NullModel
from sklearn_corrnet.correlation._sample import Sample
from sklearn_corrnet.correlation._serial_dependence import (
    VarianceInflation,
    find_serial_features,
)

pytestmark = pytest.mark.filterwarnings("ignore:The columns look like levels")


def make_autoregressive(rng, coefficient, n_samples=250, n_features=20):
    """Sample independent stationary AR(1) features with unit variance."""
    noise = rng.normal(size=(n_samples + 200, n_features))
    series = signal.lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], noise, 0)
    return series[200:]


def make_subjects(rng, n_subjects, rows_per_subject, noise_scale):
    """Sample independent noise around the means of consecutive subjects."""
    means = rng.normal(size=(n_subjects, 20)).repeat(rows_per_subject, axis=0)
    return means + noise_scale * rng.normal(size=means.shape)


def add_missing_values(X, rng):
    return np.where(rng.random(X.shape) < 0.3, np.nan, X)


def count_fits_with_edges(estimator, generate_data, rng):
    """Count the fits that have an edge, of 20 on independent features."""
    return sum(len(estimator.fit(generate_data(rng)).edges_) > 0 for _ in range(20))


SERIAL_GENERATORS = {
    "AR(0.7)": lambda rng: make_autoregressive(rng, 0.7),
    "AR(-0.7)": lambda rng: make_autoregressive(rng, -0.7),
    "random walks": lambda rng: rng.normal(size=(250, 20)).cumsum(axis=0),
    "repeated rows": lambda rng: rng.normal(size=(50, 20)).repeat(5, axis=0),
    "missing values": lambda rng: add_missing_values(
        make_autoregressive(rng, 0.9), rng
    ),
    "measurement noise": lambda rng: (
        make_autoregressive(rng, 0.95) + rng.normal(size=(250, 20))
    ),
    "runs of rare events": lambda rng: make_autoregressive(rng, 0.9, 500) > 1.8,
    "minority of features": lambda rng: np.hstack(
        [make_autoregressive(rng, 0.9, n_features=6), rng.normal(size=(250, 14))]
    ),
}
INDEPENDENT_GENERATORS = {
    "normal": lambda rng: rng.normal(size=(100, 20)),
    "rare indicators": lambda rng: rng.random((200, 100)) < 0.02,
    "iris": lambda rng: load_iris().data,
    "wine": lambda rng: load_wine().data,
    "large subjects": lambda rng: make_subjects(rng, 20, 50, 0.1),
    "small subjects": lambda rng: make_subjects(rng, 40, 5, 0.3),
    "noisy subjects": lambda rng: make_subjects(rng, 20, 20, 1),
    "missing values": lambda rng: add_missing_values(
        make_subjects(rng, 4, 50, 0.3), rng
    ),
    "alternating classes": lambda rng: (
        np.tile(rng.normal(size=(2, 20)), (100, 1)) + rng.normal(size=(200, 20))
    ),
}


@pytest.mark.parametrize("correlation", ["pearson", "partial"])
@pytest.mark.parametrize("process", SERIAL_GENERATORS)
def test_false_positive_rate_is_controlled(process, correlation, rng):
    estimator = ThresholdFilter(correlation=correlation)
    assert count_fits_with_edges(estimator, SERIAL_GENERATORS[process], rng) <= 4
    estimator.set_params(correct_autocorrelation=False)
    assert count_fits_with_edges(estimator, SERIAL_GENERATORS[process], rng) >= 10


@pytest.mark.parametrize(
    "correlation",
    ["spearman", "kendall", "bicor", "distance_correlation", "mutual_information"],
)
def test_every_measure_is_corrected(correlation, rng):
    estimator = ThresholdFilter(correlation=correlation)
    assert count_fits_with_edges(estimator, SERIAL_GENERATORS["random walks"], rng) <= 4


@pytest.mark.parametrize("table", INDEPENDENT_GENERATORS)
def test_independent_and_sorted_rows_are_not_corrected(table, rng):
    X = INDEPENDENT_GENERATORS[table](rng)
    with warnings.catch_warnings(action="error"):  # There is no random-walk warning.
        actual = ThresholdFilter(alpha=0.5).fit(X).edges_
    expected = ThresholdFilter(alpha=0.5, correct_autocorrelation=False).fit(X).edges_
    assert_frame_equal(actual, expected)
    assert BootstrapNetwork(MSTFilter(), n_resamples=1).fit(X).block_size_ == 1


def test_correction_can_be_forced():
    X = load_iris().data
    forced = ThresholdFilter(correct_autocorrelation=True).fit(X)
    assert len(forced.edges_) < len(ThresholdFilter().fit(X).edges_)


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_detection_is_invariant_to_scale(scale, rng):
    assert find_serial_features(scale * make_autoregressive(rng, 0.5).T).all()


@pytest.mark.parametrize("n_samples", [200, 201])
def test_inflation_is_variance_over_circular_shifts(n_samples, rng):
    data = stats.zscore(make_autoregressive(rng, 0.7, n_samples, 2)).T
    shifted = [np.mean(data[0] * np.roll(data[1], lag)) for lag in range(n_samples)]
    inflation = VarianceInflation(data, np.ones(2, dtype=bool))
    actual = inflation.compute_tile(np.array([0]), np.array([1]), np.zeros((1, 1)))
    assert_allclose(actual, (n_samples - 1) * np.var(shifted), rtol=1e-5)


@pytest.mark.parametrize("coefficient", [0, 0.5, 0.8])
def test_effective_sample_size_matches_bartlett_formula(coefficient, rng):
    sample = Sample(make_autoregressive(rng, coefficient, 2000).T)
    null_model = NullModel(sample, np.arange(sample.n_columns))
    expected = 2000 * (1 - coefficient**2) / (1 + coefficient**2)
    assert null_model.effective_n_samples == pytest.approx(expected, rel=0.1)


def test_power_is_that_of_test_with_known_autocorrelation(rng):
    X = make_autoregressive(rng, 0.7, n_features=60)
    X += 0.8 * make_autoregressive(rng, 0.7, n_features=12).repeat(5, axis=1)
    r = np.corrcoef(X.T)[np.triu_indices(60, 1)]
    df = 250 * (1 - 0.49) / (1 + 0.49) - 2
    p_values = 2 * stats.t.sf(np.abs(r) * np.sqrt(df / (1 - r**2)), df)
    expected = np.sum(stats.false_discovery_control(p_values) <= 0.05)
    assert len(ThresholdFilter().fit(X).edges_) == pytest.approx(expected, rel=0.12)


def test_partial_p_values_are_corrected_and_match_filter(rng):
    X = make_autoregressive(rng, 0.7, 500, 40)
    is_significant = PartialCorrelation().fit(X).p_values_ <= 0.05
    np.fill_diagonal(is_significant, False)
    assert 0.015 < is_significant.mean() < 0.065
    network = ThresholdFilter(correlation="partial", correction=None).fit(X)
    assert_array_equal(network.adjacency_.toarray() != 0, is_significant)


def test_random_walks_still_trigger_warning(rng):
    with pytest.warns(UserWarning, match="Increments"):
        correlation_matrix(SERIAL_GENERATORS["random walks"](rng))


def test_automatic_blocks_give_intervals_of_bartlett_width(rng):
    X = make_autoregressive(rng, 0.7, 1000)
    bootstrap = BootstrapNetwork(MSTFilter(), random_state=0).fit(X)
    widths = bootstrap.edges_.eval("correlation_high - correlation_low")
    expected = 2 * 1.96 * np.sqrt((1 + 0.49) / (1 - 0.49) / 1000)
    assert widths.mean() == pytest.approx(expected, rel=0.15)
