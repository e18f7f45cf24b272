"""Correlation networks and clusters of features, as scikit-learn estimators."""

from .cluster import CorrelationClustering
from .correlation import (
    BaseCorrelation,
    copula_embedding,
    correlation_matrix,
    distance_matrix,
)
from .covariance import NetworkCovariance
from .feature_selection import ClusterSelector
from .network import (
    BaseFilter,
    GraphicalLassoFilter,
    MSTFilter,
    PartialCorrelation,
    PMFGFilter,
    ThresholdFilter,
    TMFGFilter,
)
from .preprocessing import CopulaRankTransformer, FactorResidualizer, Increments
from .resampling import BootstrapNetwork, RollingNetwork

__version__ = "0.2.0"

__all__ = [
    "BaseCorrelation",
    "BaseFilter",
    "BootstrapNetwork",
    "ClusterSelector",
    "CopulaRankTransformer",
    "CorrelationClustering",
    "FactorResidualizer",
    "GraphicalLassoFilter",
    "Increments",
    "MSTFilter",
    "NetworkCovariance",
    "PMFGFilter",
    "PartialCorrelation",
    "RollingNetwork",
    "TMFGFilter",
    "ThresholdFilter",
    "copula_embedding",
    "correlation_matrix",
    "distance_matrix",
]
