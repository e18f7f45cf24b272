"""A uniform interface to every public function and estimator, for the common tests.

Each name in `sklearn_corrnet.__all__` is included automatically, and an estimator must
list its outputs in `ESTIMATOR_OUTPUTS`. `PARAM_VARIANTS` adds parameters that take
other code paths.
"""

import inspect
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.covariance import LedoitWolf

import sklearn_corrnet as corrnet

# Values for the parameters that have no default.
REQUIRED_PARAMS = {"estimator": corrnet.MSTFilter(), "window": 40}
# Values that make the resamplers fast and deterministic.
FAST_PARAMS = {"step": 40, "n_resamples": 4, "random_state": 0}
# Overrides of the defaults of individual estimators.
ESTIMATOR_PARAMS = {
    "ThresholdFilter": {"threshold": 0.3},
    "GraphicalLassoFilter": {"alpha": 0.2, "tol": 1e-11},
}
# Each dict of parameters adds one case to `ESTIMATORS`.
PARAM_VARIANTS = {
    "correlation_matrix": [
        {"correlation": correlation}
        for correlation in (
            "spearman",
            "kendall",
            "partial",
            LedoitWolf(),
            "bicor",
            "polychoric",
            "distance_correlation",
        )
    ],
    "distance_matrix": [{"distance": "copula", "theta": 0.5}],
    "PartialCorrelation": [{"shrinkage": "analytic"}],
    "ThresholdFilter": [{"threshold": None}],
    "CorrelationClustering": [
        {"n_clusters": 3, "distance": "absolute", "pooling": "pca"},
        {"linkage": "dbht"},
        {"linkage": "spectral"},
    ],
    "RollingNetwork": [{"estimator": corrnet.CorrelationClustering(3)}],
    "BootstrapNetwork": [{"estimator": corrnet.CorrelationClustering(3)}],
}
# A case that sets one of these parameters cannot be fitted on a correlation matrix.
OBSERVATION_ONLY_PARAMS = {"correlation", "theta", "shrinkage", "threshold"}

# Every listed output is read unconditionally, so a renamed attribute raises an error.
FILTER_OUTPUTS = ("edges", "edge_values", "centrality", "summary", "score", "matrix")
ESTIMATOR_OUTPUTS = {
    "ClusterSelector": ("support_", "X_transformed"),
    "CopulaRankTransformer": ("X_transformed",),
    "CorrelationClustering": ("labels_", "score", "X_transformed"),
    "FactorResidualizer": ("X_transformed",),
    "GraphicalLassoFilter": FILTER_OUTPUTS,
    "Increments": ("X_transformed",),
    "MSTFilter": FILTER_OUTPUTS,
    "NetworkCovariance": ("mahalanobis",),  # Its other outputs are scale-dependent.
    "PMFGFilter": FILTER_OUTPUTS,
    "PartialCorrelation": ("precision_", "matrix"),
    "TMFGFilter": FILTER_OUTPUTS,
    "ThresholdFilter": FILTER_OUTPUTS,
}
# The outputs of a resampler depend on the class of its `estimator` parameter.
RESAMPLER_OUTPUTS = {
    "BootstrapNetwork": {
        "MSTFilter": ("edges", "edge_values"),
        "CorrelationClustering": ("co_occurrence_",),
    },
    "RollingNetwork": {
        "MSTFilter": ("edges", "edge_values"),
        "CorrelationClustering": ("labels_",),
    },
}


