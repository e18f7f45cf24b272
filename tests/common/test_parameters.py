"""Parameter validation of every public function and estimator."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from sklearn_corrnet import (
    CorrelationClustering,
    MSTFilter,
    PartialCorrelation,
    correlation_matrix,
    distance_matrix,
)

from ..estimator_cases import ESTIMATORS

# Invalid values for each parameter name. A new parameter must be added here.
INVALID_VALUES = {
    "alpha": [-0.1, 2, np.nan, None],
    "bins": [0, 2.5, "many", [], [2, 1], [0, np.nan], [[1, 2]], True],
    "block_size": [0, 1.5, 300],
    "clustering": ["ward", MSTFilter()],
    "confidence_level": [-1, 95, None],
    "controls": ["nothing", [99], True, [["s0"]]],
    "correct_autocorrelation": ["yes", None, 0.5],
    "correction": ["holm", 1],
    "correlation": ["cosine", None, 3, PartialCorrelation],
    "cut": ["depth", None],
    "ddof": [-1, 0.5, None],
    "distance": ["euclidean", None, ["mantegna"]],
    "distance_threshold": [-1, np.nan, "high"],
    "estimator": [Ridge(), None, PartialCorrelation()],
    "filter": [Ridge(), "tmfg", CorrelationClustering()],
    "halflife": [0, -1, "30D", np.nan],
    "keep": ["first"],
    "kind": ["percent"],
    "metrics": [len, {"a": 1}],
    "time_column": ["day", ["s0"]],
    "linkage": ["wards", None],
    "min_cluster_size": [0, 1.5, None],
    "min_periods": [0, 0.0, 2.5, True, None],
    "n_clusters": [0, 2.0, True, "many", None],
    "n_edges": [0, 2.5, True],
    "n_factors": [-1, 1.5, True, 25],
    "n_jobs": [0, 1.5, "all"],
    "n_resamples": [0, None],
    "n_samples": [0, 2.5, True, "all"],
    "output_distribution": ["gaussian"],
    "pooling": ["median", np.mean],
    "random_state": [],  # Validated by scikit-learn.
    "sample_weight": [[1, 2], -np.ones(300)],
    "shrinkage": [-0.1, 1.1, np.nan, True, "ledoit", None],
    "singletons": ["s0", 3],
    "step": [0, 1.0, "often", "0D"],
    "theta": [-0.1, 1.1, np.nan, True, "half"],
    "threshold": [-0.1, 1.5, np.nan],
    "verbose": ["yes"],
    "window": [2, 10.0, "long", "-5D", "900D"],
}


@pytest.mark.parametrize("case", ESTIMATORS, ids=str)
def test_error_for_invalid_value_names_the_parameter(case, returns):
    for name in case.parameter_names - {"X"}:
        for value in INVALID_VALUES[name]:
            with pytest.raises(ValueError, match=name):
                case.with_params(**{name: value}).run(returns)


def test_parameters_incompatible_with_each_other_or_the_input_raise(returns):
    with pytest.raises(ValueError, match="not both"):
        CorrelationClustering(3, distance_threshold=0.5).fit(returns)
    with pytest.raises(ValueError, match="needs distance='copula'"):
        MSTFilter(theta=0.5).fit(returns)
    with pytest.raises(ValueError, match=r"theta=0\.5 compares"):
        distance_matrix(returns.corr(), "copula", theta=0.5)
    with pytest.raises(ValueError, match="already a matrix"):
        correlation_matrix(returns.corr(), "pearson")
    with pytest.raises(ValueError, match="cannot be partial"):
        PartialCorrelation(correlation="partial").fit(returns)
    with pytest.raises(ValueError, match="not a covariance estimator"):
        correlation_matrix(returns, MSTFilter())
