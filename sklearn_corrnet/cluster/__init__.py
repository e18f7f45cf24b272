"""Hierarchical clustering and pooling of features."""

from ._clustering import CorrelationClustering

__all__ = ["CorrelationClustering"]
