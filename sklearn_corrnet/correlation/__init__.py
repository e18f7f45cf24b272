"""Dependence measures, distances between features, and significance tests."""

from ._base import BaseCorrelation
from ._functions import copula_embedding, correlation_matrix, distance_matrix

__all__ = [
    "BaseCorrelation",
    "copula_embedding",
    "correlation_matrix",
    "distance_matrix",
]
