"""The synthetic dataset generators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_corrnet.datasets import make_hcbm, make_random_walks


@pytest.mark.parametrize(("df", "kurtosis"), [(None, 0), (10, 1)])
def test_hcbm_has_nested_block_covariance(df, kurtosis):
    X, labels = make_hcbm(60_000, 24, df=df, random_state=0)
    partitions = [np.arange(24), labels, labels // 4]
    is_same_block = [partition[:, None] == partition for partition in partitions]
    expected = np.select(is_same_block, [1, 0.6, 0.3], 0.1)
    assert_allclose(np.cov(X.T), expected, atol=0.03)
    assert stats.kurtosis(X).mean() == pytest.approx(kurtosis, abs=0.15)


def test_random_walks_have_expected_covariance_and_kurtosis():
    X, labels = make_random_walks(
        60_000, 12, n_clusters=3, laws=["normal", "laplace"], random_state=0
    )
    cluster_labels, is_laplace = np.divmod(labels, 2)
    is_same_cluster = cluster_labels[:, None] == cluster_labels
    expected = np.select([np.eye(12) == 1, is_same_cluster], [1, 0.4], 0.1)
    assert_allclose(np.cov(X.T), expected, atol=0.03)
    assert_allclose(stats.kurtosis(X), is_laplace * 3 * 0.6**2, atol=0.25)


def test_levels_returns_cumulative_sums_of_increments():
    increments, _ = make_random_walks(50, levels=False, random_state=1)
    walks, _ = make_random_walks(50, levels=True, random_state=1)
    assert_array_equal(walks, increments.cumsum(axis=0))


@pytest.mark.parametrize(
    ("make_dataset", "parameter", "value"),
    [
        (make_hcbm, "correlations", (0.5, 0.3, 0.6)),
        (make_hcbm, "correlations", (0.1, 0.3)),
        (make_hcbm, "branching", 3),
        (make_hcbm, "df", 2),
        (make_hcbm, "n_features", 5),
        (make_random_walks, "laws", ["cauchy"]),
        (make_random_walks, "shares", (0.1, -1, 0.5)),
    ],
)
def test_error_message_names_invalid_parameter(make_dataset, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        make_dataset(**{parameter: value})
