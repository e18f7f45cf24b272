"""Compatibility with scikit-learn's estimator checks, Pipelines and output API."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance, ShrunkCovariance
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from sklearn_corrnet import (
    BootstrapNetwork,
    ClusterSelector,
    CopulaRankTransformer,
    CorrelationClustering,
    FactorResidualizer,
    Increments,
    MSTFilter,
    NetworkCovariance,
    PartialCorrelation,
    PMFGFilter,
    RollingNetwork,
    ThresholdFilter,
    TMFGFilter,
    correlation_matrix,
)
from sklearn_corrnet.metrics import stability_score

from ..references import list_edges

# Their transform returns a matrix of shape (n_features, n_features).
MATRIX_TRANSFORMER_CLASSES = (
    PartialCorrelation,
    MSTFilter,
    PMFGFilter,
    TMFGFilter,
    ThresholdFilter,
)
TRANSFORMERS = [
    *(transformer_class() for transformer_class in MATRIX_TRANSFORMER_CLASSES),
    CopulaRankTransformer(),
    CopulaRankTransformer("normal"),
    FactorResidualizer(),
    Increments(),
    CorrelationClustering(),
    CorrelationClustering(2, linkage="dbht", pooling="pca"),
    CorrelationClustering(2, cut="target"),
    CorrelationClustering(2, linkage="spectral"),
    ClusterSelector(),
    ClusterSelector(cut="height"),
    ThresholdFilter(0.3),
    ClusterSelector(keep="target"),
]
META_ESTIMATORS = [
    NetworkCovariance(),
    NetworkCovariance(PMFGFilter()),
    RollingNetwork(MSTFilter(), window=5, step=7),
    BootstrapNetwork(CorrelationClustering(), n_resamples=3),
]
# These assume that each sample is transformed independently of the others.
SAMPLE_INDEPENDENCE_CHECKS = [
    "check_methods_subset_invariance",
    "check_methods_sample_order_invariance",
]
# These assume that the output has a row per sample.
ROW_PER_SAMPLE_CHECKS = [
    "check_transformer_general",
    "check_transformer_data_not_an_array",
    *SAMPLE_INDEPENDENCE_CHECKS,
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
]
# parametrize_with_checks omits these.
FEATURE_NAME_AND_OUTPUT_CHECKS = [
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_set_output_transform_polars",
]


def is_sample_size_dependent(estimator):
    """Return whether the fit makes a decision that depends on the number of samples."""
    if isinstance(estimator, ThresholdFilter):
        # The checks repeat adjacent rows, which the correction discounts.
        return estimator.threshold is None and not estimator.correct_autocorrelation
    if isinstance(estimator, CorrelationClustering):
        return estimator.n_clusters == "auto" or estimator.cut == "target"
    return isinstance(estimator, ClusterSelector) and estimator.cut != "height"


def get_expected_failures(estimator):
    """Return the reason for each check that `estimator` must fail, by check name."""
    if isinstance(estimator, Increments):
        reason = "each output row depends on the previous sample"
        return dict.fromkeys(SAMPLE_INDEPENDENCE_CHECKS, reason)
    reasons = {}
    if isinstance(estimator, MATRIX_TRANSFORMER_CLASSES):
        reason = "the output has a row per feature, not per sample"
        reasons |= dict.fromkeys(ROW_PER_SAMPLE_CHECKS, reason)
    if is_sample_size_dependent(estimator):
        for storage in "dense", "sparse":
            check_name = f"check_sample_weight_equivalence_on_{storage}_data"
            reasons[check_name] = "repeated samples increase the effective sample size"
    return reasons


@pytest.fixture(params=["default", "pandas", "polars"])
def transform_output(request):
    """Each value of scikit-learn's global `transform_output`, set during the test."""
    with config_context(transform_output=request.param):
        yield request.param


@pytest.fixture(
    params=[np.asarray, pd.DataFrame, pl.from_pandas], ids=["numpy", "pandas", "polars"]
)
def convert_container(request):
    """A function that converts a pandas frame to each supported container."""
    return request.param


@estimator_checks.parametrize_with_checks(
    TRANSFORMERS + META_ESTIMATORS, expected_failed_checks=get_expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check_name", FEATURE_NAME_AND_OUTPUT_CHECKS)
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=str)
def test_feature_name_and_output_checks(estimator, check_name, request):
    if reason := get_expected_failures(estimator).get(check_name):
        request.applymarker(pytest.mark.xfail(reason=reason))
    getattr(estimator_checks, check_name)(type(estimator).__name__, estimator)


