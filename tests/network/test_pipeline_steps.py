"""The default distance of the filters, and matrix outputs inside a Pipeline."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_corrnet import (
    BootstrapNetwork,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    TMFGFilter,
)


@pytest.fixture(scope="module")
def X():
    """Return samples whose only nonzero partial correlation is -0.6, for (0, 1)."""
    precision = np.eye(12)
    precision[0, 1] = precision[1, 0] = 0.6
    rng = np.random.default_rng(0)
    return rng.multivariate_normal(np.zeros(12), np.linalg.inv(precision), 500)


def assert_negative_edge_is_first(network):
    edge = network.edges_.iloc[0]
    assert (edge["source"], edge["target"]) in [(0, 1), ("x0", "x1")]
    assert edge["distance"] == pytest.approx(1 + edge["correlation"])


@pytest.mark.parametrize("filter_class", [MSTFilter, PMFGFilter, TMFGFilter])
def test_default_distance_is_absolute_only_for_partial_correlations(X, filter_class):
    assert_negative_edge_is_first(filter_class(correlation="partial").fit(X))
    assert filter_class().fit(X).edges_.equals(filter_class("mantegna").fit(X).edges_)


@pytest.mark.parametrize("container", ["default", "pandas"])
@pytest.mark.parametrize("has_target", [False, True])
def test_filter_detects_partial_correlations_of_previous_step(
    X, container, has_target, tmp_path
):
    y = X[:, 0] if has_target else None
    cached = make_pipeline(
        PartialCorrelation(), PMFGFilter(), MSTFilter(), memory=str(tmp_path)
    )
    for pipeline in [
        make_pipeline(PartialCorrelation(), MSTFilter()),
        make_pipeline(make_pipeline(PartialCorrelation()), "passthrough", MSTFilter()),
        cached,
        cached,
    ]:
        pipeline.set_output(transform=container)
        assert_negative_edge_is_first(pipeline.fit(X, y)[-1])


def test_frozen_step_and_resamplers_keep_the_negative_edge(X, tmp_path):
    frozen = FrozenEstimator(PartialCorrelation().fit(X))
    assert_negative_edge_is_first(make_pipeline(frozen, MSTFilter()).fit(X)[-1])
    pipeline = make_pipeline(PartialCorrelation(), MSTFilter(), memory=str(tmp_path))
    bootstrap = BootstrapNetwork(pipeline, n_resamples=5, random_state=0).fit(X)
    assert_negative_edge_is_first(bootstrap)
    assert bootstrap.edges_["reliability"].iloc[0] == 1
    edges = RollingNetwork(pipeline, window=250, step=250).fit(X).edges_
    assert len(edges.query("source == 0 and target == 1")) == 2


def test_step_fitted_outside_its_pipeline_uses_the_marginal_default(X):
    pipeline = make_pipeline(PartialCorrelation(), MSTFilter()).fit(X)
    assert not pipeline[-1].fit(np.corrcoef(X.T)).graph_.has_edge(0, 1)


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("step_class", [MSTFilter, PartialCorrelation])
def test_matrix_output_before_a_model_raises(X, step_class, is_cached, tmp_path):
    memory = str(tmp_path) if is_cached else None
    pipeline = make_pipeline(step_class(), StandardScaler(), Ridge(), memory=memory)
    with pytest.raises(ValueError, match=f"{step_class.__name__} cannot precede Ridge"):
        pipeline.fit(X, X[:, 0])
    pipeline.fit(X, np.arange(12))  # One target per feature matches the matrix.


def test_fit_transform_refuses_oversize_output_before_fitting():
    class UnreachableFilter(MSTFilter):
        def select(self, distances):
            raise AssertionError

    X = np.random.default_rng(0).normal(size=(4, 1_000_000))
    with pytest.raises(MemoryError):
        UnreachableFilter().fit_transform(X)