@dataclass(frozen=True)
class EstimatorCase:
    """A public estimator or function, by name, with the parameters to test it with."""

    name: str
    params: dict = field(default_factory=dict)

    def __str__(self):
        return "-".join(map(str, [self.name, *self.params.values()]))

    @property
    def class_or_function(self):
        return getattr(corrnet, self.name)

    @property
    def parameter_names(self):
        return set(inspect.signature(self.class_or_function).parameters)

    @property
    def is_estimator(self):
        return inspect.isclass(self.class_or_function)

    @property
    def is_penalized(self):
        """Whether the edges have shrunk partial correlations, not marginal ones."""
        return self.name == "GraphicalLassoFilter"

    @property
    def accepts_matrix(self):
        """Whether `X` may be a correlation matrix instead of observations."""
        return (
            "correlation" in self.parameter_names
            and self.name != "ClusterSelector"
            and OBSERVATION_ONLY_PARAMS.isdisjoint(self.params)
        )

    def with_params(self, **params):
        """Return a copy of the case with additional parameters."""
        return replace(self, params=self.params | params)

    def build(self):
        """Return a new, unfitted estimator."""
        common_params = {
            name: value
            for name, value in (REQUIRED_PARAMS | FAST_PARAMS).items()
            if name in self.parameter_names
        }
        params = common_params | ESTIMATOR_PARAMS.get(self.name, {}) | self.params
        return self.class_or_function(**params)

    def run(self, X, *, is_matrix=False):
        """Return the outputs as a dict of arrays, with features identified by index."""
        if self.is_estimator:
            fitted = clone(self.build(), safe=True).fit(X)
            return collect_outputs(fitted, X, is_matrix=is_matrix)
        result = np.asarray(self.class_or_function(X, **self.params))
        if self.name == "copula_embedding":
            return {"distances": squareform(pdist(result))}
        return {"distances" if self.name == "distance_matrix" else "matrix": result}


def get_output_names(estimator):
    """Return the keys of `OUTPUT_GETTERS` that `estimator` must provide once fitted."""
    class_name = type(estimator).__name__
    if class_name in RESAMPLER_OUTPUTS:
        return RESAMPLER_OUTPUTS[class_name][type(estimator.estimator).__name__]
    return ESTIMATOR_OUTPUTS[class_name]


def get_edge_indices(fitted, X):
    """Return the column indices of each edge's endpoints, with shape (n_edges, 2)."""
    names = fitted.names_in_
    names = list(range(fitted.n_features_in_) if names is None else names)
    endpoints = [
        [names.index(name) for name in fitted.edges_[column]]
        for column in ("source", "target")
    ]
    return np.array(endpoints, dtype=int).T


def get_edge_values(fitted, X):
    """Return the numeric columns of `edges_` that the estimator must have."""
    columns = ["correlation", "distance"]
    if isinstance(fitted, corrnet.BootstrapNetwork):
        columns.append("reliability")
    return fitted.edges_[columns]


OUTPUT_GETTERS = {
    "X_transformed": lambda fitted, X: fitted.transform(X),
    "centrality": lambda fitted, X: fitted.centrality(),
    "co_occurrence_": lambda fitted, X: fitted.co_occurrence_,
    "edge_values": get_edge_values,
    "edges": get_edge_indices,
    "labels_": lambda fitted, X: fitted.labels_,
    "mahalanobis": lambda fitted, X: np.trim_zeros(np.sort(fitted.mahalanobis(X))),
    "matrix": lambda fitted, X: fitted.transform(X),
    "precision_": lambda fitted, X: fitted.precision_,
    "score": lambda fitted, X: fitted.score(X),
    "summary": lambda fitted, X: fitted.summary(),
    "support_": lambda fitted, X: fitted.support_,
}


def _convert_to_dense_array(output):
    return output.toarray() if sparse.issparse(output) else np.asarray(output)


def collect_outputs(fitted, X, *, is_matrix=False):
    """Return the outputs of an estimator that was fitted on `X`, as a dict of arrays.

    `is_matrix=True` omits "X_transformed": a matrix has no samples to transform.
    """
    return {
        name: _convert_to_dense_array(OUTPUT_GETTERS[name](fitted, X))
        for name in get_output_names(fitted)
        if not (is_matrix and name == "X_transformed")
    }


ESTIMATORS = [
    EstimatorCase(name, params)
    for name in corrnet.__all__
    if not name.startswith("Base")
    and name != "Increments"  # It relates samples, not features.
    for params in [{}, *PARAM_VARIANTS.get(name, [])]
]