def test_pipeline_results_are_independent_of_input_and_output_containers(
    transform_output, convert_container, returns
):
    X = convert_container(returns)
    if hasattr(X, "columns"):
        names = list(X.columns)
    elif transform_output == "default":
        names = list(range(24))
    else:
        names = [f"x{index}" for index in range(24)]

    def fit_on_arrays(*steps):
        """Return the final step of a Pipeline that was fitted with arrays only."""
        with config_context(transform_output="default"):
            return clone(make_pipeline(*steps)).fit(returns.to_numpy())[-1]

    for steps in [
        (
            CopulaRankTransformer(),
            PartialCorrelation(),
            PMFGFilter(distance="absolute"),
        ),
        (PartialCorrelation(), ThresholdFilter(threshold=0.1)),
        (PMFGFilter(), MSTFilter()),
    ]:
        actual_edges = list_edges(make_pipeline(*steps).fit(X)[-1])
        expected_edges = [
            (names[source], names[target])
            for source, target in list_edges(fit_on_arrays(*steps))
        ]
        assert actual_edges == expected_edges

    steps = FactorResidualizer(), CorrelationClustering(theta=0.5)
    expected_clusters = {
        label: [names[index] for index in indices]
        for label, indices in fit_on_arrays(*steps).clusters_.items()
    }
    assert make_pipeline(*steps).fit(X)[-1].clusters_ == expected_clusters

    y = returns["s0"].to_numpy() > 0
    classifier = make_pipeline(
        CorrelationClustering(20, distance="absolute"), LogisticRegression()
    )
    assert classifier.fit(X, y).score(X, y) > 0.7

    search = GridSearchCV(CorrelationClustering(), {"n_clusters": [2, 4, 10]}, cv=2)
    assert search.fit(X).best_params_ == {"n_clusters": 4}

    matrix = convert_container(returns.corr())
    assert MSTFilter().fit(matrix).graph_.number_of_edges() == 23


@pytest.mark.parametrize(
    "transformer_class",
    [CopulaRankTransformer, FactorResidualizer, *MATRIX_TRANSFORMER_CLASSES],
)
def test_transform_preserves_container_and_feature_names(
    transformer_class, convert_container
):
    X = convert_container(load_iris(as_frame=True).data)
    transformer = transformer_class()
    for output in transformer.fit_transform(X), transformer.transform(X):
        assert type(output) is type(X)
        if not isinstance(X, np.ndarray):
            assert list(output.columns) == list(X.columns)
            assert list(transformer.get_feature_names_out()) == list(X.columns)


@pytest.mark.parametrize("output_container", ["default", "pandas"])
@pytest.mark.parametrize(
    "names",
    [range(100, 124), [("a", index) for index in range(24)]],
    ids=["int", "tuple"],
)
def test_pipeline_preserves_non_string_feature_names(names, output_container, returns):
    X = returns.set_axis(pd.Index(names), axis=1)
    pipeline = make_pipeline(
        CopulaRankTransformer(), FactorResidualizer(), PartialCorrelation(), MSTFilter()
    )
    pipeline.set_output(transform=output_container).fit(X)
    assert list(pipeline[-1].graph_) == list(names)
    assert list(pipeline.transform(X).columns) == list(names)


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=str)
def test_polars_output_supports_integer_feature_names(estimator, returns):
    transformer = clone(estimator).set_output(transform="polars")
    output = transformer.fit_transform(pd.DataFrame(returns.to_numpy()), returns["s0"])
    assert output.columns == transformer.get_feature_names_out().tolist()


def test_set_params_after_fit_does_not_affect_transform(returns):
    for estimator, new_params in [
        (PartialCorrelation(), {"shrinkage": 0.5, "correlation": "kendall"}),
        (MSTFilter(correlation=PartialCorrelation()), {"correlation__shrinkage": 0.5}),
        (MSTFilter(correlation=ShrunkCovariance()), {"correlation__shrinkage": 0.9}),
        (CorrelationClustering(4), {"pooling": "pca", "distance": "precomputed"}),
        (CopulaRankTransformer(), {"output_distribution": "normal"}),
        (FactorResidualizer(), {"n_factors": 3, "controls": "s0"}),
    ]:
        expected = estimator.fit(returns).transform(returns)
        actual = estimator.set_params(**new_params).transform(returns)
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("estimator", [PMFGFilter(), PartialCorrelation()], ids=str)
def test_dir_and_html_repr_do_not_compute_cached_properties(estimator, returns):
    attributes_after_fit = set(vars(estimator.fit(returns)))
    assert "n_features_in_" in dir(estimator)
    assert type(estimator).__name__ in estimator._repr_html_()
    assert set(vars(estimator)) == attributes_after_fit


def test_frozen_estimators_are_not_refitted(returns, rng):
    clustering = CorrelationClustering(4).fit(returns)
    frozen_clustering = FrozenEstimator(clustering)
    X_permuted = returns.apply(rng.permutation)

    support = ClusterSelector(frozen_clustering).fit(X_permuted).get_support()
    assert sorted(clustering.labels_[support]) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="feature names should match"):
        ClusterSelector(frozen_clustering).fit(returns.iloc[:, ::-1])
    assert stability_score(frozen_clustering, X_permuted) == 1

    pipeline = make_pipeline(frozen_clustering, MSTFilter())
    assert len(BootstrapNetwork(pipeline, n_resamples=3).fit(X_permuted).edges_) == 3

    frozen_covariance = FrozenEstimator(EmpiricalCovariance().fit(returns))
    assert_allclose(correlation_matrix(X_permuted, frozen_covariance), returns.corr())
